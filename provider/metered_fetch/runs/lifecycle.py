"""What surrounds every stage: the run's turn, its state, and what happens when it ends."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

import pyarrow as pa

from metered_fetch.errors import MeteredFetchError, Refusal, Skip, StoreUnavailable, Wait
from metered_fetch.job.account import Account
from metered_fetch.job.money import cost_of
from metered_fetch.job.values import HOUR
from metered_fetch.policy.findings import explain
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import MOVES, Event, RunState, Stage
from metered_fetch.policy.secrets import mask
from metered_fetch.runs import incidents
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.index import index_job
from metered_fetch.runs.partial import note_extent
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.turns import RunLock, skip_if_overtaken, taking_turn
from metered_fetch.store.files.documents import Discovery, Published, RunStart, Summary
from metered_fetch.store.files.spend import Tally
from metered_fetch.store.state import run_index
from metered_fetch.traffic.runner import Runner

log = logging.getLogger(__name__)

# What a run that keeps its records does not take back from `Published`.
_KEPT = "state", "verified", "changes", "published_again"


@dataclass
class Lifecycle:
    """The only code that changes a run's state."""

    run: Run
    deployment: Deployment
    runner: Runner
    run_lock: RunLock | None = None

    @contextmanager
    def stage(self, stage: Stage, lane: int = 0) -> Iterator[None]:
        with (
            self.run_lock.renewed(self.runner) if self.run_lock else nullcontext(),
            self._stage(stage, lane),
        ):
            yield

    @contextmanager
    def _stage(self, stage: Stage, lane: int) -> Iterator[None]:
        run = self.run
        start = self._open() if stage is Stage.DISCOVER else RunStart.require(run.files)
        # The command runs the stages in one process, where Arrow would keep what the last one used.
        pa.default_memory_pool().release_unused()
        run.began_on_time = start.live and run.kind == "manual"
        summary = run.summary()
        note_extent(run, summary, stage)
        joins = summary.stage is stage and summary.lane != lane
        self.move(summary, Event.JOIN if joins else Event.START, stage, lane=lane)
        try:
            if stage in (Stage.DISCOVER, Stage.EXTRACT) and not run.is_frozen:
                skip_if_overtaken(run)
            with taking_turn(run, stage, start, self.deployment, self.runner):
                yield
        except Wait as wait:
            self.move(run.summary(), Event.WAIT, stage, str(wait), lane=lane)
            raise
        except StoreUnavailable:
            raise
        except BaseException as error:
            if isinstance(error, MeteredFetchError):
                error.args = (mask(str(error)),)
            self._end_badly(stage, lane, error)
            raise

    def move(
        self, summary: Summary, event: Event, stage: Stage, reason: str | None = None, *, lane: int = 0
    ) -> None:
        if (state := MOVES[summary.state].get(event)) is None:
            return
        summary.state, summary.stage, summary.lane, summary.reason = (
            state,
            stage,
            lane,
            reason and mask(reason),
        )
        if event not in (Event.FAIL, Event.KEEP):
            summary.explanation = None
        summary.task, summary.updated_at = self.runner.airflow_task, time.time()
        summary.save(self.run.files)
        run_index.post_run(self.deployment.database, summary)
        if state.has_ended:
            self._leave_report(summary)
            if event is not Event.KEEP:
                self.runner.observer.ended(summary)

    def release_budget(self, lane: int | None = None) -> None:
        self.deployment.ledger(self.run.job, self.run.stamp, Account()).release(lane)

    def count_spend(self, summary: Summary) -> None:
        tally = Tally.of(self.run.files.log, summary.old_price)
        summary.requests, summary.replays, summary.units = tally.requests, tally.replays, tally.units
        if None in (by_price := tally.by_price()):
            # An older release began this run, and ended before it had noted a cost.
            with suppress(MeteredFetchError):
                summary.old_price = self.deployment.account(self.run.job.connection).unit_price
            by_price[summary.old_price] += by_price.pop(None)
        summary.cost = cost_of(by_price)

    def _leave_report(self, summary: Summary) -> None:
        try:
            # Only the one task that ends a run pays for this import.
            from metered_fetch.report.run_report import write_report

            write_report(self.run.files, summary)
        except Exception:
            log.exception("Could not write the run's report. The run itself is not affected.")

    def _open(self) -> RunStart:
        run = self.run
        start = RunStart.load(run.files)
        if start is None or not run.is_frozen:
            on_time = not run.schedule.is_past(run.logical_date, now()) or _goes_on_live(run.summary(), start)
            live = run.kind != "backfill" and (on_time or (run.kind == "scheduled" and not run.job.catchup))
            started_at = start.started_at if start else time.time()
            start = RunStart(started_at=started_at, live=live, dated_by_fire_time=True)
            start.save(run.files)
        index_job(run.job, self.deployment)
        return start

    def _end_badly(self, stage: Stage, lane: int, error: BaseException) -> None:
        run, summary = self.run, self.run.summary()
        if self.runner.stop.is_set() or not isinstance(error, Exception):
            # Quickly, as a kill follows. The reservation stays for the resume.
            self.move(
                summary, Event.INTERRUPT, stage, "Stopped on request. Running it again resumes.", lane=lane
            )
            return
        is_permanent = isinstance(error, MeteredFetchError | Skip)
        if not (is_permanent or self.runner.last_try):
            self.move(
                summary, Event.WAIT, stage, f"Airflow will retry after {type(error).__name__}.", lane=lane
            )
            return
        is_unplanned = stage in (Stage.DISCOVER, Stage.EXTRACT) and not run.is_frozen
        if is_unplanned and is_permanent and (found := Discovery.load(run.files)):
            found.state = "failed" if found.state in ("started", "failed") else "refused"
            found.save(run.files)
        self.release_budget(lane if stage is Stage.FETCH else None)
        # Publish refuses before it writes, but may otherwise fail with its work half done.
        is_harmless = stage in (Stage.PARSE, Stage.VERIFY) or (
            stage is Stage.PUBLISH and isinstance(error, Refusal)
        )
        if published := is_harmless and Published.load(run.files):
            figures = {name: getattr(published, name) for name in Summary.model_fields}
            summary = Summary(**figures | {name: getattr(summary, name) for name in _KEPT})
        self.count_spend(summary)
        if isinstance(error, Skip):
            self.move(summary, Event.SKIP, stage, str(error))
            return
        summary.failed_checks = error.findings if isinstance(error, Refusal) else []
        reason = str(error) if is_permanent else f"An unexpected {type(error).__name__}; see the task's log."
        # URLs that came with the DAG run are stored only once the plan is frozen.
        remedy = Remedy.CLEAR_TASK if is_unplanned and run.urls is not None else Remedy.FIX_CAUSE
        summary.explanation = explain(reason, error, remedy, run.date_option)
        self.move(summary, Event.KEEP if published else Event.FAIL, stage, reason, lane=lane)
        incidents.run_failed(self.deployment.database, self.runner.observer, summary, error)


def _goes_on_live(summary: Summary, start: RunStart | None) -> bool:
    """A run that began on time does not turn into a backfill by waiting its turn, or by being accepted."""
    is_waiting = summary.state is RunState.WAITING and time.time() - summary.updated_at < HOUR
    return start is not None and start.live and is_waiting
