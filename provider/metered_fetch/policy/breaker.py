"""Outages: telling one from broken URLs, probing during one, and how long one is worth waiting for."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from metered_fetch.job.sections import Retry
from metered_fetch.policy.retry import Fault, usual_span

T = TypeVar("T")

EVIDENCE_NEEDED = 8
SHORTEST_PROBE_GAP = 1.0
LONGEST_PROBE_GAP = 1800.0
FIRST_PROBE_GAP = 3.0


@dataclass(slots=True)
class Breaker:
    """What all workers share about one host's or account's health. Times are those of sending."""

    last_good: float = -math.inf
    down_since: float | None = None
    probed_at: float = -math.inf

    def update(
        self, *, good_at: float, failing_since: float | None, now: float, replayed: bool = False
    ) -> None:
        if replayed:
            # A probe that the vendor answered from its memory never reached the host, so another may go.
            self.probed_at = -math.inf
        self.last_good = max(self.last_good, good_at)
        if self.down_since is not None and self.last_good > self.down_since:
            self.down_since = None
        # Anyone's success since then shows that the failing worker's URLs are at fault.
        if self.down_since is None and failing_since is not None and self.last_good <= failing_since:
            self.down_since, self.probed_at = failing_since, now

    def next_probe(self, failing_since: float | None) -> float:
        """Return when a worker may probe. One that has seen no failure itself need not take others' word."""
        if failing_since is None:
            return self.probed_at + FIRST_PROBE_GAP
        lasted = self.probed_at - failing_since
        # Quickly up to five minutes, then slowly: probes may be billed, but the data is waiting too.
        gap = min(0.4 * lasted, max(300, 0.05 * lasted))
        return self.probed_at + min(max(gap, SHORTEST_PROBE_GAP), LONGEST_PROBE_GAP)


class Failure(NamedTuple):
    sent_at: float
    fault: Fault
    is_evidence: bool


@dataclass(slots=True)
class Streak(Generic[T]):
    """One worker's failures since the last success, by the work that met them."""

    failures: dict[T, list[Failure]] = field(default_factory=dict)
    known_failing: set[T] = field(default_factory=set)
    """Work that failed while other work succeeded. Its failures are its own."""
    since: float | None = None
    evidence: int = 0
    looks_like_outage: bool = False
    """This worker has seen enough to claim an outage."""

    def fail(self, work: T, fault: Fault, sent_at: float) -> None:
        is_evidence = fault.general or not (work in self.known_failing or work in self.failures)
        self.failures.setdefault(work, []).append(Failure(sent_at, fault, is_evidence))
        self.since = sent_at if self.since is None else min(self.since, sent_at)
        self.evidence += is_evidence
        self.looks_like_outage |= self.evidence >= EVIDENCE_NEEDED

    def forget(self, work: T) -> None:
        """Forget the failures of work that had been answered all along, as its replay has shown."""
        if not self.looks_like_outage and work in self.failures:
            self.evidence -= sum(failure.is_evidence for failure in self.failures.pop(work))
            self.since = min((each[0].sent_at for each in self.failures.values()), default=None)

    def is_ended_by(self, success_sent_at: float) -> bool:
        """A straggler that was sent before the streak began says nothing about it."""
        return self.since is not None and success_sent_at >= self.since

    def end(self) -> None:
        self.known_failing.update(self.failures)
        self.failures, self.since, self.evidence, self.looks_like_outage = {}, None, 0, False


@dataclass(slots=True)
class FailureAllowance:
    """How many URLs the work can lose and still be published."""

    tolerated: int = 0
    failed: int = 0

    def depends_on(self, unfinished: int) -> bool:
        return self.failed <= self.tolerated < self.failed + unfinished

    def can_lose(self, unfinished: int) -> bool:
        return self.failed + unfinished <= self.tolerated


def outage_timeout(
    retry: Retry,
    failures_allowed: FailureAllowance,
    *,
    unfinished: int,
    planned: int,
    likely_to_recover: bool,
) -> float:
    """Return how long to wait for hosts that are down, once nothing else is left to do.

    `planned` counts all of those hosts' URLs and `unfinished` those left. `likely_to_recover` says that
    some of them have never failed, or that the host named a time to come back.
    """
    if failures_allowed.depends_on(unfinished):
        return retry.give_up_after
    if planned <= failures_allowed.tolerated:
        return min(retry.give_up_after, usual_span(retry))
    return retry.give_up_after if likely_to_recover else min(retry.give_up_after, retry.max_delay)
