"""A selected value to its field's type."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from functools import cache
from typing import Any

from metered_fetch.job.fields import DECIMAL_DIGITS, FieldSpec
from metered_fetch.parsing.booleans import read_boolean
from metered_fetch.parsing.dates import read_date, read_datetime
from metered_fetch.parsing.exact_json import json_text
from metered_fetch.parsing.links import Link, read_url
from metered_fetch.parsing.markdown import markdown_of
from metered_fetch.parsing.numbers import read_number
from metered_fetch.parsing.refusals import BadValue

_EXACT = Context(prec=DECIMAL_DIGITS, traps=[Inexact, InvalidOperation])
_PLAIN_TYPES = {"text": str, "integer": int, "boolean": bool}
_SURROGATE = re.compile(r"[\ud800-\udfff]")
may_be_grouped = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch


class SchemaText(str):
    """Text from schema.org markup, in which a dot is meant to be the decimal mark."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Whole:
    """A value for the type `json`, which counts even if it is a list or an empty text."""

    value: object


def convert(value: object, spec: FieldSpec, base_url: Callable[[], str]) -> object:
    """Raises BadValue."""
    match spec.type:
        case "text" | "html":
            return as_text(value)
        case "markdown":
            return markdown_of(as_text(value), base_url()) or None
        case "json":
            return as_text(json_text(value.value if isinstance(value, Whole) else value))
        case "integer":
            return _integer(_number(value, spec))
        case "decimal":
            return _decimal(_number(value, spec), spec.scale)
        case "boolean":
            return value if isinstance(value, bool) else read_boolean(as_text(value), spec)
        case "date":
            return read_date(value if isinstance(value, date) else as_text(value), spec)
        case "datetime":
            return read_datetime(value if isinstance(value, date) else as_text(value), spec)
        case "url":
            return read_url(as_text(value), base_url, is_link=isinstance(value, Link))


def convert_all(raws: list[Any], spec: FieldSpec, base_url: Callable[[], str]) -> list[object]:
    """Convert a column. A cell that is blank, holds several values or does not convert gives None."""
    kinds = set(map(type, raws)) - {type(None)}
    present = [raw for raw in raws if raw is not None]
    if kinds == {_PLAIN_TYPES.get(spec.type)} and _fit(present):
        return raws

    def converted(raw: Any) -> object:
        if isinstance(raw, list) or (isinstance(raw, str) and not raw.strip()):
            return None
        try:
            return convert(raw, spec, base_url)
        except BadValue:
            return None

    if len(kinds) == 1 and issubclass(kinds.pop(), str):
        return list(map({raw: converted(raw) for raw in set(present)}.get, raws))
    return [None if raw is None else converted(raw) for raw in raws]


def _fit(values: list[Any]) -> bool:
    """Whether values that are all of their column's own type need no conversion."""
    if isinstance(values[0], str):
        return all(map(str.strip, values)) and _is_whole("".join(values))
    return bool(-(2**63) <= min(values) <= max(values) < 2**63)


def _is_whole(text: str) -> bool:
    """Whether it has no half of a character. Encoding it tells several times as fast as a search."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def as_text(value: object) -> str:
    if isinstance(value, str):
        # JSON can spell half of a character, and Parquet cannot hold one.
        return str(value) if value.isascii() or _is_whole(value) else _SURROGATE.sub("\ufffd", str(value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float | Decimal):
        return str(value)
    raise BadValue(f"is a {type(value).__name__}, not a single value; select a part of it")


def _number(value: object, spec: FieldSpec) -> Decimal:
    text = as_text(value)
    if isinstance(value, (bool, date)):
        raise BadValue("is not a number; check `type`")
    if isinstance(value, str) and not (isinstance(value, SchemaText) and re.fullmatch(r"-?\d+\.\d+", text)):
        return read_number(text, spec.decimal_separator, spec.language)
    # Sites print their 12.990 into markup as they show it. No JSON writer would keep that last zero.
    if spec.decimal_separator == "," and may_be_grouped(text) and (isinstance(value, str) or text[-1] == "0"):
        raise BadValue(
            "ambiguous: the dot is decimal in markup, and thousands by `decimal_separator`; "
            "add a `fallback` that reads the number as it is shown"
        )
    number = Decimal(text)
    if not number.is_finite():
        raise BadValue("is not a finite number")
    return number


def _integer(number: Decimal) -> int:
    if not -(2**63) <= number < 2**63:
        raise BadValue("is too large for an integer; set `type` to decimal or text")
    if number != number.to_integral_value():
        raise BadValue("is not a whole number; set `type` to decimal")
    return int(number)


@cache
def _last_place(scale: int) -> Decimal:
    return Decimal(1).scaleb(-scale)


def _decimal(number: Decimal, scale: int) -> Decimal:
    try:
        scaled = _EXACT.quantize(number, _last_place(scale))
    except DecimalException:
        raise BadValue(f"does not fit in {DECIMAL_DIGITS} digits with {scale} places; set `scale`") from None
    # As written where it can be, so that 19.99 is not shown as 19.990000000.
    return number if -scale <= int(number.as_tuple().exponent) <= 0 else scaled
