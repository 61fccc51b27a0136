"""Keeps the entries that a run has no bearing on in a temporary file, as a view of millions would not fit in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.runs.columns import count_true
from metered_fetch.runs.view.entries import ENTRY, among
from metered_fetch.store.files.spill import Spill, joined

PART = 2**16
_PLACED = ENTRY.append(pa.field("place", pa.int64()))


class Untouched:
    """Sets aside the plain records that are of none of these pages and ids. The rest are `touched`."""

    def __init__(self, view: Iterable[pa.Table], pages: pa.ChunkedArray, ids: pa.ChunkedArray) -> None:
        # The touched wait in a file too: small buffers that outlive the large ones would fragment the heap.
        self._spill, touched, start = Spill(), Spill(), 0
        for part in joined(view, PART):
            marks = [
                part["left"],
                part["missing"],
                part["failed_since"].is_valid(),
                pc.invert(part["is_record"]),
            ]
            is_touched = reduce(pc.or_, marks, among(part["page"], pages))
            if count_true(is_touched) < len(part):
                is_touched = pc.or_(is_touched, among(part["id"], ids))
            part = part.append_column("place", pc.cumulative_sum(pa.repeat(1, len(part)), start))
            start += len(part)
            touched.add(part.filter(is_touched))
            self._spill.add(part.filter(pc.invert(is_touched)))
        self.touched = pa.concat_tables([_PLACED.empty_table(), *touched.tables()])
        """Each has its `place` in the view."""

    def with_entries(self, entries: pa.Table) -> Iterator[pa.Table]:
        """Yield the view with what became of the touched entries, in their order. New ones have no place, and go last."""
        for part in self._spill.tables():
            if count := count_true(pc.less(entries["place"], part["place"][-1])):
                part = pa.concat_tables([part, entries.slice(0, count)]).sort_by("place")
                entries = entries.slice(count)
            yield part.drop_columns("place")
        yield from joined(map(pa.table, entries.drop_columns("place").to_batches(PART)), PART)
