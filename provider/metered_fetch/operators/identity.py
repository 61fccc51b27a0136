"""Who a task is, and which moment it stands for."""

from __future__ import annotations

import hashlib
import re
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from metered_fetch.job.cron import as_utc

if TYPE_CHECKING:
    from metered_fetch.store.files.layout import JobFiles


def run_type(context: Any) -> str:
    kind = context["dag_run"].run_type
    return str(getattr(kind, "value", kind))


def run_kind(context: Any) -> Literal["scheduled", "manual", "backfill"]:
    kind = run_type(context)
    return "scheduled" if kind == "scheduled" else "backfill" if kind == "backfill" else "manual"


def logical_date(context: Any) -> datetime:
    """On Airflow 3 a manual or asset-triggered run may have no logical date."""
    return as_utc(context["dag_run"].logical_date or context["dag_run"].run_after)


def run_date(context: Any, files: JobFiles) -> datetime:
    """Return the time that the DAG run fires. Under an interval timetable that is the end of its interval."""
    from metered_fetch.store.files.documents import RunStart
    from metered_fetch.store.files.layout import stamp_of

    start, end = logical_date(context), context["dag_run"].data_interval_end
    if run_kind(context) == "manual" or end is None or as_utc(end) <= start:
        return start
    # A stored run goes on where it is, or its pages would be bought again.
    stored = RunStart.load(files.run(stamp_of(start)))
    return start if stored and not stored.dated_by_fire_time else as_utc(end)


def map_index(context: Any) -> int | None:
    index: int | None = context["ti"].map_index
    return None if index in (None, -1) else index


def task_name(context: Any) -> str:
    ti, index = context["ti"], map_index(context)
    return f"{ti.dag_id}.{ti.task_id}" + ("" if index is None else f"[{index}]")


def is_last_try(context: Any) -> bool:
    ti = context["ti"]
    return bool(ti.try_number > (ti.max_tries or 0))


def task_job_id(context: Any) -> str:
    """Return a job id for a task that has no job file. Airflow's ids may be longer, and in any script."""
    name = f"{context['ti'].dag_id}.{context['ti'].task_id}"
    plain = re.sub(r"[^A-Za-z0-9_.-]", "", name).lstrip("_.-")[:160]
    return name if plain == name else f"{plain}{hashlib.sha256(name.encode()).hexdigest()[:12]}"
