"""`reparse`: rebuilds runs from their stored pages."""

from __future__ import annotations

from metered_fetch.actions.reparse import reparse
from metered_fetch.cli.console import Console
from metered_fetch.cli.lookup import logical_date
from metered_fetch.cli.outcome import opened, run_each, run_one
from metered_fetch.errors import MeteredFetchError
from metered_fetch.runs.ranges import existing_runs, read_range


def reparse_runs(console: Console, name: str, date: str | None, start: str | None, end: str | None) -> None:
    with opened(name, sends=False) as (job, deployment):
        if date is not None:
            run = deployment.run(job, logical_date(job, deployment, date))
            run.require_summary()
            run_one(console, run, deployment, reparse)
        elif dates := existing_runs(deployment.files(job), *read_range(job.timezone, start, end)):
            run_each(console, job, deployment, dates, reparse)
        else:
            raise MeteredFetchError(
                f"{job.id} has no run to parse again{' in that range' * bool(start or end)}."
            )
