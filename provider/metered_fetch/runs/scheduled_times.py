"""A schedule's times as run stamps, quickly enough for a page of hundreds of jobs."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from itertools import count, takewhile

from croniter import croniter

from metered_fetch.job.cron import from_wall_clock, to_wall_clock
from metered_fetch.job.schedule import Schedule
from metered_fetch.store.files.layout import stamp_of

_DAY = timedelta(days=1)


def stamps_back(schedule: Schedule, first: datetime, last: datetime, origin: datetime) -> Iterator[str]:
    """Yield the scheduled times from `last` back to `first`. A schedule such as `7h` counts from `origin`."""
    if every := schedule.every:
        moments = (origin + step * every for step in count((last - origin) // every, -1))
        yield from map(stamp_of, takewhile(lambda moment: moment >= first, moments))
    elif schedule.cron:
        minutes, hours, days = schedule.cron.split(maxsplit=2)
        # Airflow carries an hourly schedule over days off by elapsed time, so an earlier clock change can move it.
        may_slip = hours in ("*", "*/1", "0-23") and days != "* * *" and schedule.timezone != "UTC"
        low, high = stamp_of(first), stamp_of(last)
        since, until = (to_wall_clock(each, schedule.timezone).date() for each in (first, last))
        for year in range(until.year, since.year - 1, -1):
            for day in _days(days, year):
                if since <= day <= until:
                    plain = None if may_slip else _plain_day(schedule.timezone, day)
                    stamps = (
                        _by_the_clock(f"{minutes} {hours}", *plain) if plain else _asked(schedule, days, day)
                    )
                    yield from (stamp for stamp in reversed(stamps) if low <= stamp <= high)


def _by_the_clock(clock: str, begins: int, utc_days: list[str]) -> list[str]:
    return [utc_days[later] + rest for later, rest in _clock_times(clock, begins)]


def _asked(schedule: Schedule, days: str, day: date) -> list[str]:
    """Return a day's times, with any that a clock change has moved to a day off beside it."""
    start, end = (_midnight(schedule.timezone, each) for each in (day, day + _DAY))
    around = schedule.between(start - _DAY / 8, end + _DAY / 8)
    dated = ((each, to_wall_clock(each, schedule.timezone).date()) for each in around)
    return [stamp_of(each) for each, on in dated if on == day or on not in _days(days, on.year)]


@lru_cache(maxsize=256)
def _days(fields: str, year: int) -> list[date]:
    """Return the days of a year that a cron expression's last three fields name, newest first."""
    days = croniter(f"0 0 {fields}", datetime(year + 1, 1, 1, tzinfo=timezone.utc)).all_prev(datetime)
    return [each.date() for each in takewhile(lambda each: each.year == year, days)]


@lru_cache(maxsize=8192)
def _plain_day(zone: str, day: date) -> tuple[int, list[str]] | None:
    """Return the UTC second at which a day begins, and its two UTC dates. None if the clocks change near it."""
    start = _midnight(zone, day)
    if any(_midnight(zone, day + step * _DAY) != start + step * _DAY for step in (-1, 1, 2)):
        return None
    return int(start.timestamp() % 86400), [f"{each:%Y%m%d}" for each in (start, start + _DAY)]


@lru_cache(maxsize=2048)
def _clock_times(clock: str, begins: int) -> list[tuple[int, str]]:
    minutes, hours = (
        range(most) if stated == ["*"] else stated
        for stated, most in zip(croniter(f"{clock} * * *").expanded, (60, 24), strict=False)
    )
    seconds = sorted(begins + 3600 * int(hour) + 60 * int(minute) for hour in hours for minute in minutes)
    return [(at // 86400, f"T{at // 3600 % 24:02}{at // 60 % 60:02}{at % 60:02}Z") for at in seconds]


def _midnight(zone: str, day: date) -> datetime:
    return from_wall_clock(datetime.combine(day, time.min), zone)
