"""What differs between Airflow 2.11 and 3.x, other than where its names are imported from."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from typing import Any

AIRFLOW_VERSION = tuple(map(int, re.findall(r"\d+", version("apache-airflow"))[:3]))
AIRFLOW_V_3_0_PLUS = AIRFLOW_VERSION >= (3,)


def macros() -> Any:
    return import_module("airflow.sdk.execution_time.macros" if AIRFLOW_V_3_0_PLUS else "airflow.macros")


def cadence(timetable: Any) -> tuple[Any, Any]:
    """Return a timetable's cron expression and its delta, either of which may be None."""
    cron, delta = (
        getattr(timetable, name, None) or getattr(timetable, f"_{name}", None)
        for name in ("expression", "delta")
    )
    return cron, delta


def triggering_events(context: Any) -> Iterable[Any]:
    by_asset = context["triggering_asset_events" if AIRFLOW_V_3_0_PLUS else "triggering_dataset_events"]
    return (event for events in by_asset.values() for event in events)


def is_backfill_command() -> bool:
    """Whether this is `airflow dags backfill`, which on Airflow 2 is a scheduler of its own."""
    return sys.argv[1:3] == ["dags", "backfill"]
