"""The pages. Everything about a job is reached through `_Pages.route`, which checks that the viewer may read it."""

from __future__ import annotations

import hmac
import logging
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.schedule import Schedule
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.report.rendering import environment
from metered_fetch.report.run_report import RunReport
from metered_fetch.report.verdict import explain
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import digest, now
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.state import run_queries
from metered_fetch.store.state.run_queries import RunRow
from metered_fetch.web import PREFIX, TITLE, dead_letters
from metered_fetch.web.calendar import calendar, first_day
from metered_fetch.web.feeds import SEVERE, Overview
from metered_fetch.web.visit import Answer, DagState, Visit

log = logging.getLogger(__name__)

RUNS_LISTED = 30
RUNS_IN_A_DAY = 1440
_JOB_PATH = re.compile(r"jobs/(?P<job>[^/]+)(?:/runs/(?P<stamp>\d{8}T\d{6}Z)(?:/(?P<rest>.+))?)?/?", re.ASCII)
_LETTER_PATH = re.compile(r"dead-letters/(\d{1,12})", re.ASCII)


def respond(visit: Visit, deployment: Deployment, secret: str) -> Answer:
    """Answer a visit. `secret` signs forms, and is the same on every web server."""
    pages = _Pages(visit, deployment, secret)
    try:
        return pages.route()
    except MeteredFetchError as error:
        return pages.message(503, "This page cannot be shown", str(error))


class _Pages:
    def __init__(self, visit: Visit, deployment: Deployment, secret: str) -> None:
        self.visit, self.deployment, self.secret = visit, deployment, secret

    @cached_property
    def jobs(self) -> Mapping[str, DagState]:
        return self.visit.viewer.jobs(self.deployment.database.read(run_queries.job_ids))

    def route(self) -> Answer:
        match = _JOB_PATH.fullmatch(self.visit.path)
        if self.visit.method == "POST" and not (match and match["rest"] == "replay"):
            return self.missing()
        if not self.visit.path:
            return self._overview()
        # A job that the viewer may not read looks the same as one that does not exist.
        if match is None or (job := match["job"]) not in self.jobs:
            return self.missing()
        if match["stamp"] is None:
            return self._job(job)
        rows = self.deployment.database.read(
            lambda transaction: run_queries.newest_runs(transaction, job, 1, prefix=match["stamp"])
        )
        return _RunPages(self, rows[0]).route(match["rest"] or "") if rows else self.missing()

    def page(self, name: str, *, status: int = 200, refresh: int | None = None, **values: Any) -> Answer:
        root = self.visit.root
        around = {"root": root, "title": TITLE, "severe": SEVERE, "explain": explain}
        airflow = None if self.visit.is_framed else f"{root.removesuffix(PREFIX)}/"
        html = environment(__package__).get_template(name).render(**around, airflow=airflow, **values)
        return Answer(html, status, {"Refresh": str(refresh)} if refresh else {})

    def message(self, status: int, heading: str, text: str, **values: Any) -> Answer:
        return self.page("message.html", status=status, heading=heading, text=text, **values)

    def missing(self) -> Answer:
        return self.message(404, "Not found", "There is no such page, or you may not read its DAG.")

    def _survey(self, *jobs: str) -> tuple[Overview, int]:
        """Return how the jobs are doing, and in how many seconds to look again."""
        overview = Overview.of(self.deployment, {job: self.jobs[job] for job in jobs})
        return overview, 10 if any(feed.active for feed in overview.feeds) else 60

    def _overview(self) -> Answer:
        overview, refresh = self._survey(*self.jobs)
        return self.page("overview.html", refresh=refresh, overview=overview)

    def _job(self, job: str) -> Answer:
        overview, refresh = self._survey(job)
        (feed,) = overview.feeds
        day = self.visit.fields.get("day", "")
        day = day if re.fullmatch(r"\d{4}-\d\d-\d\d", day, re.ASCII) else ""
        year, first, runs = self.deployment.database.read(
            lambda transaction: (
                run_queries.states_since(transaction, job, f"{first_day(now().date()):%Y%m%d}"),
                run_queries.first_stamp(transaction, job),
                run_queries.newest_runs(
                    transaction, job, RUNS_IN_A_DAY if day else RUNS_LISTED, prefix=day.replace("-", "")
                ),
            )
        )
        days = calendar(Schedule.of(feed.entry.as_job(job)), year, first, now())
        return self.page("job.html", refresh=refresh, job=job, feed=feed, days=days, day=day, runs=runs)


