"""Records as CSV and JSON Lines, exactly and in flat memory."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from typing import Any, TextIO

import pyarrow as pa

from metered_fetch.runs.view.spelling import LINE_ENDS, holds_json, json_text, plain
from metered_fetch.store.files.folder import to_rows

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_csv(records: pa.RecordBatchReader, file: TextIO) -> int:
    """Write a header and the records to a file opened with `newline=""`. Return how many there were."""
    writer, count = csv.writer(file), 0
    writer.writerow(map(_cell, records.schema.names))
    for row in _rows(records):
        writer.writerow(map(_cell, row))
        count += 1
    return count


def write_jsonl(records: pa.RecordBatchReader, file: TextIO) -> int:
    """Write one JSON object a line. Return how many there were."""
    keys, count = [json_text(name) for name in records.schema.names], 0
    writers = [_as_it_is if holds_json(field) else json_text for field in records.schema]
    for row in _rows(records):
        cells = zip(keys, writers, row, strict=True)
        members = ", ".join(f"{key}: {write(value)}" for key, write, value in cells)
        file.write(f"{{{members}}}\n")
        count += 1
    return count


def _rows(records: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    return (row for batch in records for row in to_rows(batch))


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else plain(value)
    # A spreadsheet would run such text as a formula, and some trim spaces first.
    return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _as_it_is(value: str | list[str] | None) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_it_is, value))}]"
    return "null" if value is None else value.translate(LINE_ENDS)
