"""`run`: starts or resumes a run, or a range of them."""

from __future__ import annotations

from metered_fetch.actions.run import Pipeline, interrupted_run, refuse_future
from metered_fetch.cli.console import Console, iso, note
from metered_fetch.cli.lookup import logical_date
from metered_fetch.cli.outcome import opened, run_each, run_one
from metered_fetch.runs.ranges import range_dates


def run(console: Console, name: str, date: str | None, *, full: bool) -> None:
    with opened(name) as (job, deployment):
        if date is None and (unfinished := interrupted_run(job, deployment, full=full)):
            date = iso(unfinished.logical_date)
            note(f"Resuming the run of {date}.")
        wanted = deployment.run(job, logical_date(job, deployment, date), full=full)
        refuse_future(wanted)
        run_one(console, wanted, deployment, Pipeline.run_all)


def run_range(console: Console, name: str, start: str, end: str | None) -> None:
    with opened(name) as (job, deployment):
        run_each(
            console, job, deployment, range_dates(job, deployment.files(job), start, end), Pipeline.run_all
        )
