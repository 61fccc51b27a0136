"""How a job is doing. The dashboard, `status`, the alerts and the metrics all ask here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from operator import attrgetter

from metered_fetch.job.schedule import Schedule
from metered_fetch.job.values import DAY
from metered_fetch.policy.run_states import RunState
from metered_fetch.runs import slots
from metered_fetch.runs.run import now
from metered_fetch.runs.scheduled_times import stamps_back
from metered_fetch.runs.slots import Slot
from metered_fetch.store.files.layout import moment_of
from metered_fetch.store.state import run_queries
from metered_fetch.store.state.database import Transaction
from metered_fetch.store.state.job_entries import JobEntry
from metered_fetch.store.state.run_queries import RunRow

TIMES_JUDGED = 100
REACH = timedelta(days=366)
# A time that cannot be filled needs attention only while it is among so many.
RECENT_TIMES = 14
# A backfill of an earlier date counts for this long after it failed.
FAILED_BACKFILL_LIFE = 30 * DAY
_STOPPED = RunState.INTERRUPTED, RunState.STALLED
_JUDGED = RunState.PUBLISHED, RunState.FAILED


@dataclass
class Health:
    """A partial run never makes good a whole run's failure, or a lack of data."""

    job: str
    entry: JobEntry
    first: str | None
    """The stamp of its first run."""
    runs: list[RunRow]
    """Newest first. They must include those that `read` picks, and others make no difference."""

    @classmethod
    def read(cls, transaction: Transaction, job: str, entry: JobEntry | None = None) -> Health:
        return cls.read_all(transaction, {job: entry or run_queries.entry_of(transaction, job)})[0]

    @classmethod
    def read_all(cls, transaction: Transaction, entries: Mapping[str, JobEntry]) -> list[Health]:
        only = next(iter(entries)) if len(entries) == 1 else None
        unsettled = run_queries.unsettled_runs(transaction, transaction.now - FAILED_BACKFILL_LIFE, only)
        found = [
            cls(job, entry, run_queries.first_stamp(transaction, job), []) for job, entry in entries.items()
        ]
        for health in found:
            since, fewest = (health.times[0], RECENT_TIMES) if health.times else (None, TIMES_JUDGED)
            health.runs = run_queries.latest_runs(transaction, health.job, since, fewest)
            if health.job in unsettled:
                health.runs = health.with_runs(unsettled[health.job]).runs
        return found

    def with_runs(self, more: Iterable[RunRow]) -> Health:
        runs = {run.run: run for run in (*self.runs, *more)}
        return replace(self, runs=[runs[stamp] for stamp in sorted(runs, reverse=True)])

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.entry.as_job(self.job))

    @cached_property
    def times(self) -> list[str]:
        """The scheduled times that are judged: none from before its first run, or under an earlier schedule."""
        if self.first is None:
            return []
        since = moment_of(max(self.first, self.entry.scheduled_since or ""))
        return self.times_since(max(since, now() - REACH), TIMES_JUDGED)

    def times_since(self, since: datetime, most: int) -> list[str]:
        schedule = self.schedule
        if (began := schedule.start or (moment_of(self.first) if self.first else None)) is None:
            return []
        stamps = stamps_back(schedule, max(since, began), min(now(), schedule.end or now()), began)
        return list(islice(stamps, most))[::-1]

    def slots_of(self, times: list[str], runs: Iterable[RunRow], *, is_cut: bool = False) -> list[Slot]:
        is_cut |= self.schedule.end is not None
        return slots.slots(
            self.schedule,
            times,
            sorted(runs, key=attrgetter("run")),
            carries_date=self.entry.carries_date,
            is_cut=is_cut,
        )

    @cached_property
    def active(self) -> list[RunRow]:
        return [run for run in self.runs if run.state.is_active]

    @cached_property
    def published(self) -> RunRow | None:
        """The run that holds its newest data."""
        return next((run for run in self._regular if run.has_records), None)

    @cached_property
    def failed(self) -> RunRow | None:
        """The newest whole run to be judged, or else the newest of all, if it failed."""
        newest = (
            next((run for run in runs if run.state in _JUDGED), None) for runs in (self._whole, self.runs)
        )
        return next((run for run in newest if run and run.state is RunState.FAILED), None)

    @cached_property
    def stopped(self) -> RunRow | None:
        """The newest whole run, or else the newest of all, if it was cut short."""
        return next((run for run in (*self._whole[:1], *self.runs[:1]) if run.state in _STOPPED), None)

    @cached_property
    def stale_from(self) -> datetime | None:
        since = self.published.run if self.published else self.first
        return stale_from(self.schedule, self.entry.stale_after, moment_of(since)) if since else None

    @property
    def is_stale(self) -> bool:
        if (
            self.entry.stale_after is None
            and self.published
            and self.times[-1:]
            and self.published.run >= self.times[-1]
        ):
            return False  # As most jobs are, which spares asking the schedule.
        return self.stale_from is not None and now() >= self.stale_from

    @cached_property
    def gaps(self) -> list[Slot]:
        """The dates without data that a later run does not make up for, oldest first."""
        recent = self.times[-RECENT_TIMES:][0] if self.times else ""

        def matters(slot: Slot) -> bool:
            if slot.run and slot.state == slots.FAILED:
                return bool(slot.run.past) or (self.entry.carries_date and slot.is_scheduled)
            if not slot.is_scheduled:
                return self.published is None or slot.stamp > self.published.run
            return slot.stamp >= recent or not (slot.run or self.entry.why_no_backfill)

        return [slot for slot in self.lacking if matters(slot)]

    @cached_property
    def success(self) -> tuple[int, int]:
        """Return how many of its recent dates have data, and how many should."""
        if self.schedule.is_timed or self._regular is self._whole:
            states = Counter(slot.state for slot in self._judged)
        else:
            states = Counter(str(run.state) for run in self.runs[:TIMES_JUDGED])
        return states[slots.PUBLISHED], states[slots.PUBLISHED] + states[slots.FAILED] + states[slots.MISSING]

    @cached_property
    def lacking(self) -> list[Slot]:
        """The recent dates without data, whether or not a later run makes up for them."""
        return [slot for slot in self._judged if slot.is_gap]

    @property
    def note(self) -> str | None:
        """Say what went wrong without harm to its data."""
        if (run := self.published) and run.state is RunState.PUBLISHED and run.reason:
            return f"A rerun of {run.run} failed in {run.stage}. The run stays published, with its records as they were."
        return None

    @cached_property
    def problems(self) -> Mapping[str, str]:
        """Say what is wrong, by its status, the worst first."""
        found = {}
        if self.failed:
            found["failed"] = f"Run {self.failed.run} failed in {self.failed.stage}."
        if self.is_stale:
            newest = self.published
            found["stale"] = (
                f"Its newest regular run with data is {newest.run}." if newest else "It has no data."
            )
        if run := self.stopped:
            found[str(run.state)] = f"Its newest run stopped in {run.stage}, and nothing is working on it."
        if any(slot.run is None or slot.run not in (self.failed, self.stopped) for slot in self.gaps):
            found["gaps"] = _spell_gaps(self.gaps)
        return found

    @cached_property
    def _whole(self) -> list[RunRow]:
        return [run for run in self.runs if not run.partial and run.state is not RunState.SKIPPED]

    @cached_property
    def _regular(self) -> list[RunRow]:
        """Runs over given URLs are the usual work of a job that events start, or that has no others."""
        is_given_urls = self.schedule.assets or not (self.schedule.is_timed or self._whole)
        return self.runs if is_given_urls else self._whole

    @cached_property
    def _judged(self) -> list[Slot]:
        since = self.times[0] if self.times else self.runs[:TIMES_JUDGED][-1].run if self.runs else ""
        failed_since = now().timestamp() - FAILED_BACKFILL_LIFE
        # A first run, by hand, lies before the first scheduled time.
        runs = (
            run
            for run in self.runs
            if run.run >= since
            or (run.past and not run.has_records and run.updated > failed_since)
            or (run.run == self.first and len(self.times) < 2)
        )
        return self.slots_of(self.times, runs)


def stale_from(schedule: Schedule, stale_after: float | None, last_published: datetime) -> datetime | None:
    """Return when a job whose newest run has this date counts as stale."""
    last_published = max(last_published, schedule.start or last_published)
    if stale_after is not None:
        return last_published + timedelta(seconds=stale_after)
    if not schedule.is_timed:
        return None
    # Two runs missed, and the third due.
    stale = schedule.next(schedule.next(schedule.next(last_published)))
    return None if schedule.end and stale > schedule.end else stale


def _spell_gaps(gaps: list[Slot]) -> str:
    failed = sum(slot.state == slots.FAILED for slot in gaps)
    kinds = f" ({len(gaps) - failed:,} missing, {failed:,} failed)" if 0 < failed < len(gaps) else ""
    first, last = (f"{slot.date:%Y-%m-%d}" for slot in (gaps[0], gaps[-1]))
    when = f"on {first}" if first == last else f"from {first} to {last}"
    return f"{len(gaps):,} {'date has' if len(gaps) == 1 else 'dates have'} no data{kinds}, {when}."
