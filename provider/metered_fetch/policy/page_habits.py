"""What a page's own fetches have shown of how it changes.

Time is counted in runs, so the same constants serve hourly and weekly jobs.
"""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

HALF_LIFE_RUNS = 65
PRIOR_CHANGES = 0.075
PRIOR_RUNS = 23.0


class Clue(enum.IntEnum):
    """What a page's lastmod did before its last fetch, and what that fetch found."""

    NONE = 0
    STILL_AND_SAME = 1
    STILL_BUT_CHANGED = 2
    MOVED_BUT_SAME = 3
    MOVED_AND_CHANGED = 4


class Habits(NamedTuple):
    """What a page's fetches have shown. Times are seconds since the epoch."""

    changes: float = 0.0
    watched: float = 0.0
    """The runs over which `changes` were counted. Both fade with age."""
    changed_at: float | None = None
    changed_after: float | None = None
    """Its last change was seen at `changed_at`, and happened after this."""
    changed_earlier: float | None = None
    """When the change before that was seen."""
    clue: int = Clue.NONE.value


class Page(NamedTuple):
    """The part of a page's history that its habits are learnt from and judged by."""

    tried: float
    published: float | None
    lastmod: float | None
    habits: Habits


def observe(
    page: Page | None,
    *,
    changed: bool,
    lastmod: float | None,
    now: float,
    interval: float,
    modified: float | None = None,
) -> Habits:
    """Return a page's habits after a good fetch. `modified` is the reply's Last-Modified."""
    stated = max((each for each in (lastmod, modified) if each is not None and each < now), default=None)
    if page is None or page.published is None:
        # A page that the site says was edited lately is likelier to be edited again.
        return Habits(changed_at=stated)
    habits = page.habits
    if now <= page.published:
        return habits
    runs = (now - page.published) / interval
    fade = 0.5 ** (runs / HALF_LIFE_RUNS)
    clue = Clue.NONE
    if lastmod is not None and page.lastmod is not None:
        clue = Clue(1 + 2 * (lastmod != page.lastmod) + changed)
    changes, watched = habits.changes * fade, habits.watched * fade + runs
    if not changed:
        return habits._replace(changes=changes, watched=watched, clue=clue.value)
    # A fetch shows only that something changed; a busy page will have done so more than once.
    expected = runs * own_rate(habits)
    changes += min(runs, expected / -math.expm1(-expected))
    # The site's own date narrows when it happened, and so which neighbours were fetched too early to see it.
    after = stated if stated is not None and stated > page.published else page.published
    earlier = habits.changed_at if habits.changed_after is not None else None
    return Habits(changes, watched, now, after, earlier, clue.value)


def own_rate(habits: Habits) -> float:
    return (habits.changes + PRIOR_CHANGES) / (habits.watched + PRIOR_RUNS)
