"""The loop that turns the queue into requests, each with a permit and a debit."""

from __future__ import annotations

import asyncio
import math
import random
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from metered_fetch.errors import BudgetExceeded, Wait
from metered_fetch.policy.envelope import Outcome, PageRequest, Reply
from metered_fetch.policy.job_secrets import lacks_a_secret
from metered_fetch.policy.pace import PermitRequest, Permits, host_rate, most_permits, spread_gap
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.validators import NOT_MODIFIED
from metered_fetch.store.files.attempts import NOT_IN_PLAN
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.gates import MOST_HOSTS, ask_for_permits, withdraw
from metered_fetch.traffic.budget import BudgetDebits
from metered_fetch.traffic.config import SessionConfig
from metered_fetch.traffic.host_queue import Host, Hosts
from metered_fetch.traffic.journal import Journal
from metered_fetch.traffic.outgoing import prepare, why_unsendable
from metered_fetch.traffic.queued_request import PAGE, QueuedRequest
from metered_fetch.traffic.reply_handler import Exchange, ReplyHandler
from metered_fetch.traffic.robots_filter import RobotsFilter
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.stalls import Stall, Stalls

# A permit used later than this would bunch up with the next, so it is dropped.
MAX_LATENESS = 0.06
LONGEST_LEAD = 5.0
TICK = 0.2
# Hosts with a long wait ask at multiples of this, so that many share one trip to the shared state.
ASK_TOGETHER = 0.01
HEARTBEAT = 3.0
# Airflow 3 kills a task five seconds after asking it to stop.
GRACE_ON_STOP = 2.0


@dataclass
class Spread:
    """Trickles a lane's pages up to a deadline. Times are on the monotonic clock."""

    gap: float
    deadline: float
    left: int
    next_at: float

    def advance(self, now: float) -> None:
        self.left -= 1
        gap = spread_gap(
            self.gap, time_left=self.deadline - now, requests_left=self.left + 1, draw=random.random()
        )
        self.next_at = max(self.next_at, now - min(MAX_LATENESS, gap / 10)) + gap


