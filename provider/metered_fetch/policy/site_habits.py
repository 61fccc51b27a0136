"""What a site's pages say of one another: how alike they are, which change together, and whether lastmod is true."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict

from metered_fetch.policy.page_habits import HALF_LIFE_RUNS, PRIOR_CHANGES, PRIOR_RUNS, Habits, own_rate

MOST_PRIOR_RUNS = 500.0
# A site's own prior needs this many changes seen.
FEWEST_CHANGES = 10
# The share of a page's changes that its section has too, until a site's own pages show theirs.
PRIOR_COHESION = 0.2
PRIOR_PAIRS = 10
SAMPLED_SECTIONS = 50_000
# A change of a page that changes all the time says little of others. This is the rate that says 1/e as much.
BUSY_RATE = 0.02
TRUSTED_ODDS = 3


class News:
    """Recent changes by group, and what they say of the group's other pages."""

    def __init__(self) -> None:
        self._changes: defaultdict[int, defaultdict[tuple[float, float], float]] = defaultdict(
            lambda: defaultdict(float)
        )
        self._sizes: Counter[int] = Counter()
        self._shares: dict[tuple[int, float], float] = {}

    def add(self, group: int, after: float, at: float, weight: float) -> None:
        self._changes[group][after, at] += weight

    def count(self, groups: array[int]) -> None:
        self._sizes.update(filter(self._changes.__contains__, groups))

    def share(self, group: int, since: float) -> float:
        """The share of the group's other pages that have changed since then."""
        if group not in self._changes:
            return 0.0
        if (share := self._shares.get((group, since))) is None:
            changed = sum(
                weight * min(1.0, (at - since) / max(at - after, 1e-9))
                for (after, at), weight in self._changes[group].items()
                if at > since
            )
            share = changed / max(1, self._sizes[group] - 1)
            if self._sizes[group] > 100:
                self._shares[group, since] = share
        return share


class Prior:
    """What to expect of a site's page before its own record: the more its pages are alike, the more that counts."""

    def __init__(self) -> None:
        self._changes = self._watched = self._squares = self._products = self._watched_squares = (
            self._noise
        ) = 0.0

    def add(self, habits: Habits) -> None:
        changes, watched = habits.changes, habits.watched
        self._changes += changes
        self._watched += watched
        self._squares += changes * changes
        self._products += changes * watched
        self._watched_squares += watched * watched
        # A count that fades varies less than a plain one, down to half as much.
        self._noise += watched * max(0.5, 1 - watched * math.log(2) / HALF_LIFE_RUNS / 2)

    def changes_and_runs(self) -> tuple[float, float]:
        if self._changes < FEWEST_CHANGES:
            return PRIOR_CHANGES, PRIOR_RUNS
        mean = self._changes / self._watched
        spread = self._squares - 2 * mean * self._products + mean * mean * self._watched_squares
        variance = (spread - mean * self._noise) / self._watched_squares
        runs = mean / max(variance, mean / MOST_PRIOR_RUNS)
        return max(PRIOR_CHANGES, mean * runs), max(PRIOR_RUNS, runs)


class Cohesion:
    """How often, on each site, two pages of a section last changed at the same time."""

    def __init__(self) -> None:
        self._previous: dict[int, Habits] = {}
        self._pairs: defaultdict[int, float] = defaultdict(float)
        self._together: defaultdict[int, float] = defaultdict(float)

    def add(self, site: int, section: int, habits: Habits) -> None:
        other = self._previous.get(section)
        if other is not None or len(self._previous) < SAMPLED_SECTIONS:
            self._previous[section] = habits
        if other is None or (habits.changed_after is None and other.changed_after is None):
            return
        weight = surprise(max(own_rate(habits), own_rate(other)))
        self._pairs[site] += weight
        starts, ends = (habits.changed_after, other.changed_after), (habits.changed_at, other.changed_at)
        if None not in starts and max(filter(None, starts), default=0) < min(filter(None, ends), default=0):
            self._together[site] += weight

    def of(self, site: int) -> float:
        return (self._together[site] + PRIOR_COHESION * PRIOR_PAIRS) / (self._pairs[site] + PRIOR_PAIRS)


def surprise(rate: float) -> float:
    return math.exp(-rate / BUSY_RATE)


def odds_by_lastmod(clues: list[int]) -> tuple[float, float]:
    """What a lastmod that stayed, and one that moved, multiply the odds of a change by, on this site.

    `clues` counts its pages by each `Clue` but NONE. Both are 1 where lastmod moves every day, or never.
    """
    still_same, still_changed, moved_same, moved_changed = clues
    moves = (moved_same + moved_changed + 0.5) / (still_same + still_changed + moved_same + moved_changed + 1)
    if_same = (moved_same + moves / 4) / (still_same + moved_same + 1)
    if_changed = (moved_changed + (1 + moves) / 2) / (still_changed + moved_changed + 1)
    if_still, if_moved = (1 - if_changed) / (1 - if_same), if_changed / if_same
    # A weak link is no more than both growing with a page's age.
    return (if_still, if_moved) if if_moved > TRUSTED_ODDS else (1.0, 1.0)
