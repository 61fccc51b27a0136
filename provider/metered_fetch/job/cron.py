"""The text of `schedule`, and the times at which a cron expression fires."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import lru_cache

import pendulum
from croniter import croniter

from metered_fetch.job.spelling import did_you_mean
from metered_fetch.job.values import DAY, HOUR, parse_duration

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)


@lru_cache(maxsize=1024)
def parse_schedule(text: str) -> str | timedelta:
    """Return a cron expression, or the gap between runs where no cron expression says the same."""
    parts = text.split()
    if len(parts) == 5:
        return _checked_cron(" ".join(parts))
    if len(parts) > 2:
        raise ValueError(
            f"a cron expression has 5 parts (minute, hour, day, month, weekday), and this has {len(parts)}"
        )
    if preset := PRESETS.get(text.strip().lower()):
        return preset
    if re.match(r"\s*\d", text):
        return _from_seconds(parse_duration(text))
    hint = did_you_mean(text, PRESETS) or '; write a cron expression ("0 2 * * *"), "@daily" or 6h'
    raise ValueError(f"{text!r} is not a schedule{hint}")


def _checked_cron(cron: str) -> str:
    if re.search(r"(^| )r\b", cron, re.IGNORECASE):
        raise ValueError("a random cron field (R) gives other times at every reading; use fetch.jitter")
    try:
        times = croniter(cron, datetime(2000, 1, 1, tzinfo=timezone.utc))
    except ValueError as error:
        raise ValueError(f"{cron!r} is not a cron expression: {error}") from None
    try:
        times.get_next()
    except ValueError:
        raise ValueError(f"{cron!r} never fires; check its day and month") from None
    return cron


def _from_seconds(seconds: float) -> str | timedelta:
    if not 1 <= seconds <= 3660 * DAY or round(seconds, 6) % 1:
        raise ValueError("the time between runs must be whole seconds, from 1s to 3660d")
    seconds = round(seconds)
    if seconds in (HOUR, DAY):
        return PRESETS["@hourly" if seconds == HOUR else "@daily"]
    if seconds % 60 == 0 and HOUR % seconds == 0:
        return f"*/{seconds // 60} * * * *"
    if seconds % HOUR == 0 and DAY % seconds == 0:
        return f"0 */{seconds // 3600} * * *"
    return timedelta(seconds=seconds)


def from_wall_clock(wall: datetime, zone: str) -> datetime:
    """Place a naive time as Airflow does: a skipped time moves on, and a repeated one is the second."""
    return pendulum.timezone(zone).convert(wall.replace(fold=1)).astimezone(timezone.utc)


def to_wall_clock(moment: datetime, zone: str) -> datetime:
    return as_utc(moment).astimezone(pendulum.timezone(zone)).replace(tzinfo=None)


def as_utc(moment: datetime) -> datetime:
    """Return a plain datetime, since pendulum's own add days by the wall clock."""
    utc = moment.astimezone(timezone.utc)
    return datetime.combine(utc.date(), utc.time(), timezone.utc)


def fire_times(cron: str, zone: str, before: datetime) -> Iterator[datetime]:
    """Yield the times of Airflow's CronTriggerTimetable without end, starting earlier than `before`.

    Around a clock change each of Airflow's times depends on the one before it, so this
    starts from a time that no change has touched and steps forward as Airflow does.
    """
    times = croniter(cron)
    # Airflow keeps such a schedule going through a repeated hour, by adding elapsed time.
    every_hour = times.expanded[1] == ["*"]
    moment = _undisturbed_time(cron, zone, before)
    while True:
        yield moment
        wall = to_wall_clock(moment, zone)
        following = times.get_next(datetime, start_time=wall)
        moment = moment + (following - wall) if every_hour else from_wall_clock(following, zone)


def _undisturbed_time(cron: str, zone: str, before: datetime) -> datetime:
    times = croniter(cron, to_wall_clock(before, zone))
    moment = from_wall_clock(times.get_prev(datetime), zone)
    while True:
        earlier = from_wall_clock(times.get_prev(datetime), zone)
        around = (earlier - _LONGEST_CLOCK_CHANGE, moment + _LONGEST_CLOCK_CHANGE)
        if moment < before and len({t.astimezone(pendulum.timezone(zone)).utcoffset() for t in around}) == 1:
            return moment
        # A schedule may have a change between every two of its times.
        if before - moment > timedelta(days=370):
            return moment
        moment = earlier
