"""Keeps a run that was given its URLs from being taken for another of the same second."""

from __future__ import annotations

from datetime import datetime, timedelta

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.model import Job
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run, digest
from metered_fetch.store.files.documents import RunStart, Summary
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.state.leases import Lease
from metered_fetch.traffic.runner import Runner


def claim_second(job: Job, deployment: Deployment, runner: Runner, moment: datetime, owner: str) -> datetime:
    """Return the first second from `moment` on that is free or `owner`'s already, and make it theirs."""
    job_files = deployment.writable_files(job)
    with Lease(deployment.database, f"claim {job.id}").held(runner.wait_until, "another run is starting"):
        while True:
            files = job_files.run(stamp_of(moment))
            claim = files.read("claim")
            if claim is None and RunStart.load(files) is None:
                files.write("claim", claim := {"owner": owner})
            if claim and claim["owner"] == owner:
                return moment
            moment += timedelta(seconds=1)


def require_same_urls(run: Run, *, way_out: str) -> None:
    """Refuse URLs that a frozen plan would silently ignore."""
    given = digest(sorted(set(run.urls or ())))
    if not run.is_frozen:
        if not run.urls_are_trusted and (summary := Summary.load(run.files)) and summary.partial != "urls":
            raise MeteredFetchError(
                f"Run {run.stamp} of {run.job.id} is for all its pages, and these URLs would take its place. {way_out}"
            )
        run.files.write("given", {"urls": given})
    elif (run.files.read("given") or {}).get("urls") != given:
        raise MeteredFetchError(
            f"Run {run.stamp} of {run.job.id} has already fetched other URLs than these. {way_out}"
        )
