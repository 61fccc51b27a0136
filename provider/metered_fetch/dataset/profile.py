"""Each column's fill and range, in one pass and in flat memory."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.dataset.search import has_value
from metered_fetch.runs.view.spelling import holds_json

MOST_DISTINCT = 200


@dataclass
class Column:
    name: str
    type: str
    rows: int = 0
    filled: int = 0
    least: Any = None
    most: Any = None
    """Of a list, these are of its items. Of text, they are lengths."""
    is_text: bool = False
    counts: Counter[Any] | None = field(default_factory=Counter)
    """How often each value occurs. None once there are more than `MOST_DISTINCT`."""

    def add(self, values: pa.Array) -> None:
        self.rows += len(values)
        self.filled += has_value(values).true_count
        values = values.flatten() if pa.types.is_list(values.type) else values
        if values.null_count == len(values):
            return
        self.is_text = pa.types.is_string(values.type)
        ends = pc.min_max(pc.utf8_length(values) if self.is_text else values).as_py()
        known = [each for each in (self.least, self.most, *ends.values()) if each is not None]
        self.least, self.most = min(known), max(known)
        if self.counts is not None:
            counts = pc.value_counts(values.drop_null())[: MOST_DISTINCT + 1]
            self.counts.update({each["values"]: each["counts"] for each in counts.to_pylist()})
            self.counts = self.counts if len(self.counts) <= MOST_DISTINCT else None


def profile(rows: pa.RecordBatchReader) -> list[Column]:
    columns = [Column(each.name, _type_name(each.type, holds_json(each))) for each in rows.schema]
    for batch in rows:
        for column, values in zip(columns, batch.columns, strict=True):
            column.add(values)
    return columns


def _type_name(kind: pa.DataType, is_json: bool) -> str:
    """Name a type as job files do."""
    if pa.types.is_list(kind):
        return f"list of {_type_name(kind.value_type, is_json)}"
    tests = {
        "decimal": pa.types.is_decimal,
        "integer": pa.types.is_integer,
        "boolean": pa.types.is_boolean,
        "date": pa.types.is_date,
        "datetime": pa.types.is_timestamp,
    }
    return next((name for name, test in tests.items() if test(kind)), "json" if is_json else "text")
