"""One record: its values, its history, and a plot of each of its numbers."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple, TypeVar

from metered_fetch.dataset.lookup import Name, Row, is_cut
from metered_fetch.dataset.versions import Version, Versions
from metered_fetch.runs.view.spelling import plain
from metered_fetch.store.files.layout import moment_of
from metered_fetch.web.context import JobContext
from metered_fetch.web.data_pages import chosen, fields_of, needs_records, show
from metered_fetch.web.visit import Answer

T = TypeVar("T")

# A history is read back from its newest run until one of these is spent. A link leads on from there.
SECONDS = 4.0
MOST_ROWS = 1000
ROWS_OF_A_PAGE = 20


class Stretch(NamedTuple):
    """The time for which a number held, in percent of the plot's width and height."""

    left: float
    right: float
    y: float
    joins: bool
    stamp: str
    text: str


@dataclass
class Plot:
    field: str
    least: str
    most: str
    stretches: list[Stretch]

    @property
    def path(self) -> str:
        return "".join(
            f"{'V' if each.joins else f'M{each.left:.2f} '}{each.y:.2f}H{each.right:.2f}"
            for each in self.stretches
        )


@needs_records
def history(context: JobContext) -> Answer:
    versions, asked = Versions(context.job_files), context.visit.fields
    key = versions.identity.key
    values = tuple(asked.get(f"key.{field}") for field in key)
    name = Name(key=values) if any(each is not None for each in values) else Name(url=asked.get("url"))
    until = chosen(context, "until", versions.stamps) or versions.stamps[-1]
    at = chosen(context, "at", versions.stamps) or until
    if not (name.key or name.url):
        return context.missing()
    rows = versions.latest([name], _in_time(versions.back_from(at))).get(name, [])
    found, size, oldest = list[tuple[str, Version]](), 0, until
    for oldest, version in _in_time(versions.history(name, until)):
        if version:
            found.append((oldest, version))
            size += min(max(map(len, version)), ROWS_OF_A_PAGE)
            if size >= MOST_ROWS:
                break
    earlier = next(iter(versions.back_from(oldest)[1:]), None)
    if not (rows or found or earlier):
        return context.message(404, "No such record", "No published run of this job has it.")
    sides = [rows, *(side for _, version in found for side in version)]
    fields = fields_of((column for side in sides for row in side[:1] for column in row), key)
    compared = [each for each in versions.identity.compared(fields) if not (name.key and each in key)]
    is_one = all(len(side) <= 1 for side in sides)
    states = [(stamp, version.after) for stamp, version in reversed(found)]
    if found and found[-1][1].before and oldest != found[-1][0]:
        states.insert(0, (oldest, found[-1][1].before))
    return show(
        context,
        "record.html",
        key,
        {},
        name=name,
        rows=rows,
        is_cut=is_cut(rows),
        fields=fields,
        compared=compared,
        history=[
            (stamp, version, version.differences(compared, key if name.key else ()))
            for stamp, version in found
        ],
        removed=found[0][0] if found and not found[0][1].after and until == versions.stamps[-1] else None,
        plots=list(_plots(states, compared, until)) if is_one and states else [],
        span=(states[0][0] if states else oldest, until),
        oldest=oldest,
        earlier=earlier,
        most=ROWS_OF_A_PAGE,
        moment_of=moment_of,
    )


def _in_time(items: Iterable[T]) -> Iterator[T]:
    """Yield the first, and then as many as there is time for."""
    deadline = time.monotonic() + SECONDS
    for item in items:
        yield item
        if time.monotonic() > deadline:
            return


def _plots(states: Sequence[tuple[str, Sequence[Row]]], fields: Sequence[str], until: str) -> Iterator[Plot]:
    """`states` are the record's rows from each change on, oldest first."""
    stamps = [*(stamp for stamp, _ in states), until]
    times = [moment_of(stamp).timestamp() for stamp in stamps]
    if not (width := max(times) - min(times)):
        return
    start = min(times)
    edges = list(pairwise(100 * (each - start) / width for each in times))
    for field in fields:
        values = [rows[0].get(field) if rows else None for _, rows in states]
        numbers = {at: value for at, value in enumerate(values) if isinstance(value, int | Decimal)}
        if not numbers:
            continue
        least, most = min(numbers.values()), max(numbers.values())
        stretches = [
            Stretch(
                *edges[at],
                y=float(100 * (most - value) / (most - least)) if most > least else 50.0,
                joins=at - 1 in numbers,
                stamp=stamps[at],
                text=plain(value),
            )
            for at, value in numbers.items()
        ]
        yield Plot(field, plain(least), plain(most), stretches)
