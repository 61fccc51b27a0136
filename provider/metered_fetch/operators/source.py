"""Where a task gets its job from."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metered_fetch.errors import JobError
from metered_fetch.job.loader import job_from_mapping, load_job
from metered_fetch.job.model import Job


class JobSource:
    """A job file that is read when needed, a job made in Python, or the error of a broken job.

    Airflow stores a mapped task's arguments, and of this only the repr, so no header's value gets there.
    """

    def __init__(self, job: JobLike | JobError) -> None:
        self._job: Job | Mapping[str, Any] | Path | JobError
        if isinstance(job, JobSource):
            self._job = job._job
        else:
            self._job = Path(job) if isinstance(job, str | os.PathLike) else job

    def beside(self, dag_file: str) -> JobSource:
        """Count a relative path from the DAG's file, since a task's working directory may be anywhere."""
        return JobSource(Path(dag_file).parent / self._job) if isinstance(self._job, Path) else self

    def load(self) -> Job:
        if isinstance(self._job, JobError):
            raise self._job
        if isinstance(self._job, Path):
            return load_job(self._job)
        return self._job if isinstance(self._job, Job) else job_from_mapping(self._job)

    def __deepcopy__(self, memo: object) -> JobSource:
        return self

    def __repr__(self) -> str:
        return f"<job {self._job.name}>" if isinstance(self._job, Path) else "<job>"


JobLike = Job | Mapping[str, Any] | str | os.PathLike[str] | JobSource


def job_for_urls(job_id: str, conn_id: str | None, urls: Sequence[str], settings: Mapping[str, Any]) -> Job:
    """Return the job of a hook or operator. Its URLs go to the run instead, where they are never rendered."""
    from metered_fetch.policy.urls import normalise, origin_of

    if (first := normalise(urls[0])) is None:
        raise JobError(f"{urls[0]!r} is not an http or https URL.")
    stated = {name: value for name, value in settings.items() if value is not None}
    return job_from_mapping(
        {**stated, "id": job_id, "connection": conn_id, "discover": {"urls": origin_of(first)}}
    )