class Dispatcher:
    def __init__(
        self,
        config: SessionConfig,
        runner: Runner,
        database: Database,
        *,
        hosts: Hosts,
        replies: ReplyHandler,
        robots_filter: RobotsFilter,
        journal: Journal,
        debits: BudgetDebits,
    ) -> None:
        self.spread: Spread | None = None
        self.unaffordable: dict[QueuedRequest, BudgetExceeded] = {}
        """Retries that the budget has no room for."""
        self._config, self._runner, self._database = config, runner, database
        self._hosts, self._replies, self._robots_filter = hosts, replies, robots_filter
        self._journal, self._debits = journal, debits
        self._stalls = Stalls(
            hosts, replies, robots_filter.urls_depending_on, config.dated, config.is_only_linked
        )
        self._owner = uuid.uuid4().hex[:12]
        self._slice_ends = math.inf
        self._in_flight: set[asyncio.Task[None]] = set()
        self._busy = 0
        self._wake = asyncio.Event()
        self._halt: BaseException | None = None
        self._account_ask_at = 0.0
        self._last_asked: tuple[Host, float, int] | None = None
        self._announced = 0.0
        self._lead = 0.0
        self._answered_at = 0.0
        self._hosts_at_once = MOST_HOSTS

    def halt(self, error: BaseException) -> None:
        """Send nothing more, and raise this once the requests in flight are in."""
        self._halt = self._halt or error
        self._wake.set()

    async def run(self, on_tick: Callable[[], None]) -> None:
        """Work until nothing is queued."""
        main = asyncio.ensure_future(self._dispatch())
        try:
            # Apart from the dispatching, which may be stuck waiting for the shared state.
            while not main.done():
                await asyncio.wait([main], timeout=TICK)
                self._journal.tick()
                on_tick()
                self._runner.check_stop()
            main.result()
        except BaseException as error:
            main.cancel()
            self.halt(error)
        await self._drain()
        if self._halt is not None:
            raise self._halt

    def withdraw(self) -> None:
        if self._last_asked is not None:
            claimed = [host.name for host in self._hosts.all.values() if host.claimed]
            withdraw(self._database, self._owner, claimed, self._config.account.name)

    async def _dispatch(self) -> None:
        while True:
            self._wake.clear()
            await self._report()
            now = time.monotonic()
            if self._halt is not None:
                return
            if now > self._slice_ends and self._hosts.active:
                raise Wait(0, "letting other tasks have the pool")
            opens_at = max(self._account_ask_at, self.spread.next_at if self.spread else 0.0)
            can_send = self._busy < self._config.concurrency and not self._journal.is_behind
            if can_send and opens_at <= now and self._hosts.next_due_at() <= now:
                await self._send_due(now)
                continue
            if await self._report_in_flight(now):
                continue
            stall = None if self._busy else self._stalls.review(now)
            if self._replies.to_report:
                continue
            if not self._busy:
                if not self._hosts.active:
                    return
                self._announce_wait(now, stall)
            due_in = max(opens_at, self._hosts.next_due_at()) - now if can_send else math.inf
            await self._idle(min(due_in, 1.0 if stall else TICK))

    async def _idle(self, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(max(seconds, 0), self._wake.set)
        await self._wake.wait()
        timer.cancel()

    async def _report(self) -> None:
        while waiting := self._replies.to_report:
            await self._request_permits(
                {waiting.popitem()[0]: 0 for _ in range(min(len(waiting), MOST_HOSTS))}
            )

    async def _report_in_flight(self, now: float) -> bool:
        """Tell the store when requests have ended, where an account's concurrency is shared."""
        if self._last_asked is None or self._config.account.concurrency is None:
            return False
        host, asked_at, held = self._last_asked
        if held > self._busy or (self._busy and now - asked_at > HEARTBEAT):
            await self._request_permits({host: 0})
            return True
        return False

    def _announce_wait(self, now: float, stall: Stall | None) -> None:
        """Give the worker back, or say why it sits idle, if nothing can be sent for a long while."""
        longest = self._runner.longest_wait
        soon = now + min(5.0, longest or math.inf)
        resumes_at = max(self._replies.account.blocked_until, self.spread.next_at if self.spread else 0.0)
        if resumes_at <= soon:
            starts = (max(host.due_at, host.health.blocked_until) for host in self._hosts.active)
            if any(start <= soon for start in starts):
                return
            resumes_at = min(max(host.due_at, host.health.blocked_until) for host in self._hosts.active)
        resumes_at = min(resumes_at, stall.deadline if stall else math.inf)
        reason = stall.reason if stall else "the next request is not due yet"
        if longest is not None and resumes_at - now > longest:
            raise Wait(resumes_at - now, reason)
        if now > self._announced:
            self._announced = resumes_at
            self._runner.observer.waiting(reason, resumes_at - now)

    async def _send_due(self, now: float) -> None:
        """Send from the hosts that are due, asking for all their permits at once."""
        asking: dict[Host, int] = {}
        promised = 0
        while self._busy + promised < self._config.concurrency and (host := self._hosts.pop_due(now)):
            if host in asking:
                continue
            if (wanted := self._share_of(host, self._busy + promised)) <= 0:
                self._hosts.schedule(host, now + TICK)
                continue
            host.end_backoffs(now)
            self._robots_filter.fill(host, wanted)
            wanted = min(wanted, len(host.ready))
            if wanted and now >= host.unpaced_until:
                asking[host] = most_permits(wanted, 1 / host.pace)
                promised += asking[host]
            else:
                await self._start_requests(host, [now] * wanted, self._permit_version(host), now)
                if wanted:
                    break
            if self.spread or self._replies.account.down or len(asking) >= self._hosts_at_once:
                break
        if not asking:
            return
        versions = [self._permit_version(host) for host in asking]
        granted = await self._request_permits(asking)
        for host, slots, version in zip(asking, granted, versions, strict=True):
            await self._start_requests(host, slots, version, now)
        if any(granted):
            # A distant database, or a busy machine, would otherwise make every permit arrive too late.
            self._lead = min((self._lead + time.monotonic() - self._answered_at) / 2, LONGEST_LEAD)
        # While the account's limit binds, asking for more hosts than it lets through is wasted work.
        is_bound = self._account_ask_at > self._answered_at
        served = sum(map(bool, granted))
        self._hosts_at_once = max(served, 1) if is_bound else min(self._hosts_at_once + 1, MOST_HOSTS)

    def _share_of(self, host: Host, busy: int) -> int:
        """Return how many requests the host may start now, of those that `busy` leaves."""
        wanted = self._config.concurrency - busy
        if not host.is_quick:
            # A slow host gets no more than its share of the workers, or it would hold up the others.
            wanted = min(
                wanted, math.ceil(self._config.concurrency / max(len(self._hosts.active), 1)) - host.in_flight
            )
        if host.health.down or self._replies.account.down:
            wanted = min(wanted, 1 - (busy if self._replies.account.down else host.in_flight))
        return min(wanted, 1) if self.spread else wanted

    async def _start_requests(self, host: Host, slots: list[float], permit_version: int, now: float) -> None:
        for slot in slots:
            if host.ready:
                await self._start_request(host, host.ready.pop(0), slot, permit_version)
        self._hosts.schedule(host, now)

    async def _request_permits(self, wanted: dict[Host, int]) -> list[list[float]]:
        """Report to the shared state, and return the moments at which this worker may send to each host."""
        now, in_flight = time.monotonic(), self._busy
        asks = {host.name: self._ask(host, count, now) for host, count in wanted.items()}
        versions = [self._permit_version(host) for host in wanted]
        answers, base = await asyncio.to_thread(
            ask_for_permits, self._database, self._config.account.name, asks
        )
        self._answered_at = base
        self._last_asked = next(reversed(wanted)), now, in_flight + sum(len(each.slots) for each in answers)
        return [
            self._take_permits(host, asks[host.name], permits, version)
            for host, permits, version in zip(wanted, answers, versions, strict=True)
        ]

    def _ask(self, host: Host, wanted: int, now: float) -> PermitRequest:
        return PermitRequest(
            owner=self._owner,
            priority=self._config.job.priority,
            host=host.health.report(host_rate(host.profile.rules.fetch, host.crawl_delay), now),
            account=self._replies.account.report(self._config.account.rate, now),
            wanted=wanted,
            in_flight=self._busy,
            concurrency=self._config.account.concurrency,
            leaving=not (host.has_queued or host.in_flight),
            lead=self._lead,
            draw=random.random(),
        )

    def _take_permits(
        self, host: Host, ask: PermitRequest, permits: Permits, permit_version: int
    ) -> list[float]:
        base = self._answered_at
        host.claimed, host.pace = not ask.leaving, permits.pace
        host.unpaced_until = (
            base + permits.unpaced_for if permit_version == self._permit_version(host) else 0.0
        )
        for health, report, is_open in (
            (host.health, ask.host, permits.host_down),
            (self._replies.account, ask.account, permits.account_down),
        ):
            is_same_streak = report.failing_since is not None and report.failing_since == health.streak.since
            if report.claims_outage and is_same_streak:
                self._replies.on_breaker_state(health, is_open=is_open)
        if ask.wanted:
            self._note_wait(host, permits, base)
        elif not (permits.account_down or permits.host_down):
            self._account_ask_at = 0.0
        return [base] * ask.wanted if permits.unpaced_for else [base + slot for slot in permits.slots]

    def _note_wait(self, host: Host, permits: Permits, base: float) -> None:
        health = self._replies.account if permits.waits_for_account else host.health
        if permits.blocked_for:
            health.blocked_until = base + permits.blocked_for
        if permits.waits_for_account:
            self._account_ask_at = base + permits.ask_again_in
        elif permits.ask_again_in > TICK:
            host.ask_at = math.ceil((base + permits.ask_again_in) / ASK_TOGETHER) * ASK_TOGETHER
        else:
            host.ask_at = base + permits.ask_again_in

    def _permit_version(self, host: Host) -> int:
        return host.health.permit_version + self._replies.account.permit_version

    async def _start_request(
        self, host: Host, queued: QueuedRequest, slot: float, permit_version: int
    ) -> None:
        profile = host.profile if queued.redirected_to is None else self._hosts.of(queued.url).profile
        request = prepare(self._config, profile, queued)
        if (queued.request or lacks_a_secret(request.url)) and (why := why_unsendable(self._config, request)):
            self._replies.give_up(queued, Check.REFUSED, why)
            return
        units = profile.units if request.render == profile.render else profile.plain_units
        try:
            await self._debits.cover(queued, units, request.key if self._config.vendor.idempotent else None)
        except BudgetExceeded as error:
            if queued.purpose != PAGE or queued.reserved:
                raise
            self.unaffordable[queued] = error
            return
        # From the first request on, as reading back stored replies must not use the whole slice up.
        self._slice_ends = min(self._slice_ends, slot + (self._runner.slice or math.inf))
        self._busy += 1
        host.in_flight += 1
        if self.spread and queued.position != NOT_IN_PLAN and not (queued.is_retry or queued.redirected_to):
            self.spread.advance(slot)
        task = asyncio.ensure_future(self._send(host, queued, request, slot, permit_version))
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)

    async def _send(
        self, host: Host, queued: QueuedRequest, request: PageRequest, slot: float, permit_version: int
    ) -> None:
        try:
            if (early := slot - time.monotonic()) > 0:
                await asyncio.sleep(early)
            sent_at = time.monotonic()
            late = sent_at - slot > max(MAX_LATENESS, 0.05 / host.pace) and not math.isinf(host.pace)
            if late or self._halt is not None or permit_version != self._permit_version(host):
                host.ready.append(queued)
                return
            host.health.sends.append(sent_at)
            self._replies.account.sends.append(sent_at)
            try:
                reply = await self._config.vendor.fetch(request)
            except asyncio.CancelledError:
                reply = Reply(Outcome.UNCLEAR, units=queued.debited, detail="stopped while in flight")
                self._replies.abandon(
                    Exchange(host, queued, request.key, slot, sent_at, time.monotonic(), reply)
                )
                raise
            exchange = Exchange(host, queued, request.key, slot, sent_at, time.monotonic(), reply)
            if queued.validator and reply.envelope and reply.envelope.status == NOT_MODIFIED:
                await self._replies.take_not_modified(exchange, reply.envelope)
            else:
                self._replies.take(exchange)
        except Exception as error:
            self.halt(error)
        finally:
            self._busy -= 1
            host.in_flight -= 1
            if host in self._replies.to_report:
                host.unpaced_until = 0.0
            elif not (host.has_queued or host.in_flight):
                self._replies.to_report[host] = None
            self._hosts.schedule(host, slot)
            self._wake.set()

    async def _drain(self) -> None:
        """Wait for what is already paid for, unless told to stop."""
        deadline = math.inf
        while self._in_flight:
            if self._runner.stop.is_set():
                deadline = min(deadline, time.monotonic() + GRACE_ON_STOP)
            if time.monotonic() > deadline:
                for task in self._in_flight:
                    task.cancel()
            await asyncio.wait(self._in_flight, timeout=TICK)
            self._journal.tick()
        if not self._runner.stop.is_set():
            await self._report()
