"""Deletes page bodies older than the job's `keep_pages`. Records and attempt rows always stay."""

from __future__ import annotations

import time

from metered_fetch.runs.run import Run
from metered_fetch.store.files.attempts import segment_time
from metered_fetch.store.files.documents import Summary

_MEMO = "pruned.json"


def prune_pages(run: Run) -> None:
    if run.job.keep_pages is None:
        return
    files, cutoff = run.job_files, time.time() - run.job.keep_pages
    # Remembered, so that years of emptied runs are not listed again at every publish.
    emptied = set(files.history.read_json(_MEMO) or ())
    for stamp in set(files.run_stamps()) - emptied - {run.stamp}:
        summary = Summary.load(files.run(stamp))
        if summary is not None and summary.state in ("running", "waiting", "interrupted"):
            continue
        pages = files.run(stamp).log.pages
        names = pages.names()
        expired = [name for name in names if segment_time(name) < cutoff]
        for name in expired:
            pages.remove(name)
        if names and expired == names:
            emptied.add(stamp)
    files.history.write_json(_MEMO, sorted(emptied))
