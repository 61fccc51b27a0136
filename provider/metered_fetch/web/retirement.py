"""Tells a job that is gone for good from one whose file is broken or out of reach."""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from metered_fetch.errors import JobError
from metered_fetch.job.loader import load_job
from metered_fetch.runs.health import Health
from metered_fetch.runs.run import now
from metered_fetch.web.visit import DagState

GIVEN_UP_AFTER = timedelta(days=30)


def retirement(health: Health, dag: DagState) -> str | None:
    """Return `deleted` where there is proof, and `inactive` after a month without a DAG, a file or a run."""
    if dag in ("on", "paused", "broken") or health.active or not health.runs:
        return None
    has_file = _has_file(health)
    if has_file is False or (dag == "dropped" and not has_file):
        return "deleted"
    is_forgotten = (
        not has_file and max(run.updated for run in health.runs) < (now() - GIVEN_UP_AFTER).timestamp()
    )
    return (
        "inactive"
        if is_forgotten and (dag == "unloaded" or (health.problems and _has_long_been_red(health)))
        else None
    )


def _has_long_been_red(health: Health) -> bool:
    """A job that runs seldom is not forgotten while its next run is still to come."""
    return health.stale_from is None or health.stale_from < now() - GIVEN_UP_AFTER


def _has_file(health: Health) -> bool | None:
    """None if that cannot be told here. A folder that is missing or empty may only not be mounted."""
    if not health.entry.path:
        return None
    path = Path(health.entry.path)
    with suppress(OSError):
        if not path.exists():
            return False if any(path.parent.iterdir()) else None
        with suppress(JobError):
            # It may have another id now. Loading takes a while, so look only where it matters.
            return not health.problems or load_job(path).id == health.job
        return True
    return None
