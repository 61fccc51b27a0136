"""The fetch stage: gets the pages of one lane that the run does not have yet."""

from __future__ import annotations

import itertools
import logging
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from metered_fetch.policy.checks import tolerated_failures
from metered_fetch.policy.memory import reuse_freed_memory
from metered_fetch.policy.paging import tolerated_lists
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.urls import host_of, origin_of
from metered_fetch.runs import incidents
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.replays import replayed_positions
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.session_config import session_config
from metered_fetch.runs.versions import log_for_fetching
from metered_fetch.stages.discover.named_urls import file_urls
from metered_fetch.stages.extract.stage import changed_since
from metered_fetch.stages.fetch.date_check import DateCheck
from metered_fetch.stages.fetch.early_stop import EarlyStop
from metered_fetch.stages.fetch.stored_pages import copy_stored_pages
from metered_fetch.stages.fetch.validator_check import ValidatorCheck
from metered_fetch.steps.final_step import FinalStep, final_step
from metered_fetch.store.files.documents import Discovery, Fetching, Plan
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.tables import lane_shards, read_planned, read_robots
from metered_fetch.store.state import run_index
from metered_fetch.store.state.ledger import Ledger
from metered_fetch.traffic.dispatcher import Spread
from metered_fetch.traffic.queued_request import QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.robots_cache import RobotsCache
from metered_fetch.traffic.runner import Observer, Runner
from metered_fetch.traffic.session import LaneLog, Session, open_session

log = logging.getLogger(__name__)

PROGRESS_EVERY = 3.0


def fetch(run: Run, lane: int, deployment: Deployment, runner: Runner) -> dict[str, int]:
    reuse_freed_memory()
    plan = Plan.require(run.files)
    account = deployment.account(plan.connection)
    ledger = deployment.ledger(run.job, run.stamp, account)
    fetching, found = _begin(run.files, run.job.fetch.workers, ledger), Discovery.require(run.files)
    if lane == 0 and (changed := changed_since(run, plan)):
        log.warning(
            "Run %s keeps the plan that it began with. The new %s will apply from the next run.",
            run.stamp,
            changed,
        )
    attempts = log_for_fetching(run)
    if plan.reread:
        shards = lane_shards(len(plan.shards), lane, run.job.fetch.workers)
        copy_stored_pages(run.files, attempts, lane, shards, runner.check_stop)
    round_number, replayed = replayed_positions(run.files)
    config = session_config(
        run,
        deployment,
        account,
        Scope(found.named_hosts, run.job.extract.allow_hosts),
        key_seed=run.stamp,
        # A robots.txt is good for a day, and each lane keeps its own log.
        document_key_seed=f"{run.stamp} {lane} {round_number} {now():%F}",
        options=plan.options,
        https_only=found.https_only,
        listed=file_urls(run.job, deployment.open_folder) if found.file_has_secrets else (),
    )
    lane_log = LaneLog(
        attempts,
        ledger,
        lane,
        round_number,
        plan.positions(lane, run.job.fetch.workers),
    )
    robots = RobotsCache(deployment.user_agent, read_robots(run.files.folder))
    with (
        open_session(config, lane_log, runner, robots) as session,
        incidents.watching_outages(run.job, run.stamp, deployment.database, runner.observer, session),
        final_step(run, found, deployment, runner, session, lane_log) as steps,
    ):
        fetcher = _Lane(run, plan, lane_log, session, replayed, runner.observer, steps)
        fetcher.fetch(fetching.started_at)
        fetcher.validators.refetch_doubtful(runner)
    ledger.release(lane)
    incidents.check_budgets(run.job, runner.observer, ledger)
    return {"pages": fetcher.total, "fetched": fetcher.done - fetcher.done_before}


def _begin(files: RunFiles, lanes: int, ledger: Ledger) -> Fetching:
    earlier = Fetching.load(files)
    fetching = Fetching(started_at=earlier.started_at if earlier else time.time(), lanes=lanes)
    if fetching != earlier:
        if earlier is not None:
            # The lanes' reservations no longer match their shares of the plan.
            ledger.release()
        fetching.save(files)
    return fetching


