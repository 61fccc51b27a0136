"""Finds the job and the deployment that a command works on. Airflow is imported only when asked for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from metered_fetch.errors import JobError
from metered_fetch.job.loader import load_folder, load_job
from metered_fetch.job.model import Job

if TYPE_CHECKING:
    from metered_fetch.stages.deployment import Deployment

SHORT_PATIENCE = 5.0


@contextmanager
def deployed(patience: float = SHORT_PATIENCE) -> Iterator[Deployment]:
    from metered_fetch.runtime import current_deployment

    deployment = current_deployment(patience=patience)
    try:
        yield deployment
    finally:
        if "database" in vars(deployment):
            deployment.database.close()


def airflow_folder(name: str) -> Path:
    from airflow.configuration import conf

    return Path(conf.get_mandatory_value("core", f"{name}_folder")).expanduser()


def open_job(name: str) -> Job:
    """Load a job by its file, or else by its id."""
    path = Path(name).expanduser()
    if path.is_dir() and not _with_id(name):
        raise JobError(f"{name} is a folder. Name one job file in it.")
    looks_like_a_file = path.is_file() or "/" in name or path.suffix.lower() in (".yaml", ".yml")
    job = load_job(path) if looks_like_a_file else _with_id(name)
    if job is None:
        raise JobError(
            f"There is no file {name}, and no job with that id here, in ./dags or in {airflow_folder('dags')}. "
            "Give the path of a job file."
        )
    make_importable(job)
    return job


def jobs_at(path: Path) -> tuple[list[Job], dict[Path, JobError]]:
    """Load a job file, or every one in a folder. Return the jobs, and the errors by file."""
    if not path.is_dir():
        try:
            return [load_job(path)], {}
        except JobError as error:
            return [], {path: error}
    loaded = load_folder(path)
    if not loaded.jobs and not loaded.errors:
        raise JobError(f"{path} holds no job file (.yaml or .yml). `metered-fetch init` writes a first one.")
    return loaded.jobs, loaded.errors


def make_importable(job: Job) -> None:
    """Let the job name the user's own code, in the folders that Airflow would search."""
    backoffs = {rules.retry.backoff for rules in job.all_rules().values()}
    names_code = job.parser or job.alerts.notify or any("." in each or ":" in each for each in backoffs)
    if names_code and job.path:
        folders = job.path.parent, airflow_folder("dags"), airflow_folder("plugins")
        sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]


def logical_date(job: Job, deployment: Deployment, text: str | None) -> datetime:
    from metered_fetch.stages.dates import resolve_date
    from metered_fetch.stages.run import now

    return now() if text is None else resolve_date(job, deployment.files(job), text)


def _with_id(job_id: str) -> Job | None:
    def folders() -> Iterator[Path]:
        yield from (Path(), Path("dags"))
        yield airflow_folder("dags")

    for folder in filter(Path.is_dir, folders()):
        loaded = load_folder(folder, only_id=job_id)
        if loaded.jobs:
            return loaded.jobs[0]
        for path, error in loaded.errors.items():
            if path.stem == job_id:
                raise error
    return None
