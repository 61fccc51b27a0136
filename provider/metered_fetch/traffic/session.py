"""One process's fetching into one log: resumes from its rows, and reconciles the ledger with them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pyarrow.compute as pc
import uvloop

from metered_fetch.errors import BudgetExceeded, FetchStopped, Interrupted
from metered_fetch.job.values import HOUR
from metered_fetch.policy.breaker import FailureAllowance
from metered_fetch.policy.envelope import Outcome
from metered_fetch.policy.reasons import Check
from metered_fetch.store.files.attempts import (
    DISCOVERY_LANE,
    LOST,
    STOPPED,
    Attempt,
    AttemptLog,
    PageStore,
    among,
)
from metered_fetch.store.state.leases import Lease
from metered_fetch.store.state.ledger import Ledger
from metered_fetch.traffic import robots_cache
from metered_fetch.traffic.budget import BudgetDebits
from metered_fetch.traffic.config import SessionConfig
from metered_fetch.traffic.dispatcher import Dispatcher
from metered_fetch.traffic.health import Health
from metered_fetch.traffic.host_queue import Hosts
from metered_fetch.traffic.journal import Journal
from metered_fetch.traffic.queued_request import PAGE, ROBOTS, STEP, STREAMED, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult, ReplyHandler
from metered_fetch.traffic.resume import ResumeState
from metered_fetch.traffic.robots_cache import RobotsCache
from metered_fetch.traffic.robots_filter import RobotsFilter
from metered_fetch.traffic.runner import Runner

# Vendors forget keys after 24 hours.
KEYS_TRUSTED_FOR = 23 * HOUR


@dataclass(frozen=True)
class LaneLog:
    """Where a session's requests are recorded and charged."""

    log: AttemptLog
    ledger: Ledger
    lane: int = DISCOVERY_LANE
    round: int = 0
    positions: list[range] = field(default_factory=list)
    """The lane's part of the plan, some of which other lanes may have fetched if `workers` has changed."""
    keep_bodies: bool = True


