"""The levels that a job has reached. They rise by themselves, and only the user lowers them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import median

from metered_fetch.policy.reasons import Check

BASELINE_RUNS = 5

_COUNTS = (Check.URL_COUNT, Check.RECORD_COUNT)


@dataclass
class Listed:
    """What a run's list of URLs was made with, and what came of it."""

    sources: list[str]
    """A digest of each source's settings."""
    filters: str
    discovered: int
    eligible: int


def share_left_by_edit(before: Listed | None, now: Listed) -> float:
    """Return the share of the job's URLs that is left after an edit to its sources or filters, or 1."""
    if before is None or not (before.eligible and now.eligible):
        return 1.0
    if not set(before.sources) <= set(now.sources):
        return min(1.0, now.eligible / before.eligible)
    if before.filters != now.filters:
        # A filter explains what it turns away, but not what the site no longer lists.
        return min(1.0, (now.eligible / now.discovered) / (before.eligible / before.discovered))
    return 1.0


@dataclass
class Levels:
    """Each figure goes by the name of the check that guards it."""

    reached: dict[str, float] = field(default_factory=dict)
    recent: dict[str, dict[str, float]] = field(default_factory=dict)
    """The figures of the last few runs, by their stamps."""

    def scaled(self, share: float) -> Levels:
        """Return the levels for a job that is meant to have only this share of its URLs."""

        def scale(figures: Mapping[str, float]) -> dict[str, float]:
            return {name: value * share if name in _COUNTS else value for name, value in figures.items()}

        return Levels(scale(self.reached), {stamp: scale(each) for stamp, each in self.recent.items()})

    def after(
        self,
        stamp: str,
        figures: Mapping[str, float],
        *,
        accepted: Collection[str] = (),
        floating: bool = False,
    ) -> Levels:
        """Return the levels once a run is published. A median raises them, so one odd run does not.

        They are `floating` where each date has a list of its own: then they follow the median down too.
        """
        earlier = [(name, each) for name, each in self.recent.items() if name != stamp][1 - BASELINE_RUNS :]
        recent = {
            name: {check: value for check, value in each.items() if check not in accepted}
            for name, each in earlier
        } | {stamp: dict(figures)}
        reached = {}
        for check in figures:
            usual = median(each[check] for each in recent.values() if check in each)
            reached[check] = (
                usual if floating or check in accepted else max(usual, self.reached.get(check, 0))
            )
        return Levels(reached, recent)
