"""Reads the run index. Each query on runs follows the primary key, so years of history cost nothing."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from metered_fetch.policy.findings import Explanation, explain_text
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.store.files.documents import AirflowTask, StepCount
from metered_fetch.store.files.layout import moment_of
from metered_fetch.store.state.database import JOBS, PROGRESS, RUNS, Transaction
from metered_fetch.store.state.job_entries import JobEntry

WITH_RECORDS = RUNS.c.has_records.is_(True)
JUDGED = RUNS.c.state.in_([RunState.PUBLISHED.value, RunState.FAILED.value])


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

    @property
    def date(self) -> datetime:
        return moment_of(self.run)


_RUN_ROW = TypeAdapter(RunRow)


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
        # Older releases stored a reason's text alone.
        _RUN_ROW.validate_python(
            {
                **row._mapping,
                "explanation": row.explanation or explain_text(row.reason or ""),
                "steps": row.steps or [],
            }
        )
        for row in transaction.rows(query.order_by(RUNS.c.run.desc()).limit(limit))
    ]


def states_since(transaction: Transaction, job: str, stamp: str) -> list[tuple[str, RunState]]:
    """Return the stamp and state of each run from `stamp` on, oldest first."""
    query = sa.select(RUNS.c.run, RUNS.c.state).where(RUNS.c.job == job, RUNS.c.run >= stamp)
    return transaction.rows(query.order_by(RUNS.c.run))


def first_stamp(transaction: Transaction, job: str) -> str | None:
    stamp: str | None = transaction.rows(sa.select(sa.func.min(RUNS.c.run)).where(RUNS.c.job == job))[0][0]
    return stamp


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
