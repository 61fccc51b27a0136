"""A DAG that notices stale feeds, which their own DAGs cannot when they are paused or never start."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from metered_fetch.airflow.sdk import (
    DAG,
    AirflowFailException,
    BaseOperator,
    CronTriggerTimetable,
)
from metered_fetch.airflow.settings import airflow_setting
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.loader import load_folder
from metered_fetch.job.model import Job

WATCHDOG_ID = "metered_fetch_watchdog"
SCHEDULE = "*/15 * * * *"


def watchdog_for(folder: Path, jobs: Iterable[Job]) -> dict[str, Any]:
    """Return the folder's watchdog by its id, if any of the jobs has someone to tell."""
    if not (watched := [job for job in jobs if job.alerts.notify]):
        return {}
    dag = DAG(
        dag_id=_id_for(folder),
        description="Alerts when a metered-fetch job has published nothing for too long.",
        schedule=CronTriggerTimetable(SCHEDULE, timezone="UTC"),
        start_date=datetime(2000, 1, 1, tzinfo=timezone.utc),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        tags=["metered-fetch-watchdog"],
    )
    # A deployment may have workers only on the queue that its jobs name.
    queue: dict[str, Any] = {"queue": watched[0].queue} if watched[0].queue else {}
    FreshnessOperator(
        task_id="check_freshness", folder=folder, dag=dag, execution_timeout=timedelta(minutes=14), **queue
    )
    return {dag.dag_id: dag}


def _id_for(folder: Path) -> str:
    """Each folder of jobs has its own. Only the path within the DAGs is the same on every machine."""
    folder, dags = folder.resolve(), Path(airflow_setting("core", "dags_folder")).resolve()
    parts = folder.relative_to(dags).parts if folder.is_relative_to(dags) else _within_checkout(folder)
    return ".".join([WATCHDOG_ID, *(re.sub(r"[^A-Za-z0-9_-]", "_", part) for part in parts)])[:250]


def _within_checkout(folder: Path) -> tuple[str, ...]:
    """A bundle's folder is named for its version, so leave that and everything above it out."""
    checkout = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder.parent)
    return folder.relative_to(checkout).parts


class FreshnessOperator(BaseOperator):
    """Announces each stale job of a folder, once. Fails if it cannot tell for one."""

    def __init__(self, *, folder: Path, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.folder = folder

    def execute(self, context: Any) -> None:
        from metered_fetch.airflow.deployment import current_deployment
        from metered_fetch.operators.observer import TaskObserver
        from metered_fetch.runs.incidents import check_freshness

        deployment, problems = current_deployment(), []
        for job in load_folder(self.folder).jobs:
            if not job.alerts.notify:
                continue
            try:
                with closing(TaskObserver(job, context)) as observer:
                    is_stale = check_freshness(job, deployment, observer)
                self.log.info("%s is %s.", job.id, "stale" if is_stale else "fresh")
            except (MeteredFetchError, OSError) as error:
                problems.append(f"{job.id}: {error}")
        if problems:
            raise AirflowFailException("\n".join(["Could not tell whether these are fresh:", *problems]))
