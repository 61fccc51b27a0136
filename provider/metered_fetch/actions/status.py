"""Which of a job's dates have no data, and why."""

from __future__ import annotations

import time
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.policy.run_states import RunState
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.ranges import stamps_within
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.turns import BETWEEN_TASKS, turn_of
from metered_fetch.store.files.attempts import DISCOVERY_LANE
from metered_fetch.store.files.documents import Published, Summary
from metered_fetch.store.files.layout import JobFiles, moment_of, stamp_of
from metered_fetch.store.state.leases import Lease

# Unless a range is asked for, so that a start_date long ago on a busy schedule stays quick.
MOST_TIMES = 10_000
STALLED = "stalled"
_FAILED = RunState.FAILED, RunState.INTERRUPTED, STALLED


@dataclass
class Gaps:
    missing: list[datetime]
    """Scheduled times that have no run, though the next one has come."""
    failed: list[datetime]
    """Runs that ended or died with nothing published."""
    due: datetime | None
    """The latest scheduled time, if it has no run yet."""
    spans: list[tuple[datetime, datetime]]
    """The first and last of each unbroken series of missing or failed scheduled times."""
    unscheduled: list[datetime]
    """The failed runs that no backfill would reach."""


def state_of(job: Job, deployment: Deployment, summary: Summary) -> str:
    """Return a run's state, seeing through the `running` that a killed process leaves behind."""
    if summary.state is not RunState.RUNNING or time.time() - summary.updated_at < BETWEEN_TASKS:
        return summary.state
    database, stamp = deployment.database, stamp_of(summary.logical_date)
    lanes = (
        Lease(database, f"lane {job.id} {stamp} {lane}") for lane in range(DISCOVERY_LANE, job.fetch.workers)
    )
    is_alive = turn_of(database, job.id).holder() == stamp or any(lane.holder() for lane in lanes)
    return summary.state if is_alive else STALLED


def find_gaps(job: Job, deployment: Deployment, start: datetime | None, end: datetime | None) -> Gaps:
    files, schedule = deployment.files(job), Schedule.of(job)
    stamps, published = files.run_stamps(), files.published_stamps()
    failed = set()
    for stamp in set(stamps_within(stamps, start, end)).difference(published):
        summary = Summary.load(files.run(stamp))
        if summary is None or state_of(job, deployment, summary) in _FAILED:
            failed.add(moment_of(stamp))
    times = _scheduled_times(schedule, start, end, moment_of(stamps[0]) if stamps else None)
    empty = _without_a_run(Run(job, now(), files), files, times, {*stamps, *published}, published)
    due = empty.pop() if empty and not schedule.is_past(empty[-1], now()) else None
    series = (list(group) for is_gap, group in groupby(times, failed.union(empty).__contains__) if is_gap)
    return Gaps(
        empty, sorted(failed), due, [(each[0], each[-1]) for each in series], sorted(failed.difference(times))
    )


def _scheduled_times(
    schedule: Schedule, start: datetime | None, end: datetime | None, first_run: datetime | None
) -> list[datetime]:
    began = schedule.start or start or first_run
    if not schedule.is_timed or began is None:
        return []
    last = min(now(), end or now(), schedule.end or now())
    reach = timedelta(days=min(MOST_TIMES / (schedule.runs_per_day(last) or 1), 20_000))
    return list(schedule.between(max(began, start or last - reach), last))


def _without_a_run(
    run: Run, files: JobFiles, times: list[datetime], stamps: set[str], published: list[str]
) -> list[datetime]:
    """A whole snapshot taken before the next time stands in, unless the requests carry the date."""
    is_exact = run.carries_date and run.schedule.every is None

    def is_covered(moment: datetime, following: datetime) -> bool:
        if stamp_of(moment) in stamps:
            return True
        first, last = (bisect_left(published, stamp_of(each)) for each in (moment, following))
        others = (Published.load(files.run(stamp)) for stamp in published[first:last])
        return not is_exact and any(each and each.is_baseline for each in others)

    ends = [*times[1:], *(run.schedule.next(moment) for moment in times[-1:])]
    return [
        moment for moment, following in zip(times, ends, strict=True) if not is_covered(moment, following)
    ]
