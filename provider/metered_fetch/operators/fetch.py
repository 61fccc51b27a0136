"""Collects given URLs in one task of a hand-written DAG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from metered_fetch.airflow.version_compat import cadence
from metered_fetch.errors import Skip
from metered_fetch.job.cron import as_utc, parse_schedule
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.job.sections import Fetch
from metered_fetch.operators import identity
from metered_fetch.operators.base import RunOperator, publication, within_slots
from metered_fetch.operators.parameters import url_list
from metered_fetch.operators.source import job_for_urls

if TYPE_CHECKING:
    from metered_fetch.actions.run import Pipeline
    from metered_fetch.runs.deployment import Deployment
    from metered_fetch.runs.run import Run
    from metered_fetch.traffic.runner import Runner

Block = Mapping[str, Any] | None

_DEFAULTS = Fetch()


class MeteredFetchOperator(RunOperator):
    """Fetches, checks and publishes the URLs as a run of its logical date. Returns counts and paths.

    A retry or a clear fetches only what is missing. `fetch`, `retry`, `expect`, `auto`, `fields`, `items`,
    `parser`, `hosts` and `budget` are written as in a job file.

    :param urls: One URL or a list. (templated)
    :param conn_id: A `metered_fetch` connection. Default: fetch directly. (templated)
    :param job_id: The folder under the output. Default: `<dag id>.<task id>`. A mapped task adds `.<index>`.
    :param output_path: As `output` in a job file. (templated)
    :param output_conn_id: As `output_connection` in a job file.
    :param pool: Default: `fetch.pool`.
    :param pool_slots: Default: `fetch.concurrency`. No more requests than this are in flight.
    """

    template_fields: Sequence[str] = ("urls", "conn_id", "output_path")

    def __init__(
        self,
        *,
        urls: str | Sequence[str],
        conn_id: str | None = None,
        fetch: Block = None,
        retry: Block = None,
        expect: Block = None,
        auto: str | None = None,
        fields: Block = None,
        items: Block = None,
        parser: str | None = None,
        hosts: Block = None,
        budget: Block = None,
        job_id: str | None = None,
        output_path: str | None = None,
        output_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        stated, inherited = fetch or {}, kwargs.get("default_args") or {}
        for argument, key in (("pool", "pool"), ("pool_slots", "concurrency")):
            kwargs.setdefault(argument, stated.get(key, inherited.get(argument, getattr(_DEFAULTS, key))))
        super().__init__(**kwargs)
        self.urls = urls
        self.conn_id = conn_id
        self.output_path = output_path
        self.job_id = job_id
        self.settings = {
            "fetch": {"concurrency": self.pool_slots, **stated, "workers": 1},
            "retry": retry,
            "expect": expect,
            "auto": auto,
            "fields": fields,
            "items": items,
            "parser": parser,
            "hosts": hosts,
            "budget": budget,
            "output_connection": output_conn_id,
        }

    def load_job(self, context: Any) -> Job:
        if not (urls := self._urls()):
            raise Skip("There are no URLs to fetch.")
        job_id, index = self.job_id or identity.task_job_id(context), identity.map_index(context)
        zone = getattr(context["dag"].timezone, "key", None)  # A fixed offset has none.
        settings = {**self.settings, "output": self.output_path, "timezone": zone}
        job = job_for_urls(job_id if index is None else f"{job_id}.{index}", self.conn_id, urls, settings)
        return within_slots(job, self.pool_slots)

    def make_run(self, job: Job, deployment: Deployment, runner: Runner, context: Any) -> Run:
        return deployment.run(
            job,
            identity.run_date(context, deployment.files(job)),
            # Whether the DAG's runs overlap is the DAG's affair, so they take no turns and none is overtaken.
            kind="backfill",
            urls=sorted(set(self._urls())),
            urls_are_trusted=True,
            next_due=_next_due(job, context),
        )

    def work(self, pipeline: Pipeline, context: Any) -> dict[str, Any]:
        from metered_fetch.runs.claims import require_same_urls

        run = pipeline.run
        require_same_urls(run, way_out=f"Use another logical date or `job_id`, or delete {run.files.folder}.")
        return {**publication(run, pipeline.run_all()), "run_folder": str(run.files.folder)}

    def _urls(self) -> list[str]:
        return url_list(self.urls, "`urls`") or []


def _next_due(job: Job, context: Any) -> datetime:
    """Return when the DAG's following run was due. An interval timetable fires at its interval's end."""
    fired = as_utc(context["dag_run"].data_interval_end or identity.logical_date(context))
    if identity.run_kind(context) == "manual":
        fired = identity.logical_date(context)
    cron, delta = cadence(context["dag"].timetable)
    with suppress(ValueError):
        if cron and isinstance(expression := parse_schedule(cron), str):
            return Schedule(cron=expression, timezone=job.timezone).next(fired)
    return fired + delta if delta else Schedule().next(fired)
