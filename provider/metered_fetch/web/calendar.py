"""A year of a job's runs and gaps, a square for each UTC day."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta, timezone
from itertools import pairwise
from typing import NamedTuple

from metered_fetch.job.schedule import Schedule
from metered_fetch.store.files.layout import moment_of

WEEKS = 53
GAP = "gap"
_WORST_FIRST = ("failed", "interrupted", GAP, "waiting", "running", "published", "skipped")


class Day(NamedTuple):
    date: date
    week: int
    state: str
    note: str


def first_day(today: date) -> date:
    return today - timedelta(days=today.weekday(), weeks=WEEKS - 1)


def calendar(
    schedule: Schedule, runs: Sequence[tuple[str, str]], first_run: str | None, now: datetime
) -> list[Day]:
    """`runs` are the stamps and states since `first_day`, oldest first."""
    start, moments = first_day(now.date()), [moment_of(stamp) for stamp, _ in runs]
    states: defaultdict[date, Counter[str]] = defaultdict(Counter)
    for moment, (_, state) in zip(moments, runs, strict=True):
        states[moment.date()][state] += 1
    began = max(moment_of(first_run), datetime.combine(start, time.min, timezone.utc)) if first_run else now
    gaps = set(_days_with_gaps(schedule, [began, *(each for each in moments if each < now), now]))
    days = []
    for number in range((now.date() - start).days + 1):
        day = start + timedelta(days=number)
        notes = {state: f"{count:,} {state}" for state, count in states[day].items()}
        if day in gaps:
            notes[GAP] = "a scheduled time has no run"
        worst = next((state for state in _WORST_FIRST if state in notes), "")
        days.append(Day(day, number // 7, worst, ", ".join(notes.values()) or "no run"))
    return days


def _days_with_gaps(schedule: Schedule, moments: list[datetime]) -> Iterator[date]:
    """A time is missed when the one after it has come with no run between, as `status` has it.

    The schedule is asked only where two runs lie far apart, and then once a day, as asking is slow.
    """
    if not schedule.is_timed:
        return
    shortest = schedule.interval(moments[-1])
    for before, after in pairwise(moments):
        while (after - before).total_seconds() > shortest:
            due = schedule.next(before)
            if (schedule.end and due > schedule.end) or due >= after or not schedule.is_past(due, after):
                break
            if not schedule.start or due >= schedule.start:
                yield due.date()
            before = (
                due if schedule.every and shortest > 3600 else datetime.combine(due, time.max, timezone.utc)
            )