class _RunPages:
    def __init__(self, pages: _Pages, run: RunRow) -> None:
        self._pages, self._visit, self._run = pages, pages.visit, run
        self._place: dict[str, Any] = {"job": run.job, "run": run}

    def route(self, rest: str) -> Answer:
        if rest == "replay":
            return self._replay() if self._visit.method == "POST" else self._pages.missing()
        try:
            return self._read(rest)
        except (OSError, MeteredFetchError) as error:
            log.warning("Could not read the files of run %s of %s: %s", self._run.run, self._run.job, error)
            return self._page("run_unread.html")

    def _read(self, rest: str) -> Answer:
        entry = self._pages.deployment.database.read(lambda each: run_queries.entry_of(each, self._run.job))
        files = self._pages.deployment.files(entry.as_job(self._run.job)).run(self._run.run)
        summary = Summary.require(files)
        if not rest:
            return self._page("run.html", report=RunReport.of(files, summary))
        if rest == "report.html":
            saved_as = f'attachment; filename="{self._run.job}-{self._run.run}.html"'
            return Answer(RunReport.of(files, summary).html(), 200, {"Content-Disposition": saved_as})
        if rest == "dead-letters":
            return self._dead_letters(files)
        if (match := _LETTER_PATH.fullmatch(rest)) and (
            letter := dead_letters.open_letter(files, int(match[1]))
        ):
            return self._page("letter.html", letter=letter)
        return self._pages.missing()

    def _dead_letters(self, files: RunFiles) -> Answer:
        text, skip = self._visit.fields.get("q", "").strip()[:500], self._visit.fields.get("skip", "")
        start = int(skip) if re.fullmatch(r"[0-9]{1,9}", skip) else 0
        matches = dead_letters.search(files, text, start)
        return self._page(
            "dead_letters.html", q=text, skip=start, size=dead_letters.PAGE_SIZE, matches=matches
        )

    def _page(self, name: str, **values: Any) -> Answer:
        token = self._token if self._is_replayable and self._visit.viewer.may_replay(self._run.job) else None
        return self._pages.page(name, **self._place, token=token, **values)

    @property
    def _is_replayable(self) -> bool:
        return self._run.state in (RunState.PUBLISHED, RunState.FAILED) and (
            self._run.dead_letters > 0 or self._run.stage is Stage.FETCH
        )

    @property
    def _token(self) -> str:
        """Another site cannot know it, and it lapses as soon as the run changes."""
        signed = f"replay\n{self._visit.viewer.id}\n{self._run.job}\n{self._run.run}\n{self._run.updated}"
        return hmac.new(self._pages.secret.encode(), signed.encode(), "sha256").hexdigest()

    def _replay(self) -> Answer:
        run, viewer = self._run, self._visit.viewer

        def say(status: int, heading: str, text: str) -> Answer:
            return self._pages.message(status, heading, text, **self._place)

        if not viewer.may_replay(run.job):
            return say(403, "Not replayed", "A replay needs the permission to trigger this job's DAG.")
        if not hmac.compare_digest(self._visit.fields.get("token", "").encode(), self._token.encode()):
            return say(
                403, "Not replayed", "The run has changed since that form was shown. Open the run again."
            )
        # The id stands for the run as it now is, so that a double click pays once.
        run_id = f"replay__{run.run}__{digest(run.updated)[:8]}"
        is_new = viewer.trigger(run.job, run_id, {"date": run.date.isoformat(), "replay": True})
        text = f"DAG run `{run_id}` fetches the dead letters again, and then publishes if the checks pass."
        if self._pages.jobs[run.job] == "paused":
            text += " The DAG is paused, so it waits until you unpause it."
        return say(200, "Replay requested" if is_new else "Replay already requested", text)
