"""The publish stage: puts the verified records in place, and brings the history and the changes up to date."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import MeteredFetchError
from metered_fetch.policy.reasons import Check, Remedy
from metered_fetch.runs.history import History
from metered_fetch.runs.keyed_rows import KeyedRows, rejected_urls
from metered_fetch.runs.results import parsed_lanes
from metered_fetch.runs.run import Run
from metered_fetch.runs.view.publishing import begin_publishing, finish_publishing
from metered_fetch.runs.view.records import REPEATS_FILE, REVISION_KEY
from metered_fetch.runs.view.timeline import Timeline
from metered_fetch.stages.verify.other_dates import copy_of_another_date
from metered_fetch.stages.verify.stage import refusal, verify
from metered_fetch.store.files.documents import Plan, Published, Summary
from metered_fetch.store.files.layout import FORMAT_VERSION, RECORDS, RunFiles, moment_of
from metered_fetch.store.files.tables import (
    SHOWN_FILE,
    VERIFIED_FILE,
)


def publish(run: Run, summary: Summary) -> None:
    """The caller sees to it that no other run of the job publishes meanwhile."""
    plan = Plan.require(run.files)
    if not summary.verified or summary.verified != parsed_lanes(run.job, run.files):
        raise MeteredFetchError(
            "What was last parsed has not passed verify with the current job file. Clear `parse`; that is free."
        )
    # It may have passed under a release that left no such file.
    verified = summary if run.files.folder.exists(VERIFIED_FILE) else verify(run)
    # The runs of a backfill are verified side by side, so only now is the other one sure to be seen.
    if not run.accepts(Check.DATE_IGNORED) and (finding := copy_of_another_date(run, plan)):
        raise refusal(run, [finding], [Remedy.ACCEPT])
    if (interrupted := Timeline(run.job_files).interrupted()) and interrupted != run.stamp:
        other = replace(run, logical_date=moment_of(interrupted), urls=None)
        _take_in(other, Plan.require(other.files), other.summary())
    summary.published_again = run.files.is_published
    revision = begin_publishing(run)
    _write_records(run.files, verified, run.job.key, revision)
    _take_in(run, plan, verified)
    pa.default_memory_pool().release_unused()
    summary.changes = finish_publishing(run)


def _take_in(run: Run, plan: Plan, summary: Summary) -> None:
    """Do what must follow once a run's records are in place. Doing so twice changes nothing."""
    _keep_verified(run.files)
    Published(**dict(summary), is_baseline=plan.is_baseline, scope=plan.scope).save(run.files)
    History(run.job_files, run.job).add(run, plan, summary)


def _write_records(files: RunFiles, summary: Summary, key: list[str], revision: int) -> None:
    folder, parsed = files.folder, summary.verified
    schema = folder.parquet(parsed[0].records).schema_arrow.with_metadata(
        {"metered_fetch.format_version": str(FORMAT_VERSION), REVISION_KEY: str(revision)}
    )
    rejected, start = rejected_urls(folder), 0
    keyed = KeyedRows(folder, [lane.records for lane in parsed], key, rejected) if key else None
    if keyed and len(keyed.repeats):
        folder.write_table(REPEATS_FILE, keyed.repeats)
    else:
        folder.remove(REPEATS_FILE)
    # The draft stays out of records/, where a reader's glob could find it.
    with files.job.records(files.stamp).row_writer(RECORDS, schema, drafts=folder) as writer:
        for lane in parsed:
            for batch in folder.batches(lane.records):
                wanted = (
                    keyed.kept.slice(start, len(batch))
                    if keyed
                    else pc.invert(pc.is_in(batch["url"], rejected))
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
