"""Fetches a few of a job's pages, or makes a few requests of each step, outside any run, for writing the job."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice

from metered_fetch.actions.fetch_urls import fetch_urls
from metered_fetch.actions.plan import Preview, preview, side_log_name
from metered_fetch.errors import DiscoveryError, FetchStopped, MeteredFetchError
from metered_fetch.parsing.lists import ListPage
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.paging import Chain
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.reasons import Check, LeftOut
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.urls import hostname_of, origin_of
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import check_job, session_config
from metered_fetch.stages.discover.named_urls import file_urls, start_hosts, start_urls
from metered_fetch.stages.discover.stage import new_discovery
from metered_fetch.stages.discover.steps import list_sitemaps, prepare_steps
from metered_fetch.steps.crawl import Crawler
from metered_fetch.steps.fetcher_setup import open_list_fetcher
from metered_fetch.steps.intermediate_steps import IntermediateSteps
from metered_fetch.steps.list_judge import ReadyStep
from metered_fetch.steps.request_loop import RequestFlow
from metered_fetch.steps.requests import Turn
from metered_fetch.steps.rows import Row, RowTable
from metered_fetch.store.files.documents import StepCount
from metered_fetch.store.files.folder import Folder
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.robots_cache import RobotsCache
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog, open_session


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
    job = run.job.extracting(select="all", tiers=[], limit=None).model_copy(update={"backfill": "live"})
    on_plan(seen := preview(replace(run, job=job), deployment, runner, "try"))
    if not (urls := [row.url for row in islice(seen.urls(), wanted)]):
        raise seen.objection or DiscoveryError("The job has no URL that may be fetched. Give one to try.")
    hosts, robots = seen.found.named_hosts, seen.draft.selection.robots
    listed = file_urls(run.job, deployment.open_folder) if seen.found.file_has_secrets else ()
    return fetch_urls(
        run, deployment, runner, urls, purpose="try", named_hosts=hosts, robots=robots, listed=listed
    )


@dataclass
class Tried:
    """One request, and what came of it."""

    step: int | None
    """Its index, or None in a crawl."""
    reply: FetchResult
    miss: Miss | None
    page: ListPage | None = None
    next_turn: Turn | None = None
    links: Sequence[str] = ()


@dataclass
class Trial:
    requests: list[Tried] = field(default_factory=list)
    counts: list[StepCount] = field(default_factory=list)
    pages: list[FetchResult] = field(default_factory=list)
    """The replies that a run would read records from."""
    stopped: FetchStopped | None = None

    def raise_failure(self) -> None:
        if self.stopped:
            raise self.stopped
        if miss := next(
            (each.miss for each in self.requests if each.miss and each.miss.check != Check.ROBOTS), None
        ):
            raise MeteredFetchError(
                f"A request failed {miss.check}. See whether the site or the job is at fault."
            )
        if self.counts and not self.pages and self.counts[-1].name.startswith("step"):
            raise MeteredFetchError(
                "No row reached the last step. Check the rows above, or try more with --count."
            )


def try_steps(run: Run, deployment: Deployment, runner: Runner, count: int) -> Trial:
    """Of a list, only the first page is fetched."""
    job, name, found, trial = run.job, side_log_name("try"), new_discovery(run), Trial()
    account = deployment.account(job.connection)
    check_job(job, deployment.vendor(account))
    lane_log = LaneLog(run.job_files.side_log(name), deployment.ledger(job, name, account), keep_bodies=False)
    with tempfile.TemporaryDirectory(prefix="metered-fetch-") as scratch:
        folder, start = Folder.local(scratch), start_urls(job, run.variables)
        named = {*map(origin_of, start), *prepare_steps(run, deployment.open_folder, found, folder)}
        scope = Scope(map(hostname_of, named), job.extract.allow_hosts)
        https_only = all(origin.startswith("https:") for origin in named)
        config = session_config(
            run, deployment, account, scope, key_seed=name, https_only=https_only, waits_out_outages=False
        )
        try:
            with (
                open_session(config, lane_log, runner, RobotsCache(config.user_agent)) as session,
                open_list_fetcher(run, deployment, runner, session, lane_log, 0) as fetcher,
            ):
                if job.discover.crawl:
                    spec = job.discover.crawl.model_copy(update={"max_pages": count})
                    _crawl(Crawler(job, spec, fetcher, scope, runner.observer), start, trial)
                else:
                    list_sitemaps(run, session, found, folder)
                    _steps(IntermediateSteps(job, fetcher, scope, runner, folder, sample=count), count, trial)
        except FetchStopped as stop:
            trial.stopped = stop
        finally:
            lane_log.ledger.release()
    return trial


def _crawl(crawler: Crawler, start: list[str], trial: Trial) -> None:
    shown: set[str] = set()

    def hear(reply: FetchResult, miss: Miss | None, links: set[str]) -> None:
        trial.requests.append(Tried(None, reply, miss, links=sorted(links - shown)))
        shown.update(links)
        if reply.envelope and reply.envelope.status < 300 and crawler.gives_records(reply.queued.url):
            trial.pages.append(replace(reply, miss=miss))

    crawler.on_reply = hear
    trial.counts = [crawler.crawl(start, lambda letter: None)]


def _steps(intermediate: IntermediateSteps, count: int, trial: Trial) -> None:
    fetcher = intermediate.fetcher
    last = fetcher.sessions.steps[-1]

    def hear(step: ReadyStep, reply: FetchResult, page: ListPage | None, chain: Chain) -> None:
        turn = None if chain.is_over else step.judge.turn_after(chain, step.requests.first)
        trial.requests.append(Tried(step.index, reply, chain.miss, page, turn))

    def flow(url: str, row: Row) -> RequestFlow[None]:
        fetched = yield from fetcher.walk(last, row, url, lambda *page: None)
        if fetched.last:
            trial.pages.append(replace(fetched.last, miss=fetched.chain.miss))
        elif fetched.chain.miss:
            intermediate.counts[-1].leave_out(fetched.chain.miss.check, fetched.chain.miss.actual)

    fetcher.most_pages, fetcher.sessions.on_reply, trial.counts = 1, hear, intermediate.counts
    with closing(intermediate.walk()) as table:
        assert fetcher.loop is not None
        fetcher.loop.walk(itertools.starmap(flow, _planned(intermediate, table, count)))


def _planned(intermediate: IntermediateSteps, table: RowTable, count: int) -> list[tuple[str, Row]]:
    extract = intermediate.job.extract
    wanted: list[tuple[str, Row]] = []
    for url, rows in table.groups():
        if not intermediate.scope.owns(hostname_of(url)):
            intermediate.counts[-1].leave_out(LeftOut.OFF_SITE, url)
        elif any(url_matcher(each)(url) for each in extract.exclude) or not any(
            url_matcher(each)(url) for each in extract.include or [""]
        ):
            intermediate.counts[-1].leave_out(LeftOut.EXCLUDED, url)
        elif len(wanted) < count:
            wanted.append((url, rows[0]))
    return wanted
