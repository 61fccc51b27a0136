"""The publish stage: puts the verified records in place in one step, and brings the job's history up to date."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import MeteredFetchError
from metered_fetch.policy.reasons import Check, Remedy
from metered_fetch.runs.history import History
from metered_fetch.runs.keyed_rows import KeyedRows, rejected_urls
from metered_fetch.runs.results import parsed_lanes
from metered_fetch.runs.run import Run
from metered_fetch.stages.verify.other_dates import copy_of_another_date
from metered_fetch.stages.verify.stage import refusal, verify
from metered_fetch.store.files.documents import Plan, Published, Summary
from metered_fetch.store.files.layout import FORMAT_VERSION, RECORDS, RunFiles
from metered_fetch.store.files.tables import (
    SHOWN_FILE,
    VERIFIED_FILE,
)


def publish(run: Run, summary: Summary) -> None:
    """The caller sees to it that no other run of the job publishes meanwhile."""
    plan = Plan.require(run.files)
    if not summary.verified or summary.verified != parsed_lanes(run):
        raise MeteredFetchError(
            "What was last parsed has not passed verify with the job as it now is. Clear `parse`; that is free."
        )
    if not run.files.folder.exists(VERIFIED_FILE):
        summary = verify(run)  # It passed under a release that left no such file.
    # The runs of a backfill are verified side by side, so only now is the other one sure to be seen.
    if not run.accepts(Check.DATE_IGNORED) and (finding := copy_of_another_date(run, plan)):
        raise refusal(run, [finding], [Remedy.ACCEPT])
    _write_records(run.files, summary, run.job.key)
    _keep_verified(run.files)
    Published(**dict(summary), is_baseline=plan.is_baseline, scope=plan.scope).save(run.files)
    History(run.job_files, run.job).add(run, plan, summary)


def _write_records(files: RunFiles, summary: Summary, key: list[str]) -> None:
    folder, parsed = files.folder, summary.verified
    schema = folder.parquet(parsed[0].records).schema_arrow.with_metadata(
        {"metered_fetch.format_version": str(FORMAT_VERSION)}
    )
    rejected, start = rejected_urls(folder), 0
    by_key = KeyedRows(folder, [lane.records for lane in parsed], key, rejected).kept if key else None
    # The draft stays out of records/, where a reader's glob could find it.
    with files.job.records(files.stamp).row_writer(RECORDS, schema, drafts=folder) as writer:
        for lane in parsed:
            for batch in folder.batches(lane.records):
                wanted = (
                    by_key.slice(start, len(batch)) if by_key else pc.invert(pc.is_in(batch["url"], rejected))
                )
                columns, start = batch.filter(wanted).columns, start + len(batch)
                # Whether the last step's lists were whole is known only once every lane has been parsed.
                if parsed[0].last_step:
                    columns[schema.get_field_index("coverage")] = pa.repeat(summary.coverage, len(columns[0]))
                writer.add_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def _keep_verified(files: RunFiles) -> None:
    """A later verify may fail, and must leave what was published as it is."""
    with files.folder.writing(SHOWN_FILE) as draft:
        draft.write_bytes(files.folder.read_bytes(VERIFIED_FILE))
