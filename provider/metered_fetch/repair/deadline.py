"""The time that a search has."""

from __future__ import annotations

import time

from metered_fetch.parsing.worker import begin_step


class OutOfTime(Exception):
    """The search did not finish, so what it has found so far proves nothing."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        """Raises OutOfTime. In a worker, what follows has the CPU time of one step."""
        if self.left <= 0:
            raise OutOfTime
        begin_step("the search")
