"""Which URLs a run pays for, given what is known of each."""

from __future__ import annotations

import math
from collections.abc import Sequence

from metered_fetch.policy.keys import fraction
from metered_fetch.policy.pages import Known

# The change-rate estimate counts time in runs, so it serves hourly and weekly jobs alike.
HALF_LIFE_RUNS = 90
PRIOR_CHANGES = 0.1
PRIOR_RUNS = 5.0
# No page waits longer than this many turns of a plain round-robin.
LONGEST_WAIT_TURNS = 8
URGENT = 1e18


def is_due(order: int, every: float, *, last: float, now: float, window: float) -> bool:
    """Say whether a URL's turn has come since `last`. Each has its own phase, which spreads a tier evenly."""
    # The margin covers the short day of a daylight-saving change.
    if every <= window * 1.05:
        return True
    phase = fraction(order) * every
    return (now - phase) // every > (last - phase) // every


def worth(known: Known | None, *, now: float, interval: float, turn: float) -> float:
    """Return the freshness that fetching a page now buys. `turn` is the runs a round-robin would need."""
    if known is None or known.tried is None:
        return 2 * URGENT
    age = max(0.0, now - known.tried) / interval
    if age >= LONGEST_WAIT_TURNS * turn:
        return URGENT * (2 - 1 / (1 + age))
    rate = (known.changes + PRIOR_CHANGES) / (known.watched + PRIOR_RUNS)
    expected = rate * age
    return (1 - (1 + expected) * math.exp(-expected)) / rate


def best(worths: Sequence[float], limit: int) -> list[int]:
    """Return the positions of the `limit` highest."""
    return sorted(range(len(worths)), key=worths.__getitem__, reverse=True)[:limit]


def observe(known: Known | None, *, content: int | None, now: float, interval: float) -> tuple[float, float]:
    """Return `changes` and `watched` after a good fetch."""
    if known is None:
        return 0.0, 0.0
    if known.published is None or now <= known.published:
        return known.changes, known.watched
    runs = (now - known.published) / interval
    fade = 0.5 ** (runs / HALF_LIFE_RUNS)
    changes = 0.0
    if content != known.content:
        # A fetch shows only that something changed; a busy page will have done so more than once.
        expected = runs * (known.changes + PRIOR_CHANGES) / (known.watched + PRIOR_RUNS)
        changes = min(runs, expected / -math.expm1(-expected))
    return known.changes * fade + changes, known.watched * fade + runs
