"""Looking without running: the plan that a run would make."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from metered_fetch.errors import DiscoveryError, MeteredFetchError, PlanRefused, Skip
from metered_fetch.job.account import Account
from metered_fetch.policy.budget import CapUsage, shortfall
from metered_fetch.policy.findings import refusal_text
from metered_fetch.policy.urls import origin_of
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.history import baseline
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.session_config import check_job
from metered_fetch.stages.discover.stage import collect, new_discovery, nothing_found
from metered_fetch.stages.extract.stage import Draft, draft_plan, judge_plan, over_budget
from metered_fetch.stages.verify.steps import broken_steps
from metered_fetch.store.files.documents import Discovery, Plan
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.files.tables import Planned, read_robots
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog


@dataclass
class Preview:
    found: Discovery
    draft: Draft
    objection: MeteredFetchError | Skip | None
    """What would stop the run before its first page."""
    unreadable_robots: list[str]
    """The origins whose robots.txt could not be had."""
    caps: list[CapUsage]
    """As a run that has spent nothing yet would meet them."""
    discovery_account: Account

    def urls(self) -> Iterator[Planned]:
        """Yield what would be fetched, leaving out hosts whose robots.txt could not be read."""
        robots = self.draft.selection.robots
        return (row for row in self.draft.selection if robots.rules(origin_of(row.url)))

    @property
    def is_cut_off(self) -> bool:
        """Nothing is left only because of hosts that the job does not allow."""
        return not self.draft.plan.eligible and bool(
            self.found.skipped or self.draft.selection.off_site_hosts
        )


def side_log_name(purpose: str) -> str:
    return f"{stamp_of(now())}-{purpose}-{uuid.uuid4().hex[:8]}"


def preview(run: Run, deployment: Deployment, runner: Runner, purpose: str = "plan") -> Preview:
    """Discover and select, with keys of its own. Only its attempt rows are stored, as they were paid for."""
    with discovering(run, deployment, runner, purpose) as (folder, found):
        seen = judged(run, deployment, runner, folder, found)
    if seen.objection is None and (reason := shortfall(seen.caps, seen.draft.plan.units + found.units)):
        seen.objection = over_budget(seen.draft, reason)
    return seen


@contextmanager
def discovering(
    run: Run, deployment: Deployment, runner: Runner, purpose: str = "plan"
) -> Iterator[tuple[Folder, Discovery]]:
    """Yield a discovery, and the scratch folder that holds its entries."""
    check_job(run.job, deployment.vendor(deployment.account(run.job.connection)))
    key_seed, found = side_log_name(purpose), new_discovery(run)
    ledger = deployment.ledger(run.job, key_seed, deployment.discovery_account(run.job))
    lane_log = LaneLog(run.job_files.side_log(key_seed), ledger, keep_bodies=False)
    with tempfile.TemporaryDirectory(prefix="metered-fetch-") as scratch:
        folder = Folder.local(scratch)
        collect(run, deployment, runner, found, folder, lane_log, key_seed, waits_out_outages=False)
        yield folder, found


def judged(run: Run, deployment: Deployment, runner: Runner, folder: Folder, found: Discovery) -> Preview:
    """Select from a discovery, and judge the plan by everything but the budgets."""
    if run.job.discover.crawl:
        # Only its start is known, which need not give records.
        run = replace(run, job=run.job.extracting(include=[], exclude=[]))
    draft = draft_plan(run, folder, found, deployment.vendor(deployment.account(run.job.connection)), runner)
    if run.job.discover.crawl:
        draft.plan.left_sitemap = 0
    unreadable = [row.origin for row in read_robots(folder) if row.text is None]
    caps = deployment.ledger(run.job, side_log_name("estimate"), draft.account).caps()
    return Preview(
        found, draft, _objection(run, found, draft), unreadable, caps, deployment.discovery_account(run.job)
    )


def _objection(run: Run, found: Discovery, draft: Draft) -> MeteredFetchError | Skip | None:
    if not found.entries:
        return nothing_found(found)
    if broken := broken_steps(run.job, found):
        return DiscoveryError(
            refusal_text("The plan is incomplete, and a run would be refused", broken, (), "")
        )
    try:
        judge_plan(run, draft)
    except PlanRefused as objection:
        return None if run.job.discover.crawl else objection
    except (MeteredFetchError, Skip) as objection:
        return objection
    return None


class OpenSize(NamedTuple):
    """Of the last step, or of the crawl. Retries and logins come on top."""

    at_least: int
    at_most: int
    most_units: int
    bound: str
    last_run: str | None = None
    last_requests: int | None = None
    """All of that run's, with its earlier steps."""
    last_units: int | None = None


def open_size(run: Run, plan: Plan) -> OpenSize | None:
    """Return None where the plan's size is the run's."""
    discover = run.job.discover
    if discover.crawl:
        at_most, bound = discover.crawl.max_pages, "discover.crawl.max_pages"
    elif discover.steps and (paginate := discover.steps[-1].paginate):
        at_most, bound = plan.planned * paginate.max_pages, "paginate.max_pages"
    else:
        return None
    size = OpenSize(min(plan.planned, at_most), at_most, at_most * plan.units // max(plan.planned, 1), bound)
    for last in baseline(run.job_files):
        return size._replace(
            last_run=last.logical_date.isoformat(), last_requests=last.requests, last_units=last.units
        )
    return size
