"""Collects a lane's records. What the records of a page have in common is converted once."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from metered_fetch.store.files.folder import BATCH_BYTES, BATCH_ROWS, RowWriter, to_batch


class RecordWriter:
    def __init__(self, writer: RowWriter, schema: pa.Schema) -> None:
        self._writer, self._schema = writer, schema
        self._starts: list[Sequence[object]] = []
        self._values: list[Sequence[object]] = []
        self._start_of: list[int] = []
        self._bytes = 0

    def add(self, start: Sequence[object], values: Sequence[Sequence[object]], size: int) -> None:
        """Take a record for each of `values`, all with the same first columns. `size` is about their bytes."""
        self._start_of += [len(self._starts)] * len(values)
        self._starts.append(start)
        self._values += values
        self._bytes += size
        if max(len(self._values), len(self._starts)) >= BATCH_ROWS or self._bytes >= BATCH_BYTES // 4:
            self.flush()

    def flush(self) -> None:
        if self._values:
            fields, width = list(self._schema), len(self._starts[0])
            starts = to_batch(self._starts, pa.schema(fields[:width]))
            for at in range(0, len(self._values), BATCH_ROWS):
                shared = starts.take(pa.array(self._start_of[at : at + BATCH_ROWS], pa.int32()))
                own = to_batch(self._values[at : at + BATCH_ROWS], pa.schema(fields[width:]))
                self._writer.add_batch(
                    pa.RecordBatch.from_arrays([*shared.columns, *own.columns], schema=self._schema)
                )
        self._starts, self._values, self._start_of, self._bytes = [], [], [], 0
