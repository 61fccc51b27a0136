"""The size of a run that is known only once it has been fetched: what is sure, what is likely, and the bound."""

from __future__ import annotations

from typing import NamedTuple

from metered_fetch.runs.history import baseline
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Plan


class OpenSize(NamedTuple):
    """Of the last step, or of the crawl. Retries and logins come on top."""

    at_least: int
    at_most: int
    most_units: int
    bound: str
    last_run: str | None = None
    last_requests: int | None = None
    """All of that run's, with its earlier steps."""
    last_units: int | None = None


def open_size(run: Run, plan: Plan) -> OpenSize | None:
    """Return None where the plan's size is the run's."""
    discover = run.job.discover
    if discover.crawl:
        at_most, bound = discover.crawl.max_pages, "discover.crawl.max_pages"
    elif discover.steps and (paginate := discover.steps[-1].paginate):
        at_most, bound = plan.planned * paginate.max_pages, "paginate.max_pages"
    else:
        return None
    size = OpenSize(min(plan.planned, at_most), at_most, at_most * plan.units // max(plan.planned, 1), bound)
    for last in baseline(run.job_files):
        return size._replace(
            last_run=last.logical_date.isoformat(), last_requests=last.requests, last_units=last.units
        )
    return size
