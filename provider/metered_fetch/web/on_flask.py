"""Serves the pages from Airflow 2's web server, which leaves a plugin's routes open unless they ask for a user."""

from __future__ import annotations

from typing import Any

from flask import Blueprint, current_app, redirect, request

from metered_fetch.web import PREFIX

blueprint = Blueprint("metered_fetch", __name__, url_prefix=PREFIX)


def _leave_forms_to_the_pages(state: Any) -> None:
    """They sign and check their forms themselves, the same way on both versions."""
    # The app that `airflow users` builds has no such extension.
    if csrf := state.app.extensions.get("csrf"):
        csrf.exempt(blueprint)


def serve(path: str = "") -> Any:
    # Imported here, as every Airflow process loads this file.
    from airflow.www.extensions.init_auth_manager import get_auth_manager

    from metered_fetch.web.access import answer
    from metered_fetch.web.flask_viewer import FlaskViewer
    from metered_fetch.web.visit import Visit

    manager = get_auth_manager()
    if not manager.is_logged_in():
        return redirect(manager.get_url_login(next_url=request.url))
    fields = request.form if request.method == "POST" else request.args
    root = request.script_root + PREFIX
    page = answer(Visit(FlaskViewer(manager.get_user()), request.method, path, root, fields, airflow_major=2))
    return current_app.response_class(page.body, page.status, page.headers)


blueprint.record_once(_leave_forms_to_the_pages)
blueprint.add_url_rule("/", view_func=serve)
blueprint.add_url_rule("/<path:path>", view_func=serve, methods=["GET", "POST"])
