"""Serves the pages from Airflow 3's API server, which leaves a plugin's routes open unless they ask for a user."""

from __future__ import annotations

from urllib.parse import urlencode

from airflow.api.common.trigger_dag import trigger_dag
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.utils.types import DagRunTriggeredByType
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from metered_fetch.airflow.links import base_path
from metered_fetch.web import PREFIX
from metered_fetch.web.access import AirflowViewer, answer
from metered_fetch.web.visit import Visit

app = FastAPI(openapi_url=None)


class _Viewer(AirflowViewer):
    def readable_dags(self) -> set[str]:
        return get_auth_manager().get_authorized_dag_ids(user=self.user)

    def may_read(self, dag_id: str) -> bool:
        return get_auth_manager().is_authorized_dag(
            method="GET", details=DagDetails(id=dag_id), user=self.user
        )

    def may_trigger(self, dag_id: str) -> bool:
        # Airflow's own check for this route knows which team the DAG belongs to.
        request = Request({"type": "http", "path_params": {"dag_id": dag_id}})
        try:
            requires_access_dag("POST", DagAccessEntity.RUN)(request, self.user)
        except HTTPException:
            return False
        return True

    def start_run(self, dag_id: str, run_id: str, conf: dict[str, object]) -> None:
        trigger_dag(
            dag_id,
            run_id=run_id,
            conf=conf,
            triggered_by=DagRunTriggeredByType.UI,
            triggering_user_name=self.user.get_name(),
        )


@app.api_route("/{path:path}", methods=["GET", "POST"])
async def serve(path: str, request: Request, user: GetUserDep) -> Response:
    fields = await request.form(max_files=0) if request.method == "POST" else request.query_params
    visit = Visit(
        _Viewer(user),
        request.method,
        path,
        root=base_path() + PREFIX,
        fields={name: str(value) for name, value in fields.items()},
        is_framed=request.headers.get("Sec-Fetch-Dest") == "iframe",
    )
    page = await run_in_threadpool(answer, visit)
    return Response(page.html, page.status, page.headers)


@app.exception_handler(HTTPException)
async def send_browsers_to_login(request: Request, error: HTTPException) -> Response:
    """Someone who follows an alert's link may not have logged in yet."""
    if request.method != "GET" or "text/html" not in request.headers.get("Accept", ""):
        return await http_exception_handler(request, error)
    back = f"{base_path()}{PREFIX}/{request.path_params['path']}"
    return RedirectResponse(f"{base_path()}/api/v2/auth/login?{urlencode({'next': back})}")
