"""Finds the page for a path. Every page of a job is reached through `_route`, which checks that it may be read."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping

from metered_fetch.errors import MeteredFetchError
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.liveness import as_they_are
from metered_fetch.store.state import run_queries
from metered_fetch.web import accept, changes, fill, job_pages, record, records, remedies, replay, run_pages
from metered_fetch.web.context import Context, JobContext, RunContext
from metered_fetch.web.visit import Answer, Visit

log = logging.getLogger(__name__)

# The method and the rest of the path, as a pattern. A page is given its context, and then the pattern's groups.
_Routes = Mapping[str, Callable[..., Answer]]
_DATA_ROUTES: _Routes = {
    "GET records": records.rows,
    r"GET records\.(csv|parquet)": records.download,
    "GET columns": records.columns,
}
_JOB_ROUTES: _Routes = {
    **_DATA_ROUTES,
    "GET record": record.history,
    "GET changes": changes.newest,
    "GET ": job_pages.job,
    "GET fill": fill.page,
    "POST fill": fill.request,
}
_RUN_ROUTES: _Routes = {
    **_DATA_ROUTES,
    "GET changes": changes.rows,
    r"GET changes\.(csv|parquet)": changes.download,
    "GET accept": accept.review,
    "POST accept": accept.request,
    "GET ": run_pages.run,
    r"GET report\.html": run_pages.report,
    "GET dead-letters": run_pages.letters,
    r"GET dead-letters/(\d{1,12})": run_pages.letter,
    "POST replay": replay.request,
    "POST resume": remedies.resume,
}
_PATH = re.compile(r"jobs/(?P<job>[^/]+)(?:/runs/(?P<stamp>\d{8}T\d{6}Z))?(?:/(?P<rest>.*))?", re.ASCII)


def respond(visit: Visit, deployment: Deployment, secret: str) -> Answer:
    """Answer a visit. `secret` signs forms, and is the same on every web server."""
    try:
        jobs = visit.viewer.jobs(deployment.database.read(run_queries.job_ids))
        return _route(Context(visit, deployment, secret, jobs))
    except MeteredFetchError as error:
        return Context(visit, deployment, secret, {}).message(503, "This page cannot be shown", str(error))


def _route(context: Context) -> Answer:
    if (context.visit.method, context.visit.path) == ("GET", ""):
        return job_pages.overview(context)
    match = _PATH.fullmatch(context.visit.path)
    # A job that the viewer may not read looks the same as one that does not exist.
    if match is None or (job := match["job"]) not in context.jobs:
        return context.missing()
    rest = match["rest"] or ""
    if match["stamp"] is None:
        return _dispatch(_JOB_ROUTES, JobContext(**vars(context), job=job), rest)
    rows = context.deployment.database.read(
        lambda transaction: run_queries.newest_runs(transaction, job, 1, prefix=match["stamp"])
    )
    if not rows:
        return context.missing()
    here = RunContext(**vars(context), job=job, run=as_they_are(rows, context.deployment)[0])
    try:
        return _dispatch(_RUN_ROUTES, here, rest)
    except (OSError, MeteredFetchError) as error:
        if context.visit.method == "POST":
            raise
        log.warning("Could not read the files of run %s of %s: %s", here.run.run, job, error)
        return run_pages.unread(here)


def _dispatch(routes: _Routes, context: JobContext, rest: str) -> Answer:
    for pattern, page in routes.items():
        if match := re.fullmatch(pattern, f"{context.visit.method} {rest}", re.ASCII):
            return page(context, *match.groups())
    return context.missing()
