"""What people see of their jobs: pages in Airflow, links from tasks, metrics and alerts."""

from __future__ import annotations

from typing import Any

TITLE = "Metered Fetch"
PREFIX = "/metered-fetch"


def plugin_attributes() -> dict[str, Any]:
    """Return what the Airflow plugin declares. Every Airflow process calls this, so the pages load later."""
    from metered_fetch.airflow.links import ReportLink, base_path
    from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS

    if not AIRFLOW_V_3_0_PLUS:
        from metered_fetch.web.on_flask import blueprint

        return {
            "flask_blueprints": [blueprint],
            "appbuilder_menu_items": [{"name": TITLE, "href": f"{base_path()}{PREFIX}/"}],
            "operator_extra_links": [ReportLink()],
        }
    menu_item = {
        "name": TITLE,
        "href": f"{base_path()}{PREFIX}/",
        "destination": "nav",
        "url_route": PREFIX.lstrip("/"),
        "nav_top_level": True,
    }
    return {
        "fastapi_apps": [{"name": TITLE, "app": _LazyApp(), "url_prefix": PREFIX}],
        "external_views": [menu_item],
    }


class _LazyApp:
    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from metered_fetch.web.on_fastapi import app

        await app(scope, receive, send)
