"""Finds out whether a site that was asked for a past date gave the pages of another."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.checks import RUN_CHECKS_FROM
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.pages import Known
from metered_fetch.policy.reasons import Check
from metered_fetch.runs.dates import spelled
from metered_fetch.runs.run import Run
from metered_fetch.runs.shown import read_shown
from metered_fetch.store.files.documents import Plan, Published
from metered_fetch.store.files.layout import moment_of
from metered_fetch.store.files.tables import KNOWN, VERIFIED_FILE

# Such a site shows what it shows today, so a copy is among the runs fetched last: the newest, or the same backfill's.
_NEAREST = 8
_NEWEST = 2


def copy_of_another_date(run: Run, plan: Plan) -> Finding | None:
    if not (plan.coverage == "dated" and run.carries_date):
        return None
    own = _pages(run.files.folder.row_batches(VERIFIED_FILE, Known))
    if len(own) < RUN_CHECKS_FROM:
        return None
    # Where the fields take only a few values, two dates can have the same ones by chance.
    keys = (
        ["content"]
        if pc.count_distinct(own["content"]).as_py() >= RUN_CHECKS_FROM / 2
        else ["content", "bytes"]
    )
    others = [stamp for stamp in run.job_files.published_stamps() if stamp != run.stamp]
    nearest = sorted(others, key=lambda stamp: abs(moment_of(stamp) - run.logical_date))[:_NEAREST]
    for stamp in dict.fromkeys([*nearest, *others[-_NEWEST:]]):
        files = run.job_files.run(stamp)
        theirs, published = _pages(read_shown(files)), Published.load(files)
        same = len(own.join(theirs.select(keys), keys, join_type="left semi", use_threads=False))
        # A page that failed on that date must not hide that all the others are copies.
        if same >= max(RUN_CHECKS_FROM, len(own) - (published.dead_letters if published else 0)):
            actual = f"the same {same:,} pages as for {spelled(moment_of(stamp))}"
            return Finding(Check.DATE_IGNORED, "other pages for another date", actual)
    return None


def _pages(shown: Iterable[pa.RecordBatch]) -> pa.Table:
    is_telling = pc.field("published").is_valid() & (pc.field("records") > 0)
    parts = [KNOWN.empty_table(), *map(pa.table, shown)]
    return pa.concat_tables(part.filter(is_telling).select(["content", "bytes"]) for part in parts)
