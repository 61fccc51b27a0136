"""A page to its rows."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from metered_fetch.job.coherence import declared_fields
from metered_fetch.job.fields import Items
from metered_fetch.job.loader import error_at
from metered_fetch.job.model import Job
from metered_fetch.parsing.field import MAX_RAW, FieldReader, Found, Problem, unpacked
from metered_fetch.parsing.page import Page, Scope
from metered_fetch.parsing.refusals import BadValue, Unreadable
from metered_fetch.policy.envelope import Envelope

__all__ = ["PageReader", "Problem", "Reading", "load_parser"]

Parser = Callable[[Envelope], object]
_Cells = dict[str, Found]


@dataclass(slots=True)
class Reading:
    """What one page gave."""

    rows: list[dict[str, object]]
    """Each has every column of the job. None are left when `items` or `parser` fails."""
    problems: list[Problem] = field(default_factory=list)
    failure: tuple[str, str, str] | None = None
    """The failed check (a field's name, `items` or `parser`), what it expected, and what came."""


class _Failed(Exception):
    def __init__(self, check: str, expected: str, actual: str) -> None:
        self.failure = (check, expected, actual[:MAX_RAW])


def load_parser(path: str) -> Parser:
    """Raises ValueError."""
    try:
        function: Parser = pkgutil.resolve_name(path)
    except Exception as error:
        raise ValueError(
            f"{path} cannot be imported ({type(error).__name__}: {error}); install its module, "
            "or put it in a folder on PYTHONPATH"
        ) from None
    if not callable(function):
        raise ValueError(f"{path} is not a function; name one that takes an Envelope")
    return function


class PageReader:
    """Reads the fields of a job whose selectors have passed `check_selectors`."""

    def __init__(self, job: Job) -> None:
        self._columns = list(dict.fromkeys(name for _, name, _ in declared_fields(job)))
        self._by_host = {
            key: ([FieldReader(name, spec) for name, spec in rules.fields.items()], rules.items)
            for key, rules in job.all_rules().items()
        }
        try:
            self._parser = load_parser(job.parser) if job.parser else None
        except ValueError as error:
            raise error_at(job, ("parser",), str(error)) from None

    def read(self, envelope: Envelope, host_key: str | None) -> Reading:
        fields, items = self._by_host[host_key]
        if not fields:
            return Reading([dict.fromkeys(self._columns)])
        page, reading = Page(envelope), Reading([])
        try:
            parsed = self._parsed(envelope, page, [f for f in fields if not f.has_selector], items)
            scopes = _scopes(page, items)
        except _Failed as error:
            return Reading([], failure=error.failure)
        selected = [f for f in fields if f.has_selector]
        shared = _select([f for f in selected if f.same_for_all_items], page, reading) if scopes else {}
        own = [_select([f for f in selected if not f.same_for_all_items], scope, reading) for scope in scopes]
        reading.problems += (p for cells in parsed for found in cells.values() for p in found.problems)
        rows = [shared | from_item | from_parser for from_item in own for from_parser in parsed]
        reading.rows = [dict.fromkeys(self._columns) | {n: f.value for n, f in row.items()} for row in rows]
        reading.failure = reading.failure or _missing_required(fields, rows)
        return reading

    def _parsed(
        self, envelope: Envelope, page: Page, fields: list[FieldReader], items: Items | None
    ) -> list[_Cells]:
        if self._parser is None or not fields:
            return [{}]
        try:
            result = self._parser(envelope)
        except Exception as error:
            raise _Failed("parser", "no exception", f"{type(error).__name__}: {error}") from None
        rows = [result] if isinstance(result, Mapping) else result
        if not isinstance(rows, list) or not all(isinstance(row, Mapping) for row in rows):
            raise _Failed("parser", "a dict or a list of dicts", f"a {type(result).__name__}")
        if items and len(rows) > 1:
            raise _Failed("parser", "one dict, since `items` makes the rows", f"a list of {len(rows)}")
        if unknown := sorted({str(key) for row in rows for key in row}.difference(self._columns)):
            raise _Failed("parser", "only keys declared under `fields`", ", ".join(unknown))
        return [
            {f.name: f.converted(unpacked(row.get(f.name), f.spec), page) for f in fields} for row in rows
        ]


def _scopes(page: Page, items: Items | None) -> list[Scope]:
    try:
        return list(page.items(items)) if items else [page]
    except Unreadable as error:
        raise _Failed("items", error.expected, error.actual) from None
    except BadValue as error:
        raise _Failed("items", "a list of items", str(error)) from None


def _select(fields: list[FieldReader], scope: Scope, reading: Reading) -> _Cells:
    cells = {}
    for reader in fields:
        try:
            cells[reader.name] = found = reader.read(scope)
            reading.problems += found.problems
        except Unreadable as error:
            reading.failure = reading.failure or (reader.name, error.expected, error.actual)
    return cells


def _missing_required(fields: list[FieldReader], rows: list[_Cells]) -> tuple[str, str, str] | None:
    for reader in (reader for reader in fields if reader.spec.required):
        for number, row in enumerate(rows, 1):
            found = row.get(reader.name, Found())
            if found.value is None:
                actual = f"{found.problems[0].raw!r} {found.problems[0].why}" if found.problems else "nothing"
                return reader.name, "a value", f"{actual} in item {number}" if len(rows) > 1 else actual
    return None
