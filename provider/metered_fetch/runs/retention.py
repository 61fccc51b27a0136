"""Deletes page bodies older than the job's `keep_pages`. Records and attempt rows always stay."""

from __future__ import annotations

import string
import time

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.sources import DATED, UNKNOWN
from metered_fetch.runs.history import IS_CURRENT, History
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Fetching, Summary
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.pages import begun_at
from metered_fetch.store.files.pruning import delete_segments, has_lost_bases

_MEMO = "pruned.json"


def prune_pages(run: Run) -> None:
    if run.job.keep_pages is None:
        return
    files, cutoff = run.job_files, time.time() - run.job.keep_pages
    # Remembered, so that years of emptied runs are not listed again at every publish.
    emptied, current = set(files.history.read_json(_MEMO) or ()), _current_segments(run)
    pages = run.files.log.page_files
    stamps = (each for each in set(files.run_stamps()) - emptied - {run.stamp} if _is_over(files.run(each)))
    segments = {stamp: pages.segments(stamp) for stamp in stamps}
    expired = (each for some in segments.values() for each in some if begun_at(each) < cutoff)
    deleted = delete_segments(
        pages, (each for each in expired if each.partition("/")[2] not in current), emptied=emptied
    )
    emptied.update(stamp for stamp, some in segments.items() if some and deleted.issuperset(some))
    files.history.write_json(_MEMO, sorted(emptied))


def _is_over(files: RunFiles) -> bool:
    """A run that has paid for pages and not published them can still be resumed, replayed or accepted."""
    summary = Summary.load(files)
    if summary is not None and not summary.state.has_ended:
        return False
    return files.is_published or Fetching.load(files) is None


def _current_segments(run: Run) -> set[str]:
    """Return the segments that hold a page of the current view, but for those that no run will list again."""
    unlisted = [DATED] if run.job.extract.is_incremental and not run.carries_date else [DATED, UNKNOWN]
    is_kept = IS_CURRENT & ~pc.field("source").isin(unlisted)
    segments: set[str] = set()
    for batch in History(run.job_files).pages(["published", "left", "source", "attempt_id"]):
        names = pc.utf8_rtrim(pa.table(batch).filter(is_kept)["attempt_id"].drop_null(), string.digits)
        segments.update(name.removesuffix(":") for name in pc.unique(names).to_pylist())
    return segments


def has_lost_pages(files: RunFiles) -> bool:
    """Say whether a published run lacks any page that it was made from."""
    if not files.is_published:
        return False
    stored = {name.removesuffix(".parquet") for name in files.log.pages.names()}
    for batch in files.log.batches(["attempt_id", "bytes"]):
        with_body = batch["attempt_id"].filter(pc.greater(batch["bytes"], 0))
        segments = pc.unique(pc.list_element(pc.split_pattern(with_body, ":"), 0))
        if not stored.issuperset(segments.to_pylist()):
            return True
    return has_lost_bases(files.log.page_files, files.stamp)
