"""The runs that a range of dates stands for."""

from __future__ import annotations

from datetime import date, datetime, time
from itertools import islice

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.cron import from_wall_clock, to_wall_clock
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.stages.dates import read_date
from metered_fetch.stages.run import now
from metered_fetch.store.layout import JobFiles, moment_of

MOST_RUNS = 100_000


def read_range(timezone: str, start: str | None, end: str | None) -> tuple[datetime | None, datetime | None]:
    """Return the ends that are given, in UTC. Both are included, and so is the whole of a day."""
    first = None if start is None else within(read_date(start, timezone), timezone)[0]
    last = None if end is None else within(read_date(end, timezone), timezone)[1]
    if first and last and first > last:
        raise MeteredFetchError(f"The range ends ({end}) before it starts ({start}). Swap the two.")
    return first, last


def within(when: date, timezone: str) -> tuple[datetime, datetime]:
    """Return the first and last second of a day, or a moment twice."""
    if isinstance(when, datetime):
        return when, when
    first, last = (datetime.combine(when, clock) for clock in (time.min, time(23, 59, 59)))
    return from_wall_clock(first, timezone), from_wall_clock(last, timezone)


def existing_runs(files: JobFiles, start: datetime | None, end: datetime | None) -> list[datetime]:
    moments = map(moment_of, files.run_stamps())
    return [moment for moment in moments if (start or moment) <= moment <= (end or moment)]


def range_dates(job: Job, files: JobFiles, start: datetime, end: datetime | None) -> list[datetime]:
    """Return the existing runs, and the scheduled times that have come: with no schedule, one a day."""
    schedule, runs = Schedule.of(job), existing_runs(files, start, end)
    times = list(islice(schedule.between(start, min(end or now(), now())), MOST_RUNS + 1))
    if len(times) > MOST_RUNS:
        raise MeteredFetchError(f"The range holds over {MOST_RUNS:,} runs of {job.id}. Give a shorter one.")
    if not schedule.is_timed:
        days = {to_wall_clock(moment, job.timezone).date() for moment in runs}
        times = [moment for moment in times if to_wall_clock(moment, job.timezone).date() not in days]
    if not runs and not times:
        raise MeteredFetchError(
            f"{job.id} has no run in that range, and no scheduled time that has come. Give other dates."
        )
    return sorted({*runs, *times})
