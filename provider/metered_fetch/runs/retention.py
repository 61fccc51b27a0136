"""Deletes page bodies older than the job's `keep_pages`. Records and attempt rows always stay."""

from __future__ import annotations

import time

import pyarrow.compute as pc

from metered_fetch.store.files.attempts import segment_time
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import JobFiles, RunFiles

_MEMO = "pruned.json"


def prune_pages(files: JobFiles, keep_pages: float | None, *, sparing: str) -> None:
    if keep_pages is None:
        return
    cutoff = time.time() - keep_pages
    # Remembered, so that years of emptied runs are not listed again at every publish.
    emptied = set(files.history.read_json(_MEMO) or ())
    for stamp in set(files.run_stamps()) - emptied - {sparing}:
        summary = Summary.load(files.run(stamp))
        if summary is not None and not summary.state.has_ended:
            continue
        pages = files.run(stamp).log.pages
        names = pages.names()
        expired = [name for name in names if segment_time(name) < cutoff]
        for name in expired:
            pages.remove(name)
        if names and expired == names:
            emptied.add(stamp)
    files.history.write_json(_MEMO, sorted(emptied))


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
    return False
