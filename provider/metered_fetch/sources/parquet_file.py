"""A list of URLs or values in a Parquet file, such as the records that another job published."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from metered_fetch.errors import JobError
from metered_fetch.job.model import RECORD_COLUMNS
from metered_fetch.job.sections import UrlFile
from metered_fetch.policy.urls import normalise, trim
from metered_fetch.sources.entry import Entry, Invalid
from metered_fetch.sources.table import SAMPLE_ROWS, Row, column_names, find_url_column, looks_like_url

# Few, as the rows may hold whole articles.
_BATCH_ROWS = 256


def read_parquet_urls(stream: BinaryIO, spec: UrlFile) -> Iterator[Entry | Invalid]:
    """Every URL in the column, with its row's other columns as text. A null gives none, and a list several."""
    labels = _open(stream, spec).schema_arrow.names
    firsts = (
        [_text(each[0] if each and isinstance(each, list) else each) for each in row]
        for row in islice(_values(stream, spec), SAMPLE_ROWS)
    )
    at = find_url_column(spec.path, Row(0, labels), [Row(0, cells) for cells in firsts], spec.column)
    # In records, the URLs are a site's word.
    is_records, dropped = _is_records(labels), _dropped(labels)
    others = column_names(
        labels, [each for each, name in enumerate(labels) if each != at and name not in dropped]
    )
    for number, row in enumerate(_values(stream, spec), 1):
        carried = {name: _text(row[each]) for each, name in others.items()} or None
        found_on = row[labels.index("url")] if is_records else None
        for text in filter(None, map(_text, row[at] if isinstance(row[at], list) else [row[at]])):
            if looks_like_url(text := trim(text)) and (url := normalise(text)):
                yield Entry(url, None, carried, found_on)
            elif is_records:
                yield Invalid(text)
            else:
                raise JobError(
                    f"{spec.path}, row {number}: {text[:100]!r} is not a URL that can be fetched. "
                    "Write it in full, from https:// or http:// on, or make it null."
                )


class ParquetValues:
    """Each row's columns as text, for a step's `for_each`."""

    def __init__(self, stream: BinaryIO, spec: UrlFile) -> None:
        self._stream, self._spec = stream, spec
        labels = _open(stream, spec).schema_arrow.names
        if len(set(labels)) < len(labels):
            raise JobError(f"{spec.path}: two columns have the same name. Rename one.")
        dropped = _dropped(labels)
        self.columns = {name: at for at, name in enumerate(labels) if name and name not in dropped}

    def rows(self) -> Iterator[dict[str, str | None]]:
        for row in _values(self._stream, self._spec):
            # pandas writes NaN for a missing number.
            cells = [None if isinstance(each, float) and math.isnan(each) else each for each in row]
            yield {name: _text(cells[at]) or None for name, at in self.columns.items()}


def _is_records(labels: list[str]) -> bool:
    return {"url", "logical_date", "attempt_id"} <= set(labels)


def _dropped(labels: list[str]) -> set[str]:
    """Most of the fixed columns of records differ in every run."""
    return set(RECORD_COLUMNS) - {"url"} if _is_records(labels) else set()


def _open(stream: BinaryIO, spec: UrlFile) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(stream, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(spec, error) from None


def _values(stream: BinaryIO, spec: UrlFile) -> Iterator[tuple[Any, ...]]:
    try:
        file = _open(stream, spec)
        # pyarrow 18 refuses to iterate over a file with no row group.
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False) if file.num_row_groups else ():
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _damaged(spec, error) from None


def _damaged(spec: UrlFile, error: Exception) -> JobError:
    return JobError(f"{spec.path} cannot be read as Parquet ({error}). Write it again.")


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, Decimal):
        return f"{value:f}"
    return to_json(value, bytes_mode="base64", serialize_unknown=True).decode().strip('"')
