"""A folder on a local disk or an object store, whose files appear whole or not at all."""

from __future__ import annotations

import copy
import json
import os
import posixpath
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from metered_fetch.errors import SetupError
from metered_fetch.store.files.migrations import require_readable, row_steps, version_of
from metered_fetch.store.files.object_store_errors import may_pass, refusal
from metered_fetch.store.files.rows import R, conform, decode, schema_of
from metered_fetch.store.outages import OUTAGE_TIMEOUT, retrying_outages

T = TypeVar("T")

BATCH_ROWS = 8192
# For rows that never become Python objects: enough for most row groups to come whole.
GROUP_ROWS = 2**17
# Rows may be wide, so what is held at a time is bounded in bytes too.
BATCH_BYTES = 8 * 2**20
_MOST_UNPACKED_ROWS = 256
REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class Folder:
    fs: AbstractFileSystem
    path: str
    outage_timeout: float = OUTAGE_TIMEOUT

    @classmethod
    def local(cls, path: str | os.PathLike[str]) -> Folder:
        return cls(LocalFileSystem(), os.path.abspath(os.path.expanduser(path)))

    @classmethod
    def remote(cls, fs: AbstractFileSystem, path: str) -> Folder:
        # Airflow hands a forked task its parent's filesystem, whose event loop did not come along.
        if getattr(fs, "_pid", os.getpid()) != os.getpid():
            fs = copy.copy(fs)
        # Other workers and threads write here too, so a remembered listing is never to be trusted.
        fs.dircache.use_listings_cache = False
        fs.dircache.clear()
        # Or s3fs asks for the size before each read, and reads a large file in parts that a writer can come between.
        if hasattr(fs, "max_concurrency"):
            fs.max_concurrency = 1
        return cls(fs, path.rstrip("/"))

    def __truediv__(self, name: str) -> Folder:
        return replace(self, path=self._at(name))

    def __str__(self) -> str:
        return self.path if self.is_local else str(self.fs.unstrip_protocol(self.path))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Folder:
        return replace(self, path=posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def each(self, action: Callable[[str], T], names: Iterable[str]) -> list[T]:
        """An object store is slow to answer, but answers many requests at once."""
        if self.is_local:
            return list(map(action, names))
        with ThreadPoolExecutor(REQUESTS_AT_ONCE, thread_name_prefix="metered-fetch-reads") as pool:
            return list(pool.map(action, names))

    def names(self) -> list[str]:
        """Return the sorted names of what is in the folder; none if it does not exist."""
        try:
            paths = self._call(lambda: self.fs.ls(self.path, detail=False))
        except (FileNotFoundError, NotADirectoryError):
            return []
        names = (posixpath.basename(path.rstrip("/")) for path in paths if path.rstrip("/") != self.path)
        return sorted(name for name in names if not name.startswith("."))

    def versions(self) -> dict[str, str]:
        """Return the path of each file below the folder, with a text that changes when the file is replaced."""
        found = self._call(lambda: self.fs.find(self.path, detail=True))
        return {posixpath.relpath(path, self.path): repr(about) for path, about in found.items()}

    def exists(self, name: str) -> bool:
        return bool(self._call(lambda: self.fs.exists(self._at(name))))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._call(lambda: self.fs.rm_file(self._at(name)))

    def read_bytes(self, name: str) -> bytes:
        data: bytes = self._call(lambda: self.fs.cat_file(self._at(name)))
        return data

    def read_json(self, name: str) -> Any:
        """Return the file's value, or None if there is no such file."""
        try:
            return json.loads(self.read_bytes(name))
        except FileNotFoundError:
            return None
        except json.JSONDecodeError as error:
            raise SetupError(
                f"{self}/{name} is damaged ({error}). Restore it, or delete it and run again."
            ) from None

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as draft:
            draft.write_text(text, encoding="utf-8")

    def write_json(self, name: str, value: object) -> None:
        self.write_text(name, json.dumps(value, indent=1))

    def parquet(self, name: str) -> pq.ParquetFile:
        if self.is_local:
            return pq.ParquetFile(self._at(name), pre_buffer=False)
        # One request gives one version of the file, and on disk it may be larger than memory.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            copied = os.path.join(home, "file.parquet")
            self._call(lambda: self.fs.get_file(self._at(name), copied))
            return pq.ParquetFile(copied, pre_buffer=False)

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        return self.parquet(name).read(columns, use_threads=False)

    def batches(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Open the file now, and read it bit by bit."""
        return batches_of(self.parquet(name), columns)

    def rows(self, name: str, row_type: type[R]) -> Iterator[R]:
        """Yield a file's rows as today's row type, whichever release wrote it."""
        return (row for batch in self.row_batches(name, row_type) for row in decode(batch, row_type))

    def row_batches(
        self,
        name: str,
        row_type: type[NamedTuple],
        columns: Sequence[str] | None = None,
        most_rows: int = BATCH_ROWS,
        groups: Sequence[int] = (),
    ) -> Iterator[pa.RecordBatch]:
        """As `rows`, in Arrow batches of these columns. The file is opened now."""
        file, wanted = self.parquet(name), columns or row_type._fields
        version = version_of(file.schema_arrow)
        require_readable(version, f"{self}/{name}")
        steps = row_steps(row_type, version)
        return (
            conform(reduce(lambda batch, step: step(batch), steps, stored), row_type, wanted)
            # A step may read any column.
            for stored in batches_of(file, None if steps else columns, groups, most_rows)
        )

    def row_table(
        self, name: str, row_type: type[NamedTuple], columns: Sequence[str] | None = None
    ) -> pa.Table:
        """As `row_batches`, all at once."""
        schema = pa.schema(map(schema_of(row_type).field, columns or row_type._fields))
        return pa.Table.from_batches(self.row_batches(name, row_type, columns, GROUP_ROWS), schema)

    def write_table(self, name: str, table: pa.Table, compression: str = "zstd", **options: object) -> None:
        with self.writing(name) as draft:
            pq.write_table(table, draft, compression=compression, **options)

    @contextmanager
    def row_writer(
        self, name: str, schema: pa.Schema, *, drafts: Folder | None = None, varied: Sequence[str] = ()
    ) -> Iterator[RowWriter]:
        """The `varied` columns seldom repeat a value, so a dictionary would only cost time and room.

        A file that has them is always read from end to end, and so needs no statistics.
        """
        others = [
            name + part for name in schema.names if name not in varied for part in ("", ".list.element")
        ]
        with (
            self.writing(name, drafts=drafts) as draft,
            pq.ParquetWriter(
                draft, schema, compression="zstd", use_dictionary=others, write_statistics=not varied
            ) as file,
        ):
            writer = RowWriter(file, schema)
            yield writer
            writer.flush()

    @contextmanager
    def writing(self, name: str, *, drafts: Folder | None = None) -> Iterator[Path]:
        """Yield a local path to write to, which then replaces `name` in one step.

        On a disk the draft must be on the same filesystem: beside its target, or in `drafts`.
        """
        target = self._at(name)
        home = (drafts or self).path if self.is_local else tempfile.gettempdir()
        os.makedirs(home, exist_ok=True)
        # An upload takes its content type from the draft's name.
        draft = Path(home, f".{uuid.uuid4().hex}{'.draft' if self.is_local else Path(name).suffix}")
        try:
            yield draft
            if self.is_local:
                with draft.open("rb") as written:
                    os.fsync(written.fileno())
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.replace(draft, target)
            else:
                self._call(lambda: self.fs.put_file(str(draft), target))
        finally:
            draft.unlink(missing_ok=True)

    def _at(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def _call(self, action: Callable[[], T]) -> T:
        if self.is_local:
            return action()
        what = f"The object store at {self}"
        try:
            return retrying_outages(action, what=what, seconds=self.outage_timeout, passing=may_pass)
        except Exception as error:
            if may_pass(error) or (explained := refusal(error, str(self))) is None:
                raise
            raise explained from error


def batches_of(
    file: pq.ParquetFile,
    columns: Sequence[str] | None,
    groups: Sequence[int] = (),
    most_rows: int = BATCH_ROWS,
) -> Iterator[pa.RecordBatch]:
    # Group by group, as the writer bounds their bytes. Format 1 did not, but its files state their sizes.
    for number in groups or range(file.num_row_groups):
        group = file.metadata.row_group(number)
        rows = min(most_rows, 1 + group.num_rows * 2 * BATCH_BYTES // max(group.total_byte_size, 1))
        yield from file.iter_batches(rows, [number], columns, use_threads=False)


class RowWriter:
    """Writes rows (tuples in the schema's order) or Arrow data to one Parquet file in flat memory."""

    def __init__(self, file: pq.ParquetWriter, schema: pa.Schema) -> None:
        self.count = 0
        self._file, self._schema = file, schema
        self._rows: list[Sequence[object]] = []
        self._batches: list[pa.RecordBatch] = []
        self._held_bytes = 0
        self._pack_at = 1

    def add(self, row: Sequence[object]) -> None:
        self._rows.append(row)
        self.count += 1
        if len(self._rows) >= self._pack_at:
            self._pack_rows()

    def add_batch(self, batch: pa.RecordBatch) -> None:
        self._pack_rows()
        self.count += batch.num_rows
        self._hold(batch)

    def flush(self) -> None:
        self._pack_rows()
        self._write()

    def _pack_rows(self) -> None:
        if self._rows:
            rows, self._rows = self._rows, []
            batch = to_batch(rows, self._schema)
            # Measuring each row would slow the narrow ones, so go by the width of the last few.
            fitting = 1 + len(rows) * BATCH_BYTES // 4 // max(batch.nbytes, 1)
            self._pack_at = min(fitting, 4 * self._pack_at, _MOST_UNPACKED_ROWS)
            self._hold(batch)

    def _hold(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._held_bytes += batch.nbytes
        if self._held_bytes >= BATCH_BYTES:
            self._write()

    def _write(self) -> None:
        if self._batches:
            self._file.write_table(pa.Table.from_batches(self._batches, self._schema))
            self._batches, self._held_bytes = [], 0


def to_batch(rows: Sequence[Sequence[object]], schema: pa.Schema) -> pa.RecordBatch:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    arrays = [pa.array(column, field.type) for column, field in zip(columns, schema, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def to_rows(batch: pa.RecordBatch | pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in batch.columns), strict=True)
