"""`sandbox`: the local shop and fetch API, until Ctrl-C."""

from __future__ import annotations

import json
import shlex
from contextlib import suppress

from metered_fetch.cli.console import Console, facts
from metered_fetch.cli.session import Stopped
from metered_fetch.errors import SetupError
from metered_fetch.sandbox import Sandbox

# So that plans and bills show money.
_PRICE = "0.002"


def serve(console: Console, pages: int, port: int, api_port: int, bind: str, settings: list[str]) -> None:
    box = Sandbox(pages, port, api_port, bind=bind)
    box.set(**dict(map(_setting, settings)))
    with suppress(Stopped), box:
        connections = template_connections(box)
        lines = [
            "The sandbox is serving. Ctrl-C stops it.",
            *facts([("Shop", box.site_url), ("API", box.api_url), ("Bill", f"{box.api_url}/_sandbox/bill")]),
            "\nFor jobs with `connection: sandbox`, and for the templates:",
            *(f"export {name}={shlex.quote(value)}" for name, value in connections.items()),
        ]
        connection = json.loads(connections["AIRFLOW_CONN_SANDBOX"])
        data = {"site_url": box.site_url, "api_url": box.api_url, "key": box.key, "connection": connection}
        # On one line, so that a script can read it while the sandbox goes on.
        console.write([json.dumps(data)] if console.as_json else lines)
        box.serve_forever()


def template_connections(box: Sandbox) -> dict[str, str]:
    """Return the environment that the jobs in dags/ need: the API in two dialects, and the shop's login."""
    api = {"conn_type": "metered_fetch", "host": box.api_url, "password": box.key}
    connections = {
        "SANDBOX": api | {"extra": {"vendor": "roamingproxy", "price": _PRICE}},
        "SANDBOX_ZYTE": api | {"extra": {"vendor": "zyte", "price": _PRICE}},
        "SANDBOX_SHOP": {"conn_type": "generic", "login": "demo", "password": box.settings.password},
    }
    return {f"AIRFLOW_CONN_{name}": json.dumps(value) for name, value in connections.items()}


def _setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SetupError(f"--set {text} gives no value. Write it like --set latency=0.2.")
    is_json = value == "null" or value.startswith(("[", "{"))
    try:
        return name.strip().replace("-", "_"), json.loads(value) if is_json else value
    except ValueError as error:
        raise SetupError(f"--set {name}: a list or mapping is written as JSON ({error}).") from None