class Session:
    def __init__(
        self, config: SessionConfig, lane_log: LaneLog, runner: Runner, robots: RobotsCache, lease: Lease
    ) -> None:
        self.on_page: Callable[[FetchResult], None] = lambda settled: None
        self.on_tick: list[Callable[[], None]] = []
        self.config, self.robots = config, robots
        self._lane_log, self._runner, self._lease = lane_log, runner, lease
        self._loop = uvloop.new_event_loop()
        self._documents: dict[QueuedRequest, FetchResult] = {}
        self._keys_maybe_billed: set[str] = set()
        self._lost = self._requests_before = 0
        self._hosts = Hosts(config)
        self.journal = Journal(
            lane_log.log, runner, account=config.account, lane=lane_log.lane, round_number=lane_log.round,
            keep_bodies=lane_log.keep_bodies,
        )  # fmt: skip
        mine = (pc.field("lane") == lane_log.lane) | among(lane_log.positions)
        self.resumed = ResumeState(
            lane_log.log.rows(mine), lane=lane_log.lane, round_number=lane_log.round, tally=self.journal.tally
        )
        self._stored = [(self._by_url(self.resumed.documents.values()), PageStore(lane_log.log))]
        self._debits = debits = BudgetDebits(lane_log.ledger, lane_log.lane)
        self._on_streamed: Callable[[FetchResult], None] = lambda settled: None
        self._replies = ReplyHandler(config, self._hosts, self.journal, debits, self._settled)
        self._robots_filter = RobotsFilter(config, robots, self._hosts, self._replies, self._start_document)
        self.dispatcher = Dispatcher(
            config, runner, lane_log.ledger.database, hosts=self._hosts, replies=self._replies,
            robots_filter=self._robots_filter, journal=self.journal, debits=debits,
        )  # fmt: skip

    def borrow(self, log: AttemptLog, round_number: int) -> None:
        """Take documents from another run's discovery, rather than pay for them again."""
        rows = log.rows((pc.field("lane") == DISCOVERY_LANE) & (pc.field("round") == round_number))
        answered = self._by_url(row for row in rows if row.settled and row.outcome == Outcome.ANSWERED)
        self._stored.append((answered, PageStore(log)))

    def _by_url(self, rows: Iterable[Attempt]) -> dict[str, Attempt]:
        # Release 0.1.0 stored URLs with their secrets.
        return {self.config.url_secrets.conceal(row.url): row for row in rows}

    def outages(self) -> list[Health]:
        return [
            health
            for health in (self._replies.account, *(host.health for host in self._hosts.active))
            if health.down and health.last_failure
        ]

    def documents(self, queued: Iterable[QueuedRequest], *, tolerated: int = 0) -> list[FetchResult]:
        """Fetch robots.txt files or sitemaps, or read them back if the log has them."""
        queued = list(queued)
        failures_allowed = self._replies.failures_allowed
        self._replies.failures_allowed = FailureAllowance(tolerated)
        for each in queued:
            each.url, each.reserved = self.config.url_secrets.conceal(each.url), False
            self._start_document(each)
        self._run()
        self._replies.failures_allowed = failures_allowed
        return [self._documents.pop(each) for each in queued]

    def expect_pages(self, planned: Mapping[str, int], *, tolerated: int, share_of_run: float = 1.0) -> None:
        """Set the retry budget and the failures allowed, from the lane's number of URLs by origin."""
        job = self.config.job
        by_rules: Counter[str | None] = Counter()
        for origin, count in planned.items():
            host = self._hosts.of(f"{origin}/")
            host.planned += count
            by_rules[job.host_key(host.name)] += count
        for key, budget in self._hosts.retry_budgets.items():
            budget.allow_for_plan(by_rules[key], share_of_run)
        for url in self.resumed.retries_used():
            self._hosts.of(url).retry_budget.left -= 1
        self._replies.failures_allowed = FailureAllowance(tolerated, self.resumed.failed)

    def reserve(self, queued: Iterable[QueuedRequest]) -> None:
        """Hold the budget for these pages' first requests, or raise BudgetExceeded."""
        units = 0
        for each in queued:
            self.resumed.restore(each)
            units += self._hosts.of(each.url).profile.units * each.reserved
        self._lane_log.ledger.reserve({self._lane_log.lane: units})

    def pages(self, queued: Iterable[QueuedRequest]) -> None:
        """Fetch pages, passing each result to `on_page`."""
        for each in queued:
            self._replies.resume(each, self.resumed)
        self._run()
        unaffordable, self.dispatcher.unaffordable = self.dispatcher.unaffordable, {}
        if unaffordable and not self._replies.failures_allowed.can_lose(len(unaffordable)):
            error = next(iter(unaffordable.values()))
            raise BudgetExceeded(
                f"{len(unaffordable):,} URLs still need a retry. {error} The run then resumes."
            )
        for each in unaffordable:
            self._replies.give_up(each, Check.BUDGET, "the budget has no room for a retry")

    def expect_stream(self, known: Mapping[str, int]) -> None:
        """Hold the budget for the requests that are known, by origin. Those that follow are debited in waves."""
        units = 0
        for origin, count in known.items():
            host = self._hosts.of(f"{origin}/")
            host.backlog, units = count, units + count * host.profile.units
        self._debits.is_open_ended = True
        self._lane_log.ledger.reserve({self._lane_log.lane: units})

    def stream(self, on_settled: Callable[[FetchResult], None]) -> None:
        """Fetch what `send` has queued, and what `on_settled` goes on to send."""
        self._on_streamed = on_settled
        self._run()

    def send(self, queued: QueuedRequest, *, is_known: bool) -> None:
        """Queue a request. One that only a reply made known goes first, as cursors expire."""
        host = self._hosts.of(queued.url)
        if is_known:
            host.backlog = max(host.backlog - 1, 0)
        else:
            host.retry_budget.allow_for_one_more()
        self._replies.resume(queued, self.resumed, first=not is_known)

    def give_up_host(self, name: str, check: Check, detail: str) -> None:
        """Settle the pages that wait for a host, without asking for them."""
        host = self._hosts.all[name]
        for queued in host.empty():
            if queued.purpose in (PAGE, STEP):
                self._replies.give_up(queued, check, detail)
            else:
                self._hosts.queue(queued)
        self._hosts.schedule(host)

    def take_back(self, queued: Iterable[QueuedRequest]) -> list[QueuedRequest]:
        """Take back the requests that have not left yet, and return them."""
        wanted, taken = set(queued), []
        for host in {self._hosts.of(each.url) for each in wanted}:
            taken += host.take_out(wanted)
            self._hosts.schedule(host)
        for each in taken:
            self._debits.take_back(each)
        return taken

    def _start_document(self, queued: QueuedRequest) -> None:
        for documents, pages in self._stored:
            row = documents.get(queued.url)
            is_stale = row and queued.purpose == ROBOTS and time.time() - row.at > robots_cache.LIFE
            if row is None or queued.secret or is_stale:
                continue
            try:
                envelope = pages.envelope(row) if row.outcome == Outcome.ANSWERED else None
            except FileNotFoundError:
                continue
            self._settled(FetchResult(queued, row, envelope, None))
            return
        self._replies.resume(queued, self.resumed)

    def _settled(self, settled: FetchResult) -> None:
        if settled.queued.purpose == PAGE:
            self.on_page(settled)
            return
        if settled.queued.purpose in STREAMED:
            self._on_streamed(settled)
            return
        if settled.queued.purpose == ROBOTS:
            self._robots_filter.on_robots_txt(settled)
            settled.envelope = None
        self._documents[settled.queued] = settled

    def _run(self) -> None:
        self._runner.shielded(lambda: self._loop.run_until_complete(self.dispatcher.run(self._tick)))

    def _tick(self) -> None:
        if self._lease.lost.is_set():
            raise Interrupted("Another worker has taken over this task.")
        for listener in self.on_tick:
            listener()

    def reconcile_after_crash(self) -> None:
        """Account for what a killed process debited and never recorded."""
        ledger, lane, tally = self._lane_log.ledger, self._lane_log.lane, self.journal.tally
        debited, age = ledger.debited(lane)
        replayable = self.config.vendor.idempotent and (age or 0) < KEYS_TRUSTED_FOR
        if age is not None and not replayable and debited > tally.units:
            self.journal.add(
                outcome=LOST, units=debited - tally.units, detail="debited by a worker that then died"
            )
            self.journal.flush()
        # A lost answer with a key will be asked for again, and counted then.
        self._keys_maybe_billed = self._reconcile(lambda key: replayable)
        self._lost, self._requests_before = max(0, debited - ledger.debited(lane)[0]), tally.requests

    def _reconcile(self, may_be_billed: Callable[[str], bool], in_doubt: int = 0) -> set[str]:
        lane, tally = self._lane_log.lane, self.journal.tally
        return self._lane_log.ledger.settle(
            lane,
            tally.debits(lane),
            keep_key=lambda key: may_be_billed(key) and not tally.has_key(key),
            reserve_rest=True,
            in_doubt=in_doubt,
        )

    def close(self) -> None:
        stopping = self._runner.stop.is_set()
        try:
            self.journal.close(merge=not stopping)
            if not self._lease.lost.is_set():
                # What was lost comes first in the queue, so it stays in doubt only if that was not reached.
                sent = self.journal.tally.requests - self._requests_before
                self._reconcile(self._keys_maybe_billed.__contains__, max(0, self._lost - sent))
            self.dispatcher.withdraw()
        finally:
            self._replies.stored_versions.close()
            self._loop.run_until_complete(self.config.vendor.aclose())
            self._loop.close()


@contextmanager
def open_session(
    config: SessionConfig, lane_log: LaneLog, runner: Runner, robots: RobotsCache
) -> Iterator[Session]:
    ledger = lane_log.ledger
    lease = Lease(ledger.database, f"lane {ledger.job} {ledger.run} {lane_log.lane}")
    with lease.held(runner.wait_until, "another process is working on this run"), ExitStack() as stack:
        session = Session(config, lane_log, runner, robots, lease)
        session.reconcile_after_crash()
        stack.callback(runner.shielded, session.close)
        try:
            yield session
        except FetchStopped as stop:
            session.journal.add(outcome=STOPPED, detail=str(stop))
            raise
