"""Finds rows among any number of them, and keeps one page."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.runs.view.spelling import plain_column
from metered_fetch.store.files.folder import BATCH_BYTES

_PART_OF_NUMBER = re.compile(r"[-0-9.]+")
_PART_OF_TIME = re.compile(r"[-0-9.:TZ]+", re.IGNORECASE)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def has_value(values: pa.Array) -> pa.Array:
    """As the checks count a field's fill: an empty list is no value."""
    if pa.types.is_list(values.type):
        return pc.greater(pc.list_value_length(values), 0).fill_null(False)
    return values.is_valid()


def containing(batch: pa.RecordBatch, text: str, columns: Sequence[str]) -> pa.Array:
    """Say which rows have the text in one of the columns, in any case, with values spelled as in exports."""
    return reduce(pc.or_, (_contains(batch[name], text) for name in columns))


def _contains(values: pa.Array, text: str) -> pa.Array:
    kind = values.type
    if pa.types.is_list(kind):
        rows = pc.list_parent_indices(values).filter(_contains(values.flatten(), text))
        return pc.is_in(pa.array(range(len(values)), rows.type), rows)
    if pa.types.is_timestamp(kind):
        text = text.removesuffix(" UTC").replace(" ", "T")
    # Spelling a column costs more than searching it.
    if (is_number(kind) and not _PART_OF_NUMBER.fullmatch(text)) or (
        pa.types.is_temporal(kind) and not _PART_OF_TIME.fullmatch(text)
    ):
        return pa.repeat(False, len(values))
    if pa.types.is_timestamp(kind):
        spelled = pc.replace_substring(values.cast(pa.timestamp("us")).cast(pa.string()), " ", "T")
        values = pc.binary_join_element_wise(pc.replace_substring(spelled, ".000000", ""), "Z", "")
    return pc.match_substring(plain_column(values), text, ignore_case=text.lower() != text.upper()).fill_null(
        False
    )


@dataclass
class Page:
    rows: pa.Table
    total: int


def page_of(rows: pa.RecordBatchReader, skip: int, size: int, *, total: int | None = None) -> Page:
    """Where the `total` is known, reading stops at the end of the page."""
    kept, seen = [], 0
    for batch in rows:
        start = max(skip - seen, 0)
        if some := batch[start : max(skip + size - seen, start)]:
            kept.append(some)
        seen += len(batch)
        if total is not None and seen >= skip + size:
            break
    return Page(pa.Table.from_batches(kept, rows.schema), seen if total is None else total)


def sorted_page_of(
    rows: pa.RecordBatchReader, skip: int, size: int, column: str, *, descending: bool
) -> Page:
    """Nulls come last, and rows that tie keep their order. What is held grows with `skip`."""
    held, seen, most_bytes = rows.schema.empty_table(), 0, BATCH_BYTES

    def first() -> pa.Table:
        order = pc.sort_indices(held, [(column, "descending" if descending else "ascending")])
        return held.take(order[: skip + size])

    for batch in rows:
        held, seen = pa.concat_tables([held, pa.table(batch)]), seen + len(batch)
        if held.nbytes > most_bytes:
            held = first()
            most_bytes = 2 * held.nbytes + BATCH_BYTES
    return Page(first()[skip:], seen)
