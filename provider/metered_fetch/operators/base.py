"""Drives the stages from an Airflow task, and tells Airflow how they ended."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import TYPE_CHECKING, Any

from metered_fetch.actions.collector import collecting_seldom
from metered_fetch.airflow.links import ReportLink
from metered_fetch.airflow.sdk import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSkipException,
    BaseOperator,
    BaseSensorOperator,
)
from metered_fetch.airflow.settings import seconds
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS, AIRFLOW_VERSION
from metered_fetch.errors import Interrupted, MeteredFetchError, Skip, StoreUnavailable, Wait
from metered_fetch.job.model import Job
from metered_fetch.job.values import format_duration
from metered_fetch.operators.identity import is_last_try, map_index, task_name

if TYPE_CHECKING:
    from metered_fetch.actions.run import Pipeline
    from metered_fetch.runs.deployment import Deployment
    from metered_fetch.runs.run import Run
    from metered_fetch.store.files.documents import Summary
    from metered_fetch.traffic.runner import Runner


@contextmanager
def as_task_outcome(log: Any) -> Iterator[None]:
    """Turn this package's errors and signals into the exceptions that set a task's state."""
    try:
        yield
    except Wait as wait:
        # Airflow 3 fails a task that comes back before its executor has heard that it left.
        delay = max(wait.seconds, seconds("shortest_reschedule"))
        log.info("Giving the worker and pool slots back for %s: %s.", format_duration(delay), wait)
        due = datetime.now(timezone.utc) + timedelta(seconds=delay)
        raise AirflowRescheduleException(due) from None
    except Skip as skip:
        raise AirflowSkipException(str(skip)) from None
    except (Interrupted, StoreUnavailable) as error:
        raise AirflowException(str(error)) from None
    except MeteredFetchError as error:
        log.error("%s", error)
        raise AirflowFailException(str(error)) from None


def within_slots(job: Job, slots: int) -> Job:
    """Return the job with no more requests in flight in a lane than the task has pool slots."""
    if job.fetch.lane_concurrency <= slots:
        return job
    fetch = job.fetch.model_copy(update={"concurrency": slots * job.fetch.workers})
    return job.model_copy(update={"fetch": fetch})


def counts_of(summary: Summary) -> dict[str, Any]:
    return summary.model_dump(include={"discovered", "planned", "good", "records", "dead_letters", "units"})


def publication(run: Run, summary: Summary) -> dict[str, Any]:
    from metered_fetch.store.files.layout import CHANGES, RECORDS

    return {
        "job": run.job.id,
        "run": run.stamp,
        "coverage": summary.coverage,
        **counts_of(summary),
        "path": f"{run.job_files.records(run.stamp)}/{RECORDS}",
        **summary.changes,
        "changes_path": f"{run.job_files.changes(run.stamp)}/{CHANGES}",
        "published_again": summary.published_again,
    }


# Until 3.1.7, Airflow honours the time that a task asks to be rescheduled for only if it is a sensor.
if TYPE_CHECKING:
    _Reschedulable = BaseOperator
else:
    _Reschedulable = BaseOperator if AIRFLOW_VERSION >= (3, 1, 7) else BaseSensorOperator


class RunOperator(_Reschedulable):
    """A task that works on a run. It stops when killed, and is rescheduled instead of waiting long."""

    ui_color = "#d9ecf2"
    operator_extra_links = (ReportLink(),)
    reschedule = True
    _runner: Runner | None = None

    def load_job(self, context: Any) -> Job:
        raise NotImplementedError

    def make_run(self, job: Job, deployment: Deployment, runner: Runner, context: Any) -> Run:
        raise NotImplementedError

    def work(self, pipeline: Pipeline, context: Any) -> dict[str, Any]:
        raise NotImplementedError

    def execute(self, context: Any) -> dict[str, Any]:
        with collecting_seldom():
            return self._work_on_run(context)

    def _work_on_run(self, context: Any) -> dict[str, Any]:
        # Imported here, as parsing a DAG must not pay for pyarrow, lxml and the HTTP client.
        from metered_fetch.actions.run import Pipeline, refuse_future
        from metered_fetch.airflow.dag_runs import ended_dag_runs
        from metered_fetch.airflow.deployment import current_deployment
        from metered_fetch.operators.observer import TaskObserver
        from metered_fetch.store.files.documents import AirflowTask
        from metered_fetch.traffic.runner import Runner

        with as_task_outcome(self.log):
            job = self.load_job(context)
            with closing(TaskObserver(job, context)) as observer:
                self._runner = Runner(
                    task=task_name(context),
                    observer=observer,
                    longest_wait=seconds("longest_wait"),
                    slice=seconds("fetch_slice"),
                    last_try=is_last_try(context),
                    airflow_task=AirflowTask(
                        dag_id=context["ti"].dag_id,
                        run_id=context["dag_run"].run_id,
                        task_id=context["ti"].task_id,
                        map_index=map_index(context),
                    ),
                )
                deployment = current_deployment()
                if AIRFLOW_V_3_0_PLUS:
                    deployment.dag_runs = partial(ended_dag_runs, context["ti"])
                run = observer.follow(self.make_run(job, deployment, self._runner, context))
                refuse_future(run)
                return self.work(Pipeline(run, deployment, self._runner), context)

    def on_kill(self) -> None:
        if self._runner is not None:
            self._runner.stop.set()
