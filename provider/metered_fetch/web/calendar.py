"""A year of a job's runs and gaps, a square for each UTC day."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta, timezone
from typing import NamedTuple

from metered_fetch.runs import slots
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.health import Health
from metered_fetch.runs.liveness import as_they_are
from metered_fetch.runs.run import now
from metered_fetch.runs.slots import Slot
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.state import run_queries

WEEKS = 53
MOST_TIMES = WEEKS * 7 * 1440
GAP = "gap"
_WORST_FIRST = {
    slots.FAILED: "failed", slots.MISSING: GAP, slots.RUNNING: "running", slots.PUBLISHED: "published",
    slots.SKIPPED: "skipped", "partial": "skipped",
}  # fmt: skip


class Day(NamedTuple):
    date: date
    week: int
    state: str
    note: str


class Year(NamedTuple):
    health: Health
    """With all the year's runs."""
    slots: list[Slot]

    @classmethod
    def of(cls, health: Health, deployment: Deployment) -> Year:
        start = datetime.combine(_first_day(), time.min, timezone.utc)
        stored = deployment.database.read(
            lambda transaction: run_queries.runs_since(transaction, health.job, stamp_of(start))
        )
        runs = as_they_are(stored, deployment)
        return cls(health.with_runs(runs), health.slots_of(health.times_since(start, MOST_TIMES), runs))

    def days(self) -> list[Day]:
        states: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for slot in self.slots:
            states[slot.stamp[:8]][slot.state] += 1
        for run in self.health.runs:
            if run.partial in ("urls", "limit"):
                states[run.run[:8]]["partial"] += 1
        start = _first_day()
        days = (start + timedelta(days=number) for number in range((now().date() - start).days + 1))
        return [_day(day, number // 7, states[f"{day:%Y%m%d}"]) for number, day in enumerate(days)]


def _first_day() -> date:
    today = now().date()
    return today - timedelta(days=today.weekday(), weeks=WEEKS - 1)


def _day(day: date, week: int, states: Counter[str]) -> Day:
    worst = next((shown for state, shown in _WORST_FIRST.items() if state in states), "")
    return Day(
        day, week, worst, ", ".join(f"{count:,} {state}" for state, count in states.items()) or "no run"
    )
