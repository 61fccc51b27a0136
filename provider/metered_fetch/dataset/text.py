"""Records as CSV and JSON Lines, exactly and in flat memory."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator
from typing import Any, TextIO

import pyarrow as pa

from metered_fetch.runs.view.spelling import LINE_ENDS, holds_json, json_text, plain

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def write_csv(records: pa.RecordBatchReader, file: TextIO) -> int:
    """Write a header and the records to a file opened with `newline=""`. Return how many there were."""
    return sum(writing_csv(records, file))


def writing_csv(records: pa.RecordBatchReader, file: TextIO) -> Iterator[int]:
    """As `write_csv`, yielding the size of each batch once it is written."""
    writer = csv.writer(file)
    writer.writerow(map(_cell, records.schema.names))
    for batch in records:
        writer.writerows(zip(*(_spelled(column, _cell) for column in batch.columns), strict=True))
        yield len(batch)


def write_jsonl(records: pa.RecordBatchReader, file: TextIO) -> int:
    """Write one JSON object a line. Return how many there were."""
    members, count = [_member(field) for field in records.schema], 0
    for batch in records:
        rows = zip(*map(_spelled, batch.columns, members), strict=True)
        file.writelines(f"{{{', '.join(row)}}}\n" for row in rows)
        count += len(batch)
    return count


def _member(field: pa.Field) -> Callable[[Any], str]:
    key, write = json_text(field.name), _as_it_is if holds_json(field) else json_text
    return lambda value: f"{key}: {write(value)}"


def _spelled(column: pa.Array, spell: Callable[[Any], str]) -> list[str]:
    """Spell each distinct value once, as the records of a page or a run share many."""
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return list(map(spell, column.to_pylist()))
    encoded = column.dictionary_encode(null_encoding="encode")
    texts = list(map(spell, encoded.dictionary.to_pylist()))
    return list(map(texts.__getitem__, encoded.indices.to_pylist()))


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else plain(value)
    # A spreadsheet would run such text as a formula, and some trim spaces first.
    return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _as_it_is(value: str | list[str] | None) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_it_is, value))}]"
    return "null" if value is None else value.translate(LINE_ENDS)
