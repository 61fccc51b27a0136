"""`select: adaptive`: how likely each page is to have changed, and what fetching it now would buy."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from metered_fetch.policy.page_habits import PRIOR_RUNS, Habits, Page, own_rate
from metered_fetch.policy.site_habits import Cohesion, News, Prior, odds_by_lastmod, surprise
from metered_fetch.policy.urls import origin_of

# Edits come in bursts: a change adds this to the page's rate, and less with each run that shows no other.
BURST = 0.12
BURST_DECAY = 1.5
# The chance that a page has changed, if all have that last changed in one run with it.
COMPANION_WEIGHT = 0.1
NEWS_RUNS = 15
# On a site whose sections are this cohesive, one page is fetched early to look out for up to this many.
SCOUTING_COHESION = 0.3
SCOUTED_PAGES = 5
# No page waits longer than this many turns of a plain round-robin.
LONGEST_WAIT_TURNS = 3
URGENT = 1e18


class _Scout(NamedTuple):
    oldest: int
    """The section's page that has waited longest."""
    newest: float
    """The runs since any of its pages was fetched."""
    pages: int


class Ranking:
    """Takes the pages one by one, and then gives each one's worth. It keeps about 80 bytes a page."""

    def __init__(self, *, now: float, interval: float) -> None:
        self._now, self._interval = now, interval
        self._ages = array("d")
        self._changes, self._watched, self._bursts = array("f"), array("f"), array("f")
        self._priors: defaultdict[int, Prior] = defaultdict(Prior)
        self._sections, self._companions, self._former_companions = array("q"), array("q"), array("q")
        self._sites, self._moved = array("I"), bytearray()
        self._site_numbers: dict[str, int] = {}
        self._clues: Counter[tuple[int, int]] = Counter()
        self._by_section, self._by_companions = News(), News()
        self._cohesion = Cohesion()

    def add(self, url: str, lastmod: float | None, page: Page | None) -> None:
        site = self._site_numbers.setdefault(origin_of(url), len(self._site_numbers))
        section = hash((site, url.partition("?")[0].rstrip("/").rpartition("/")[0]))
        habits = page.habits if page else Habits()
        burst = 0.0
        if page and habits.changed_at is not None:
            quiet = max(0.0, (page.published or 0.0) - habits.changed_at) / self._interval
            burst = BURST / (1 + quiet) ** BURST_DECAY
        self._ages.append(max(0.0, self._now - page.tried) / self._interval if page else math.inf)
        self._changes.append(habits.changes)
        self._watched.append(habits.watched)
        self._bursts.append(burst)
        self._priors[site].add(habits)
        self._sites.append(site)
        self._sections.append(section)
        self._companions.append(0 if habits.changed_after is None else hash((site, habits.changed_at)))
        has_dates = page and lastmod is not None and page.lastmod is not None
        self._moved.append(1 + (lastmod != page.lastmod) if page and has_dates else 0)
        self._cohesion.add(site, section, habits)
        if habits.clue:
            self._clues[site, habits.clue] += 1
        if habits.changed_after is not None and habits.changed_at is not None:
            self._add_change(site, section, habits, habits.changed_after, habits.changed_at)

    def _add_change(self, site: int, section: int, habits: Habits, after: float, at: float) -> None:
        former = None if habits.changed_earlier is None else hash((site, habits.changed_earlier))
        if former is not None:
            self._former_companions.append(former)
        if self._now - at < NEWS_RUNS * self._interval:
            # In whole runs, so that a group has few spans however many pages it has.
            after = at - max(1, math.ceil((at - after) / self._interval - 0.01)) * self._interval
            weight = surprise(own_rate(habits))
            self._by_section.add(section, after, at, weight)
            if former is not None:
                self._by_companions.add(former, after, at, weight)

    def worths(self, turn: float) -> Iterator[float]:
        """Yield the freshness that fetching each page now buys, in order. A round-robin would need `turn` runs."""
        self._by_section.count(self._sections)
        self._by_companions.count(self._companions)
        self._by_companions.count(self._former_companions)
        odds = [
            odds_by_lastmod([self._clues[site, clue] for clue in range(1, 5)])
            for site in self._site_numbers.values()
        ]
        pages = (self._ages, self._rates(), self._sections, self._companions, self._sites, self._moved)
        cohesions = [self._cohesion.of(site) for site in range(len(self._site_numbers))]
        scouts = self._scouts(cohesions)
        for index, (age, rate, section, companions, site, moved) in enumerate(zip(*pages, strict=True)):
            if age >= LONGEST_WAIT_TURNS * turn:
                yield URGENT * (2 - 1 / (1 + age))
                continue
            since = self._now - age * self._interval
            cohesion, expected = cohesions[site], rate * age
            if scout := scouts.get(section):
                # What the section has in common was ruled out when any of its pages was last fetched.
                shared = scout.newest * math.sqrt(min(scout.pages, SCOUTED_PAGES)) * (index == scout.oldest)
                expected = rate * ((1 - cohesion) * age + cohesion * max(shared, scout.newest / 2))
            expected += cohesion * self._by_section.share(section, since)
            expected += COMPANION_WEIGHT * self._by_companions.share(companions, since)
            if moved:
                expected = math.log1p(math.expm1(min(expected, 50)) * odds[site][moved - 1])
            yield (1 - (1 + expected) * math.exp(-expected)) / rate

    def _rates(self) -> Iterator[float]:
        priors = {site: prior.changes_and_runs() for site, prior in self._priors.items()}
        for changes, watched, burst, site in zip(
            self._changes, self._watched, self._bursts, self._sites, strict=True
        ):
            prior_changes, prior_runs = priors[site]
            yield (changes + prior_changes) / (watched + prior_runs) + burst * PRIOR_RUNS / prior_runs

    def _scouts(self, cohesions: list[float]) -> dict[int, _Scout]:
        """Where sections change together, their pages take turns: each fetch then speaks for all."""
        scouts: dict[int, _Scout] = {}
        for index, (age, section, site) in enumerate(
            zip(self._ages, self._sections, self._sites, strict=True)
        ):
            if cohesions[site] > SCOUTING_COHESION:
                scout = scouts.get(section, _Scout(index, age, 0))
                oldest = index if age > self._ages[scout.oldest] else scout.oldest
                scouts[section] = _Scout(oldest, min(age, scout.newest), scout.pages + 1)
        return scouts
