"""Results on standard output, everything else on standard error, and all of it plain text.

Nothing is wrapped, cut or read as markup, so a URL or a command can be copied as it stands.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import TextIO

# Control characters, which a terminal obeys, and those that reverse the direction of text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Console:
    results: TextIO
    as_json: bool = False

    def write(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.results.write(f"{harmless(line)}\n")
        self.results.flush()

    def report(self, data: object, lines: Iterable[str]) -> None:
        """Print a result as JSON or for people, whichever was asked for."""
        self.write([to_json(data)] if self.as_json else lines)


def note(text: str) -> None:
    # A closed standard error is no reason to give up a run that is being paid for.
    with suppress(OSError):
        sys.stderr.write(f"{harmless(text)}\n")
        sys.stderr.flush()


def warn(text: str) -> None:
    note(f"Warning: {text}")


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def to_json(data: object) -> str:
    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(data, inf_nan_mode="null"), indent=2)


def table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), *, right: Collection[int] = ()
) -> Iterator[str]:
    """Yield rows as aligned lines. Columns of whole numbers, and those in `right`, align right."""
    rows = list(rows)
    numeric = {at for row in rows for at, value in enumerate(row) if type(value) is int}
    cells = [[_cell(value) for value in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(
            cell.rjust(width) if at in numeric or at in right else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()


def facts(pairs: Iterable[tuple[str, object]]) -> Iterator[str]:
    """Yield labelled values as indented lines, leaving out those that are None."""
    return indented(table((label, _cell(value)) for label, value in pairs if value is not None))


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def iso(moment: datetime | float, timespec: str = "seconds") -> str:
    if not isinstance(moment, datetime):
        moment = datetime.fromtimestamp(moment, timezone.utc)
    return moment.astimezone(timezone.utc).isoformat(timespec=timespec).replace("+00:00", "Z")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def priced(units: int, cost: str | None) -> str:
    return counted(units, "unit") + (f" ({cost})" if cost else "")


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return iso(value)
    if type(value) is int:
        return f"{value:,}"
    return "" if value is None else harmless(str(value)).replace("\n", r"\n").replace("\t", r"\t")
