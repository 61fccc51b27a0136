"""The `items`, `fields` and next page of a JSON reply, from one sample of it."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from metered_fetch.job.fields import DECIMAL_DIGITS
from metered_fetch.job.model import TAKEN_NAMES

MOST_FIELDS = 100
_MOST_ITEMS = 500
_DEEPEST = 4
_LIST_NAMES = re.compile(
    r"items|results?|data|records|rows|entries|hits|docs|edges|nodes|value|features|products"
)
# Such a number may have cents on the next page, though it has none on this one.
_MEASURES = re.compile(
    r"price|amount|cost|total|rating|rate|score|weight|percent|balance|fee|tax|\b(lat|lng|lon)", re.I
)
_TEXT_TYPES = {
    "date": r"\d{4}-\d\d-\d\d",
    "datetime": r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)",
    "url": r"https?://\S+",
}

_Path = tuple[str | int, ...]


class Shape(NamedTuple):
    items: str | None
    records: int
    fields: dict[str, dict[str, Any]]
    left_out: int
    """Fields beyond the most that are proposed."""


class _Table(NamedTuple):
    expression: str | None
    records: list[Any]
    header: list[str] | None = None
    """The names of the cells, where each record is a list."""
    is_named: bool = False


def shape_of(data: Any) -> Shape:
    table = _main_table(data)
    columns: dict[_Path, list[Any]] = {}
    for record in table.records[:_MOST_ITEMS]:
        for path, value in _cells(record, (), as_row=table.expression is not None):
            columns.setdefault(path, []).extend([] if value is None else [value])
    # An object that is null in some records is described by the others.
    parents = {path[:end] for path in columns for end in range(len(path))}
    paths = [path for path, values in columns.items() if values or path not in parents]
    fields: dict[str, dict[str, Any]] = {}
    for path in paths[:MOST_FIELDS]:
        words = [table.header[part] if table.header and isinstance(part, int) else str(part) for part in path]
        name = _column_name("_".join(words), fields)
        fields[name] = {"json": _expression(path), **_settings(name, columns[path])}
    return Shape(table.expression, len(table.records), fields, max(len(paths) - MOST_FIELDS, 0))


def next_link(data: Any) -> str | None:
    """Return the expression for the URL of the next page, if the reply has one outside its records."""
    for path, value in _cells(data, (), as_row=False):
        name = re.sub(r"[^a-z]", "", "".join(map(str, path[-2:])).lower())
        if (
            re.search(r"next(page)?(url|uri|link|href)?$", name)
            and isinstance(value, str)
            and re.match(r"https?://|[/?]", value)
        ):
            return _expression(path)
    return None


def hints_at_more(data: Any, count: int) -> bool:
    for path, value in _cells(data, (), as_row=False):
        name = str(path[-1]).lower() if path else ""
        if value and re.search("next|cursor|has_?more", name):
            return True
        if type(value) is int and re.search("total|count", name) and value > (1 if "page" in name else count):
            return True
    return False


def _main_table(data: Any) -> _Table:
    best = max(_tables(data), key=lambda table: _size(table.records) * (1 + 3 * table.is_named), default=None)
    if best is None:
        return _Table(None, [data])
    # One thing with an id and a list of its parts is one record.
    is_one_thing = isinstance(data, dict) and not {"id", "sku"}.isdisjoint(data)
    if best.is_named or (not is_one_thing and 2 * _size(best.records) >= _size([data])):
        return best
    return _Table(None, [data])


def _tables(data: Any) -> Iterator[_Table]:
    pending: deque[tuple[_Path, Any, Any]] = deque([((), data, None)])
    while pending:
        path, value, around = pending.popleft()
        is_named = not path or bool(_LIST_NAMES.fullmatch(str(path[-1])))
        if isinstance(value, list) and (is_named or any(isinstance(each, dict | list) for each in value[:1])):
            yield _Table(_expression(path), value, _header(around, value), is_named)
        elif isinstance(value, dict):
            members = list(value.values())
            if members[2:] and all(
                isinstance(each, dict) and each and each.keys() == members[0].keys() for each in members
            ):
                yield _Table(f"values({_expression(path)})", members)
            elif len(path) < _DEEPEST:
                pending += (((*path, key), member, value) for key, member in value.items())


def _header(around: Any, rows: list[Any]) -> list[str] | None:
    widths = {len(row) if isinstance(row, list) else -1 for row in rows}
    for key in ("columns", "fields", "headers"):
        names = around.get(key) if isinstance(around, dict) else None
        if (
            isinstance(names, list)
            and widths == {len(names)}
            and all(isinstance(name, str) for name in names)
        ):
            return names
    return None


def _size(records: list[Any]) -> int:
    sample = records[:20]
    return len(json.dumps(sample, default=str)) * len(records) // max(len(sample), 1)


def _cells(value: Any, path: _Path, *, as_row: bool) -> Iterator[tuple[_Path, Any]]:
    if as_row and isinstance(value, list):
        yield from (((index,), cell) for index, cell in enumerate(value))
    elif isinstance(value, dict) and value and len(path) < _DEEPEST - 1:
        for key, member in islice(value.items(), 10 * MOST_FIELDS):
            yield from _cells(member, (*path, key), as_row=False)
    elif value != {}:
        yield path, value


def _expression(path: _Path) -> str:
    steps = (
        f"[{part}]"
        if isinstance(part, int)
        else "." + (part if re.fullmatch(r"[A-Za-z_]\w*", part, re.ASCII) else json.dumps(part))
        for part in path
    )
    return "".join(steps).removeprefix(".") or "@"


def _column_name(key: str, taken: dict[str, Any]) -> str:
    name = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()).strip("_")[:60] or "value"
    if name in TAKEN_NAMES or name[0].isdigit():
        name = f"item_{name}"
    return next(
        each for each in (name, *(f"{name}_{n}" for n in range(2, MOST_FIELDS + 2))) if each not in taken
    )


def _settings(name: str, values: list[Any]) -> dict[str, Any]:
    if values and all(isinstance(value, list) for value in values):
        members = [member for value in values for member in value if member is not None]
        is_flat = members and not any(isinstance(each, list) for each in members)
        inner = _settings(name, members) if is_flat else {"type": "json"}
        return inner if inner.get("type") == "json" else inner | {"all": True}
    if any(isinstance(value, dict | list) for value in values):
        return {"type": "json"}
    if not (values := [value for value in values if value != ""]):
        return {}
    if all(isinstance(value, bool) for value in values):
        return {"type": "boolean"}
    is_measure = bool(_MEASURES.search(name.replace("_", " ")))
    if all(type(value) is int and abs(value) < 2**63 for value in values) and not is_measure:
        return {"type": "integer"}
    if all(type(value) is int or isinstance(value, Decimal) for value in values):
        return _decimal([Decimal(value) for value in values])
    if not all(isinstance(value, str) for value in values):
        return {}
    if is_measure and all(re.fullmatch(r"-?\d+\.\d\d?", value) for value in values):
        return {"type": "decimal", "decimal_separator": "."}
    for kind, pattern in _TEXT_TYPES.items():
        if all(re.fullmatch(pattern, value) for value in values):
            return {"type": kind}
    return {}


def _decimal(numbers: list[Decimal]) -> dict[str, Any]:
    places = max(-int(number.as_tuple().exponent) for number in numbers)
    scale = 9 if places <= 9 else max(places, 20)
    if max(number.adjusted() for number in numbers) + scale >= DECIMAL_DIGITS or scale > DECIMAL_DIGITS:
        return {}
    return {"type": "decimal"} | ({"scale": scale} if places > 9 else {})
