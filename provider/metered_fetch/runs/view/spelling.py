"""How a record's values are spelled as text, in exports and in changes."""

from __future__ import annotations

import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.job.fields import JSON_COLUMN

_encode = json.JSONEncoder(ensure_ascii=False).encode
# JSON allows these bare, but many readers take them for the end of a line.
LINE_ENDS = {ord(each): f"\\u{ord(each):04x}" for each in "\x85\u2028\u2029"}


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
    return json_text(value) if isinstance(value, list) else str(value)


def brief(value: object, longest: int = 60) -> str:
    """Spell a value for people, on part of a line."""
    text = "" if value is None else " ".join(plain(value).split())
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def plain_column(values: pa.Array) -> pa.Array:
    """As `plain`, for a whole column. Nulls stay."""
    kind = values.type
    if kind in (pa.string(), pa.bool_(), pa.date32()) or pa.types.is_integer(kind):
        return values.cast(pa.string())
    if pa.types.is_decimal(kind):
        digits = values.cast(pa.string())
        # Arrow writes very small numbers with an exponent.
        if not pc.any(pc.match_substring(digits, "E")).as_py():
            return pc.ascii_rtrim(pc.ascii_rtrim(digits, "0"), ".") if kind.scale else digits
    return pa.array([None if value is None else plain(value) for value in values.to_pylist()], pa.string())


def json_text(value: object) -> str:
    if isinstance(value, str):
        return _encode(value) if value.isascii() else _encode(value).translate(LINE_ENDS)
    if isinstance(value, list):
        return f"[{', '.join(map(json_text, value))}]"
    if isinstance(value, date):
        return f'"{plain(value)}"'
    return "null" if value is None else plain(value)
