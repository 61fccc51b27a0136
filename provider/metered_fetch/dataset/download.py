"""Rows as the bytes of a CSV or Parquet file, a piece at a time."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from metered_fetch.dataset.text import writing_csv
from metered_fetch.store.files.folder import RowWriter

CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}


def writing_parquet(rows: pa.RecordBatchReader, sink: io.IOBase) -> Iterator[int]:
    """Yield the size of each batch once it is taken. The file is whole when this ends."""
    with pq.ParquetWriter(sink, rows.schema, compression="zstd") as file:
        writer = RowWriter(file, rows.schema)
        for batch in rows:
            writer.add_batch(batch)
            yield len(batch)
        writer.flush()


def pieces(rows: pa.RecordBatchReader, form: str) -> Iterator[bytes]:
    sink = _Pipe()
    if form == "csv":
        # Without the byte order mark, Excel takes UTF-8 for a legacy encoding.
        sink.write("\ufeff".encode())
        writing = writing_csv(rows, io.TextIOWrapper(sink, "utf-8", newline="", write_through=True))
    else:
        writing = writing_parquet(rows, sink)
    for _ in writing:
        if piece := sink.take():
            yield piece
    yield sink.take()


class _Pipe(io.RawIOBase):
    name = "download"

    def __init__(self) -> None:
        self._held = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held += data
        return len(data)

    def take(self) -> bytes:
        taken, self._held = bytes(self._held), bytearray()
        return taken
