"""Keeps a job's entry in the run index up to date, and completes the rows that an older release left there."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from metered_fetch.errors import SetupError
from metered_fetch.job.model import Job
from metered_fetch.job.sections import DIRECT
from metered_fetch.job.step_checks import host_in
from metered_fetch.policy.urls import host_of, normalise
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run, now
from metered_fetch.store.files.documents import Discovery, Plan, Summary
from metered_fetch.store.files.layout import JobFiles, stamp_of
from metered_fetch.store.files.tables import ENTRIES_FILE, Found
from metered_fetch.store.state import run_index, run_queries
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.job_entries import AccountEntry, JobEntry, Sizes

if TYPE_CHECKING:
    from metered_fetch.vendors.base import Vendor

MOST_HOSTS = 1000
OLD_RUNS_AT_A_TIME = 200


def index_job(job: Job, deployment: Deployment) -> None:
    files, entry = deployment.files(job), _settings(job, deployment, _stored(deployment.database, job.id))
    # The stage that needs the connection says what is wrong with it.
    with suppress(SetupError):
        account = deployment.account(job.connection)
        entry["account"] = AccountEntry.model_validate(account, from_attributes=True).model_dump(mode="json")
    run_index.post_job(deployment.database, job.id, entry)
    complete_old_runs(files, deployment.database)


def current_entry(job: Job, deployment: Deployment) -> JobEntry:
    """Return the entry that the job would have if it ran now."""
    stored = _stored(deployment.database, job.id)
    return JobEntry.model_validate(stored.model_dump() | _settings(job, deployment, stored))


def complete_old_runs(files: JobFiles, database: Database) -> None:
    """Give the newest of them their cost and extent, which only their files know."""
    stamps = database.read(lambda each: run_queries.old_stamps(each, files.job_id, OLD_RUNS_AT_A_TIME))
    for stamp in stamps:
        run_index.complete_run(database, files.job_id, stamp, Summary.load(files.run(stamp)))


def _stored(database: Database, job_id: str) -> JobEntry:
    return database.read(lambda transaction: run_queries.entry_of(transaction, job_id))


def _settings(job: Job, deployment: Deployment, earlier: JobEntry) -> dict[str, Any]:
    discover = job.discover
    sources = [*discover.site, *discover.sitemaps, *(listing.url for listing in discover.listing)]
    sources += discover.crawl.start if discover.crawl else ()
    sources += [
        host_in(url)
        for step in discover.steps
        for url in (step.url or "", *step.site, *step.sitemaps)
        if "{" not in host_in(url)
    ]
    entry = job.model_dump(mode="json", include=set(JobEntry.model_fields)) | {
        "connection": job.connection or DIRECT,
        "path": str(job.path or ""),
        "stale_after": job.alerts.stale_after,
        "budget_at": job.alerts.budget_at,
        "source_hosts": sorted({host_of(url) for each in sources if (url := normalise(each))}),
        "carries_date": job.carries_date,
        "is_wholly_dated": job.is_wholly_dated,
    }
    if earlier.path and (earlier.schedule, earlier.timezone) != (job.schedule, job.timezone):
        entry["scheduled_since"] = stamp_of(now())
    return entry


def index_plan(run: Run, database: Database, vendor: Vendor, origins: Counter[str]) -> None:
    """Note the plan's size, and its busiest hosts, whose state the job's readers may then see."""
    entry: dict[str, Any] = {
        "planned_hosts": [host_of(origin) for origin, _ in origins.most_common(MOST_HOSTS)]
    }
    if run.urls is None:
        plan, found = Plan.require(run.files), Discovery.require(run.files)
        earlier = _stored(database, run.job.id).sizes
        lastmods = (
            batch["lastmod"] for batch in run.files.folder.row_batches(ENTRIES_FILE, Found, ["lastmod"])
        )
        entry["sizes"] = Sizes(
            pages=min(plan.eligible, run.job.extract.limit or plan.eligible),
            page_units=max(
                vendor.max_units(region=each.region, render=each.render) for each in plan.options.values()
            ),
            # A run that took over another's discovery paid nothing for it.
            discovery_units=found.units or (earlier.discovery_units if earlier else 0),
            has_lastmods=any(each.null_count < len(each) for each in lastmods),
        ).model_dump()
    run_index.post_job(database, run.job.id, entry)
