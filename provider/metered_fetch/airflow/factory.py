"""Makes DAGs of jobs. Nothing here touches the network or a database, or imports what the stages need."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Collection, Iterable, MutableMapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import pendulum

from metered_fetch.airflow.dag_docs import code_block, job_docs
from metered_fetch.airflow.pools import default_pool_problem
from metered_fetch.airflow.sdk import (
    DAG,
    Asset,
    AssetAny,
    CronTriggerTimetable,
    DeltaTriggerTimetable,
    chain,
    get_parsing_context,
)
from metered_fetch.airflow.settings import seconds
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS, is_backfill_command
from metered_fetch.airflow.watchdog import watchdog_for
from metered_fetch.errors import JobError
from metered_fetch.job.loader import error_at, load_folder
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.operators import stages
from metered_fetch.operators.parameters import dag_params
from metered_fetch.operators.source import JobLike, JobSource

TAG = "metered-fetch"
BROKEN_TAG = "broken"
BACKFILL_RUNS = 16
SPARE_RUNS = 16
# With no start at all, Airflow 2 and 3 disagree on whether the latest scheduled time gets a run.
_LONG_AGO = datetime(2000, 1, 1, tzinfo=timezone.utc)
_STATED_ID = re.compile(
    r"""^[\ufeff {]?["']?id["']?\s*:\s*["']?([A-Za-z0-9][\w.-]*)""", re.MULTILINE | re.ASCII
)


def records_asset(job_id: str) -> Any:
    """Return the asset that gets an event whenever a run of the job is published."""
    return Asset(f"metered-fetch://{job_id}/records")


def load_dags(
    namespace: MutableMapping[str, Any], folder: Path | str = ".", *, assets: Iterable[Any] = ()
) -> None:
    """Put a DAG for each job file in `folder` into `namespace`. A broken file gives a DAG that says so.

    :param namespace: The loader's `globals()`.
    :param folder: A relative path counts from the loader's file.
    :param assets: Assets, with watchers for example, to use wherever a job's `schedule` names their URI.
    """
    folder, assets = Path(namespace.get("__file__", "loader.py")).absolute().parent / folder, list(assets)
    running = get_parsing_context().dag_id
    dags, errors = _build_folder(folder, running, assets)
    if running not in dags:
        if running is not None:
            dags, errors = _build_folder(folder, None, assets)
        for path, error in errors.items():
            placeholder = _broken_dag(path, error, taken=dags)
            dags[placeholder.dag_id] = placeholder
    # The prefix keeps a job called `Path` from replacing the loader's own names.
    namespace.update({f"{TAG} {dag_id}": dag for dag_id, dag in dags.items()})


def report_broken_jobs(folder: Path | str) -> None:
    """Raise the errors of the folder's job files, for Airflow to show as an import error."""
    loaded = load_folder(folder)
    for job in loaded.jobs:
        try:
            _empty_dag(job, ())
        except JobError as error:
            loaded.errors[job.path or Path()] = error
    if loaded.errors:
        # A mistake in defaults.yaml is every job's.
        raise JobError("\n".join(["Broken job files:", *dict.fromkeys(map(str, loaded.errors.values()))]))


def build_dag(job: JobLike, *, assets: Iterable[Any] = ()) -> Any:
    """Return the DAG of one job.

    :param job: The path of a job file (a relative one counts from the calling file), a Job, or a mapping.
    :param assets: As for `load_dags`.
    """
    source = _beside_caller(job)
    return _dag(source.load(), source, list(assets))


def add_stages(job: JobLike) -> dict[str, Any]:
    """Add a job's six tasks to the DAG or task group of the enclosing `with`, and return them by stage."""
    source = _beside_caller(job)
    loaded = source.load()
    _require_slots(loaded)
    return _add_stages(loaded, source, None)


def _beside_caller(job: JobLike) -> JobSource:
    return JobSource(job).beside(sys._getframe(2).f_code.co_filename)


def _build_folder(
    folder: Path, only_id: str | None, assets: Collection[Any]
) -> tuple[dict[str, Any], dict[Path, JobError]]:
    loaded, dags = load_folder(folder, only_id), {}
    for job in loaded.jobs:
        path = job.path or Path()
        try:
            dags[job.id] = _dag(job, JobSource(path), assets)
        except JobError as error:
            loaded.errors[path] = error
    return dags | (watchdog_for(folder, loaded.jobs) if only_id is None else {}), loaded.errors


def _dag(job: Job, source: JobSource, assets: Collection[Any]) -> Any:
    dag = _empty_dag(job, assets)
    dag.doc_md = job_docs(job)
    _add_stages(job, source, dag)
    # Last, or each task would get a copy to validate and store. A task that runs reads the DAG's anyway.
    dag.params.update(dag_params())
    return dag


def _empty_dag(job: Job, assets: Collection[Any]) -> Any:
    _require_slots(job)
    schedule = Schedule.of(job)
    runs = _max_active_runs(job, schedule)
    try:
        return DAG(
            dag_id=job.id,
            description=job.description,
            schedule=_timetable(schedule, assets),
            start_date=pendulum.instance(schedule.start or _LONG_AGO).in_timezone(job.timezone),
            end_date=schedule.end,
            catchup=job.catchup,
            max_active_runs=runs,
            max_active_tasks=runs * job.fetch.workers,
            tags=list(dict.fromkeys([TAG, *job.tags])),
        )
    except Exception as error:
        # Airflow has rules of its own for ids, tags and asset URIs, and no one type for breaking them.
        raise error_at(job, (), f"Airflow refuses this job: {error}") from None


def _require_slots(job: Job) -> None:
    if problem := default_pool_problem(job):
        raise error_at(job, ("fetch", "concurrency"), problem)


def _timetable(schedule: Schedule, assets: Collection[Any]) -> Any:
    """The logical date is the time that the run fires, whatever the Airflow version's default."""
    if schedule.cron:
        return CronTriggerTimetable(schedule.cron, timezone=schedule.timezone)
    if schedule.every:
        return DeltaTriggerTimetable(schedule.every)
    given = {asset.uri: asset for asset in assets}
    named = [given.get(asset.uri, asset) for asset in map(Asset, schedule.assets)]
    return AssetAny(*named) if len(named) > 1 else named or None


def _max_active_runs(job: Job, schedule: Schedule) -> int:
    """Return room for every run that may have to wait. A lease, not this, keeps live runs from overlapping."""
    if is_backfill_command():
        # Airflow 2's backfill fills the limit that it sees, and its runs count against the scheduler's.
        return BACKFILL_RUNS
    waiting = 0
    if schedule.is_timed and job.carries_date:
        outage_timeout = max(rules.retry.longest_outage(dated=True) for rules in job.all_rules().values())
        waiting = math.ceil(outage_timeout / schedule.interval(_LONG_AGO))
    return min(waiting, 100_000) + BACKFILL_RUNS + SPARE_RUNS


def _add_stages(job: Job, source: JobSource, dag: Any, *, is_broken: bool = False) -> dict[str, Any]:
    stated = {"owner": job.owner, "queue": job.queue, "dag": dag}
    common: dict[str, Any] = {
        **{name: value for name, value in stated.items() if value is not None},
        "job": source,
        "retries": job.task_retries,
        "retry_delay": timedelta(seconds=seconds("shortest_reschedule")),
        "priority_weight": job.priority,
        # Airflow 2's backfill does not queue behind the scheduler's tasks, so it has no use for a lower weight.
        "weight_rule": "metered_fetch.plugin.LiveFirst" if AIRFLOW_V_3_0_PLUS else "absolute",
    }
    slots: dict[str, Any] = (
        {} if is_broken else {"pool": job.fetch.pool, "pool_slots": job.fetch.lane_concurrency}
    )
    lanes = list(range(job.fetch.workers))
    tasks = {
        "discover": stages.DiscoverOperator(task_id="discover", **common, **slots),
        "extract": stages.ExtractOperator(task_id="extract", **common),
        "fetch": stages.FetchOperator.partial(task_id="fetch", **common, **slots).expand(lane=lanes),
        "parse": stages.ParseOperator.partial(task_id="parse", **common).expand(lane=lanes),
        "verify": stages.VerifyOperator(task_id="verify", **common),
        "publish": stages.PublishOperator(task_id="publish", outlets=[records_asset(job.id)], **common),
    }
    chain(*tasks.values())
    return tasks


def _broken_dag(path: Path, error: JobError, taken: Collection[str]) -> Any:
    """Return an unscheduled DAG with the job's id and tasks, so that a run under way fails instead of ending green."""
    dag_id = _stated_id(path) or path.stem
    dag_id = re.sub(r"[^\w-]*\.\.+|[^\w.-]+", "_", dag_id, flags=re.ASCII)[:200]
    if dag_id in taken:
        dag_id = f"broken.{re.sub(r'[^A-Za-z0-9_-]+', '_', path.name)}"[:200]
    while dag_id in taken:
        dag_id += "_"
    description = f"No run starts until this is fixed: {str(error).splitlines()[0]}"
    dag = DAG(
        dag_id=dag_id,
        description=description[:1000],
        doc_md=code_block(str(error)),
        schedule=None,
        start_date=_LONG_AGO,
        catchup=False,
        tags=[TAG, BROKEN_TAG],
    )
    _add_stages(Job.model_construct(id=dag_id), JobSource(error), dag, is_broken=True)
    return dag


def _stated_id(path: Path) -> str | None:
    """Read the id off the text, which may not be YAML at all."""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        if match := _STATED_ID.search(file.read(2**16)):
            return match[1]
    return None
