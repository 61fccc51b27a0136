"""One worker's view of a host or an account: what it has seen there, and has yet to report."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field

from metered_fetch.policy.breaker import Streak
from metered_fetch.policy.pace import Report
from metered_fetch.policy.throttle import Feedback
from metered_fetch.traffic.queued_request import QueuedRequest


@dataclass(eq=False, slots=True)
class Health:
    """Times are on the monotonic clock."""

    name: str
    streak: Streak[QueuedRequest] = field(default_factory=Streak)
    refundable: list[tuple[QueuedRequest, bool]] = field(default_factory=list)
    """Attempts used in this streak, and whether each took from the retry budget. An outage refunds them."""
    exhausted: dict[QueuedRequest, str] = field(default_factory=dict)
    """Requests out of attempts, with why. It is given up only once the streak proves not to be an outage."""
    last_failure: str | None = None
    """Set by a failure that this process saw itself, unlike those in a streak taken up from the run files."""
    down: bool = False
    """The shared breaker has agreed with this worker that it is an outage."""
    blocked_until: float = 0.0
    permit_version: int = 0
    """Advances on a 429, a pause or an outage, which voids the permits in hand."""
    feedback: Feedback = field(default_factory=Feedback)
    good_at: float = -math.inf
    paused_until: float = -math.inf
    sends: deque[float] = field(default_factory=lambda: deque(maxlen=32))

    def report(self, rate: float, now: float) -> Report:
        feedback, self.feedback = self.feedback, Feedback()
        return Report(
            rate=rate,
            demand=len(self.sends) / max(now - self.sends[0], 0.01) if self.sends else 0.0,
            feedback=feedback,
            sent_at=self.sends[-1] if self.sends else -math.inf,
            good_at=self.good_at,
            paused_until=self.paused_until,
            failing_since=self.streak.since if self.last_failure else None,
            claims_outage=self.streak.looks_like_outage,
        )

    def note_pushback(self, sent_at: float) -> None:
        self.feedback.refused_at = max(self.feedback.refused_at, sent_at)
