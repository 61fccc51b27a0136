"""The current view: each URL's last good records, for pages that are still there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.runs.history import IS_CURRENT, History
from metered_fetch.store.files.folder import batches_of
from metered_fetch.store.files.layout import RECORDS, JobFiles, moment_of


class CurrentView:
    """The job's history names the run that holds each page's records, and only those runs are read."""

    def __init__(self, files: JobFiles, *, keep_unlisted: bool) -> None:
        self._files = files
        wanted = pc.field("published").is_valid() if keep_unlisted else IS_CURRENT
        pages = History(files).select(wanted, ["url", "published"]).sort_by("published")
        self._urls: dict[float, pa.ChunkedArray] = {}
        start = 0
        for run in pc.value_counts(pages["published"]).to_pylist():
            self._urls[run["values"]] = pages["url"].slice(start, run["counts"])
            start += run["counts"]

    def batches(self, stamps: Sequence[str], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for stamp in sorted(stamps, reverse=True):
            if (urls := self._urls.get(moment_of(stamp).timestamp())) is None:
                continue
            # One open file for both passes, as the run may be published again meanwhile.
            file = self._files.records(stamp).parquet(RECORDS)
            is_current, start = (
                pc.is_in(file.read(["url"], use_threads=False)["url"], urls).combine_chunks(),
                0,
            )
            for batch in batches_of(file, list(dict.fromkeys(["url", *columns]))):
                yield batch.filter(is_current.slice(start, len(batch)))
                start += len(batch)
