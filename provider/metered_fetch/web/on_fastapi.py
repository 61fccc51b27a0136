"""Serves the pages from Airflow 3's API server, which leaves a plugin's routes open unless they ask for a user."""

from __future__ import annotations

import asyncio
import inspect
from typing import Annotated, Any
from urllib.parse import urlencode

from airflow.api.common.trigger_dag import trigger_dag
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import get_user, requires_access_connection, requires_access_dag
from airflow.utils.types import DagRunTriggeredByType
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import RedirectResponse, StreamingResponse
from jwt import InvalidTokenError
from starlette.concurrency import run_in_threadpool

from metered_fetch.airflow.links import base_path
from metered_fetch.airflow.version_compat import AIRFLOW_VERSION
from metered_fetch.web import PREFIX, token_bridge
from metered_fetch.web.access import AirflowViewer, answer
from metered_fetch.web.connections import wrong_connections
from metered_fetch.web.visit import Visit

app = FastAPI(openapi_url=None)

_NEEDS_BRIDGE = AIRFLOW_VERSION < (3, 1, 1)
_LOGIN_COOKIE = "_token"


class _Viewer(AirflowViewer):
    def readable_dags(self) -> set[str]:
        return get_auth_manager().get_authorized_dag_ids(user=self.user)

    def may_read(self, dag_id: str) -> bool:
        return get_auth_manager().is_authorized_dag(
            method="GET", details=DagDetails(id=dag_id), user=self.user
        )

    def may_trigger(self, dag_id: str) -> bool:
        return self._passes(requires_access_dag("POST", DagAccessEntity.RUN), dag_id=dag_id)

    def wrong_connections(self) -> list[str]:
        check = requires_access_connection("GET")
        return wrong_connections(lambda conn_id: self._passes(check, connection_id=conn_id))

    def _passes(self, check: Any, **path_params: str) -> bool:
        """Airflow's own check for a route knows which team a DAG or a connection belongs to."""
        try:
            outcome = check(Request({"type": "http", "path_params": path_params}), self.user)
            # Some are coroutines in some versions, and would pass anyone if they were not run.
            if inspect.iscoroutine(outcome):
                asyncio.run(outcome)
        except HTTPException:
            return False
        return True

    def start_run(self, dag_id: str, run_id: str, conf: dict[str, object]) -> None:
        who: dict[str, Any] = (
            {"triggering_user_name": self.user.get_name()} if AIRFLOW_VERSION >= (3, 1) else {}
        )
        trigger_dag(dag_id, run_id=run_id, conf=conf, triggered_by=DagRunTriggeredByType.UI, **who)


def _token_of(request: Request) -> str | None:
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return bearer or request.cookies.get(_LOGIN_COOKIE) or request.cookies.get(token_bridge.COOKIE)


async def _bridged_user(request: Request) -> Any:
    try:
        return await get_auth_manager().get_user_from_token(_token_of(request) or "")
    except InvalidTokenError:
        raise HTTPException(401, "Not authenticated") from None


async def _fields(request: Request) -> dict[str, str]:
    fields = await request.form(max_files=0) if request.method == "POST" else request.query_params
    return {name: str(value) for name, value in fields.items()}


_User = Annotated[Any, Depends(_bridged_user if _NEEDS_BRIDGE else get_user)]


@app.api_route("/{path:path}", methods=["GET", "POST"])
async def serve(path: str, request: Request, user: _User) -> Response:
    visit = Visit(
        _Viewer(user),
        request.method,
        path,
        root=base_path() + PREFIX,
        fields=await _fields(request),
    )
    page = await run_in_threadpool(answer, visit)
    kind = Response if isinstance(page.body, str) else StreamingResponse
    return kind(page.body, page.status, page.headers)


@app.exception_handler(HTTPException)
async def send_browsers_to_login(request: Request, error: HTTPException) -> Response:
    """Someone who follows an alert's link may not have logged in yet."""
    root, is_browser = base_path() + PREFIX, "text/html" in request.headers.get("Accept", "")
    login_url = f"{base_path()}/api/v2/auth/login?" + urlencode(
        {"next": f"{root}/{request.path_params['path']}"}
    )
    if is_browser and _NEEDS_BRIDGE and not _token_of(request):
        page = token_bridge.bridge_page(
            root, login_url, await _fields(request) if request.method == "POST" else None
        )
        return Response(page.body, page.status, page.headers)
    if is_browser and request.method == "GET":
        return RedirectResponse(login_url)
    return await http_exception_handler(request, error)
