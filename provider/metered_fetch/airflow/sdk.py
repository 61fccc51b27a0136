"""Airflow's public names, from wherever the installed version keeps them.

The common.compat provider has such a module too, but not in the releases that older Airflows pin.
"""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator as BaseOperator
    from airflow.sdk import BaseOperatorLink as BaseOperatorLink
    from airflow.sdk import BaseSensorOperator as BaseSensorOperator

_EXCEPTIONS = "airflow.sdk.exceptions", "airflow.exceptions"
_MASKER = "airflow.sdk.log", "airflow.sdk.execution_time.secrets_masker", "airflow.utils.log.secrets_masker"
# Newest first. After a colon stands the name that it has there.
_HOMES = {
    "AirflowException": _EXCEPTIONS,
    "AirflowFailException": _EXCEPTIONS,
    "AirflowNotFoundException": _EXCEPTIONS,
    "AirflowOptionalProviderFeatureException": _EXCEPTIONS,
    "AirflowRescheduleException": _EXCEPTIONS,
    "AirflowSkipException": _EXCEPTIONS,
    "Asset": ("airflow.sdk", "airflow.datasets:Dataset"),
    "AssetAny": ("airflow.sdk", "airflow.datasets:DatasetAny"),
    "BaseHook": ("airflow.sdk", "airflow.hooks.base"),
    "BaseOperator": ("airflow.sdk", "airflow.models.baseoperator"),
    "BaseOperatorLink": ("airflow.sdk", "airflow.models.baseoperatorlink"),
    "BaseSensorOperator": ("airflow.sdk", "airflow.sensors.base"),
    "CronTriggerTimetable": ("airflow.sdk", "airflow.timetables.trigger"),
    "DAG": ("airflow.sdk", "airflow.models.dag"),
    "DeltaTriggerTimetable": ("airflow.sdk", "airflow.timetables.trigger"),
    "ObjectStoragePath": ("airflow.sdk", "airflow.io.path"),
    "Param": ("airflow.sdk", "airflow.models.param"),
    "PokeReturnValue": ("airflow.sdk", "airflow.sensors.base"),
    "Stats": ("airflow.sdk.observability.stats", "airflow.observability.stats", "airflow.stats"),
    "TaskGroup": ("airflow.sdk", "airflow.utils.task_group"),
    "XCom": ("airflow.sdk.execution_time.xcom", "airflow.models.xcom"),
    "chain": ("airflow.sdk", "airflow.models.baseoperator"),
    "conf": ("airflow.sdk.configuration", "airflow.configuration"),
    "get_current_context": ("airflow.sdk", "airflow.operators.python"),
    "get_parsing_context": ("airflow.sdk", "airflow.utils.dag_parsing_context"),
    "mask_secret": _MASKER,
    "redact": _MASKER,
    "task": ("airflow.sdk", "airflow.decorators"),
}


def __getattr__(name: str) -> Any:
    for home in _HOMES.get(name, ()):
        module, _, other_name = home.partition(":")
        with suppress(ImportError, AttributeError):
            globals()[name] = getattr(import_module(module), other_name or name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
