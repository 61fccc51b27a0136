"""What surrounds every stage: the run's turn, its summary, and what happens when it ends badly."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from metered_fetch.errors import MeteredFetchError, Refusal, Skip, StoreUnavailable, Wait
from metered_fetch.job.account import Account
from metered_fetch.job.values import HOUR
from metered_fetch.runs import incidents
from metered_fetch.runs.index import index_job
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.turns import skip_if_overtaken, taking_turn
from metered_fetch.store.files.documents import Acceptance, Discovery, Opening, Plan, RunState, Summary
from metered_fetch.store.files.spend import Tally
from metered_fetch.store.state import run_index

log = logging.getLogger(__name__)


@contextmanager
def stage(run: Run, name: str, lane: int = 0) -> Iterator[None]:
    opening = _open(run) if name == "discover" else Opening.require(run.files)
    # The command runs the stages in one process, where Arrow would keep what the last one used.
    pa.default_memory_pool().release_unused()
    run.began_on_time = opening.live and run.kind == "manual"
    if run.accept:
        _note_acceptance(run)
    summary = summary_of(run)
    # One lane going on must not hide that another has failed.
    if not (summary.state == "failed" and summary.stage == name and summary.lane != lane):
        post(run, summary, "running", name, lane=lane)
    try:
        if name in ("discover", "extract") and not run.is_frozen:
            skip_if_overtaken(run)
        with taking_turn(run, name, opening):
            yield
    except Wait as wait:
        if (summary := summary_of(run)).state != "failed":
            post(run, summary, "waiting", name, str(wait), lane=lane)
        raise
    except StoreUnavailable:
        raise
    except BaseException as error:
        _end_badly(run, name, lane, error)
        raise


def summary_of(run: Run) -> Summary:
    return Summary.load(run.files) or Summary(
        job=run.job.id, logical_date=run.logical_date, started_at=time.time()
    )


def post(
    run: Run, summary: Summary, state: RunState, stage: str, reason: str | None = None, *, lane: int = 0
) -> None:
    summary.state, summary.stage, summary.lane, summary.reason = state, stage, lane, reason
    summary.updated_at = time.time()
    summary.save(run.files)
    run_index.post_run(run.deployment.database, summary)
    if state in ("published", "failed", "skipped"):
        _leave_report(run, summary)
        run.runner.observer.ended(summary)


def count_spend(run: Run, summary: Summary) -> None:
    tally = Tally.of(run.files.log)
    summary.requests, summary.replays, summary.units = tally.requests, tally.replays, tally.units
    plan = Plan.load(run.files)
    try:
        account = run.deployment.account(plan.connection if plan else run.job.connection)
    except MeteredFetchError:
        return  # Re-parsing needs no connection, so a missing one only leaves the price out.
    summary.cost = account.money(tally.units)


def _leave_report(run: Run, summary: Summary) -> None:
    try:
        # Only the one task that ends a run pays for this import.
        from metered_fetch.report.run_report import write_report

        write_report(run.files, summary)
    except Exception:
        log.exception("Could not write the run's report. The run itself is not affected.")


def _open(run: Run) -> Opening:
    opening = Opening.load(run.files)
    if opening is None or not run.is_frozen:
        on_time = not run.schedule.is_past(run.logical_date, now()) or _goes_on_live(run, opening)
        live = run.kind != "backfill" and (on_time or (run.kind == "scheduled" and not run.job.catchup))
        opening = Opening(started_at=opening.started_at if opening else time.time(), live=live)
        opening.save(run.files)
    index_job(run)
    return opening


def _goes_on_live(run: Run, opening: Opening | None) -> bool:
    """A run that began on time does not turn into a backfill by waiting its turn, or by being accepted."""
    if opening is None or not opening.live:
        return False
    summary = summary_of(run)
    return run.accept or (summary.state == "waiting" and time.time() - summary.updated_at < HOUR)


def _note_acceptance(run: Run) -> None:
    """Accept what the run was refused for, which the user has seen; with no refusal yet, anything."""
    earlier, summary = Acceptance.load(run.files), summary_of(run)
    refused = [finding.check for finding in summary.failed_checks] if summary.state == "failed" else []
    if refused or earlier is None:
        Acceptance(checks=sorted({*(earlier.checks if earlier else ()), *(refused or ["*"])})).save(run.files)


def _end_badly(run: Run, name: str, lane: int, error: BaseException) -> None:
    summary = summary_of(run)
    if run.runner.stop.is_set() or not isinstance(error, Exception):
        # Quickly, as a kill follows. The reservation stays for the resume.
        post(run, summary, "interrupted", name, "Stopped on request. Running it again resumes.", lane=lane)
        return
    lasting = isinstance(error, MeteredFetchError | Skip)
    if not (lasting or run.runner.last_try):
        post(run, summary, "waiting", name, f"Airflow will retry after {type(error).__name__}.", lane=lane)
        return
    if (
        name in ("discover", "extract")
        and lasting
        and not run.is_frozen
        and (found := Discovery.load(run.files))
    ):
        found.state = "refused" if found.state in ("complete", "refused") else "failed"
        found.save(run.files)
    run.ledger(Account()).release(lane if name == "fetch" else None)
    count_spend(run, summary)
    if isinstance(error, Skip):
        post(run, summary, "skipped", name, str(error))
        return
    summary.failed_checks = error.findings if isinstance(error, Refusal) else []
    reason = str(error) if lasting else f"An unexpected {type(error).__name__}; see the task's log."
    post(run, summary, "failed", name, reason, lane=lane)
    incidents.run_failed(run, summary, error)
