"""Which failures are worth another try, whose fault they are, and how long to wait."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timezone
from email.utils import parsedate_to_datetime

from metered_fetch.errors import JobError
from metered_fetch.job.sections import Retry
from metered_fetch.job.values import DAY, format_duration
from metered_fetch.policy.envelope import Outcome, Reply

Backoff = Callable[[int, float, float, float], float]
"""(retry number from 1, base delay, longest delay, a uniform draw from [0, 1)) -> seconds."""

_UNAVAILABLE = frozenset({429, 502, 503, 504, 520, 521, 522, 523, 524, 530})
_TRANSIENT = _UNAVAILABLE | {408, 425, 500, 507, 509, 529}


@dataclass(frozen=True, slots=True)
class Fault:
    """A failure that may pass."""

    reason: str
    of_account: bool = False
    """The vendor failed, not the host."""
    general: bool = False
    """It cannot be down to the URL, so it is evidence of an outage whichever URL meets it."""
    unavailable: bool = True
    """It reads as "down" rather than as "this page is broken"."""
    free: bool = False
    """It uses up none of the URL's attempts."""
    may_be_outage: bool = True
    """False if it shows that the host is up, however many URLs meet it."""


_FAULTS = {
    Outcome.UNREACHABLE: Fault("unreachable", general=True),
    Outcome.BROKEN: Fault("broken", unavailable=False, may_be_outage=False),
    Outcome.BLOCKED: Fault("blocked"),
    Outcome.UNCLEAR: Fault("unclear", of_account=True),
    Outcome.VENDOR_DOWN: Fault("vendor_down", of_account=True, general=True),
    Outcome.SITE_BUSY: Fault("site_busy", general=True, free=True),
    Outcome.VENDOR_BUSY: Fault("vendor_busy", of_account=True, general=True, free=True),
}


def fault_of(reply: Reply) -> Fault | None:
    """Return the passing failure in a reply, or None if the reply is final."""
    if reply.envelope is None:
        # The vendor's own error has had its attempt, and comes again only because the key had to be tried.
        if reply.replayed and reply.outcome in (Outcome.ACCOUNT, Outcome.VENDOR_DOWN):
            return Fault("stored_refusal", of_account=True, free=True)
        return _FAULTS.get(reply.outcome)
    status = reply.envelope.status
    return Fault(f"status_{status}", unavailable=status in _UNAVAILABLE) if status in _TRANSIENT else None


def _ceiling(number: int, base: float, cap: float) -> float:
    return min(cap, base * 2.0 ** min(number - 1, 60))


_STRATEGIES: dict[str, Backoff] = {
    "equal_jitter": lambda number, base, cap, draw: _ceiling(number, base, cap) * (1 + draw) / 2,
    "full_jitter": lambda number, base, cap, draw: _ceiling(number, base, cap) * draw,
    "constant": lambda number, base, cap, draw: base,
}


def strategy(name: str) -> Backoff:
    if name in _STRATEGIES:
        return _STRATEGIES[name]
    try:
        function: Backoff = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise JobError(f"retry.backoff: cannot import {name}: {error}") from None
    return function


def backoff(retry: Retry, number: int, draw: float) -> float:
    delay = strategy(retry.backoff)(number, retry.base_delay, retry.max_delay, draw)
    return max(0.0, min(retry.max_delay, delay))


def usual_span(retry: Retry) -> float:
    """Return how long one URL's attempts take at most, with the built-in strategies."""
    return sum(_ceiling(number, retry.base_delay, retry.max_delay) for number in range(1, retry.attempts))


@dataclass(slots=True)
class RetryBudget:
    """The retries that one lane's requests under one set of rules may make between them."""

    retry: Retry
    left: int = 0
    _unplanned: int = 0

    def allow_for_plan(self, planned: int, share_of_run: float) -> None:
        self.left = max(round(self.retry.min_budget * share_of_run), int(self.retry.budget * planned))

    def allow_for_one_more(self) -> None:
        self._unplanned += 1
        self.left += int(self.retry.budget * self._unplanned) - int(self.retry.budget * (self._unplanned - 1))


def why_exhausted(
    retry: Retry, tries: int, *, failing_for: float = 0.0, budget: RetryBudget | None = None
) -> str | None:
    """Say why a request gets no further try, or return None if it does. Without a budget, only its attempts count."""
    if tries >= retry.attempts:
        return f"after {tries} attempt{'s' * (tries != 1)}"
    if budget and failing_for > retry.give_up_after:
        return "for longer than retry.give_up_after"
    if budget and budget.left <= 0:
        return "with the run's retries used up (retry.budget)"
    return None


def describe(retry: Retry) -> str:
    return (
        f"{retry.attempts} attempts, {retry.backoff} from {format_duration(retry.base_delay)} "
        f"to {format_duration(retry.max_delay)}, give up after {format_duration(retry.give_up_after)}"
    )


def retry_after_seconds(header: str | None, now: float) -> float | None:
    """Read Retry-After as seconds or as an HTTP date. A day is the most that one header can ask for."""
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            moment = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return None
        seconds = moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() - now
    return min(seconds, DAY) if seconds > 0 else None
