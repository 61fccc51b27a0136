"""The current view: each URL's latest records, for pages that are still there."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import pyarrow as pa

from metered_fetch.store.files.documents import Published
from metered_fetch.store.files.layout import RECORDS, JobFiles, moment_of
from metered_fetch.store.files.tables import read_history

_NEVER = math.inf


class CurrentView:
    """Reads the newest runs first, and only those that can hold a record that is still the latest.

    The job's history knows the live runs. Past runs stay out of it, so each of those is read.
    """

    def __init__(self, files: JobFiles, *, keep_unlisted: bool) -> None:
        self._files = files
        self._oldest: dict[str, float] = {}
        """By URL, the oldest run whose records may still be taken."""
        self._owed: dict[str, float] = {}
        """URLs whose last fetch failed, with the run of the record that stands in."""
        self._wanted: set[float] = set()
        for known in read_history(files):
            if known.state == "gone" or (known.state == "left" and not keep_unlisted):
                self._oldest[known.url] = _NEVER
            elif known.published is None:
                # It has had no good page since it was gone, or never had one.
                self._oldest[known.url] = known.tried
            elif known.state == "failed":
                self._owed[known.url] = known.published
            else:
                self._oldest[known.url] = known.published
                self._wanted.add(known.published)

    def batches(self, stamps: Sequence[str], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for stamp in sorted(stamps, reverse=True):
            moment = moment_of(stamp).timestamp()
            if (
                moment in self._wanted
                or moment <= max(self._owed.values(), default=0)
                or self._is_past(stamp)
            ):
                yield from self._take(stamp, moment, columns)

    def _is_past(self, stamp: str) -> bool:
        published = Published.load(self._files.run(stamp))
        return published is None or published.past

    def _take(self, stamp: str, moment: float, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        taken: set[str] = set()
        for batch in self._files.records(stamp).batches(RECORDS, list(dict.fromkeys(["url", *columns]))):
            urls = batch["url"].to_pylist()
            latest = [self._oldest.get(url, moment) <= moment for url in urls]
            taken.update(url for url, is_latest in zip(urls, latest, strict=True) if is_latest)
            yield batch.filter(pa.array(latest, pa.bool_()))
        # Only now, as the several records of one page may lie in different batches.
        for url in taken:
            self._oldest[url] = _NEVER
            self._owed.pop(url, None)
