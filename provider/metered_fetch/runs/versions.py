"""Opens a run's log for writing, so that each new body can be stored as a delta on its last version."""

from __future__ import annotations

import time
from functools import cache

import pyarrow.compute as pc

from metered_fetch.runs.run import Run
from metered_fetch.store.files.attempts import NOT_IN_PLAN, Attempt, AttemptLog
from metered_fetch.store.files.pages import address_of
from metered_fetch.traffic.queued_request import SITEMAP, STEP


def log_for_fetching(run: Run) -> AttemptLog:
    """The plan names a planned page's last version. Any other's is looked up in the last published run."""

    @cache
    def last_run(purpose: str) -> dict[int, str]:
        stamp = next((each for each in run.job_files.published_newest_first() if each != run.stamp), None)
        if stamp is None:
            return {}
        field = pc.field
        wanted = (field("purpose") == purpose) & (field("position") == NOT_IN_PLAN) & (field("status") < 300)
        rows = run.job_files.run(stamp).log.rows(wanted, only=["url", "purpose", "position", "status"])
        # By the URL's hash, as a crawl may have many. A wrong base would cost only space.
        return {hash(row.url): address_of(stamp, row.attempt_id) for row in rows}

    def find_earlier(row: Attempt) -> str | None:
        return last_run(row.purpose).get(hash(row.url)) if row.purpose in (SITEMAP, STEP) else None

    # Building on older pages would keep them from ever being deleted.
    oldest_base = 0.0 if run.job.keep_pages is None else time.time() - run.job.keep_pages
    return AttemptLog(run.files.folder, oldest_base=oldest_base, find_earlier=find_earlier)
