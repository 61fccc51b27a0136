"""Fetches a few of a job's pages outside any run, for writing the job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from metered_fetch.actions.fetch_urls import fetch_urls
from metered_fetch.actions.plan import Preview, preview
from metered_fetch.errors import DiscoveryError
from metered_fetch.policy.urls import hostname_of
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.stages.discover.named_urls import start_hosts
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.runner import Runner


def fetch_sample(
    run: Run,
    deployment: Deployment,
    runner: Runner,
    wanted: list[str] | int,
    on_plan: Callable[[Preview], None],
) -> list[FetchResult]:
    """Fetch these URLs, or so many of the plan's first, whether or not they are due or have changed."""
    if isinstance(wanted, list):
        hosts = [*start_hosts(run.job, run.variables), *map(hostname_of, wanted)]
        return fetch_urls(run, deployment, runner, wanted, purpose="try", named_hosts=hosts)
    extract = run.job.extract.model_copy(update={"select": "all", "tiers": [], "limit": None})
    job = run.job.model_copy(update={"extract": extract, "backfill": "live"})
    on_plan(seen := preview(replace(run, job=job), deployment, runner, "try"))
    if not (urls := [row.url for row in islice(seen.urls(), wanted)]):
        raise seen.objection or DiscoveryError("The job has no URL that may be fetched. Give one to try.")
    hosts, robots = seen.found.named_hosts, seen.draft.selection.robots
    return fetch_urls(run, deployment, runner, urls, purpose="try", named_hosts=hosts, robots=robots)
