"""One process's spell of fetching into one log: takes up where the last left off, and squares the books."""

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
from metered_fetch.policy.breaker import Stakes
from metered_fetch.policy.envelope import Outcome
from metered_fetch.policy.retry import allowance
from metered_fetch.store.attempts import DISCOVERY_LANE, LOST, STOPPED, AttemptLog, PageStore, among
from metered_fetch.store.leases import Lease
from metered_fetch.store.ledger import Ledger
from metered_fetch.traffic import robots_cache
from metered_fetch.traffic.clearance import Clearance
from metered_fetch.traffic.dispatcher import Dispatcher
from metered_fetch.traffic.health import Health
from metered_fetch.traffic.hosts import Hosts
from metered_fetch.traffic.journal import Journal
from metered_fetch.traffic.outcomes import Outcomes, Settled
from metered_fetch.traffic.purse import Purse
from metered_fetch.traffic.recall import Recall
from metered_fetch.traffic.robots_cache import RobotsCache
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.work import PAGE, ROBOTS, Terms, Work

# Vendors forget keys after 24 hours.
KEYS_TRUSTED_FOR = 23 * HOUR


@dataclass(frozen=True)
class Books:
    """Where a session's requests are recorded and charged."""

    log: AttemptLog
    ledger: Ledger
    lane: int = DISCOVERY_LANE
    round: int = 0
    positions: list[range] = field(default_factory=list)
    """The lane's part of the plan, some of which other lanes may have fetched if `workers` has changed."""
    keep_bodies: bool = True


