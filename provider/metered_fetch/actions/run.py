"""The six stages in order, in this process."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.turns import turn_of
from metered_fetch.stages.discover.stage import discover
from metered_fetch.stages.extract.stage import changed_since, extract
from metered_fetch.stages.fetch.stage import fetch
from metered_fetch.stages.parse.stage import parse
from metered_fetch.stages.publish.stage import publish
from metered_fetch.stages.verify.stage import verify
from metered_fetch.store.files.documents import Plan, Summary
from metered_fetch.store.files.layout import moment_of


def run_all(run: Run) -> Summary:
    """Start or resume a run, and publish it. Raises Skip if it has nothing to do."""
    discover(run)
    extract(run)
    lanes = range(run.job.fetch.workers)

    def fetch_lanes() -> None:
        with ThreadPoolExecutor(len(lanes), thread_name_prefix="metered-fetch-lane") as pool:
            list(pool.map(lambda lane: fetch(run, lane), lanes))

    run.runner.shielded(fetch_lanes)
    for lane in lanes:
        parse(run, lane)
    verify(run)
    return publish(run)


def interrupted_run(job: Job, deployment: Deployment) -> Summary | None:
    """Return the job's latest run if it was cut short, nobody is working on it, and it is still what is wanted."""
    files = deployment.governed_files(job)
    stamp = next((stamp for stamp in reversed(files.run_stamps()) if moment_of(stamp) <= now()), None)
    if stamp is None or Schedule.of(job).is_past(moment_of(stamp), now()):
        return None
    summary = Summary.load(files.run(stamp))
    if summary is None or turn_of(deployment.database, job.id).holder() == stamp:
        return None
    plan = Plan.load(files.run(stamp))
    if plan and changed_since(Run(job, moment_of(stamp), deployment), plan):
        return None
    unfinished = summary.state in ("running", "waiting", "interrupted")
    return summary if unfinished or (summary.state == "failed" and summary.stage == "fetch") else None
