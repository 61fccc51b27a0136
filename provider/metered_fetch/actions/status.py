"""How a job is doing, and which of its dates have no data, from its run files."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from metered_fetch.job.model import Job
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.runs import slots
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.health import Health
from metered_fetch.runs.index import current_entry
from metered_fetch.runs.liveness import as_they_are
from metered_fetch.runs.run import now
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import moment_of, stamp_of
from metered_fetch.store.state import run_queries
from metered_fetch.store.state.run_queries import RunRow

# Unless a range is asked for, so that a start_date long ago on a busy schedule stays quick.
MOST_TIMES = 10_000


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


def health_of(job: Job, deployment: Deployment) -> Health:
    """The files are the truth. The index only spares reading those of the runs that both show as published."""
    files = deployment.files(job)
    published = set(files.published_stamps())
    indexed = deployment.database.read(lambda each: run_queries.runs_since(each, job.id, ""))
    settled = {run.run: run for run in indexed if run.state is RunState.PUBLISHED and run.partial is not None}

    def row(stamp: str) -> RunRow:
        if stamp in published and stamp in settled:
            return settled[stamp]
        # Records may outlast their run's folder, and a run may die before it has a summary.
        state, stage = (
            (RunState.PUBLISHED, Stage.PUBLISH)
            if stamp in published
            else (RunState.INTERRUPTED, Stage.DISCOVER)
        )
        bare = Summary(job=job.id, logical_date=moment_of(stamp), state=state, stage=stage)
        return RunRow.of(Summary.load(files.run(stamp)) or bare, has_records=stamp in published)

    runs = as_they_are(map(row, sorted(published.union(files.run_stamps()), reverse=True)), deployment)
    first = next((run.run for run in reversed(runs) if run.has_records or not run.past), None)
    return Health(job.id, current_entry(job, deployment), first, runs)


def find_gaps(health: Health, start: datetime | None, end: datetime | None) -> Gaps:
    times = [stamp_of(moment) for moment in _scheduled_times(health, start, end)]
    low, high = stamp_of(start) if start else "", stamp_of(end) if end else "~"
    found = [slot for slot in health.slots_of(times, health.runs, is_cut=True) if low <= slot.stamp <= high]
    failed = [slot for slot in found if slot.state == slots.FAILED]
    return Gaps(
        missing=[slot.date for slot in found if slot.state == slots.MISSING],
        failed=sorted(slot.run.date for slot in failed if slot.run),
        due=next((slot.date for slot in found if slot.state == slots.DUE), None),
        spans=[(each[0].date, each[-1].date) for each in slots.series(found)],
        unscheduled=[slot.date for slot in failed if not slot.is_scheduled],
    )


def _scheduled_times(health: Health, start: datetime | None, end: datetime | None) -> list[datetime]:
    schedule, first_run = health.schedule, moment_of(health.first) if health.first else None
    began = schedule.start or start or first_run
    if not schedule.is_timed or began is None:
        return []
    last = min(now(), end or now(), schedule.end or now())
    reach = timedelta(days=min(MOST_TIMES / (schedule.runs_per_day(last) or 1), 20_000))
    counted = replace(schedule, start=schedule.start or first_run or began)
    return list(counted.between(max(began, start or last - reach), last))