class Session:
    def __init__(self, terms: Terms, books: Books, runner: Runner, robots: RobotsCache, lease: Lease) -> None:
        self.on_page: Callable[[Settled], None] = lambda settled: None
        self.on_tick: list[Callable[[], None]] = []
        self.terms, self.robots = terms, robots
        self._books, self._runner, self._lease = books, runner, lease
        self._loop = uvloop.new_event_loop()
        self._documents: dict[Work, Settled] = {}
        self._keys_in_doubt: set[str] = set()
        self._lost = self._requests_before = 0
        self._hosts = Hosts(terms)
        self.journal = Journal(
            books.log, runner, account=terms.account.name, lane=books.lane, round_number=books.round,
            keep_bodies=books.keep_bodies,
        )  # fmt: skip
        mine = (pc.field("lane") == books.lane) | among(books.positions)
        self.recall = Recall(
            books.log.rows(mine), lane=books.lane, round_number=books.round, tally=self.journal.tally
        )
        self._stored = [(self.recall.documents, PageStore(books.log))]
        purse = Purse(books.ledger, books.lane)
        self._outcomes = Outcomes(terms, self._hosts, self.journal, purse, self._settled)
        self._clearance = Clearance(robots, self._hosts, self._outcomes, self._start_document)
        self.dispatcher = Dispatcher(
            terms, runner, books.ledger.database, hosts=self._hosts, outcomes=self._outcomes,
            clearance=self._clearance, journal=self.journal, purse=purse,
        )  # fmt: skip

    def borrow(self, log: AttemptLog, round_number: int) -> None:
        """Take documents from another run's discovery, rather than pay for them again."""
        rows = log.rows((pc.field("lane") == DISCOVERY_LANE) & (pc.field("round") == round_number))
        answered = {row.url: row for row in rows if row.settled and row.outcome == Outcome.ANSWERED}
        self._stored.append((answered, PageStore(log)))

    def outages(self) -> list[Health]:
        return [
            health
            for health in (self._outcomes.account, *(host.health for host in self._hosts.active))
            if health.down and health.last_failure
        ]

    def documents(self, work: Iterable[Work], *, tolerated: int = 0) -> list[Settled]:
        """Fetch robots.txt files, sitemaps or listings, or read them back if the log has them."""
        work = list(work)
        stakes, self._outcomes.stakes = self._outcomes.stakes, Stakes(tolerated)
        for each in work:
            each.reserved = False
            self._start_document(each)
        self._run()
        self._outcomes.stakes = stakes
        return [self._documents.pop(each) for each in work]

    def expect_pages(self, planned: Mapping[str, int], *, tolerated: int, share_of_run: float = 1.0) -> None:
        """Set the retry budget and the stakes, from the lane's number of URLs by origin."""
        job = self.terms.job
        by_rules: Counter[str | None] = Counter()
        for origin, count in planned.items():
            host = self._hosts.of(f"{origin}/")
            host.planned += count
            by_rules[job.host_key(host.name)] += count
        retries_left = self._outcomes.retries_left
        for key, profile in self.terms.profiles.items():
            retries_left[key] = allowance(profile.rules.retry, by_rules[key], share_of_run)
        retries_left.subtract(job.host_key(self._hosts.of(url).name) for url in self.recall.retries_used())
        self._outcomes.stakes = Stakes(tolerated, self.recall.failed)

    def reserve(self, work: Iterable[Work]) -> None:
        """Hold the budget for these pages' first requests, or raise BudgetExceeded."""
        units = 0
        for each in work:
            self.recall.restore(each)
            units += self._hosts.of(each.url).profile.units * each.reserved
        self._books.ledger.reserve({self._books.lane: units})

    def pages(self, work: Iterable[Work], *, suspect: Callable[[Work], bool] = lambda work: False) -> None:
        """Fetch pages, passing each result to `on_page`. Suspects have failed before, and prove no outage."""
        for each in work:
            if suspect(each):
                self._hosts.of(each.url).health.streak.suspects.add(each)
            self._outcomes.resume(each, self.recall)
        self._run()
        unaffordable, self.dispatcher.unaffordable = self.dispatcher.unaffordable, {}
        if unaffordable and not self._outcomes.stakes.can_lose(len(unaffordable)):
            error = next(iter(unaffordable.values()))
            raise BudgetExceeded(
                f"{len(unaffordable):,} URLs still need a retry. {error} The run then resumes."
            )
        for each in unaffordable:
            self._outcomes.give_up(each, "budget", "the budget has no room for a retry")

    def _start_document(self, work: Work) -> None:
        for documents, pages in self._stored:
            row = documents.get(work.url)
            if row is None or (work.purpose == ROBOTS and time.time() - row.at > robots_cache.LIFE):
                continue
            try:
                envelope = pages.envelope(row) if row.outcome == Outcome.ANSWERED else None
            except FileNotFoundError:
                continue
            self._settled(Settled(work, row, envelope, None))
            return
        self._outcomes.resume(work, self.recall)

    def _settled(self, settled: Settled) -> None:
        if settled.work.purpose == PAGE:
            self.on_page(settled)
            return
        if settled.work.purpose == ROBOTS:
            self._clearance.hear(settled)
            settled.envelope = None
        self._documents[settled.work] = settled

    def _run(self) -> None:
        self._runner.shielded(lambda: self._loop.run_until_complete(self.dispatcher.run(self._tick)))

    def _tick(self) -> None:
        if self._lease.lost.is_set():
            raise Interrupted("Another worker has taken over this lane.")
        for listener in self.on_tick:
            listener()

    def square_up_earlier(self) -> None:
        """Account for what a killed process debited and never recorded."""
        ledger, lane, tally = self._books.ledger, self._books.lane, self.journal.tally
        debited, age = ledger.debited(lane)
        replayable = self.terms.vendor.idempotent and (age or 0) < KEYS_TRUSTED_FOR
        if age is not None and not replayable and debited > tally.units:
            self.journal.add(
                outcome=LOST, units=debited - tally.units, detail="debited by a worker that then died"
            )
            self.journal.flush()
        # A lost answer with a key will be asked for again, and counted then.
        self._keys_in_doubt = self._settle(lambda key: replayable)
        self._lost, self._requests_before = max(0, debited - ledger.debited(lane)[0]), tally.requests

    def _settle(self, may_be_billed: Callable[[str], bool], in_doubt: int = 0) -> set[str]:
        lane, tally = self._books.lane, self.journal.tally
        return self._books.ledger.settle(
            lane,
            tally.by_account_and_day(lane),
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
                self._settle(self._keys_in_doubt.__contains__, max(0, self._lost - sent))
            self.dispatcher.withdraw()
        finally:
            self._loop.run_until_complete(self.terms.vendor.aclose())
            self._loop.close()


@contextmanager
def open_session(terms: Terms, books: Books, runner: Runner, robots: RobotsCache) -> Iterator[Session]:
    ledger = books.ledger
    lease = Lease(ledger.database, f"lane {ledger.job} {ledger.run} {books.lane}")
    with lease.held(runner.wait_until, "another process is working on this run"), ExitStack() as stack:
        session = Session(terms, books, runner, robots, lease)
        session.square_up_earlier()
        stack.callback(runner.shielded, session.close)
        try:
            yield session
        except FetchStopped as stop:
            session.journal.add(outcome=STOPPED, detail=str(stop))
            raise
