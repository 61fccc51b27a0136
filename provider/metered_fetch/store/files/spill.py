"""Tables that wait in a temporary file, as millions of rows would not fit in memory."""

from __future__ import annotations

import io
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

SORTED_AT_ONCE = 250_000

_IN_MEMORY = 2**22
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class Spill:
    """Tables in the order that they were added, under any number of keys."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._places: dict[int, list[tuple[int, int]]] = {}
        weakref.finalize(self, self._file.close)

    def add(self, table: pa.Table, key: int = 0) -> None:
        if len(table):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema, options=_PACKED) as writer:
                writer.write_table(table)
            start = self._file.seek(0, io.SEEK_END)
            self._places.setdefault(key, []).append((start, self._file.write(sink.getvalue())))

    def tables(self, key: int = 0) -> Iterator[pa.Table]:
        for start, size in self._places.get(key, ()):
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(size), options=_ONE_THREAD).read_all()


def in_ranges(tables: Iterable[pa.Table], column: str, most_rows: int) -> Iterator[pa.Table]:
    """Regroup rows by rising ranges of a column of fingerprints. Within a range they keep their order."""
    ranges, spill = 1 + most_rows // SORTED_AT_ONCE, Spill()
    if ranges == 1:
        yield from joined(tables, SORTED_AT_ONCE)
        return
    for table in joined(tables, SORTED_AT_ONCE):
        keys = pc.divide(table[column].combine_chunks(), 2**63 // ranges + 1)
        by_key, start = table.take(pc.sort_indices(keys)), 0
        for key, size in sorted(
            (each["values"], each["counts"]) for each in pc.value_counts(keys).to_pylist()
        ):
            spill.add(by_key.slice(start, size), key)
            start += size
    for key in range(ranges):
        if parts := list(spill.tables(key)):
            yield pa.concat_tables(parts)


def sorted_by_fingerprint(table: pa.Table, column: str) -> pa.Table:
    """Arrow sorts a range of up to 4,096 by counting. Two such passes leave little to compare, in a fifth of the time."""
    values = table[column].combine_chunks()
    places = pc.sort_indices(pc.bit_wise_and(pc.shift_right(values, 39), 4095))
    for keys in (pc.shift_right(values, 51), values):
        places = places.take(pc.sort_indices(keys.take(places)))
    return table.take(places)


def joined(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Join small tables until each has at least this many rows, but for the last."""
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        held.append(table)
        size += len(table)
        if size >= rows:
            whole, held, size = pa.concat_tables(held), [], 0
            yield whole
    if size:
        yield pa.concat_tables(held)
