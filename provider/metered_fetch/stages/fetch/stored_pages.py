"""Brings the pages that a run only reads again, with the job's new fields, into its own log. Sends no request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

import pyarrow.compute as pc

from metered_fetch.store.files.attempts import Attempt, AttemptLog, PageStore
from metered_fetch.store.files.layout import RunFiles, stamp_at
from metered_fetch.store.files.pages import address_of
from metered_fetch.store.files.segments import new_segment_name
from metered_fetch.store.files.tables import read_planned

_SEGMENT_BYTES = 16 * 2**20
# The request was another run's, and so were its key and its price.
_UNSENT = {
    name: Attempt._field_defaults[name]
    for name in (
        "round", "check", "key", "keyed", "generation", "next_generation", "units", "is_retry", "uses_attempt",
        "replayed", "scheduled_at", "sent_at", "latency", "backoff", "pace", "down_since",
    )
}  # fmt: skip


def copy_stored_pages(
    files: RunFiles, log: AttemptLog, lane: int, shards: range, check_stop: Callable[[], None]
) -> None:
    """A page that has been deleted since the plan was made is left to be fetched."""
    segment, size = new_segment_name(), 0
    rows: list[Attempt] = []
    bodies: list[bytes | None] = []
    earlier: list[str | None] = []
    for row, body, address in _stored(files, shards):
        earlier.append(address)
        rows.append(row._replace(attempt_id=f"{segment}:{len(rows)}", lane=lane))
        bodies.append(body)
        if (size := size + len(body)) >= _SEGMENT_BYTES:
            log.append(segment, rows, bodies, earlier)
            segment, size, rows, bodies, earlier = new_segment_name(), 0, [], [], []
            check_stop()
    if rows:
        log.append(segment, rows, bodies, earlier)


def _stored(files: RunFiles, shards: range) -> Iterator[tuple[Attempt, bytes, str]]:
    done = {row.position for row in files.log.rows(pc.field("settled"), only=["position", "settled"])}
    wanted: dict[str, dict[str, int]] = defaultdict(dict)
    for planned in read_planned(files, shards):
        if planned.stored and planned.stored_in and planned.position not in done:
            wanted[stamp_at(planned.stored_in)][planned.stored] = planned.position
    for stamp, positions in wanted.items():
        log = files.job.run(stamp).log
        pages = PageStore(log)
        for row in log.rows(pc.field("attempt_id").isin(list(positions))):
            try:
                body = pages.envelope(row).body
            except FileNotFoundError:
                continue
            copy = row._replace(**_UNSENT, position=positions[row.attempt_id], at=row.sent_at or row.at)
            yield copy._replace(detail=f"as stored by run {stamp}"), body, address_of(stamp, row.attempt_id)
