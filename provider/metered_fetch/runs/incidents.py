"""Notices what a person should hear of, and has each incident announced once."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from metered_fetch.job.model import Job
from metered_fetch.job.values import format_duration
from metered_fetch.policy.run_states import RunState
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.health import Health, stale_from
from metered_fetch.runs.index import complete_old_runs, current_entry
from metered_fetch.runs.run import now
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import moment_of, stamp_at, stamp_of
from metered_fetch.store.state import run_index
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.ledger import Ledger
from metered_fetch.traffic.runner import Incident, Observer
from metered_fetch.traffic.session import Session

log = logging.getLogger(__name__)


def announce(
    database: Database,
    observer: Observer,
    name: str,
    incident: Incident,
    *,
    filed_under: str | None = None,
) -> None:
    holder = filed_under or incident.job
    if not observer.takes_incidents or not run_index.open_incident(database, holder, name):
        return
    try:
        observer.incident(incident)
    except Exception:
        # A broken notifier must not fail the run, and the next occasion tries again.
        log.exception("Could not send the alert %r.", incident.subject)
        run_index.close_incidents(database, holder, name)


def run_failed(database: Database, observer: Observer, summary: Summary, error: BaseException) -> None:
    """Runs that fail the same way one after another are one incident, which ends when the job is well again."""
    checks = sorted({str(finding.check) for finding in summary.failed_checks})
    failed = f"failed in {summary.stage}" + (f": {', '.join(checks)}" if checks else "")
    stamp, name, text = (
        stamp_of(summary.logical_date),
        f"{type(error).__name__} {checks}",
        summary.reason or "",
    )
    if summary.state is RunState.PUBLISHED:
        # An incident of its own, or it would silence the next run that fails in the same way.
        name, text = f"rerun {name}", f"Run {stamp} stays published, with its records as they were.\n\n{text}"
        incident = Incident("rerun_failed", summary.job, stamp, f"{summary.job}: a rerun {failed}", text)
    else:
        incident = Incident("failed", summary.job, stamp, f"{summary.job} {failed}", text)
    announce(database, observer, f"trouble {name}", incident)
    observer.health(database.read(lambda transaction: Health.read(transaction, summary.job)).problems)


def run_published(database: Database, observer: Observer, job_id: str) -> None:
    """End the incidents that are over. A partial run, or one of an earlier date, leaves the others open."""
    problems = database.read(lambda transaction: Health.read(transaction, job_id)).problems
    stale = ["trouble stale"] * ("stale" in problems)
    for prefix in ("trouble outage", "trouble stale") if "failed" in problems else ("trouble ",):
        run_index.close_incidents(database, job_id, prefix, but=stale)
    if "gaps" not in problems:
        run_index.close_incidents(database, job_id, "gaps")
    observer.health(problems)


@contextmanager
def watching_outages(
    job: Job, stamp: str, database: Database, observer: Observer, session: Session
) -> Iterator[None]:
    told: set[str] = set()

    def look() -> None:
        for health in session.outages():
            lasted = time.monotonic() - (health.streak.since or time.monotonic())
            if lasted >= job.alerts.outage_after and health.name not in told:
                told.add(health.name)
                subject = f"{job.id}: {health.name} has been down for {format_duration(lasted)}"
                text = f"The last request ended in: {health.last_failure}. The run waits, and continues by itself."
                incident = Incident("outage", job.id, stamp, subject, text)
                sender.submit(announce, database, observer, f"trouble outage {health.name}", incident)

    # A notifier may be slow, and other hosts' requests must not wait for it.
    with ThreadPoolExecutor(1, thread_name_prefix="metered-fetch-alert") as sender:
        session.on_tick.append(look)
        try:
            yield
        finally:
            look()


def check_budgets(job: Job, observer: Observer, ledger: Ledger) -> None:
    for usage in ledger.caps():
        if usage.period == "per_run" or usage.spent < job.alerts.budget_at * usage.cap:
            continue
        period = f"{now():%Y-%m-%d}" if usage.period == "per_day" else f"{now():%Y-%m}"
        subject = f"{job.id}: budget.{usage.period} of {usage.holder} is nearly spent"
        text = (
            f"{usage.spent:,} of {usage.cap:,} units are spent in {period}. Runs that do not fit will fail."
        )
        # Filed under its holder, so that ten jobs on one account send one message.
        name, holder = f"budget {usage.period} {period} {usage.cap}", usage.holder
        incident = Incident("budget", job.id, ledger.run, subject, text)
        announce(ledger.database, observer, name, incident, filed_under=holder)


def check_freshness(job: Job, deployment: Deployment, observer: Observer) -> bool:
    """Say whether the job is stale, and announce that or its gaps. One that has never run ages from the first look."""
    database = deployment.database
    complete_old_runs(deployment.writable_files(job), database)
    entry = current_entry(job, deployment)
    health = database.read(lambda transaction: Health.read(transaction, job.id, entry))
    problems, first = dict(health.problems), health.first
    if first is None:
        first = stamp_at(run_index.watched_since(database, job.id))
        if (stale := stale_from(health.schedule, entry.stale_after, moment_of(first))) and now() >= stale:
            problems["stale"] = "It has no data."
    observer.health(problems)
    see = f"see `metered-fetch status {job.path or job.id}`."
    if "stale" in problems:
        since = health.published.run if health.published else first
        subject = f"{job.id} is {format_duration((now() - moment_of(since)).total_seconds())} old"
        text = f"{problems['stale']} Check that the DAG is not paused, then {see}"
        announce(database, observer, "trouble stale", Incident("stale", job.id, None, subject, text))
    elif "gaps" not in problems:
        run_index.close_incidents(database, job.id, "gaps")
    elif not health.active and not health.failed:
        text = f"{problems['gaps']} Open the job's page, or {see}"
        announce(database, observer, "gaps", Incident("gaps", job.id, None, f"{job.id} has gaps", text))
    return "stale" in problems
