"""Waiting for a store that does not answer."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from metered_fetch.errors import StoreUnavailable

T = TypeVar("T")
log = logging.getLogger(__name__)

OUTAGE_TIMEOUT = 300.0
"""For work under way. Anything interactive gives up sooner."""


def retrying_outages(
    action: Callable[[], T], *, what: str, seconds: float, passing: Callable[[Exception], bool]
) -> T:
    """Call `action` until it works, for as long as its errors are of a passing kind."""
    deadline, delay = time.monotonic() + seconds, 0.2
    while True:
        try:
            return action()
        except Exception as error:
            if not passing(error):
                raise
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            if time.monotonic() + delay > deadline:
                raise StoreUnavailable(f"{what} does not answer: {cause}") from error
            log.warning("%s does not answer (%s); waiting.", what, cause)
        time.sleep(delay)
        delay = min(2 * delay, 3.0)