class _Lane:
    def __init__(
        self,
        run: Run,
        plan: Plan,
        lane_log: LaneLog,
        session: Session,
        replayed: frozenset[int],
        observer: Observer,
        steps: FinalStep | None,
    ) -> None:
        self._run, self._plan, self._lane_log, self._session = run, plan, lane_log, session
        self._observer, self._steps = observer, steps
        self._pending: list[QueuedRequest] = []
        self._first: list[QueuedRequest] = []
        self.validators = ValidatorCheck(run, lane_log, session)
        lanes, origins = run.job.fetch.workers, Counter[str]()
        for row in read_planned(run.files, lane_shards(len(plan.shards), lane_log.lane, lanes)):
            origins[origin_of(row.url)] += 1
            queued = QueuedRequest(
                row.url, row.position, url_count=int(not row.failed_before), earlier=row.earlier_address
            )
            if steps:
                is_settled = steps.is_settled(row.url, lane_log.round)
            else:
                is_settled = session.resumed.is_settled(
                    row.position, lane_log.round if row.position in replayed else 0
                )
            was_tried = row.position in replayed and session.resumed.was_sent(row.position)
            queued.failed_before = row.failed_before or was_tried
            self.validators.add(row, queued)
            if not is_settled:
                self._pending.append(queued)
            if len(self._first) < DateCheck.SAMPLE:
                self._first.append(queued)
        self.total = origins.total()
        self.done = self.done_before = self.total - len(self._pending)
        allowance = tolerated_lists if steps and steps.gives_lists else tolerated_failures
        tolerated = allowance(run.job.expect, plan.planned) * self.total // max(plan.planned, 1)
        session.expect_pages(origins, tolerated=tolerated, share_of_run=1 / lanes)
        left = Counter(host_of(queued.url) for queued in self._pending)
        self._early_stop = EarlyStop(run, lane_log, session, left, self.total)
        self._reporter = ThreadPoolExecutor(1, thread_name_prefix="metered-fetch-progress")
        self._report: Future[None] | None = None
        self._started = self._reported = time.monotonic()

    def fetch(self, run_started_at: float) -> None:
        session = self._session
        session.on_page = self._on_page
        session.on_tick.append(self._on_tick)
        session.dispatcher.spread = self._spread(run_started_at)
        with self._reporter, closing(self._early_stop):
            if self._steps:
                self._steps.fetch(self._pending)
                self._on_tick()
                return
            session.reserve(self._pending)
            if sample := self.validators.draw_sample(self._pending):
                session.pages(sample)
                del sample
            # The session alone holds the work from here, so each URL's memory is freed as it is settled.
            head, rest = self._pending[: DateCheck.SAMPLE], iter(self._pending)
            self._pending = []
            if (dates := DateCheck(self._run, self._plan, session)).is_needed:
                first = [queued for queued in head if queued in self._first]
                session.pages(itertools.islice(rest, len(first)))
                dates.require_honoured(self._first)
            session.pages(self.validators.cleared(rest))
        self._observer.lane_progress("fetch", self._lane_log.lane, self.done, self.total)

    def _spread(self, run_started_at: float) -> Spread | None:
        fetch = self._run.job.fetch
        if not fetch.spread or not self.total or self._lane_log.round:
            return None
        gap, offset = fetch.spread / self.total, time.monotonic() - time.time()
        last = self._session.resumed.last_sent_at
        next_at = last + gap if last else run_started_at + gap * self._lane_log.lane / fetch.workers
        return Spread(gap, run_started_at + fetch.spread + offset, len(self._pending), next_at + offset)

    def _on_page(self, settled: FetchResult) -> None:
        self.done += 1
        self._early_stop.add(settled)

    def _on_tick(self) -> None:
        # One list may be the whole run, so its pages are what shows progress.
        pages = self._steps.pages if self._steps else None
        self._observer.lane_progress(
            "fetch", self._lane_log.lane, pages or self.done, None if pages else self.total
        )
        moment = time.monotonic()
        if moment - self._reported > PROGRESS_EVERY and (self._report is None or self._report.done()):
            self._reported, run = moment, self._run
            rate = (self.done - self.done_before) / (moment - self._started)
            self._report = self._reporter.submit(
                run_index.post_progress, self._lane_log.ledger.database, run.job.id, run.stamp, self._lane_log.lane,
                done=self.done, total=self.total, rate=rate, pages=pages,
            )  # fmt: skip
