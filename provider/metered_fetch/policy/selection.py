"""Which URLs a run pays for, given what is known of each."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from metered_fetch.policy.keys import fraction


def is_due(order: int, every: float, *, last: float, now: float, window: float) -> bool:
    """Say whether a URL's turn has come since `last`. Each has its own phase, which spreads a tier evenly."""
    # The margin covers the short day of a daylight-saving change.
    if every <= window * 1.05:
        return True
    phase = fraction(order) * every
    return (now - phase) // every > (last - phase) // every


def best(worths: Sequence[float], limit: int) -> list[int]:
    """Return the positions of the `limit` highest."""
    return heapq.nlargest(limit, range(len(worths)), key=worths.__getitem__)
