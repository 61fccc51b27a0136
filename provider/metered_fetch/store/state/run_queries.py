"""Reads the run index. Each query on runs follows an index, so years of history cost nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from metered_fetch.policy.findings import Explanation, explain_text
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.store.files.documents import AirflowTask, StepCount, Summary
from metered_fetch.store.files.layout import moment_of, stamp_of
from metered_fetch.store.state.database import JOBS, PROGRESS, RUNS, Transaction
from metered_fetch.store.state.job_entries import JobEntry

WITH_RECORDS = RUNS.c.has_records.is_(True)


class RunRow(NamedTuple):
    job: str
    run: str
    state: RunState
    stage: Stage
    reason: str | None
    planned: int
    good: int
    dead_letters: int
    units: int
    updated: float
    explanation: Explanation
    task: AirflowTask | None
    steps: list[StepCount]
    has_records: bool | None
    cost: str | None
    partial: str | None
    """As in its summary. None in an older release's row."""
    past: bool | None

    @classmethod
    def of(cls, summary: Summary, *, has_records: bool) -> RunRow:
        own = {
            "run": stamp_of(summary.logical_date),
            "updated": summary.updated_at,
            "has_records": has_records,
        }
        return _checked({name: getattr(summary, name, None) for name in cls._fields} | own)

    @property
    def date(self) -> datetime:
        return moment_of(self.run)


_RUN_ROW = TypeAdapter(RunRow)

# Built once, as the overview runs them for each of hundreds of jobs.
_IS_WHOLE = sa.func.coalesce(RUNS.c.partial, "") == ""
_IS_PUBLISHED = RUNS.c.state == RunState.PUBLISHED.value
_BRIEF = sa.select(
    *(
        sa.case((~_IS_PUBLISHED, column)) if isinstance(column.type, sa.JSON) else column
        for column in (RUNS.c[name] for name in RunRow._fields)
    )
).order_by(RUNS.c.run.desc())
_OF_JOB = _BRIEF.where(RUNS.c.job == sa.bindparam("job"))
_SINCE = _OF_JOB.where(RUNS.c.run >= sa.bindparam("since"))
_NEWEST = _OF_JOB.limit(sa.bindparam("most"))
_WHOLE_WITH_RECORDS = _OF_JOB.where(_IS_WHOLE, WITH_RECORDS).limit(1)
_WHOLE_JUDGED = _OF_JOB.where(_IS_WHOLE, _IS_PUBLISHED | (RUNS.c.state == RunState.FAILED.value)).limit(1)
_FIRST = (
    sa.select(RUNS.c.run)
    .where(RUNS.c.job == sa.bindparam("job"), WITH_RECORDS | RUNS.c.past.is_not(True))
    .order_by(RUNS.c.run)
    .limit(1)
)


class Progress(NamedTuple):
    """What the lanes of a run that is fetching last reported."""

    run: str
    done: int
    rate: float
    seconds_left: float | None
    updated: float
    pages: int
    """Those of its lists, if its last step paginates."""


def job_ids(transaction: Transaction) -> set[str]:
    return {row.job for row in transaction.rows(sa.select(JOBS.c.job))}


def entry_of(transaction: Transaction, job: str) -> JobEntry:
    row = transaction.get(JOBS, job=job)
    return JobEntry.model_validate_json(row.entry) if row else JobEntry()


def entries(transaction: Transaction, jobs: Collection[str]) -> dict[str, JobEntry]:
    stored = dict(transaction.rows(JOBS.select().where(JOBS.c.job.in_(list(jobs)))))
    return {job: JobEntry.model_validate_json(stored.get(job, "{}")) for job in jobs}


def newest_runs(
    transaction: Transaction, job: str, limit: int, where: Any = None, *, prefix: str = ""
) -> list[RunRow]:
    """Return the runs that meet `where` and whose stamp starts with `prefix`."""
    query = sa.select(*(RUNS.c[name] for name in RunRow._fields)).where(RUNS.c.job == job)
    if where is not None:
        query = query.where(where)
    if prefix:
        query = query.where(RUNS.c.run >= prefix, RUNS.c.run.startswith(prefix, autoescape=True))
    return [
        _checked(row._mapping) for row in transaction.rows(query.order_by(RUNS.c.run.desc()).limit(limit))
    ]


