"""An index of jobs and runs in the shared state, so that a dashboard need not open every run's folder."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from metered_fetch.policy.run_states import RunState
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.state.database import (
    DEBITS,
    INCIDENTS,
    JOBS,
    META,
    PROGRESS,
    RUNS,
    Database,
    Transaction,
    matching,
)


def post_job(database: Database, job: str, entry: Mapping[str, Any]) -> None:
    """Set these keys of a job's entry."""

    def post(transaction: Transaction) -> None:
        earlier = transaction.get(JOBS, job=job)
        merged = {**(json.loads(earlier.entry) if earlier else {}), **entry}
        transaction.put(JOBS, job=job, entry=json.dumps(merged))

    database.write([f"index {job}"], post)


def post_run(database: Database, summary: Summary) -> None:
    key = {"job": summary.job, "run": stamp_of(summary.logical_date)}
    figures = summary.model_dump(mode="json", include={column.name for column in RUNS.columns} - set(key))
    if summary.state is RunState.PUBLISHED:
        figures["has_records"] = True  # They stay in place through a rerun or a replay, however that ends.

    def post(transaction: Transaction) -> None:
        transaction.put(RUNS, **key, **figures, updated=summary.updated_at)
        if not summary.state.is_active:
            transaction.delete(PROGRESS, **key)

    database.write([f"index {summary.job}"], post)


def complete_run(database: Database, job: str, run: str, summary: Summary | None) -> None:
    """Add to an older release's rows of a run what they lack."""
    values = summary.model_dump(include={"cost", "partial", "past"}) if summary else {"partial": ""}

    def post(transaction: Transaction) -> None:
        for table, lacking, added in (
            (RUNS, RUNS.c.partial, values),
            (DEBITS, DEBITS.c.price, {"price": summary and summary.old_price}),
        ):
            old = table.update().where(matching(table, job=job, run=run), lacking.is_(None))
            transaction.connection.execute(old.values(added))

    database.write([f"index {job}", f"job budget {job}"], post)


def post_progress(
    database: Database,
    job: str,
    run: str,
    lane: int,
    *,
    done: int,
    total: int,
    rate: float,
    pages: int | None = None,
) -> None:
    database.write(
        [f"index {job}"],
        lambda each: each.put(
            PROGRESS,
            job=job,
            run=run,
            lane=lane,
            done=done,
            total=total,
            rate=rate,
            pages=pages,
            updated=each.now,
        ),
    )


def post_steps(database: Database, job: str, run: str, counts: list[dict[str, Any]]) -> None:
    """Set how far a run's steps have come, each as a `StepCount`."""
    update = RUNS.update().where(RUNS.c.job == job, RUNS.c.run == run).values(steps=counts)
    database.write([f"index {job}"], lambda transaction: transaction.connection.execute(update))


def watched_since(database: Database, job: str) -> float:
    """Return when this was first asked about a job, from which one that never runs counts as late."""

    def decide(transaction: Transaction) -> float:
        if transaction.get(META, name=f"watched {job}") is None:
            transaction.put(META, name=f"watched {job}", value=str(transaction.now))
        return float(transaction.get(META, name=f"watched {job}").value)

    return database.write([f"index {job}"], decide)


def open_incident(database: Database, job: str, name: str) -> bool:
    """Say whether this incident is new, so that only one worker announces it, once."""

    def decide(transaction: Transaction) -> bool:
        if transaction.get(INCIDENTS, job=job, name=name):
            return False
        transaction.put(INCIDENTS, job=job, name=name, opened=transaction.now)
        return True

    return database.write([f"index {job}"], decide)


def close_incidents(database: Database, job: str, prefix: str, *, but: Collection[str] = ()) -> None:
    named = INCIDENTS.c.name.startswith(prefix, autoescape=True), INCIDENTS.c.name.not_in(list(but))
    database.write([f"index {job}"], lambda transaction: transaction.delete(INCIDENTS, *named, job=job))
