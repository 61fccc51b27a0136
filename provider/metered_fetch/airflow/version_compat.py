"""What differs between Airflow 2.11 and 3.x, beyond what the common.compat provider covers."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

__all__ = [
    "AIRFLOW_V_3_0_PLUS",
    "cadence",
    "is_backfill_command",
    "macros",
    "mask_secret",
    "timetables",
    "triggering_events",
]


def macros() -> Any:
    return import_module("airflow.sdk.execution_time.macros" if AIRFLOW_V_3_0_PLUS else "airflow.macros")


def mask_secret(secret: str) -> None:
    """The common.compat releases that run on Python 3.10 lack this."""
    module = import_module("airflow.sdk.log" if AIRFLOW_V_3_0_PLUS else "airflow.utils.log.secrets_masker")
    if not hasattr(module, "mask_secret"):  # Airflow 3.0
        module = import_module("airflow.sdk.execution_time.secrets_masker")
    module.mask_secret(secret)


def timetables() -> Any:
    """Return the module with the trigger timetables, which moved to the SDK during 3.x."""
    if AIRFLOW_V_3_0_PLUS and hasattr(sdk := import_module("airflow.sdk"), "CronTriggerTimetable"):
        return sdk
    return import_module("airflow.timetables.trigger")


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
