"""Keeps a job's entry in the run index up to date."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress

from metered_fetch.errors import SetupError
from metered_fetch.job.model import Job
from metered_fetch.job.sections import DIRECT
from metered_fetch.job.step_checks import host_in
from metered_fetch.policy.urls import host_of, normalise
from metered_fetch.runs.deployment import Deployment
from metered_fetch.store.state import run_index
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.job_entries import AccountEntry, JobEntry

MOST_HOSTS = 1000


def index_job(job: Job, deployment: Deployment) -> None:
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
    }
    # The stage that needs the connection says what is wrong with it.
    with suppress(SetupError):
        account = deployment.account(job.connection)
        entry["account"] = AccountEntry.model_validate(account, from_attributes=True).model_dump(mode="json")
    run_index.post_job(deployment.database, job.id, entry)


def index_hosts(database: Database, job_id: str, origins: Counter[str]) -> None:
    """Name the plan's busiest hosts, whose state the job's readers may then see."""
    hosts = [host_of(origin) for origin, _ in origins.most_common(MOST_HOSTS)]
    run_index.post_job(database, job_id, {"planned_hosts": hosts})
