"""Notices what a person should hear of, and has each incident announced once."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.job.values import format_duration
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run, now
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
    """Runs that fail the same way one after another are one incident, which a published run ends."""
    checks = sorted({str(finding.check) for finding in summary.failed_checks})
    subject = f"{summary.job} failed in {summary.stage}" + (f": {', '.join(checks)}" if checks else "")
    incident = Incident("failed", summary.job, stamp_of(summary.logical_date), subject, summary.reason or "")
    announce(database, observer, f"trouble {type(error).__name__} {checks}", incident)


def run_published(database: Database, job_id: str) -> None:
    run_index.close_incidents(database, job_id, "trouble ")


@contextmanager
def watching_outages(run: Run, database: Database, observer: Observer, session: Session) -> Iterator[None]:
    told: set[str] = set()

    def look() -> None:
        for health in session.outages():
            lasted = time.monotonic() - (health.streak.since or time.monotonic())
            if lasted >= run.job.alerts.outage_after and health.name not in told:
                told.add(health.name)
                subject = f"{run.job.id}: {health.name} has been down for {format_duration(lasted)}"
                text = (
                    f"The last request ended in: {health.last_failure}. The run waits, and goes on by itself."
                )
                incident = Incident("outage", run.job.id, run.stamp, subject, text)
                sender.submit(announce, database, observer, f"trouble outage {health.name}", incident)

    # A notifier may be slow, and other hosts' requests must not wait for it.
    with ThreadPoolExecutor(1, thread_name_prefix="metered-fetch-alert") as sender:
        session.on_tick.append(look)
        try:
            yield
        finally:
            look()


def check_budgets(run: Run, observer: Observer, ledger: Ledger) -> None:
    for usage in ledger.caps():
        if usage.period == "per_run" or usage.spent < run.job.alerts.budget_at * usage.cap:
            continue
        period = f"{now():%Y-%m-%d}" if usage.period == "per_day" else f"{now():%Y-%m}"
        subject = f"{run.job.id}: budget.{usage.period} of {usage.holder} is nearly spent"
        text = (
            f"{usage.spent:,} of {usage.cap:,} units are spent in {period}. Runs that do not fit will fail."
        )
        # Filed under its holder, so that ten jobs on one account send one message.
        name, holder = f"budget {usage.period} {period} {usage.cap}", usage.holder
        incident = Incident("budget", run.job.id, run.stamp, subject, text)
        announce(ledger.database, observer, name, incident, filed_under=holder)


def stale_from(job: Job, last_published: datetime) -> datetime | None:
    """Return when a feed whose newest run has this date counts as stale."""
    schedule = Schedule.of(job)
    last_published = max(last_published, schedule.start or last_published)
    if job.alerts.stale_after is not None:
        return datetime.fromtimestamp(
            last_published.timestamp() + job.alerts.stale_after, last_published.tzinfo
        )
    if not schedule.is_timed:
        return None
    # Two runs missed, and the third due.
    stale = schedule.next(schedule.next(schedule.next(last_published)))
    return None if schedule.end and stale > schedule.end else stale


def check_freshness(job: Job, deployment: Deployment, observer: Observer) -> bool:
    """Say whether the feed is stale, announcing it if so. A job that has never run ages from the first look."""
    files = deployment.files(job)
    published = next(files.published_newest_first(), None)
    stamp = published or next(iter(files.run_stamps()), None)
    since = moment_of(stamp or stamp_at(run_index.watched_since(deployment.database, job.id)))
    stale = stale_from(job, since)
    if stale is None or now() < stale:
        return False
    age = format_duration((now() - since).total_seconds())
    text = f"Its newest published run is {published}." if published else "It has never been published."
    text += f" Check that the DAG is not paused, then see `metered-fetch status {job.path or job.id}`."
    announce(
        deployment.database,
        observer,
        "trouble stale",
        Incident("stale", job.id, None, f"{job.id} is {age} old", text),
    )
    return True
