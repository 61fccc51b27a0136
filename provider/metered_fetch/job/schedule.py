"""When a job runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from itertools import count, dropwhile, pairwise, takewhile

from croniter import croniter

from metered_fetch.job.cron import as_utc, fire_times, from_wall_clock, parse_schedule, to_wall_clock
from metered_fetch.job.model import AssetSchedule, Job
from metered_fetch.job.values import DAY

_ONE_DAY = timedelta(days=1)
# Divisible by 1 to 6, so that a sample of days spans whole weeks for any set of weekdays.
_SAMPLE = 60


@dataclass(frozen=True)
class Schedule:
    """A job's times. Every moment taken is aware, and every moment given is in UTC.

    `start` and `end` do not bound the other answers: a first run has a window too.
    """

    cron: str | None = None
    every: timedelta | None = None
    assets: list[str] = field(default_factory=list)
    timezone: str = "UTC"
    start: datetime | None = None
    end: datetime | None = None

    @classmethod
    def of(cls, job: Job) -> Schedule:
        timing = parse_schedule(job.schedule) if isinstance(job.schedule, str) else None
        return cls(
            cron=timing if isinstance(timing, str) else None,
            every=timing if isinstance(timing, timedelta) else None,
            assets=list(job.schedule.assets) if isinstance(job.schedule, AssetSchedule) else [],
            timezone=job.timezone,
            start=_bound(job.start_date, job.timezone, time.min),
            end=_bound(job.end_date, job.timezone, time(23, 59, 59)),
        )

    @property
    def is_timed(self) -> bool:
        return self.cron is not None or self.every is not None

    def previous(self, moment: datetime) -> datetime:
        """The last scheduled time strictly before `moment`."""
        moment = as_utc(moment)
        if self.cron is None:
            return moment - (self.every or _ONE_DAY)
        return max(takewhile(lambda t: t < moment, fire_times(self.cron, self.timezone, moment)))

    def next(self, moment: datetime) -> datetime:
        """The first scheduled time strictly after `moment`."""
        moment = as_utc(moment)
        if self.cron is None:
            return moment + (self.every or _ONE_DAY)
        return next(t for t in fire_times(self.cron, self.timezone, moment) if t > moment)

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """The scheduled times from `start` to `end`, both included; one a day if there are none."""
        start, end = as_utc(start), as_utc(end)
        return takewhile(lambda t: t <= end, dropwhile(lambda t: t < start, self._times_from(start)))

    def _times_from(self, start: datetime) -> Iterator[datetime]:
        if self.cron:
            return fire_times(self.cron, self.timezone, start)
        if every := self.every:
            origin = self.start or start
            return (origin + step * every for step in count((start - origin) // every))
        wall = to_wall_clock(start, self.timezone)
        return (from_wall_clock(wall + day * _ONE_DAY, self.timezone) if day else start for day in count())

    def interval(self, moment: datetime) -> float:
        """The shortest gap in seconds among the runs after `moment`, clock changes aside."""
        if self.cron is None:
            return (self.every or _ONE_DAY).total_seconds()
        return min(b - a for a, b in pairwise(self._sample(self.cron, moment))).total_seconds()

    def runs_per_day(self, moment: datetime) -> float | None:
        """The average over the days after `moment`; None when no clock starts the runs."""
        if self.cron is None:
            return DAY / self.every.total_seconds() if self.every else None
        minutes, hours = croniter(self.cron).expanded[:2]
        on_a_run_day = (60 if minutes == ["*"] else len(minutes)) * (24 if hours == ["*"] else len(hours))
        days = self._sample(" ".join(["0", "0", *self.cron.split()[2:]]), moment)
        return on_a_run_day * _SAMPLE / (days[-1] - days[0]).days

    def _sample(self, cron: str, moment: datetime) -> list[datetime]:
        times = croniter(cron, to_wall_clock(moment, self.timezone))
        return [times.get_next(datetime) for _ in range(_SAMPLE + 1)]

    def is_past(self, logical_date: datetime, now: datetime) -> bool:
        """Whether the run after this one is already due."""
        return now >= self.next(logical_date)


def _bound(value: date | None, zone: str, time_of_day: time) -> datetime | None:
    if value is None:
        return None
    moment = value if isinstance(value, datetime) else datetime.combine(value, time_of_day)
    return as_utc(moment) if moment.tzinfo else from_wall_clock(moment, zone)
