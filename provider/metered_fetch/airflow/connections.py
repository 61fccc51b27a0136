"""Airflow's connections, found the same way in a task, a trigger and the command."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from metered_fetch.airflow.settings import airflow_is_loaded, airflow_setting, using_airflow
from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.job.connection import read_connection


@dataclass(frozen=True)
class Connection:
    """A connection's values, with none of the methods that a template has no business calling."""

    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = field(default=None, repr=False)
    port: int | None = None
    extra_dejson: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def base_url(self) -> str | None:
        if not (host := (self.host or "").strip()):
            return None
        parts = urlsplit(host if "://" in host else f"{self.schema or 'https'}://{host}")
        if self.port and parts.port is None:
            parts = parts._replace(netloc=f"{parts.netloc}:{self.port}")
        return parts.geturl()


def hide(secret: str) -> None:
    """Keep a value out of Airflow's logs."""
    if secret and airflow_is_loaded():
        from metered_fetch.airflow.sdk import mask_secret

        mask_secret(secret)


def account_of(connection: Connection) -> Account:
    from metered_fetch.vendors.registry import vendor_names

    conn_id = connection.conn_id
    try:
        base_url = connection.base_url
    except ValueError:
        raise SetupError(
            f"The host of connection {conn_id!r} is not a URL. Write it as https://host:port."
        ) from None
    return read_connection(
        conn_id, base_url, connection.login, connection.password, connection.extra_dejson, vendor_names
    )


def find_account(conn_id: str) -> Account:
    account = account_of(find_connection(conn_id))
    hide(account.key.get_secret_value())
    for proxy in account.proxies:
        password = proxy.get_secret_value().rpartition("@")[0].split("://")[-1].partition(":")[2]
        hide(password)
        hide(unquote(password))
    return account


def find_connection(conn_id: str) -> Connection:
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    text = os.environ.get(variable, "").strip()
    # Airflow asks a secrets backend before the environment. Without one, JSON there needs no Airflow.
    if text.startswith("{") and not airflow_is_loaded() and not airflow_setting("secrets", "backend"):
        return connection_from(conn_id, _json_object(text, variable).get)
    with using_airflow():
        found = _ask_airflow(conn_id)
        if found is not None:
            return connection_from(conn_id, lambda name: getattr(found, name))
    if text.startswith("{"):
        _json_object(text, variable)
    raise SetupError(
        f"There is no connection {conn_id!r}. Add it in Airflow, or set {variable} to "
        '{"conn_type": "metered_fetch", "password": "KEY", "extra": {"vendor": "roamingproxy"}}.'
    )


@contextmanager
def lent_to_providers(conn_id: str) -> Iterator[None]:
    """Make sure that another provider's hook finds the connection, or it would use the machine's own credentials.

    Outside its own processes Airflow 3 gives hooks no connection from its database.
    """
    values, variable = asdict(find_connection(conn_id)), f"AIRFLOW_CONN_{conn_id.upper()}"
    if variable in os.environ:
        yield
        return
    del values["conn_id"]
    values["extra"] = values.pop("extra_dejson")
    os.environ[variable] = json.dumps(values)
    try:
        yield
    finally:
        os.environ.pop(variable, None)


def connection_from(conn_id: str, value_of: Callable[[str], Any]) -> Connection:
    values = {name: value_of(name) for name in ("conn_type", "host", "schema", "login", "password")}
    extra = value_of("extra") or {}
    return Connection(
        conn_id,
        port=value_of("port"),
        extra_dejson=extra
        if isinstance(extra, dict)
        else _json_object(extra, f"The extra of connection {conn_id!r}"),
        **{name: None if value is None else str(value) for name, value in values.items()},
    )


def _json_object(text: object, what: str) -> dict[str, Any]:
    try:
        value = json.loads(str(text))
    except json.JSONDecodeError as error:
        raise SetupError(f"{what} is not JSON ({error}). Correct it.") from None
    if not isinstance(value, dict):
        raise SetupError(f"{what} is not a JSON object. Write it as {{...}}.")
    return value


def _ask_airflow(conn_id: str) -> Any:
    from metered_fetch.airflow.sdk import AirflowNotFoundException, BaseHook
    from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS

    with suppress(AirflowNotFoundException):
        return BaseHook.get_connection(conn_id)
    supervisor = getattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS", None)
    if not AIRFLOW_V_3_0_PLUS or supervisor is not None:
        return None
    # Outside its own processes Airflow 3 does not look in its database, which need not exist.
    from airflow.secrets.metastore import MetastoreBackend
    from sqlalchemy.exc import SQLAlchemyError

    with suppress(SQLAlchemyError):
        return MetastoreBackend().get_connection(conn_id)
    return None
