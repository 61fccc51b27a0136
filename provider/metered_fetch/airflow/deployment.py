"""Builds the stages' Deployment from Airflow's configuration and connections."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from random import random
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from metered_fetch.airflow.connections import (
    Connection,
    find_account,
    find_connection,
    hide,
    lent_to_providers,
)
from metered_fetch.airflow.dag_runs import dag_run_states
from metered_fetch.airflow.settings import airflow_home, airflow_setting, setting, using_airflow
from metered_fetch.errors import SetupError
from metered_fetch.job.model import Job
from metered_fetch.runs.deployment import DEFAULT_USER_AGENT, Deployment
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import JobFiles
from metered_fetch.store.outages import OUTAGE_TIMEOUT

_ONE_MACHINE_EXECUTORS = ("LocalExecutor", "SequentialExecutor", "DebugExecutor")
_FILESYSTEM_PACKAGES = {
    "s3": "apache-airflow-providers-amazon[s3fs]",
    "gs": "apache-airflow-providers-google",
    "gcs": "apache-airflow-providers-google",
    "abfs": "apache-airflow-providers-microsoft-azure",
}


def current_deployment(*, outage_timeout: float = OUTAGE_TIMEOUT) -> Deployment:
    home = airflow_home()
    return _AirflowDeployment(
        state_url=_state_url(home),
        default_output=_anchored(setting("output") or "metered_fetch/output", home),
        user_agent=setting("user_agent") or DEFAULT_USER_AGENT,
        find_account=find_account,
        open_folder=lambda url, conn_id: replace(_open_folder(url, conn_id), outage_timeout=outage_timeout),
        connections=_Connections(),
        macros=_Macros(),
        hide=hide,
        dag_runs=dag_run_states,
        outage_timeout=outage_timeout,
    )


class _AirflowDeployment(Deployment):
    def files(self, job: Job) -> JobFiles:
        if job.output:
            beside = job.path.parent if job.path else airflow_home()
            job = job.model_copy(update={"output": _anchored(job.output, beside)})
        return super().files(job)

    def writable_files(self, job: Job) -> JobFiles:
        _require_shared_stores(job)
        return super().writable_files(job)


def _anchored(location: str, base: Path) -> str:
    """Make a path absolute, since each task may have another working directory."""
    if "://" in location and not location.startswith("file://"):
        return location
    return str(base / os.path.expanduser(location.removeprefix("file://")))


def _state_url(home: Path) -> str:
    url = setting("state_url") or "sqlite:///metered_fetch/state.db"
    if url.startswith("sqlite:///"):
        return f"sqlite:///{_anchored(url.removeprefix('sqlite:///'), home)}"
    return url


def _require_shared_stores(job: Job) -> None:
    executors = (name.strip() for name in airflow_setting("core", "executor").replace(";", ",").split(","))
    spread = next((name for name in executors if name and not name.endswith(_ONE_MACHINE_EXECUTORS)), None)
    # Such a pod is configured with LocalExecutor.
    if os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):
        spread = "KubernetesExecutor"
    problems = []
    if spread and not setting("state_url"):
        problems.append(
            "Each would keep its own rate limits and budget: set [metered_fetch] state_url to a PostgreSQL database."
        )
    if spread and not (job.output or setting("output")):
        problems.append(
            "Each would hold a part of the data: set [metered_fetch] output, or the job's `output`, to an "
            "object store or a shared folder."
        )
    if problems:
        raise SetupError(f"{spread} runs tasks on several machines. {' '.join(problems)}")


def _open_folder(url: str, conn_id: str | None) -> Folder:
    if "://" not in url or url.startswith("file://"):
        return Folder.local(url.removeprefix("file://"))
    scheme, conn_id = urlsplit(url).scheme, conn_id or urlsplit(url).netloc.rpartition("@")[0]
    with lent_to_providers(conn_id) if conn_id else nullcontext(), using_airflow():
        from metered_fetch.airflow.sdk import ObjectStoragePath

        try:
            path = ObjectStoragePath(url, **({"conn_id": conn_id} if conn_id else {}))
            return Folder.remote(path.fs, path.path)
        except (ImportError, ValueError) as error:
            package = _FILESYSTEM_PACKAGES.get(scheme, "the Airflow provider that has it")
            raise SetupError(
                f"Airflow cannot open {scheme}:// paths ({error}). Check the spelling, or install {package}."
            ) from None


class _Connections:
    """`conn` in header templates."""

    def __getattr__(self, conn_id: str) -> Connection:
        if conn_id.startswith("__"):
            raise AttributeError(conn_id)
        return find_connection(conn_id)


class _Macros:
    """Airflow's documented macros."""

    def __getattr__(self, name: str) -> Any:
        if name in _macros():
            return _macros()[name]
        raise AttributeError(name)


@cache
def _macros() -> dict[str, object]:
    functions = ("ds_add", "ds_format", "ds_format_locale", "datetime_diff_for_humans")
    return {
        **{name: _airflow_macro(name) for name in functions},
        "datetime": datetime,
        "timedelta": timedelta,
        "random": random,
        # Never the modules themselves: `uuid.os` leads to the environment.
        "time": _some_of("time", "time gmtime localtime mktime strftime strptime"),
        "uuid": _some_of("uuid", "UUID uuid3 uuid4 uuid5 NAMESPACE_DNS NAMESPACE_URL"),
        "dateutil": SimpleNamespace(
            parser=_some_of("dateutil.parser", "parse isoparse"),
            relativedelta=_some_of("dateutil.relativedelta", "relativedelta MO TU WE TH FR SA SU"),
            tz=_some_of("dateutil.tz", "gettz tzoffset tzutc UTC"),
        ),
    }


def _some_of(module: str, names: str) -> SimpleNamespace:
    return SimpleNamespace(**{name: getattr(import_module(module), name) for name in names.split()})


def _airflow_macro(name: str) -> Callable[..., object]:
    def call(*args: object, **kwargs: object) -> object:
        with using_airflow():
            from metered_fetch.airflow.version_compat import macros

            return getattr(macros(), name)(*args, **kwargs)

    return call
