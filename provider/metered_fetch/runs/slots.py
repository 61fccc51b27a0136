"""What became of each time at which a job should have data."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from metered_fetch.job.schedule import Schedule
from metered_fetch.policy.run_states import RunState
from metered_fetch.runs.run import now
from metered_fetch.store.files.layout import moment_of, stamp_of
from metered_fetch.store.state.run_queries import RunRow

PUBLISHED, RUNNING, FAILED, SKIPPED, MISSING, DUE = (
    "published",
    "running",
    "failed",
    "skipped",
    "missing",
    "due",
)


class Slot(NamedTuple):
    """A scheduled time, or a run that stands for none."""

    stamp: str
    state: str
    run: RunRow | None = None
    is_scheduled: bool = True

    @property
    def date(self) -> datetime:
        return moment_of(self.stamp)

    @property
    def run_stamp(self) -> str:
        """That of the run which has it, or which would."""
        return self.run.run if self.run else self.stamp

    @property
    def is_gap(self) -> bool:
        return self.state in (FAILED, MISSING)


def slots(
    schedule: Schedule, times: Sequence[str], runs: Sequence[RunRow], *, carries_date: bool, is_cut: bool
) -> list[Slot]:
    """Match the stamps of consecutive scheduled times with runs. All three lists are oldest first.

    A whole run before the next time stands in for a scheduled one, unless the requests carry the date.
    `is_cut` says that further times may have come since the last of these.
    """
    runs = [run for run in runs if run.partial not in ("urls", "limit")]
    stamps, found = [run.run for run in runs], []
    end = stamp_of(schedule.next(moment_of(times[-1]))) if times and is_cut else "~" if times else ""
    edges = [bisect_left(stamps, stamp) for stamp in (*times, end)]
    for stamp, first, last in zip(times, edges, edges[1:], strict=False):
        if last == first + 1 and stamps[first] == stamp:
            found.append(Slot(stamp, _outcome(runs[first]), runs[first]))
            continue
        within = [Slot(stamp, _outcome(run), run) for run in runs[first:last]]
        # Airflow counts a schedule such as `7h` from its last run, so its runs lie between our times.
        own = [each for each in within if schedule.every or (each.run and each.run.run == stamp)]
        stand_ins = [
            each
            for each in within
            if each.state in (PUBLISHED, RUNNING) and not carries_date and each.run and not each.run.past
        ]
        is_due = stamp == times[-1] and end > stamp_of(now())
        best = min([*own, *stand_ins], key=_rank, default=Slot(stamp, DUE if is_due else MISSING))
        found.append(best)
        if best.state != PUBLISHED:
            found += (_apart(each.run) for each in within if each.run and each.is_gap and each is not best)
    return [*map(_apart, runs[: edges[0]]), *found, *map(_apart, runs[edges[-1] :])]


def _apart(run: RunRow) -> Slot:
    return Slot(run.run, _outcome(run), run, is_scheduled=False)


def _rank(slot: Slot) -> int:
    return (PUBLISHED, RUNNING, FAILED, MISSING, SKIPPED).index(slot.state)


def _outcome(run: RunRow) -> str:
    if run.has_records:
        return PUBLISHED
    if run.state is RunState.SKIPPED:
        # A backfill that found nothing to date leaves the gap that it was for.
        return MISSING if run.past else SKIPPED
    return RUNNING if run.state.is_active else FAILED


def series(found: Sequence[Slot]) -> list[list[Slot]]:
    """Return each unbroken series of scheduled times that are gaps."""
    scheduled = (slot for slot in found if slot.is_scheduled)
    return [list(group) for is_gap, group in groupby(scheduled, lambda slot: slot.is_gap) if is_gap]
