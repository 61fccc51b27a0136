"""Rebuilds a run from its stored pages. It can send no request, as it never enters a stage that does."""

from __future__ import annotations

from metered_fetch.errors import Skip
from metered_fetch.runs.run import Run
from metered_fetch.stages.parse.stage import parse
from metered_fetch.stages.publish.stage import publish
from metered_fetch.stages.verify.stage import verify
from metered_fetch.store.files.documents import Summary


def reparse(run: Run) -> Summary:
    """Parse, verify and publish with the job as it now is. Raises Skip, changing nothing, if pages are lacking."""
    summary = Summary.load(run.files)
    if summary is None or not run.is_frozen:
        raise Skip("It has fetched no pages.")
    if summary.stage not in ("parse", "verify", "publish"):
        raise Skip(f"It has not finished fetching. To go on with it: metered-fetch run {run.date_option}")
    if summary.good and not run.files.log.pages.names():
        raise Skip("Its pages have been deleted (see keep_pages). Its records stay as they are.")
    for lane in range(run.job.fetch.workers):
        parse(run, lane)
    verify(run)
    return publish(run)
