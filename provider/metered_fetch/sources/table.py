"""Finding the header and the URL column among rows as people lay them out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from metered_fetch.errors import JobError

SAMPLE_ROWS = 200
UNCALCULATED = "\0uncalculated"
"""Stands for a formula whose result the workbook does not hold. No cell's own text has a NUL."""

looks_like_url = re.compile(r"https?://", re.I).match
_names_urls = re.compile(
    r"(?:#\s*)?(?:(?:page|product|web)[ _-]?)?(?:url|uri|link|href|loc|address|page|website)s?", re.I
).fullmatch
# A mistyped URL in the first row must not pass for a title or a header.
_is_attempted_url = re.compile(
    r"\S*:/|h?tt?ps?\W|www\.|/\w|(?:[\w-]+\.)+(?:[a-z]{2,}/|(?!ur[il]|link|href|csv|txt|xlsx)[a-z]{2,}$)",
    re.I,
).match
_is_spreadsheet_error = re.compile(r"#[A-Z/0]+[!?]|#N/?[AV]").fullmatch


class Row(NamedTuple):
    """A row that is not blank. Its cells are trimmed."""

    number: int
    cells: list[str]
    links: Mapping[int, str] | None = None
    """The targets of hyperlinks, by column."""

    def text(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def target(self, column: int) -> str:
        """The URL that the cell shows in full, else its hyperlink, else its text."""
        text = self.text(column)
        if not self.links or (looks_like_url(text) and not text.endswith(("...", "\u2026"))):
            return text
        return self.links.get(column, text)

    @property
    def url_columns(self) -> list[int]:
        return [column for column in range(len(self.cells)) if looks_like_url(self.target(column))]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        """`#` also heads a column of numbers, begins `# 12`, and begins `#N/A`."""
        first = self.cells[0]
        if first.startswith("```"):  # The fence around a pasted list.
            return self.filled == 1
        if not first.startswith("#") or _is_spreadsheet_error(first):
            return False
        return self.filled == 1 or re.match(r"#+(?:\s(?!\d+$)|https?:)", first) is not None


class Table(NamedTuple):
    name: str
    """For messages: the file, and the sheet if it has any."""
    rows: Callable[[], Iterator[Row]]
    """Starts from the top each time."""
    delimiter: str | None = None

    def sample(self) -> list[Row]:
        return list(
            islice((row for row in self.rows() if not row.is_comment or _is_header(row)), SAMPLE_ROWS)
        )


@dataclass(frozen=True)
class Layout:
    header: Row | None
    first_row: int
    url_column: int
    width: int
    carried: dict[int, str]
    """The names of the other columns."""

    def skips(self, row: Row) -> bool:
        """Comments, and the header again where two exports were joined."""
        if self.header and row.cells == self.header.cells:
            return True
        return row.is_comment and not looks_like_url(row.target(self.url_column))


def find_layout(table: Table, column: str | None) -> Layout:
    sample = table.sample()
    header, body = split_header(sample, column)
    if not any(row.url_columns for row in body):
        raise _no_urls(table, sample)
    url_column = find_url_column(table.name, header, body, column)
    if not (header and _names_column(header.text(url_column), column)):
        for row in sample[: len(sample) - len(body)]:
            if not row.url_columns and _is_attempted_url(row.text(url_column)):
                header, body = None, [row]  # Reading from here reports it.
                break
    labels = header.cells if header else []
    width = len(labels) if header else len(body[0].cells)
    used = {at for at, label in enumerate(labels) if label}
    if len(used) < width or table.delimiter is None:
        rows = (row for row in table.rows() if row.number >= body[0].number and not row.is_comment)
        used.update(at for row in rows for at, cell in enumerate(row.cells) if cell)
    first_row = min(header.number + 1, body[0].number) if header else body[0].number
    return Layout(header, first_row, url_column, width, column_names(labels, sorted(used - {url_column})))


def split_header(sample: list[Row], column: str | None) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows below it. Whatever stands above it is a title."""
    seen: set[int] = set()
    for index, row in enumerate(sample):
        named = {at for at, cell in enumerate(row.cells) if _names_column(cell, column)} - seen
        below = sample[index + 1 :]
        if named and not row.url_columns and any(named.intersection(other.url_columns) for other in below):
            if row.filled > 1 or not (below[0].filled > 1 and _is_header(below[0])):
                return row, below
        elif row.url_columns and seen:
            break
        seen.update(row.url_columns)
    first = next((index for index, row in enumerate(sample) if row.url_columns), 0)
    if first == 0:
        return None, sample
    index = first - 1
    # Full rows that follow each other are a header and rows that lack their URL, not a title and a header.
    while index and sample[index - 1].number + 1 == sample[index].number:
        if sample[index - 1].filled < max(2, sample[index].filled, sample[first].filled):
            break
        index -= 1
    if sample[index].filled == 1 and sample[first].filled > 1 and not _is_header(sample[index]):
        return None, sample[first:]
    return sample[index], sample[index + 1 :]


def _is_header(row: Row) -> bool:
    if row.is_comment:
        return row.filled > 1 and any(cell.lstrip("# ").lower() == "url" for cell in row.cells)
    return not row.url_columns and any(map(_names_urls, row.cells))


def _names_column(label: str, column: str | None) -> bool:
    return _folded(label) == _folded(column) if column else _names_urls(label) is not None


def _folded(label: str) -> str:
    return " ".join(label.casefold().split())


def find_url_column(name: str, header: Row | None, body: list[Row], column: str | None) -> int:
    """`name` is the table's, for messages."""
    where = f"{name}, row {number}" if (number := (header or body[0]).number) else name
    if not column:
        return _only_url_column(where, header, body)
    if header is None:
        raise JobError(f"{name} has no header row, so no column {column!r}. Add the header row.")
    found = [at for at, label in enumerate(header.cells) if _names_column(label, column)]
    if len(found) == 1:
        return found[0]
    labels = ", ".join(repr(label) for label in header.cells if label)
    raise JobError(
        f"{where}: {len(found) or 'no'} columns are named {column!r}; "
        f"the headers are {labels}. Set discover.file.column to a header that occurs once."
    )


def _only_url_column(where: str, header: Row | None, body: list[Row]) -> int:
    """The column headed `url`, else the one that shows URLs, else the one that has hyperlinks."""
    labels = header.cells if header else []
    linked = sorted({at for row in body for at in row.url_columns})
    shown = [at for at in linked if any(looks_like_url(row.text(at)) for row in body)]
    titled = [at for at, label in enumerate(labels) if _folded(label) in ("url", "urls")]
    found = titled or shown or linked
    if len(found) == 1:
        return found[0]
    if not found:
        raise JobError(f"{where}: no column holds URLs in its first rows. Name one in discover.file.column.")
    names = ", ".join(map(repr, column_names(labels, found).values()))
    way_out = "Name one" if header else "Give each URL its own row, or add a header row and name one"
    raise JobError(f"{where}: several columns hold URLs ({names}). {way_out} in discover.file.column.")


def column_names(labels: list[str], columns: list[int]) -> dict[int, str]:
    """Distinct names even where case is ignored, as it is in most warehouses."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    written = {label.casefold() for label in labels}
    for at in columns:
        label = " ".join(labels[at].split()) if at < len(labels) else ""
        stem = name = label or f"column_{at + 1}"
        count = 1
        while name.casefold() in taken or (name != label and name.casefold() in written):
            count += 1
            name = f"{stem}_{count}"
        names[at] = name
        taken.add(name.casefold())
    return names


def _no_urls(table: Table, sample: list[Row]) -> JobError:
    cells = ((row, cell) for row in sample for cell in row.cells)
    attempt = next(((row, cell) for row, cell in cells if _is_attempted_url(cell)), None)
    found = f", row {attempt[0].number}: {attempt[1][:100]!r} is not a URL" if attempt else " holds no URLs"
    return JobError(f"{table.name}{found}. List one URL a row, each in full, from https:// or http:// on.")