def runs_since(transaction: Transaction, job: str, stamp: str) -> list[RunRow]:
    """Return the runs from `stamp` on, newest first. The published ones lack their task and steps."""
    return _brief(transaction, _SINCE, job=job, since=stamp)


def latest_runs(transaction: Transaction, job: str, stamp: str | None, fewest: int) -> list[RunRow]:
    """As `runs_since`, with at least so many, and the newest whole runs that were judged and that have records."""
    runs = runs_since(transaction, job, stamp) if stamp else []
    if len(runs) < fewest:
        runs = _brief(transaction, _NEWEST, job=job, most=fewest)
    if len(runs) >= fewest and not any(run.state is RunState.PUBLISHED and not run.partial for run in runs):
        for query in (_WHOLE_JUDGED, _WHOLE_WITH_RECORDS):
            runs += [run for run in _brief(transaction, query, job=job) if run.run < runs[-1].run]
    return runs


def unsettled_runs(
    transaction: Transaction, failed_since: float, job: str | None = None
) -> dict[str, list[RunRow]]:
    """Return by job the runs of any date that have not ended, and the backfills that failed lately."""
    unended = [state.value for state in RunState if not state.has_ended]
    failed = (RUNS.c.state == RunState.FAILED.value) & (RUNS.c.updated > failed_since) & RUNS.c.past.is_(True)
    query = _BRIEF.where(RUNS.c.state.in_(unended) | failed).order_by(None)
    found = defaultdict(list)
    for run in _brief(transaction, query.where(RUNS.c.job == job) if job else query):
        found[run.job].append(run)
    return found


def old_stamps(transaction: Transaction, job: str, limit: int) -> list[str]:
    """Return the newest runs whose rows an older release wrote."""
    query = sa.select(RUNS.c.run).where(RUNS.c.job == job, RUNS.c.partial.is_(None))
    return [row.run for row in transaction.rows(query.order_by(RUNS.c.run.desc()).limit(limit))]


def first_stamp(transaction: Transaction, job: str) -> str | None:
    """A backfill that brought nothing does not move a job's beginning."""
    return transaction.connection.execute(_FIRST, {"job": job}).scalar()


def _brief(transaction: Transaction, query: Any, **values: object) -> list[RunRow]:
    brief: dict[str, Any] = {
        "state": RunState.PUBLISHED,
        "stage": Stage.PUBLISH,
        "explanation": Explanation(),
        "steps": [],
    }
    return [
        # Only a failed rerun gives a published run a reason, and another stage.
        run._replace(**brief)
        if run.state == RunState.PUBLISHED and not run.reason
        else _checked(run._asdict())
        for run in map(RunRow._make, transaction.connection.execute(query, values).all())
    ]


def _checked(row: Mapping[str, Any]) -> RunRow:
    # Older releases stored a reason's text alone.
    explain = explain_text if row["state"] == RunState.FAILED else Explanation
    lacking = {
        "explanation": row["explanation"] or explain(row["reason"] or ""),
        "steps": row["steps"] or [],
    }
    return _RUN_ROW.validate_python({**row, **lacking})


def progress_by_job(transaction: Transaction) -> dict[str, list[Progress]]:
    lanes: dict[tuple[str, str], list[Any]] = {}
    for row in transaction.rows(PROGRESS.select().order_by(PROGRESS.c.run.desc())):
        lanes.setdefault((row.job, row.run), []).append(row)
    found: dict[str, list[Progress]] = {}
    for (job, run), rows in lanes.items():
        busy = [row for row in rows if row.done < row.total]
        # Lanes do not help each other out, so the slowest decides.
        left = [(row.total - row.done) / row.rate for row in busy if row.rate]
        found.setdefault(job, []).append(
            Progress(
                run,
                done=sum(row.done for row in rows),
                rate=sum(row.rate for row in busy),
                seconds_left=max(left) if left and len(left) == len(busy) else None,
                updated=max(row.updated for row in rows),
                pages=sum(row.pages or 0 for row in rows),
            )
        )
    return found
