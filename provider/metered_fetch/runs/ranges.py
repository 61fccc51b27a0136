"""The runs that a range of dates stands for."""

from __future__ import annotations

from bisect import bisect_left
from datetime import datetime, time
from itertools import islice

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.cron import from_wall_clock, to_wall_clock
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.runs.dates import read_date
from metered_fetch.runs.run import now
from metered_fetch.store.files.layout import JobFiles, moment_of, stamp_of

MOST_RUNS = 100_000


def read_range(timezone: str, start: str | None, end: str | None) -> tuple[datetime | None, datetime | None]:
    """Return the ends that are given, in UTC. Both are included, and so is the whole of a day."""
    first = None if start is None else read_span(start, timezone)[0]
    last = None if end is None else read_span(end, timezone)[1]
    if first and last and first > last:
        raise MeteredFetchError(f"The range ends ({end}) before it starts ({start}). Swap the two.")
    return first, last


def read_span(text: str, timezone: str) -> tuple[datetime, datetime]:
    """Return the first and last second of a day, or a moment twice."""
    if isinstance(when := read_date(text, timezone), datetime):
        return when, when
    first, last = (datetime.combine(when, clock) for clock in (time.min, time(23, 59, 59)))
    return from_wall_clock(first, timezone), from_wall_clock(last, timezone)


def stamps_within(stamps: list[str], start: datetime | None, end: datetime | None) -> list[str]:
    first, last = (each and stamp_of(each) for each in (start, end))
    return [stamp for stamp in stamps if (first or stamp) <= stamp <= (last or stamp)]


def existing_runs(files: JobFiles, start: datetime | None, end: datetime | None) -> list[datetime]:
    return [moment_of(stamp) for stamp in stamps_within(files.run_stamps(), start, end)]


def range_dates(job: Job, files: JobFiles, first: str, last: str | None) -> list[datetime]:
    """Return the existing runs, and the scheduled times that have come: with no schedule, one a day."""
    start, end = read_span(first, job.timezone)[0], read_range(job.timezone, first, last)[1]
    schedule, runs = Schedule.of(job), existing_runs(files, start, end)
    times = list(islice(schedule.between(start, min(end or now(), now())), MOST_RUNS + 1))
    if len(times) > MOST_RUNS:
        raise MeteredFetchError(f"The range holds over {MOST_RUNS:,} runs of {job.id}. Give a shorter one.")
    if not schedule.is_timed:
        days = {to_wall_clock(moment, job.timezone).date() for moment in runs}
        times = [moment for moment in times if to_wall_clock(moment, job.timezone).date() not in days]
    elif every := schedule.every:
        # Airflow counts such a schedule from its last run, so those runs lie between our times.
        times = [each for each in times if bisect_left(runs, each) == bisect_left(runs, each + every)]
    if not runs and not times:
        raise MeteredFetchError(
            f"{job.id} has no run in that range, and no scheduled time that has passed. Give other dates."
        )
    return sorted({*runs, *times})
