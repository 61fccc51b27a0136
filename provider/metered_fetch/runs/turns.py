"""Keeps a job's live runs from overlapping, whoever starts them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from metered_fetch.errors import Skip, StoreUnavailable, Wait
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run, now
from metered_fetch.store.files.documents import RunStart, Summary
from metered_fetch.store.files.layout import JobFiles, moment_of
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.leases import Lease
from metered_fetch.traffic.runner import Runner

# How long a run keeps its turn while Airflow gets round to its next task.
BETWEEN_TASKS = 600.0


def turn_of(database: Database, job_id: str, stamp: str | None = None) -> Lease:
    return Lease(database, f"turn {job_id}", stamp)


def free_abandoned_turn(job_id: str, files: JobFiles, deployment: Deployment) -> None:
    """A DAG run that was ended between two tasks leaves the turn kept for a task that never comes."""
    stamp = turn_of(deployment.database, job_id).holder()
    if stamp and (summary := Summary.load(files.run(stamp))) and summary.task:
        dag_run = summary.task.dag_id, summary.task.run_id
        if deployment.dag_runs([dag_run]).get(dag_run) == "ended":
            turn_of(deployment.database, job_id, stamp).release_if_kept()


class RunLock:
    """Keeps other processes from taking a run through its stages meanwhile, as each would undo the other's.

    Only the stages renew it, so that no thread of its own is at work when the lanes are forked.
    """

    def __init__(self, database: Database, job_id: str, stamp: str) -> None:
        self._lease = Lease(database, f"run {job_id} {stamp}")

    @contextmanager
    def held(self, runner: Runner) -> Iterator[None]:
        self._take(runner)
        try:
            yield
        except StoreUnavailable:
            raise  # It lapses by itself, and releasing it would wait for the store once more.
        except BaseException:
            self._lease.release()
            raise
        self._lease.release()

    @contextmanager
    def renewed(self, runner: Runner) -> Iterator[None]:
        self._take(runner)
        with self._lease.kept_alive():
            yield

    def _take(self, runner: Runner) -> None:
        runner.wait_until(lambda: self._lease.take() and "another process is working on this run")


def skip_if_overtaken(run: Run) -> None:
    if not (run.is_only_delayed and run.schedule.is_past(run.logical_date, now())):
        return
    for stamp in run.job_files.run_stamps():
        if stamp > run.stamp and moment_of(stamp) <= now():
            newer = run.job_files.run(stamp)
            start, summary = RunStart.load(newer), Summary.load(newer)
            if start and start.live and not (summary and summary.state is RunState.SKIPPED):
                raise Skip(
                    f"The newer run {stamp} has overtaken this one, which could only fetch the same pages."
                )


@contextmanager
def taking_turn(
    run: Run, stage: Stage, start: RunStart, deployment: Deployment, runner: Runner
) -> Iterator[None]:
    """Hold the job's turn through a stage. It is kept until publication, which the next run's selection needs."""
    if not start.live or (run.files.is_published and stage is not Stage.PUBLISH):
        yield
        return
    turn = turn_of(deployment.database, run.job.id, run.stamp)
    if stage.sends:
        _await_turn(run, turn, stage, start, deployment, runner)
    elif turn.take() is not None:
        yield
        return
    keep_for: float | None = None
    try:
        with turn.kept_alive():
            yield
        keep_for = None if stage is Stage.PUBLISH else BETWEEN_TASKS
    except Wait as wait:
        keep_for = wait.seconds + BETWEEN_TASKS
        raise
    finally:
        if keep_for is None:
            turn.release()
        elif runner.longest_wait is not None:
            turn.take(keep_for=keep_for)


def _await_turn(
    run: Run, turn: Lease, stage: Stage, start: RunStart, deployment: Deployment, runner: Runner
) -> None:
    def reason_to_wait() -> str | None:
        if turn.take() is None:
            return None
        free_abandoned_turn(run.job.id, run.job_files, deployment)
        if (holder := turn.take()) is None:
            return None
        if run.job.overrun == "skip" and stage is Stage.DISCOVER and not run.is_frozen:
            raise Skip(f"Run {holder} is still running, and the job says `overrun: skip`.")
        reason = f"run {holder} is still going"
        if runner.longest_wait is not None:
            # Ask less often the longer it lasts, as an outage can queue up days of runs.
            raise Wait(min((time.time() - start.started_at) / 8, 900), reason)
        return reason

    runner.wait_until(reason_to_wait)
