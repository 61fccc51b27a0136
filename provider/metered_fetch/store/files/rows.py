"""Parquet schemas derived from named tuples, so that each row type is declared once."""

from __future__ import annotations

import types
import typing

import pyarrow as pa

_ARROW = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    list[str]: pa.list_(pa.string()),
}


def schema_of(row_type: type) -> pa.Schema:
    def arrow_type(hint: typing.Any) -> pa.DataType:
        optional = typing.get_origin(hint) in (types.UnionType, typing.Union)
        return _ARROW[typing.get_args(hint)[0] if optional else hint]

    return pa.schema([(name, arrow_type(hint)) for name, hint in typing.get_type_hints(row_type).items()])
