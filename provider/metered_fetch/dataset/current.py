"""The rows of the current view, from the runs that hold them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.runs.view.entries import by_run, listed
from metered_fetch.runs.view.timeline import Timeline
from metered_fetch.store.files.layout import stamp_at
from metered_fetch.store.files.spill import Spill

STATUS_COLUMNS = ("confirmed_at", "failed_since")


def current_batches(
    timeline: Timeline, stamp: str, columns: Sequence[str], *, keep_unlisted: bool
) -> Iterator[pa.RecordBatch]:
    """The view is settled now, and its records are read bit by bit."""
    spill, runs = Spill(), set()
    for part in view_parts(timeline, stamp, keep_unlisted=keep_unlisted):
        for _, entries in by_run(part.select(["run", "row", "id", "page", "failed_since"])):
            runs.add(run := entries["run"][0].as_py())
            spill.add(entries, run)
    wanted = [*columns, "url", "fetched_at"]
    return (
        batch
        for run in sorted(runs, reverse=True)
        for batch in _batches(timeline, stamp_at(run), spill.tables(run), wanted)
    )


def view_parts(timeline: Timeline, stamp: str, *, keep_unlisted: bool) -> Iterator[pa.Table]:
    return (part if keep_unlisted else listed(part) for part in timeline.view_after(stamp))


def _batches(
    timeline: Timeline, stamp: str, parts: Iterable[pa.Table], columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    records = timeline.records(stamp)
    if records.revision > timeline.revision:
        parts = [_found_again(pa.concat_tables(parts), records.entries(timeline.identity))]
    for entries in parts:
        failed_since, start = pc.multiply(entries["failed_since"], 10**6).combine_chunks(), 0
        for batch in records.rows(entries["row"], columns):
            failed = failed_since.slice(start, len(batch)).cast(batch["fetched_at"].type)
            status = dict(zip(STATUS_COLUMNS, (batch["fetched_at"], failed), strict=True))
            yield pa.RecordBatch.from_pydict(status | {name: batch[name] for name in batch.schema.names})
            start += len(batch)


def _found_again(entries: pa.Table, now: pa.Table) -> pa.Table:
    """The run has been published again since the view was settled, so its rows have moved."""
    wanted, present = (pc.coalesce(each["id"], each["page"]) for each in (entries, now))
    failed_since = entries["failed_since"].take(pc.index_in(present, wanted))
    return pa.table({"row": now["row"], "failed_since": failed_since}).filter(pc.is_in(present, wanted))
