"""Hands out the moments at which requests may be sent, so that all workers together keep one pace."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace

from metered_fetch.job.sections import HostFetch
from metered_fetch.policy.breaker import Breaker
from metered_fetch.policy.throttle import Feedback, Throttle

# Permits reach at most BATCH + CONTESTED_HORIZON ahead, which is how long a pause takes to reach everyone.
BATCH = 0.1
HORIZON = 0.04
CONTESTED_HORIZON = 0.12
UNPACED_FOR = 0.2
CLAIM_LIFE = 10.0
FORGET_AFTER = 600.0
PAUSE_AFTER_REFUSAL = 0.4
CONCURRENCY_POLL = 0.05

_ALIAS = re.compile(r"(?:www\d*|m)\.(?=.+\.|localhost$)")
_is_local_or_address = re.compile(r"\[.*\]|[0-9.]+|(.*\.)?localhost").fullmatch


@dataclass(slots=True)
class Claim:
    """One worker's use of a gate, with the limits that it brings."""

    rate: float
    priority: int
    expires: float
    demand: float = 0.0
    concurrency: int | None = None
    held: int = 0
    waiting_since: float | None = None


@dataclass(slots=True)
class Gate:
    """The shared state of one host or one account."""

    last_slot: float = -math.inf
    paused_until: float = 0.0
    throttle: Throttle = field(default_factory=Throttle)
    breaker: Breaker = field(default_factory=Breaker)
    claims: dict[str, Claim] = field(default_factory=dict)

    @property
    def ceiling(self) -> float:
        return min((claim.rate for claim in self.claims.values()), default=math.inf)

    @property
    def pace(self) -> float:
        return self.throttle.pace(self.ceiling)

    @property
    def gap(self) -> float:
        return 1 / self.pace


@dataclass(slots=True)
class Report:
    """A worker's limit for one gate, and what it has seen there."""

    rate: float
    demand: float = 0.0
    feedback: Feedback = field(default_factory=Feedback)
    sent_at: float = -math.inf
    good_at: float = -math.inf
    paused_until: float = -math.inf
    failing_since: float | None = None
    claims_outage: bool = False

    def shifted(self, offset: float) -> Report:
        """Return the same report with every time moved from the worker's clock to the store's."""
        return replace(
            self,
            feedback=replace(self.feedback, refused_at=self.feedback.refused_at + offset),
            sent_at=self.sent_at + offset,
            good_at=self.good_at + offset,
            paused_until=self.paused_until + offset,
            failing_since=None if self.failing_since is None else self.failing_since + offset,
        )


@dataclass(slots=True)
class PermitRequest:
    owner: str
    priority: int
    host: Report
    account: Report
    wanted: int = 0
    in_flight: int = 0
    """The worker's requests under way or booked, on any host."""
    concurrency: int | None = None
    """The account's limit."""
    leaving: bool = False
    """The worker has no more work for this host."""
    lead: float = 0.0
    """How long an answer takes to reach the worker. A slot sooner than that would be missed."""
    draw: float = 0.0
    alias: str = ""
    """The host's name, where it shares the pace of another."""

    @property
    def host_owner(self) -> str:
        """A worker may have a claim on one pace for each of its names, each with a rate of its own."""
        return f"{self.owner} {self.alias}".rstrip()


@dataclass(slots=True)
class Permits:
    """Times here are seconds from the moment of the answer."""

    slots: list[float] = field(default_factory=list)
    unpaced_for: float = 0.0
    """No limit binds: send freely for this long."""
    ask_again_in: float = 0.0
    blocked_for: float = 0.0
    """How long a pause or an outage stops all requests."""
    waits_for_account: bool = False
    """The wait holds for every host."""
    host_down: bool = False
    account_down: bool = False
    pace: float = math.inf


def paced_as(host: str) -> str:
    """Return the name under which a host is paced. A site's `www.`, `m.` and ports are one server's."""
    name, port = host.rsplit(":", 1) if ":" in host and host[-1] != "]" else (host, "")
    name = name.removesuffix(".")
    if alias := _ALIAS.match(name):
        name = name[alias.end() :]
    # Behind an address, each port is usually a service of its own.
    return f"{name}:{port}" if port and _is_local_or_address(name) else name


def host_rate(fetch: HostFetch, crawl_delay: float | None) -> float:
    """Return a job's ceiling for a host. A stated rate is for the host as a whole, whatever the exits."""
    own = fetch.rate if "rate" in fetch.model_fields_set else fetch.rate * fetch.exits
    return min(own, fetch.exits / crawl_delay) if crawl_delay else own


def spread_gap(nominal: float, *, time_left: float, requests_left: int, draw: float) -> float:
    """Return the wait before a spread run's next request: a little varied, and making up lost time gently."""
    gap = min(nominal, max(time_left / max(requests_left, 1), 0.8 * nominal))
    return gap * (0.85 + 0.3 * draw)


def most_permits(wanted: int, gap: float) -> int:
    """Return how many of the permits wanted fit in one answer, at this gap between requests."""
    return min(wanted, max(1, int(BATCH / gap))) if gap else wanted


def admit(host: Gate, account: Gate, ask: PermitRequest, now: float) -> Permits:
    """Update both gates with a worker's report, and reserve the slots that it may use."""
    _apply_report(host, ask.host_owner, ask.priority, ask.host, now)
    _apply_report(account, ask.owner, ask.priority, ask.account, now)
    claim = account.claims[ask.owner]
    claim.concurrency, claim.held = ask.concurrency, ask.in_flight
    permits = Permits(
        host_down=host.breaker.down_since is not None,
        account_down=account.breaker.down_since is not None,
        pace=min(host.pace, account.pace),
    )
    if ask.wanted:
        _reserve_slots(host, account, ask, now, permits)
    else:
        claim.waiting_since = None
    if ask.leaving:
        del host.claims[ask.host_owner]
    else:
        # It must outlast the wait, or a slow job's limit would lapse between its requests.
        host.claims[ask.host_owner].expires = now + permits.ask_again_in + host.gap + CLAIM_LIFE
    return permits


