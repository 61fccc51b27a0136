"""Finds the job and the deployment that a command works on."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from metered_fetch.airflow.settings import airflow_home, airflow_setting
from metered_fetch.errors import JobError, MeteredFetchError
from metered_fetch.job.loader import load_folder, load_job
from metered_fetch.job.model import Job

if TYPE_CHECKING:
    from metered_fetch.runs.deployment import Deployment
    from metered_fetch.runs.run import Run
    from metered_fetch.store.files.documents import Summary

SHORT_OUTAGE_TIMEOUT = 5.0


@contextmanager
def deployed(outage_timeout: float = SHORT_OUTAGE_TIMEOUT) -> Iterator[Deployment]:
    from metered_fetch.airflow.deployment import current_deployment

    deployment = current_deployment(outage_timeout=outage_timeout)
    try:
        yield deployment
    finally:
        if "database" in vars(deployment):
            deployment.database.close()


def airflow_folder(name: str) -> Path:
    return Path(airflow_setting("core", f"{name}_folder") or airflow_home() / name)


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


def jobs_named(name: str) -> list[Job]:
    """Load one job, or every job of a folder. Any broken file is an error."""
    if not Path(name).is_dir():
        return [open_job(name)]
    jobs, errors = jobs_at(Path(name))
    if errors:
        raise JobError("\n".join(dict.fromkeys(map(str, errors.values()))))
    return jobs


def make_importable(job: Job) -> None:
    """Let the job name the user's own code, in the folders that Airflow would search."""
    if job.path:
        folders = job.path.parent, airflow_folder("dags"), airflow_folder("plugins")
        sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]


def logical_date(job: Job, deployment: Deployment, text: str | None) -> datetime:
    from metered_fetch.runs.dates import resolve_date
    from metered_fetch.runs.run import now

    return now() if text is None else resolve_date(job, deployment.files(job), text)


def existing_run(job: Job, deployment: Deployment, date: str) -> tuple[Run, Summary]:
    """For reading, which needs no shared state and so works on a copy of an output too."""
    from metered_fetch.runs.run import Run

    run = Run(job, logical_date(job, deployment, date), deployment.files(job))
    return run, run.require_summary()


def typed_url(text: str) -> str:
    from metered_fetch.policy.urls import normalise

    if (url := normalise(text)) is None:
        raise MeteredFetchError(f"{text!r} is not a URL. Give one that starts with https:// or http://.")
    return url


def _with_id(job_id: str) -> Job | None:
    for folder in filter(Path.is_dir, (Path(), Path("dags"), airflow_folder("dags"))):
        loaded = load_folder(folder, only_id=job_id)
        if loaded.jobs:
            return loaded.jobs[0]
        for path, error in loaded.errors.items():
            if path.stem == job_id:
                raise error
    return None
