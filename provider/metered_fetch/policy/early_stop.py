"""Tells a wall in front of a site from the failures that any run has, at any point of a run.

Each failure adds one to a score and each good page takes several off, so the score stays near zero unless
nearly everything fails. The plan is shuffled, so an ordinary run's failures do not come in a row.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from metered_fetch.job.sections import Expect

STOP_SCORE = 170
"""With the requests in flight, and the pages that it takes to notice, a wall costs about 200 requests."""
WORTH_STOPPING_FOR = 30
ALL_HOSTS = ""
_GOOD_PAGE_CREDIT = 9


@dataclass
class FailureScores:
    """One lane's scores, by host and over all hosts."""

    expect: Expect
    lanes: int
    scores: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A job that expects most pages to fail has long runs of failures by chance.
        good_share = max(self.expect.min_success * (1 - self.expect.max_gone), 0.01)
        self._credit = max(_GOOD_PAGE_CREDIT, math.ceil(4 / good_share))
        self._notable = round(2 / good_share)
        self._limit = max(STOP_SCORE, (15 + self.lanes) / good_share)

    def add_failure(self, host: str, *, gone: bool) -> None:
        if self.expect.max_gone < 1 if gone else self.expect.min_success > 0:
            for name in (host, ALL_HOSTS):
                self.scores[name] = self.scores.get(name, 0) + 1

    def add_good(self, host: str) -> None:
        for name in (host, ALL_HOSTS):
            if (score := self.scores.pop(name, 0) - self._credit) > 0:
                self.scores[name] = score

    def notable(self) -> dict[str, int]:
        """Return the scores that the other lanes should know of."""
        return {name: score for name, score in self.scores.items() if score >= self._notable}

    def is_walled(self, name: str, others: Mapping[str, int]) -> bool:
        """`others` are the sums over the other lanes, which count only once this lane fails too."""
        score = self.scores.get(name, 0)
        return score >= self._notable and score + others.get(name, 0) >= self._limit


class Repeats:
    """Notices pages that have the same body, or land on the same page, as one just before."""

    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self._latest: deque[Hashable] = deque(maxlen=2)
        self._counts: Counter[Hashable] = Counter()

    def add(self, mark: Hashable | None) -> int:
        """Return how many pages have had this mark, or 0 if that is not too many."""
        is_repeat = mark is not None and mark in self._latest
        self._latest.append(mark)
        if not is_repeat:
            return 0
        self._counts[mark] += 1
        return self._counts[mark] + 1 if self._counts[mark] >= self._allowed else 0
