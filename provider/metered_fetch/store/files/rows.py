"""Rows as named tuples and as Arrow data. Each row type is declared once, and read by its columns' names."""

from __future__ import annotations

import types
import typing
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from metered_fetch.store.files.migrations import FORMAT_VERSION, VERSION_KEY

R = TypeVar("R", bound=NamedTuple)

_ARROW = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.large_binary(),
    list[str]: pa.list_(pa.string()),
    list[int]: pa.list_(pa.int64()),
}


@cache
def schema_of(row_type: type) -> pa.Schema:
    def arrow_type(hint: Any) -> pa.DataType:
        optional = typing.get_origin(hint) in (types.UnionType, typing.Union)
        return _ARROW[typing.get_args(hint)[0] if optional else hint]

    fields = [(name, arrow_type(hint)) for name, hint in typing.get_type_hints(row_type).items()]
    return pa.schema(fields, {VERSION_KEY: str(FORMAT_VERSION)})


def conform(batch: pa.RecordBatch, row_type: type[NamedTuple], columns: Sequence[str]) -> pa.RecordBatch:
    """Return these columns of a stored batch. One that the file lacks holds the row type's default."""
    schema, stored = schema_of(row_type), set(batch.schema.names)
    arrays = [
        batch[name]
        if name in stored
        else pa.repeat(pa.scalar(row_type._field_defaults[name], schema.field(name).type), batch.num_rows)
        for name in columns
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(map(schema.field, columns)))


def decode(batch: pa.RecordBatch | pa.Table, row_type: type[R]) -> Iterator[R]:
    """Yield a batch's rows. A field with no column gets its default, or else None."""
    stored = set(batch.schema.names)
    columns = (
        batch[name].to_pylist() if name in stored else repeat(row_type._field_defaults.get(name), len(batch))
        for name in row_type._fields
    )
    return map(row_type._make, zip(*columns, strict=True))
