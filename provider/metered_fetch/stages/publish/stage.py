"""The publish stage: puts the verified records in place in one step, and brings the job's history up to date."""

from __future__ import annotations

import time

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import MeteredFetchError
from metered_fetch.policy import selection
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.selection import Known
from metered_fetch.runs.history import with_history
from metered_fetch.runs.results import Results, parsed_lanes
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Parsed, Plan, Published, Summary
from metered_fetch.store.files.layout import FORMAT_VERSION, RECORDS, RunFiles
from metered_fetch.store.files.tables import (
    DEAD_LETTERS_FILE,
    HISTORY_FILE,
    KNOWN,
    LEFT_FILE,
    Planned,
    Result,
)


def publish(run: Run, summary: Summary) -> None:
    """The caller sees to it that no other run of the job publishes meanwhile."""
    plan = Plan.require(run.files)
    if not summary.verified or summary.verified != parsed_lanes(run):
        raise MeteredFetchError(
            "What was last parsed has not passed verify with the job as it now is. Clear `parse`; that is free."
        )
    _write_records(run.files, summary.verified)
    Published(**dict(summary), is_baseline=plan.is_baseline, scope=plan.scope).save(run.files)
    if not plan.past:
        _update_history(run, summary.verified)


def _write_records(files: RunFiles, parsed: list[Parsed]) -> None:
    folder = files.folder
    schema = folder.parquet(parsed[0].records).schema_arrow.with_metadata(
        {"metered_fetch.format_version": str(FORMAT_VERSION)}
    )
    # Pages that only the whole run could show to be bad still have their records in the lanes' files.
    letters = folder.read_table(DEAD_LETTERS_FILE, ["url", "body_hash"])
    rejected = letters.filter(pc.field("body_hash").is_valid())["url"].combine_chunks()
    # The draft stays out of records/, where a reader's glob could find it.
    with files.job.records(files.stamp).row_writer(RECORDS, schema, drafts=folder) as writer:
        for lane in parsed:
            for batch in folder.batches(lane.records):
                kept = batch.filter(pc.invert(pc.is_in(batch["url"], rejected)))
                writer.add_batch(pa.RecordBatch.from_arrays(kept.columns, schema=schema))


def _update_history(run: Run, parsed: list[Parsed]) -> None:
    moment, interval = run.logical_date.timestamp(), run.schedule.interval(run.logical_date)
    # A run that was given a future date must not hold the history still until then.
    started = time.time()
    left = set(run.files.folder.read_table(LEFT_FILE)["order"].to_pylist())
    pairs = Results(run, parsed).in_plan_order()
    with run.job_files.history.row_writer(HISTORY_FILE, KNOWN) as writer:
        for pair, known in with_history(run, pairs, lambda pair: (pair[0].order, pair[0].url)):
            if known is not None and moment < known.tried <= started:
                writer.add(known)
            elif pair is not None:
                writer.add(_learn(known, *pair, moment=moment, interval=interval))
            elif known is not None:
                writer.add(known._replace(state="left", tried=moment) if known.order in left else known)


def _learn(known: Known | None, planned: Planned, result: Result, *, moment: float, interval: float) -> Known:
    before = known or Known(planned.order, planned.url, "failed", moment)
    if result.check is not None:
        if result.check == Check.GONE:
            # Forgetting its record keeps it out of the current view, whatever state it takes next.
            return before._replace(state="gone", tried=moment, lastmod=planned.lastmod, published=None)
        return before._replace(state="failed", tried=moment)
    changes, watched = selection.observe(known, content=result.content, now=moment, interval=interval)
    return Known(
        planned.order, planned.url, "good", moment, planned.lastmod, moment, result.content, result.bytes,
        result.filled, changes, watched,
    )  # fmt: skip
