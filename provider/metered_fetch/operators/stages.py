"""One operator for each stage. The stages are imported when a task runs, not when its DAG is parsed."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from metered_fetch.airflow.sdk import AirflowSkipException, Asset
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS
from metered_fetch.errors import Skip
from metered_fetch.job.model import Job
from metered_fetch.operators.base import RunOperator, counts_of, publication, within_slots
from metered_fetch.operators.identity import logical_date, run_date, run_kind
from metered_fetch.operators.parameters import Parameters
from metered_fetch.operators.source import JobLike, JobSource

if TYPE_CHECKING:
    from metered_fetch.actions.run import Pipeline
    from metered_fetch.runs.deployment import Deployment
    from metered_fetch.runs.run import Run
    from metered_fetch.traffic.runner import Runner


class StageOperator(RunOperator):
    """Runs one stage of a job's run for the DAG run's date.

    :param job: The path of a job file, which is read when the task starts; or a Job, or a mapping.
    """

    def __init__(self, *, job: JobLike, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.job = JobSource(job)

    def execute(self, context: Any) -> dict[str, Any]:
        try:
            return super().execute(context)
        except AirflowSkipException:
            if not AIRFLOW_V_3_0_PLUS and run_kind(context) == "backfill":
                _skip_what_follows(self, context["dag_run"])
            raise

    def load_job(self, context: Any) -> Job:
        return self.job.beside(context["dag"].fileloc).load()

    def make_run(self, job: Job, deployment: Deployment, runner: Runner, context: Any) -> Run:
        asked = Parameters.of(context)
        if asked.urls == []:
            raise Skip("The list of URLs that started this run is empty.")
        return deployment.run(
            within_slots(job, self.pool_slots) if self.pool == job.fetch.pool else job,
            _date_of_run(job, deployment, runner, asked, context),
            kind=run_kind(context),
            urls=asked.urls,
            full=asked.full,
        )


def _skip_what_follows(task: Any, dag_run: Any) -> None:
    """Airflow 2's backfill can take a skip that is still on its way down the DAG for a deadlock."""
    for later in task.downstream_list:
        if later.trigger_rule == "all_success":
            for instance in dag_run.get_task_instances(state=[None, "scheduled"]):
                if instance.task_id == later.task_id:
                    instance.set_state("skipped")
            _skip_what_follows(later, dag_run)


def _date_of_run(
    job: Job, deployment: Deployment, runner: Runner, asked: Parameters, context: Any
) -> datetime:
    from metered_fetch.runs.claims import claim_second
    from metered_fetch.runs.dates import resolve_date

    if asked.date:
        return resolve_date(job, deployment.files(job), asked.date)
    if asked.by_event or asked.urls:
        return claim_second(job, deployment, runner, logical_date(context), context["dag_run"].run_id)
    return run_date(context, deployment.files(job))


class LaneOperator(StageOperator):
    """A stage that `fetch.workers` tasks share.

    :param lane: Which of them this is, from 0.
    """

    def __init__(self, *, job: JobLike, lane: int = 0, **kwargs: Any) -> None:
        super().__init__(job=job, **kwargs)
        self.lane = lane

    def work(self, pipeline: Pipeline, context: Any) -> dict[str, Any]:
        # `fetch.workers` may have been lowered since the run began. The other lanes then take everything.
        return self.work_on_lane(pipeline) if self.lane < pipeline.run.job.fetch.workers else {}

    def work_on_lane(self, pipeline: Pipeline) -> dict[str, Any]:
        raise NotImplementedError


class DiscoverOperator(StageOperator):
    """Reads the job's sitemaps, feeds, listings and lists."""

    def work(self, pipeline: Pipeline, context: Any) -> dict[str, Any]:
        from metered_fetch.actions.accept import accept
        from metered_fetch.actions.replay import replay
        from metered_fetch.runs.claims import require_same_urls

        run, asked, dag_run_id = pipeline.run, Parameters.of(context), context["dag_run"].run_id
        if asked.accept:
            accept(pipeline, dag_run_id, asked.seen_at)
        if asked.replay:
            return {"dead_letters": replay(pipeline, dag_run_id)}
        if run.urls:
            require_same_urls(
                run, way_out="Leave out the parameter `date`, so that they get a run of their own."
            )
        return pipeline.discover()


class ExtractOperator(StageOperator):
    """Makes and prices the plan."""

    def work(self, pipeline: Pipeline, context: Any) -> dict[str, Any]:

        return pipeline.extract()


class FetchOperator(LaneOperator):
    """Gets the lane's pages that the run does not have yet."""

    def work_on_lane(self, pipeline: Pipeline) -> dict[str, Any]:

        return pipeline.fetch(self.lane)


class ParseOperator(LaneOperator):
    """Reads the fields from the lane's stored pages. Sends no request."""

    def work_on_lane(self, pipeline: Pipeline) -> dict[str, Any]:

        return pipeline.parse(self.lane)


class VerifyOperator(StageOperator):
    """Fails unless the run is good enough to publish."""

    def work(self, pipeline: Pipeline, context: Any) -> dict[str, Any]:

        return pipeline.verify()


class PublishOperator(StageOperator):
    """Puts the records in place, and describes them in the events of its outlets."""

    def work(self, pipeline: Pipeline, context: Any) -> dict[str, Any]:

        summary = pipeline.publish()
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra = publication(pipeline.run, summary)
        return counts_of(summary)
