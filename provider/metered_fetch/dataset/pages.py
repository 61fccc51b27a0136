"""Finds stored pages by their attempts, in any order, without reading a run's whole log for each."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache

from metered_fetch.policy.envelope import Envelope
from metered_fetch.store.files.attempts import Attempt, AttemptLog
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import JobFiles
from metered_fetch.store.files.pages import PageReader, address_of
from metered_fetch.store.files.rows import decode

_KEPT_BYTES = 64 * 2**20
_OF_A_PAGE = [
    "attempt_id", "url", "status", "final_url", "content_type", "region_used", "encoding", "exit", "headers",
    "bytes",
]  # fmt: skip

_Places = dict[str, dict[str, list[int]]]
"""For each segment, the files and their row groups that have its rows."""


class PageFinder:
    def __init__(self, files: JobFiles) -> None:
        self._files = files
        self._bodies: PageReader | None = None
        self._places: dict[str, _Places] = {}
        self._segments: LRUCache[tuple[str, str], pa.Table] = LRUCache(
            _KEPT_BYTES, getsizeof=lambda rows: min(rows.nbytes, _KEPT_BYTES)
        )

    def page(self, stamp: str, attempt_id: str) -> Envelope | None:
        """Return None if the attempt was not answered. Raises FileNotFoundError if its body has been deleted."""
        rows = self._rows(stamp, attempt_id.rpartition(":")[0])
        if rows is None or (at := pc.index(rows["attempt_id"], attempt_id).as_py()) < 0:
            return None
        attempt = next(decode(rows.slice(at, 1), Attempt))
        if attempt.status is None:
            return None
        self._bodies = self._bodies or PageReader(self._files.run(stamp).log.page_files)
        return attempt.envelope(self._bodies.body(address_of(stamp, attempt_id)) if attempt.bytes else b"")

    def _rows(self, stamp: str, segment: str) -> pa.Table | None:
        if (stamp, segment) not in self._segments:
            log = self._files.run(stamp).log
            # The run may have gone on, or merged its files, since they were last looked at.
            if (rows := _read(log.attempts, segment, self._places.get(stamp, {}))) is None:
                self._places[stamp] = _places_in(log)
                if (rows := _read(log.attempts, segment, self._places[stamp])) is None:
                    return None
            self._segments[stamp, segment] = rows
        return self._segments[stamp, segment]


def _places_in(log: AttemptLog) -> _Places:
    places: _Places = defaultdict(lambda: defaultdict(list))
    for name in log.file_names():
        with suppress(FileNotFoundError):
            file = log.attempts.parquet(name)
            for group in range(file.num_row_groups):
                ids = file.read_row_group(group, ["attempt_id"], use_threads=False)[0]
                segments = pc.list_element(pc.split_pattern(ids, ":", max_splits=1, reverse=True), 0)
                for segment in pc.unique(segments).to_pylist():
                    places[segment][name].append(group)
    return places


def _read(folder: Folder, segment: str, places: _Places) -> pa.Table | None:
    """Any one file that has a segment has all of it."""
    for name, groups in places.get(segment, {}).items():
        with suppress(FileNotFoundError):
            rows = pa.Table.from_batches(folder.row_batches(name, Attempt, _OF_A_PAGE, groups=groups))
            return rows.filter(pc.starts_with(rows["attempt_id"], f"{segment}:"))
    return None
