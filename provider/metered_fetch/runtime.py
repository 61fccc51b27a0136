"""Builds the stages' Deployment from Airflow's configuration and connections."""

from __future__ import annotations

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from airflow.providers.common.compat.sdk import AirflowNotFoundException, BaseHook, conf

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.stages.deployment import DEFAULT_USER_AGENT, Deployment
from metered_fetch.store.folder import Folder
from metered_fetch.store.patience import PATIENCE


def current_deployment(*, patience: float = PATIENCE) -> Deployment:
    home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser() / "metered_fetch"
    return Deployment(
        state_url=_setting("state_url") or f"sqlite:///{home / 'state.db'}",
        default_output=_setting("output") or str(home / "output"),
        user_agent=_setting("user_agent") or DEFAULT_USER_AGENT,
        find_account=find_account,
        open_folder=lambda url, conn_id: replace(_open_folder(url, conn_id), patience=patience),
        connections=_Connections(),
        macros=_Macros(),
        patience=patience,
    )


def find_account(conn_id: str) -> Account:
    connection = _connection(conn_id)
    return Account.from_connection(conn_id, connection.host, connection.password, connection.extra_dejson)


def _setting(name: str) -> str | None:
    return conf.get("metered_fetch", name, fallback=None) or None


def _connection(conn_id: str) -> Any:
    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise SetupError(f"There is no connection {conn_id!r}.") from None


def _open_folder(url: str, conn_id: str | None) -> Folder:
    if "://" not in url or url.startswith("file://"):
        return Folder.local(url.removeprefix("file://"))
    from airflow.providers.common.compat.sdk import ObjectStoragePath

    path = ObjectStoragePath(url, conn_id=conn_id)
    return Folder(path.fs, path.path.rstrip("/"))


class _Connections:
    def __getattr__(self, conn_id: str) -> Any:
        return _connection(conn_id)


class _Macros:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("airflow.macros"), name)
