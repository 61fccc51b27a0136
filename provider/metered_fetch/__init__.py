"""Scheduled web collection for Apache Airflow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metered_fetch.airflow.factory import (
        add_stages,
        build_dag,
        load_dags,
        records_asset,
        report_broken_jobs,
    )
    from metered_fetch.dataset import Dataset
    from metered_fetch.hooks.fetch import MeteredFetchHook, PageFailed
    from metered_fetch.operators.fetch import MeteredFetchOperator
    from metered_fetch.policy.envelope import Envelope
    from metered_fetch.policy.request import Request
    from metered_fetch.sensors.sitemap import SitemapChangedSensor

__version__ = "0.1.0"
__all__ = [
    "Dataset",
    "Envelope",
    "MeteredFetchHook",
    "MeteredFetchOperator",
    "PageFailed",
    "Request",
    "SitemapChangedSensor",
    "add_stages",
    "build_dag",
    "load_dags",
    "records_asset",
    "report_broken_jobs",
]

# Imported on first use: Airflow imports this package while it is still configuring itself.
_MODULES = {
    "Dataset": "dataset",
    "Envelope": "policy.envelope",
    "MeteredFetchHook": "hooks.fetch",
    "MeteredFetchOperator": "operators.fetch",
    "PageFailed": "hooks.fetch",
    "Request": "policy.request",
    "SitemapChangedSensor": "sensors.sitemap",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'airflow.factory')}"), name)
