"""Whether spending fits the caps, and whether a plan has grown suspiciously."""

from __future__ import annotations

import calendar
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from statistics import median

SUDDEN_FACTOR = 3
SUDDEN_URLS = 1000


@dataclass(frozen=True)
class CapUsage:
    """One cap, and what already counts against it."""

    scope: str
    """`job` or `account`."""
    name: str
    period: str
    """`per_run`, `per_day` or `per_month`."""
    cap: int
    spent: int
    reserved: int

    @property
    def holder(self) -> str:
        return f"{self.scope} {self.name}"

    @property
    def left(self) -> int:
        return max(0, self.cap - self.spent - self.reserved)


def shortfall(caps: Iterable[CapUsage], units: int) -> str | None:
    """Explain why `units` more do not fit, or return None if they do."""
    tightest = min(caps, key=lambda usage: usage.left, default=None)
    if tightest is None or units <= tightest.left:
        return None
    where = "the job file" if tightest.scope == "job" else "the connection's extras"
    wait = {"per_day": ", or run again on the next UTC day", "per_month": ", or run again next month"}
    return (
        f"{units:,} more units do not fit budget.{tightest.period} of {tightest.holder}: the cap is "
        f"{tightest.cap:,}, {tightest.spent:,} are spent and {tightest.reserved:,} reserved, which leaves "
        f"{tightest.left:,}. Raise budget.{tightest.period} in {where} to at least "
        f"{tightest.spent + tightest.reserved + units:,}{wait.get(tightest.period, '')}."
    )


def range_shortfall(caps: Sequence[CapUsage], largest: int, total: int) -> str | None:
    """Explain why several runs do not fit, given the units of the largest and of all."""
    if reason := shortfall([each for each in caps if each.period == "per_run"], largest):
        return f"The largest run of the range would be refused. {reason}"
    if reason := shortfall([each for each in caps if each.period != "per_run"], total):
        return f"The range would stop part of the way. {reason}"
    return None


def has_jumped(planned: int, recent: Sequence[int]) -> bool:
    """Say whether a plan is several times the largest recent one, and by enough to matter."""
    return bool(recent) and planned >= SUDDEN_FACTOR * max(recent) and planned - max(recent) > SUDDEN_URLS


def spend_jumped(latest: int, earlier_days: Sequence[int]) -> bool:
    """Say whether a day's spend stands out from the days before it on which the job spent anything."""
    return bool(earlier_days) and latest >= 2 * median(earlier_days) and latest - median(earlier_days) >= 100


def month_projection(spent_by_day: dict[date, int], today: date) -> int:
    """Return this month's spend so far, plus the last seven days' average for each day left."""
    so_far = sum(units for day, units in spent_by_day.items() if day.replace(day=1) == today.replace(day=1))
    ages = {(today - day).days: units for day, units in spent_by_day.items()}
    # Today is not over, so it sets the rate only when there is nothing else to go by.
    days = min(7, max(ages, default=0))
    daily = sum(ages.get(age, 0) for age in range(1, days + 1)) / days if days else ages.get(0, 0)
    return round(so_far + daily * (calendar.monthrange(today.year, today.month)[1] - today.day))
