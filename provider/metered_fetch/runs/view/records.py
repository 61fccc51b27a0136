"""One run's published records, opened once: as entries of a view, and by their row numbers."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.runs.view.entries import ENTRY, Entry
from metered_fetch.runs.view.identity import Identity
from metered_fetch.runs.view.spelling import plain_column
from metered_fetch.sources.url_columns import fingerprints
from metered_fetch.store.files.folder import BATCH_BYTES, BATCH_ROWS, batches_of
from metered_fetch.store.files.layout import RECORDS, JobFiles, RunFiles, moment_of

REPEATS_FILE = "repeats.parquet"
REVISION_KEY = "metered_fetch.revision"
"""Where the file's metadata says which of the job's publishes wrote it."""


class Records:
    def __init__(self, files: JobFiles, stamp: str) -> None:
        self._file = files.records(stamp).parquet(RECORDS)
        self._moment = int(moment_of(stamp).timestamp())
        self.schema = self._file.schema_arrow
        self.revision = int((self.schema.metadata or {}).get(REVISION_KEY.encode(), 0))
        self._groups = [self._file.metadata.row_group(each) for each in range(self._file.num_row_groups)]

    @cached_property
    def row_bytes(self) -> int:
        stated = (group.total_byte_size // max(group.num_rows, 1) for group in self._groups)
        # Repeated values take no room in the file, but the writer ends a group by its size in memory.
        implied = (BATCH_BYTES // max(group.num_rows, 1) for group in self._groups[:-1])
        return 1 + max([0, *stated, *implied])

    def entries(self, identity: Identity, *, is_dated: bool = False) -> pa.Table:
        """`is_dated`: every run asks at the same URLs, each for its own date."""
        compared = sorted(identity.compared(self.schema.names))
        # A run from before the key's fields were added goes by its URLs.
        key = identity.key if set(identity.key) <= set(self.schema.names) else []
        parts, start = [], 0
        for batch in batches_of(self._file, list(dict.fromkeys(["url", *key, *compared]))):
            size, page = len(batch), fingerprints(batch["url"])
            has_key, ids = pa.repeat(False, size), pa.nulls(size, pa.int64()) if identity.has_lists else page
            if key:
                text = _joined(batch, key)
                has_key = pc.not_equal(text, _joined(batch, []))
                ids = pc.if_else(has_key, fingerprints(text), ids)
            own = {
                "id": ids,
                "page": page,
                "digest": pc.bit_wise_xor(fingerprints(_joined(batch, compared)), pc.coalesce(ids, page)),
                "row": pa.array(range(start, start + size), pa.int64()),
                "stays": pc.and_(has_key, is_dated),
            }
            same = Entry._field_defaults | {"run": self._moment}
            columns = [
                own[field.name]
                if field.name in own
                else pa.repeat(pa.scalar(same[field.name], field.type), size)
                for field in ENTRY
            ]
            parts.append(pa.RecordBatch.from_arrays(columns, schema=ENTRY))
            start += size
        entries = pa.Table.from_batches(parts, ENTRY)
        return _one_for_each_key(entries) if key else entries

    def rows(self, numbers: pa.ChunkedArray, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield these rows, which must be in order, with those of the columns that the run has."""
        wanted, start = numbers.combine_chunks(), 0
        columns = [name for name in dict.fromkeys(columns) if name in self.schema.names]
        size = min(BATCH_ROWS, 1 + 2 * BATCH_BYTES // self.row_bytes)

        def within(first: int, count: int) -> pa.Array:
            ends = (bisect_left(wanted, end, key=lambda each: each.as_py()) for end in (first, first + count))
            return pc.subtract(wanted[slice(*ends)], first)

        for number, group in enumerate(self._groups):
            if len(within(start, group.num_rows)):
                at = start
                for batch in self._file.iter_batches(size, [number], columns, use_threads=False):
                    if len(some := within(at, len(batch))):
                        yield batch if len(some) == len(batch) else batch.take(some)
                    at += len(batch)
            start += group.num_rows


def read_repeats(files: RunFiles, key: Sequence[str]) -> pa.Table:
    """Return the `id` and `page` of each row that was left out because another page has its key."""
    parts = [ENTRY.empty_table().select(["id", "page"])]
    for batch in files.folder.batches(REPEATS_FILE) if files.folder.exists(REPEATS_FILE) else ():
        if set(key) <= set(batch.schema.names):
            columns = [fingerprints(_joined(batch, key)), fingerprints(batch["url"])]
            parts.append(pa.table(columns, schema=parts[0].schema))
    return pa.concat_tables(parts)


def _joined(batch: pa.RecordBatch, names: Sequence[str]) -> pa.Array:
    """A null counts as no column at all, so that a field which is added but empty changes nothing."""
    parts = (
        pc.binary_join_element_wise(f"\x1e{name}", plain_column(batch[name]), "\x1f").fill_null("")
        for name in names
    )
    return pc.binary_join_element_wise(pa.repeat("\x1d", len(batch)), *parts, "")


def _one_for_each_key(entries: pa.Table) -> pa.Table:
    """A run that was published before the job had its key may repeat one."""
    ids = entries["id"].combine_chunks()
    in_order = ids.take(order := pc.sort_indices(ids))
    repeats = order[1:].filter(pc.equal(in_order[1:], in_order[:-1])).cast(pa.int64())
    return (
        entries.filter(~pc.field("row").isin(repeats) | (pc.field("id") == pc.field("page")))
        if len(repeats)
        else entries
    )
