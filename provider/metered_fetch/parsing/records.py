"""A reply to its rows, by a set of fields and perhaps `items`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from metered_fetch.job.auto import AutoField
from metered_fetch.job.fields import FieldSpec, Items
from metered_fetch.parsing.computed import holds
from metered_fetch.parsing.field import MAX_RAW, Cells, FieldReader, Found, Problem
from metered_fetch.parsing.page import Page, Scope
from metered_fetch.parsing.refusals import BadValue, Unreadable
from metered_fetch.parsing.selection import ItemFinder
from metered_fetch.parsing.worker import GaveUp, Worker, begin_step
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.reasons import Check, field_check

_ITEMS_PER_STEP = 1000


@dataclass(slots=True)
class Reading:
    """What one page gave."""

    rows: list[dict[str, object]]
    """None are left when `items` or `parser` fails, or the page is unreadable."""
    problems: list[Problem] = field(default_factory=list)
    failure: tuple[str, str, str] | None = None
    """The failed check (a field's name, `items`, `parser` or `unreadable`), what it expected, and what came."""
    sources: dict[str, list[str | None]] | None = None
    """If they were asked for: where each field's values came from, by row. One entry stands for all rows."""

    @classmethod
    def failed(cls, check: str, expected: str, actual: str) -> Reading:
        return cls([], failure=(check, expected, actual[:MAX_RAW]))

    def add(self, reader: FieldReader, cells: Cells) -> list[object]:
        """Note the problems of one field's cells, and the first that is required and missing. Return their values."""
        self.problems += chain.from_iterable(cells.problems)
        values = cells.values
        if self.sources is not None:
            self.sources[reader.name] = cells.sources
        if reader.spec.required and not self.failure and None in values:
            index = values.index(None)
            actual = next((f"{each.raw!r} {each.why}" for each in cells.problems[index]), "nothing")
            self.failure = (
                field_check(reader.name),
                "a value",
                f"{actual} in item {index + 1}" if values[1:] else actual,
            )
        return values


class RecordReader:
    """Reads fields whose selectors have passed `check_selectors`."""

    def __init__(
        self, fields: Mapping[str, FieldSpec], items: Items | None = None, *, traces: bool = False
    ) -> None:
        self._fields = _readers(fields)
        self._traces = traces
        self._is_computed = any(
            spec.where or any(each.value is not None for each in spec.selectors) for spec in fields.values()
        )
        self._items = ItemFinder(items) if items else None

    def read_page(self, page: Page) -> Reading:
        """Read in this process, with no limit on the time. See `read_within_limits`."""
        reading = Reading([], sources={} if self._traces else None)
        try:
            scopes: Sequence[Scope] = self._items.items(page) if self._items else [page]
        except Unreadable as error:
            return Reading.failed(Check.ITEMS, error.expected, error.actual)
        except BadValue as error:
            return Reading.failed(Check.ITEMS, "a list of items", str(error))
        if self._is_computed:
            return self._read_in_order(scopes, reading)
        columns = [_column(reader, scopes, reading) for reader in self._fields]
        names = [reader.name for reader in self._fields]
        reading.rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        reading.rows = reading.rows or [{} for _ in scopes]
        return reading

    def _read_in_order(self, scopes: Sequence[Scope], reading: Reading) -> Reading:
        """Each field sees those above it. What is wrong with a record that is left out does not count."""
        kept: list[list[Found]] = []
        for number, scope in enumerate(scopes):
            if not number % (_ITEMS_PER_STEP // len(self._fields) + 1):
                begin_step("reading its fields")
            scope.record, cells = {}, []
            for reader in self._fields:
                try:
                    cells.append(found := reader.read(scope))
                    if reader.spec.where and not holds(reader.spec.where, found.value, scope):
                        # A value that cannot be read is still counted, as it may be why the record is lost.
                        reading.problems += found.problems
                        break
                except Unreadable as error:
                    return Reading.failed(field_check(reader.name), error.expected, error.actual)
                scope.record[reader.name] = found.value
            else:
                reading.rows.append(scope.record)
                kept.append(cells)
        for index, reader in enumerate(self._fields):
            reading.add(reader, Cells.of([cells[index] for cells in kept]))
        return reading


def read_within_limits(
    worker: Worker[Reading], read: Callable[..., Reading], envelope: Envelope, *arguments: object
) -> Reading:
    try:
        return worker.call(read, envelope, *arguments)
    except GaveUp as error:
        return Reading.failed(*unreadable(error))


def unreadable(error: GaveUp) -> Miss:
    return Miss(Check.UNREADABLE, "a page that can be read in a few seconds", str(error))


def _readers(fields: Mapping[str, FieldSpec]) -> list[FieldReader]:
    if not any(isinstance(spec, AutoField) for spec in fields.values()):
        return [FieldReader(name, spec) for name, spec in fields.items()]
    from metered_fetch.parsing.auto.reader import AutoReader  # Compiles many patterns.

    return [
        AutoReader(name, spec) if isinstance(spec, AutoField) else FieldReader(name, spec)
        for name, spec in fields.items()
    ]


def _column(reader: FieldReader, scopes: Sequence[Scope], reading: Reading) -> list[object]:
    distinct = scopes[:1] if reader.same_for_all_items else scopes
    cells = Cells([], [], [])
    try:
        for start in range(0, len(distinct), _ITEMS_PER_STEP):
            begin_step(f"reading {reader.name}")
            cells += reader.read_each(distinct[start : start + _ITEMS_PER_STEP])
    except Unreadable as error:
        reading.failure = reading.failure or (field_check(reader.name), error.expected, error.actual)
        return [None] * len(scopes)
    return reading.add(reader, cells) * (len(scopes) if reader.same_for_all_items else 1)
