"""What a page is given: the visit, and the job or run in its path, which the viewer may read."""

from __future__ import annotations

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from metered_fetch.report.rendering import environment
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import digest
from metered_fetch.store.files.layout import JobFiles, RunFiles
from metered_fetch.store.state import run_queries
from metered_fetch.store.state.job_entries import JobEntry
from metered_fetch.store.state.run_queries import RunRow
from metered_fetch.web import PREFIX, TITLE
from metered_fetch.web.airflow_links import AirflowLinks
from metered_fetch.web.feeds import SEVERE
from metered_fetch.web.visit import PAGE_POLICY, SCRIPT, Answer, DagState, Request, Visit, redirect


@dataclass
class Context:
    visit: Visit
    deployment: Deployment
    secret: str
    jobs: Mapping[str, DagState]
    """Those that the viewer may read."""

    def page(self, name: str, /, *, status: int = 200, refresh: int | None = None, **values: Any) -> Answer:
        around = {"root": self.visit.root, "title": TITLE, "severe": SEVERE, "context": self, **self._place}
        around |= {"airflow": self.airflow, "script": SCRIPT, "policy": PAGE_POLICY}
        html = environment(__package__).get_template(name).render(**around, **values)
        return Answer(html, status, {"Refresh": str(refresh)} if refresh else {})

    def message(self, status: int, heading: str, text: str) -> Answer:
        return self.page("message.html", status=status, heading=heading, text=text)

    def missing(self) -> Answer:
        return self.message(404, "Not found", "There is no such page, or you may not read its DAG.")

    @property
    def airflow(self) -> AirflowLinks:
        return AirflowLinks(self.visit.root.removesuffix(PREFIX), self.visit.airflow_major)

    def of_run(self, run: RunRow) -> RunContext:
        return RunContext(self.visit, self.deployment, self.secret, self.jobs, run.job, run)

    def count(self, field: str) -> int:
        """Return a whole number from the query, or 0."""
        text = self.visit.fields.get(field, "")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 0

    @property
    def _place(self) -> dict[str, Any]:
        return {}


@dataclass
class JobContext(Context):
    job: str

    @property
    def url(self) -> str:
        return f"{self.visit.root}/jobs/{self.job}"

    @cached_property
    def entry(self) -> JobEntry:
        return self.deployment.database.read(lambda transaction: run_queries.entry_of(transaction, self.job))

    @cached_property
    def job_files(self) -> JobFiles:
        return self.deployment.files(self.entry.as_job(self.job))

    @property
    def may_trigger(self) -> bool:
        return self.visit.viewer.may_replay(self.job)

    def token(self, *action: object) -> str:
        """Return the value of a form's field `token`. Another site cannot know it, and it lapses if `action` changes."""
        signed = "\n".join(map(str, (self.visit.viewer.id, self.url, *action)))
        return hmac.new(self.secret.encode(), signed.encode(), "sha256").hexdigest()

    def is_signed(self, *action: object) -> bool:
        return hmac.compare_digest(self.visit.fields.get("token", "").encode(), self.token(*action).encode())

    @property
    def _place(self) -> dict[str, Any]:
        return {"job": self.job}


@dataclass
class RunContext(JobContext):
    run: RunRow

    @property
    def url(self) -> str:
        return f"{super().url}/runs/{self.run.run}"

    @cached_property
    def files(self) -> RunFiles:
        return self.job_files.run(self.run.run)

    def start(self, action: str, **conf: object) -> Answer:
        """Start a DAG run for this run's date, and lead back to its page."""
        run = self.run
        # The id stands for the run as it now is, so that a double click starts one DAG run.
        run_id = f"{action}__{run.run}__{digest(run.updated)[:8]}"
        self.visit.viewer.trigger(run.job, run_id, {"date": run.date.isoformat(), **conf})
        return redirect(self.url)

    @cached_property
    def request(self) -> Request | None:
        """Return what a button has asked for, until the run has answered it."""
        request, run = self.visit.viewer.last_request(self.job, self.run.run), self.run
        if request is None or request.state == "success":
            return None
        is_taken_up = run.task is not None and run.task.run_id == request.run_id
        if request.state == "failed":
            # Such as over a broken job file, of which the run itself knows nothing.
            return request if not is_taken_up and request.at > run.updated else None
        return None if is_taken_up and run.state.has_ended else request

    @property
    def _place(self) -> dict[str, Any]:
        return {"job": self.job, "run": self.run}
