"""The overview, and a job's page."""

from __future__ import annotations

import re

from metered_fetch.runs.liveness import as_they_are
from metered_fetch.store.state import run_queries
from metered_fetch.web import fill
from metered_fetch.web.calendar import Year
from metered_fetch.web.context import Context, JobContext
from metered_fetch.web.feeds import Overview
from metered_fetch.web.remedies import offers
from metered_fetch.web.visit import Answer

RUNS_LISTED = 30
RUNS_IN_A_DAY = 1440


def overview(context: Context) -> Answer:
    survey, refresh = _survey(context, *context.jobs)
    return context.page("overview.html", refresh=refresh, overview=survey, offers=offers)


def job(context: JobContext) -> Answer:
    survey, refresh = _survey(context, context.job)
    (feed,) = survey.feeds
    day = context.visit.fields.get("day", "")
    day = day if re.fullmatch(r"\d{4}-\d\d-\d\d", day, re.ASCII) else ""
    prefix, most = day.replace("-", ""), RUNS_IN_A_DAY if day else RUNS_LISTED
    runs = context.deployment.database.read(
        lambda transaction: run_queries.newest_runs(transaction, context.job, most, prefix=prefix)
    )
    year = Year.of(feed.health, context.deployment)
    return context.page(
        "job.html",
        refresh=refresh,
        feed=feed,
        days=year.days(),
        day=day,
        day_gaps=fill.on_day(context, year, prefix) if day else None,
        runs=as_they_are(runs, context.deployment),
        offers=offers,
    )


def _survey(context: Context, *jobs: str) -> tuple[Overview, int]:
    """Return how the jobs are doing, and in how many seconds to look again."""
    survey = Overview.of(context.deployment, {job: context.jobs[job] for job in jobs})
    return survey, 10 if any(feed.active for feed in survey.feeds) else 60
