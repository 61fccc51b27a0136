"""The addresses of the pages, and the link from a task to its run's report."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlsplit

from metered_fetch.airflow.sdk import BaseOperatorLink
from metered_fetch.airflow.settings import airflow_setting
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS
from metered_fetch.web import PREFIX


def base_url() -> str:
    return airflow_setting("api" if AIRFLOW_V_3_0_PLUS else "webserver", "base_url").rstrip("/")


def base_path() -> str:
    return urlsplit(base_url()).path


def page_url(job: str, stamp: str | None = None) -> str:
    """Return the address of a job's or a run's page. It is only a path where Airflow has no base URL."""
    return f"{base_url()}{PREFIX}/jobs/{quote(job)}" + (f"/runs/{stamp}" if stamp else "")


class ReportLink(BaseOperatorLink):
    """Only the task knows which run it works on, so it leaves the address in an XCom."""

    name = "Run report"

    @property
    def xcom_key(self) -> str:
        return "run_report"

    def leave(self, context: Any, job: str, stamp: str) -> None:
        context["ti"].xcom_push(key=self.xcom_key, value=page_url(job, stamp))

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        from metered_fetch.airflow.sdk import XCom

        return str(XCom.get_value(key=self.xcom_key, ti_key=ti_key) or f"{base_url()}{PREFIX}/")
