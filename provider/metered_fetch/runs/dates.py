"""Reads the date by which a user names a run."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from itertools import islice

import pendulum

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.cron import as_utc, from_wall_clock
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.store.files.layout import JobFiles, moment_of, stamp_of

_MOST_LISTED = 24


def resolve_date(job: Job, files: JobFiles, text: str) -> datetime:
    """Return the logical date, in UTC, that an ISO time or a day stands for.

    A day means its one run or, with no run yet, its one scheduled time. Without an offset, the job's timezone counts.
    """
    when = read_date(text, job.timezone)
    if isinstance(when, datetime):
        return when
    start, following = (
        from_wall_clock(datetime.combine(day, time.min), job.timezone) for day in (when, when + timedelta(1))
    )
    runs = [moment_of(each) for each in files.run_stamps() if stamp_of(start) <= each < stamp_of(following)]
    schedule = Schedule.of(job)
    times = runs or list(islice(schedule.between(start, following - timedelta(seconds=1)), _MOST_LISTED + 1))
    if not times:
        raise MeteredFetchError(
            f"{job.id} has no run and no scheduled time on {when}. Give a time, such as the next scheduled "
            f"one: {spelled(next(schedule.between(start, start + timedelta(days=3700))))}."
        )
    if len(times) > 1:
        listed = ", ".join(map(spelled, times[:_MOST_LISTED])) + (", ..." if times[_MOST_LISTED:] else "")
        what = "runs" if runs else "scheduled times"
        raise MeteredFetchError(f"{job.id} has several {what} on {when}. Give one of them: {listed}")
    return times[0]


def read_date(text: str, timezone: str) -> date:
    """Return a day, or a moment in UTC to the second."""
    # The dashboard prints a time as "2026-12-01 02:00 UTC".
    text = re.sub(r"(?i)(?<=\d)\s*(UTC|GMT)$", "Z", " ".join(text.split()))
    try:
        # Pendulum would also take "now", a bare year, and a month as its first day.
        when = pendulum.parse(text, exact=True, tz=timezone) if len(text) >= 8 else None
    except (ValueError, OverflowError):
        when = None
    if not isinstance(when, date) or not 1970 <= when.year < 9000:
        raise MeteredFetchError(
            f"{text!r} is not a date. Write a day as 2026-12-01, or a time as 2026-12-01T02:00:00Z."
        )
    if isinstance(when, datetime):
        return as_utc(when).replace(microsecond=0)
    return date(when.year, when.month, when.day)


def spelled(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"