def _apply_report(gate: Gate, owner: str, priority: int, report: Report, now: float) -> None:
    gate.claims = {each: claim for each, claim in gate.claims.items() if claim.expires > now}
    if not gate.claims and now - gate.last_slot > FORGET_AFTER:
        gate.throttle = Throttle()
    claim = gate.claims.setdefault(owner, Claim(report.rate, priority, now))
    claim.rate, claim.demand, claim.expires = report.rate, report.demand, now + CLAIM_LIFE
    if gate.gap >= 0.25:
        # A request that left late must not shorten the next gap. At high rates this would only cost speed.
        gate.last_slot = max(gate.last_slot, report.sent_at)

    was_down = gate.breaker.down_since is not None
    failing_since = report.failing_since if report.claims_outage else None
    gate.breaker.update(
        good_at=report.good_at, failing_since=failing_since, now=now, replayed=report.feedback.replayed
    )
    gate.paused_until = max(gate.paused_until, report.paused_until)
    if gate.breaker.down_since is not None:
        return
    if was_down:
        gate.throttle.restart()
    demand = sum(claim.demand for claim in gate.claims.values())
    if gate.throttle.adapt(
        report.feedback, ceiling=gate.ceiling, demand=demand, now=now, booked_until=gate.last_slot
    ):
        gate.paused_until = max(gate.paused_until, now + PAUSE_AFTER_REFUSAL)


def _reserve_slots(host: Gate, account: Gate, ask: PermitRequest, now: float, permits: Permits) -> None:
    host_block, account_block = _blocked_for(host, ask.host, now), _blocked_for(account, ask.account, now)
    if host_block > 0 or account_block > 0:
        permits.blocked_for, permits.waits_for_account = max(host_block, account_block), account_block > 0
        # Look in before then: another worker's probe may end the outage.
        permits.ask_again_in = min(permits.blocked_for, max(2.0, permits.blocked_for / 4))
        return

    host_wait = _too_early_by(host, ask.host_owner, ask, now)
    account_wait = _too_early_by(account, ask.owner, ask, now)
    if host_wait > 0 or account_wait > 0:
        permits.ask_again_in = max(host_wait, account_wait)
        permits.waits_for_account = account_wait >= host_wait
        return

    free = _free_concurrency(account, ask, now)
    if free == 0:
        permits.ask_again_in, permits.waits_for_account = CONCURRENCY_POLL * (1 + ask.draw), True
        return
    probing = permits.host_down or permits.account_down
    gap = max(host.gap, account.gap)
    if gap == 0 and free is None and not probing:
        permits.unpaced_for, host.last_slot, account.last_slot = UNPACED_FOR + ask.lead, now, now
        return

    count = most_permits(min(ask.wanted, free or ask.wanted), gap)
    # A batch at a slow host's gap would waste the account's slots in between.
    if probing or 0 < account.gap < host.gap:
        count = 1
    first = max(now + ask.lead, host.last_slot + host.gap, account.last_slot + account.gap)
    permits.slots = [first - now + number * gap for number in range(count)]
    account.claims[ask.owner].held += count
    last = now + permits.slots[-1]
    for gate in (host, account):
        gate.last_slot = last if gate.gap else now
        if gate.breaker.down_since is not None:
            gate.breaker.probed_at = last
    permits.ask_again_in = max(0.0, _too_early_by(host, ask.host_owner, ask, now))


def _blocked_for(gate: Gate, report: Report, now: float) -> float:
    until = gate.paused_until
    if gate.breaker.down_since is not None:
        until = max(until, gate.breaker.next_probe(report.failing_since))
    return until - now


def _too_early_by(gate: Gate, owner: str, ask: PermitRequest, now: float) -> float:
    """Return the time until this worker should ask for the gate's next slot, or 0 if it may reserve it now.

    Rivals race for a slot once it is within their horizon, which shares the pace evenly. An outranked
    worker has no horizon, so it gets only the slots that the others leave.
    """
    if not gate.gap:
        return 0.0
    rivals = [claim.priority for each, claim in gate.claims.items() if each != owner]
    outranked = any(priority > ask.priority for priority in rivals)
    horizon = 0.0 if outranked else CONTESTED_HORIZON if rivals else HORIZON
    early = gate.last_slot + gate.gap - horizon - ask.lead - now
    return early + 0.002 + ask.draw * horizon * 0.6 if early > 0 else 0.0


def _free_concurrency(account: Gate, ask: PermitRequest, now: float) -> int | None:
    """Return how many more requests the account's concurrency leaves this worker, or None for no limit."""
    limits = [claim.concurrency for claim in account.claims.values() if claim.concurrency]
    if not limits:
        return None
    mine = account.claims[ask.owner]

    def rank(claim: Claim) -> tuple[int, int, float]:
        return -claim.priority, claim.held, now if claim.waiting_since is None else claim.waiting_since

    ahead = sum(
        claim.waiting_since is not None and rank(claim) < rank(mine) for claim in account.claims.values()
    )
    free = max(0, min(limits) - sum(claim.held for claim in account.claims.values()) - ahead)
    mine.waiting_since = None if free else rank(mine)[2]
    return free
