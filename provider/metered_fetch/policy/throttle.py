"""The adaptive pace: climb while all is well, and back off when a host pushes back."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

START = 0.6
CLIMB = 1.25  # a second
CUT = 0.7
MILD_CUT = 0.9
# Up to this share of the pace that was last refused, climb quickly; beyond it, creep.
SAFE = 0.92
CREEP = 0.004
ANSWERS_PER_CREEP_STEP = 25
FORGIVEN_AFTER = 30.0
SLOWEST = 1 / 30
OVERLOADED_SHARE = 0.15


@dataclass(slots=True)
class Feedback:
    """What one worker has seen since it last reported."""

    answered: int = 0
    too_many: int = 0
    """Replies of 429."""
    unavailable: int = 0
    """Replies of 503."""
    replayed: bool = False
    slow_floor: float | None = None
    """Set when latency is too high: the pace below which we are not the cause of it."""
    refused_at: float = -math.inf
    """When the latest request that met any of these was sent."""


@dataclass(slots=True)
class Throttle:
    rate: float | None = None
    refused_rate: float | None = None
    cut_at: float = -math.inf
    adapted_at: float = 0.0
    answers_since_cut: int = 0
    unavailable_share: float = 0.0

    def pace(self, ceiling: float) -> float:
        return ceiling * START if self.rate is None else min(self.rate, ceiling)

    def adapt(
        self, seen: Feedback, *, ceiling: float, demand: float, now: float, booked_until: float
    ) -> bool:
        """Take in feedback, and say whether the pace was cut hard. `demand` is the measured rate."""
        rate = self.rate = self.pace(ceiling)
        if total := seen.answered + seen.unavailable:
            weight = 1 - (29 / 30) ** total
            self.unavailable_share += weight * (seen.unavailable / total - self.unavailable_share)
        self.answers_since_cut += seen.answered

        # Requests sent before the last cut say nothing about the pace since.
        if seen.refused_at <= self.cut_at:
            self._climb(seen.answered, ceiling, demand, now)
            return False
        actual = min(rate, demand) if demand > 0 else rate
        overloaded = bool(seen.too_many or (seen.unavailable and self.unavailable_share > OVERLOADED_SHARE))
        if overloaded:
            self._cut(actual, floor=min(ceiling / 4, SLOWEST), at=max(now, booked_until))
        elif seen.slow_floor is not None:
            self._cut(actual, floor=min(ceiling / 2, seen.slow_floor), at=max(now, booked_until))
        else:
            # A stray 503 is more often a hiccup than our doing, so it leaves no lasting mark.
            self._climb(seen.answered, ceiling, demand, now)
            self.rate, self.cut_at = self.rate * MILD_CUT, now + 1
        return overloaded

    def restart(self) -> None:
        """Forget the cuts that the start of an outage caused."""
        if self.rate is not None and self.refused_rate is not None:
            self.rate = max(self.rate, self.refused_rate * START)
        self.unavailable_share = 0.0

    def _cut(self, actual: float, *, floor: float, at: float) -> None:
        if math.isinf(actual):
            return
        if self.answers_since_cut or self.refused_rate is None:
            self.refused_rate = max(actual, floor)
        self.rate = max(actual * CUT, floor)
        self.cut_at = self.adapted_at = at
        self.answers_since_cut = 0

    def _climb(self, answered: int, ceiling: float, demand: float, now: float) -> None:
        if not answered or self.rate is None:
            return
        # Each answer counts for a second at most, so an idle spell earns nothing.
        seconds = max(0.0, min(now - self.adapted_at, answered, 2.0))
        self.adapted_at = max(now, self.adapted_at)
        quick = self.rate * CLIMB**seconds
        if self.refused_rate is None:
            self.rate = min(quick, ceiling)
            return
        calm = now - self.cut_at
        confidence = max(min(calm, self.answers_since_cut / ANSWERS_PER_CREEP_STEP), calm - FORGIVEN_AFTER, 0)
        creep = self.rate * min(CLIMB, 1 + CREEP * confidence) ** seconds
        self.rate = min(max(creep, min(quick, self.refused_rate * SAFE)), ceiling)
        if calm > FORGIVEN_AFTER and self.rate > 4 * max(demand, self.refused_rate):
            self.rate, self.refused_rate = ceiling, None


@dataclass(slots=True)
class LatencyWatch:
    """Tells when a host's 95th percentile of latency has passed the limit."""

    limit: float
    relative: bool
    """Latency includes a vendor's own, so only a doubling of the best seen counts."""
    best: float = math.inf
    samples: list[float] = field(default_factory=list)

    def add(self, latency: float) -> float | None:
        """Return the rate of one request at a time if the host is struggling, else None."""
        self.samples.append(latency)
        count = len(self.samples)
        if count % 5:
            return None
        ordered = sorted(self.samples)
        # Never the single worst sample: one straggler is no trend.
        p95 = ordered[min(math.ceil(0.95 * count), count - 1) - 1]
        if count >= 10:
            self.best = min(self.best, p95)
        struggling = p95 > (max(self.limit, 2 * self.best) if self.relative else self.limit)
        if struggling or count >= 40:
            self.samples.clear()
        return 1 / max(ordered[count // 2], 0.001) if struggling else None
