"""One schema for runs that were published with different fields."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.fields import DECIMAL_DIGITS, JSON_COLUMN
from metered_fetch.job.spelling import did_you_mean
from metered_fetch.runs.view.spelling import holds_json, plain_column


def unified(schemas: Iterable[pa.Schema], columns: Sequence[str] | None = None) -> pa.Schema:
    """Return every column of any schema, in order of appearance, or those asked for."""
    types: dict[str, list[pa.DataType]] = {}
    not_json = set()
    for schema in schemas:
        for field in schema:
            if not holds_json(field):
                not_json.add(field.name)
            if field.type not in types.setdefault(field.name, []):
                types[field.name].append(field.type)
    for name in columns or ():
        if name not in types:
            hint = did_you_mean(name, types) or f"; they have {', '.join(types)}."
            raise MeteredFetchError(f"These runs have no column {name!r}{hint}")
    return pa.schema(
        pa.field(name, _common(types[name]), metadata=None if name in not_json else JSON_COLUMN)
        for name in dict.fromkeys(columns or types)
    )


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return the batch in a unified schema, with nulls for the columns that it lacks."""
    arrays = [
        _converted(batch[field.name], field.type)
        if field.name in batch.schema.names
        else pa.nulls(batch.num_rows, field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _common(types: list[pa.DataType]) -> pa.DataType:
    """Return a type that holds all of these without loss. Where nothing else does, that is text."""
    if all(each == types[0] for each in types):
        return types[0]
    if any(map(pa.types.is_list, types)):
        return pa.list_(_common([each.value_type if pa.types.is_list(each) else each for each in types]))
    if all(pa.types.is_decimal(each) or pa.types.is_integer(each) for each in types):
        return pa.decimal128(DECIMAL_DIGITS, max(getattr(each, "scale", 0) for each in types))
    return pa.string()


def _converted(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    if array.type == wanted:
        return array
    if pa.types.is_list(wanted):
        if pa.types.is_list(array.type):
            offsets, values = array.offsets.to_pylist(), array.values
        else:
            offsets, values = list(range(len(array) + 1)), array
        return pa.ListArray.from_arrays(
            offsets, _converted(values, wanted.value_type), type=wanted, mask=array.is_null()
        )
    if pa.types.is_string(wanted):
        return plain_column(array)
    return pc.cast(array, wanted)
