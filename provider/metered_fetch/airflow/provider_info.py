"""What Airflow reads to register the provider."""

from typing import Any

from metered_fetch import __version__

SECTION = "metered_fetch"
CONNECTION_TYPE = "metered_fetch"
HOOK_NAME = "Metered Fetch"

# Name: default, description.
OPTIONS = {
    "state_url": (
        "",
        "The SQLAlchemy URL of the shared state, which holds rate limits, budgets and locks. Use PostgreSQL for "
        "several machines. Default: SQLite under AIRFLOW_HOME.",
    ),
    "output": (
        "",
        "The folder or object-store path for jobs that name none. Default: a folder under AIRFLOW_HOME.",
    ),
    "pool_size": (
        "64",
        "The slots that the default pool is created with, and the most that one task may ask of it.",
    ),
    "user_agent": ("", "Names the collector to sites and to robots.txt. Default: metered-fetch/<version>."),
    "fetch_slice": ("10m", "How long a task fetches before it lets other tasks have its pool slots."),
    "longest_wait": ("60s", "A task that would sit idle for longer gives its worker and slots back."),
    "shortest_reschedule": ("30s", "The least time before a rescheduled or retried task runs again."),
}

# Name in the connection's extra: label, description.
CONNECTION_FIELDS = {
    "account": ("Account", "Connections with the same value share one rate, concurrency and budget."),
    "rate": ("Requests a second", "The most over all jobs, such as 20. For another period, write 600/m."),
    "concurrency": ("Concurrency", "The most requests in flight over all jobs."),
    "price": ("Price", "What one billed unit costs, such as 0.0004 or $0.40 per 1000."),
    "currency": ("Currency", "Printed beside amounts. Default: USD."),
}
HIDDEN_FIELDS = ["schema", "port"]
# Airflow 3 folds a provider's own fields away, so the one value that is required takes a standard field.
RELABELING = {"host": "Base URL", "login": "Vendor", "password": "API key"}
PLACEHOLDERS = {
    "login": "Required, such as roamingproxy, zyte, scrapingbee or direct",
    "host": "Default: the vendor's",
    "extra": '{"budget": {"per_month": 2000000}, "proxies": []}',
}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-metered-fetch",
        "name": HOOK_NAME,
        "description": "Scheduled web collection, directly or through a metered fetch API.",
        "versions": [__version__],
        "hooks": _modules("hooks.fetch"),
        "operators": _modules("operators.fetch", "operators.stages"),
        "sensors": _modules("sensors.sitemap"),
        "triggers": _modules("triggers.sitemap"),
        "connection-types": [_connection_type()],
        "config": {
            SECTION: {
                "description": "Settings of airflow-provider-metered-fetch.",
                "options": {name: _option(name) for name in OPTIONS},
            }
        },
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    return [{"integration-name": HOOK_NAME, "python-modules": [f"metered_fetch.{name}" for name in names]}]


def _connection_type() -> dict[str, Any]:
    """Airflow 3 builds its form from this, and Airflow 2 from the hook's methods."""
    return {
        "connection-type": CONNECTION_TYPE,
        "hook-class-name": "metered_fetch.hooks.fetch.MeteredFetchHook",
        "hook-name": HOOK_NAME,
        "ui-field-behaviour": {
            "hidden-fields": HIDDEN_FIELDS,
            "relabeling": RELABELING,
            "placeholders": PLACEHOLDERS,
        },
        "conn-fields": {
            name: {"label": label, "description": description, "schema": {"type": ["string", "null"]}}
            for name, (label, description) in CONNECTION_FIELDS.items()
        },
    }


def _option(name: str) -> dict[str, Any]:
    default, description = OPTIONS[name]
    return {
        "description": description,
        "version_added": None,
        "type": "integer" if default.isdigit() else "string",
        "example": None,
        "default": default,
        "sensitive": name == "state_url",
    }
