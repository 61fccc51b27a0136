"""Records as CSV and JSON Lines, exactly and in flat memory."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TextIO

import pyarrow as pa

from metered_fetch.job.fields import JSON_COLUMN
from metered_fetch.store.files.folder import to_rows

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_encode = json.JSONEncoder(ensure_ascii=False).encode
# JSON allows these bare, but many readers take them for the end of a line.
_LINE_ENDS = {ord(each): f"\\u{ord(each):04x}" for each in "\x85\u2028\u2029"}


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
    keys, count = [_json(name) for name in records.schema.names], 0
    writers = [_as_it_is if holds_json(field) else _json for field in records.schema]
    for row in _rows(records):
        cells = zip(keys, writers, row, strict=True)
        members = ", ".join(f"{key}: {write(value)}" for key, write, value in cells)
        file.write(f"{{{members}}}\n")
        count += 1
    return count


def holds_json(field: pa.Field) -> bool:
    return JSON_COLUMN.items() <= (field.metadata or {}).items()


def plain(value: object) -> str:
    """Spell a value of a record: decimals without the column's padding, times in ISO 8601, lists as JSON."""
    if isinstance(value, Decimal):
        # Not `normalize`, which rounds to 28 digits.
        digits = f"{value:f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bool):
        return "true" if value else "false"
    return _json(value) if isinstance(value, list) else str(value)


def _rows(records: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    return (row for batch in records for row in to_rows(batch))


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else plain(value)
    # A spreadsheet would run such text as a formula, and some trim spaces first.
    return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _json(value: object) -> str:
    if isinstance(value, str):
        return _encode(value) if value.isascii() else _encode(value).translate(_LINE_ENDS)
    if isinstance(value, list):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, date):
        return f'"{plain(value)}"'
    return "null" if value is None else plain(value)


def _as_it_is(value: str | list[str] | None) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_it_is, value))}]"
    return "null" if value is None else value.translate(_LINE_ENDS)
