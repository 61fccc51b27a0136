"""A user's list of URLs: text, CSV, TSV, xlsx or Parquet."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO

from metered_fetch.errors import JobError
from metered_fetch.job.sections import UrlFile
from metered_fetch.policy.urls import MAX_URL_LENGTH, normalise
from metered_fetch.sources.entry import Entry, Invalid
from metered_fetch.sources.parquet_file import read_parquet_urls
from metered_fetch.sources.table import UNCALCULATED, Layout, Row, Table, find_layout, looks_like_url
from metered_fetch.sources.text_table import open_headed_text, open_text

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"\x1f\x8b": "gzipped",
    b"%PDF": "a PDF",
    b"PAR1": "Parquet",
    b"{\\rtf": "rich text",
}


def read_url_file(stream: BinaryIO, spec: UrlFile) -> Iterator[Entry | Invalid]:
    """Every row's URL, with the other columns as text. The stream must be seekable, and is left open."""
    stream.seek(0)
    if stream.read(4) == b"PAR1":
        if spec.sheet is not None:
            raise JobError(f"{spec.path} is Parquet, so it has no sheets. Remove discover.file.sheet.")
        yield from read_parquet_urls(stream, spec)
        return
    table = open_table(stream, spec)
    layout = find_layout(table, spec.column)
    for row in table.rows():
        if row.number >= layout.first_row and not layout.skips(row):
            yield _entry(row, layout, table)


def open_table(stream: BinaryIO, spec: UrlFile, *, has_urls: bool = True) -> Table:
    stream.seek(0)
    head = stream.read(8)
    if head.startswith(b"PK\x03\x04"):
        from metered_fetch.sources.workbook import open_workbook  # openpyxl is slow to import.

        return open_workbook(stream, spec)
    for mark, kind in _OTHER_FORMATS.items():
        if head.startswith(mark):
            raise JobError(f"{spec.path} is {kind}. Save it as plain .xlsx, CSV or text.")
    if spec.sheet is not None:
        raise JobError(f"{spec.path} is text, so it has no sheets. Remove discover.file.sheet.")
    return open_text(stream, spec) if has_urls else open_headed_text(stream, spec)


def _entry(row: Row, layout: Layout, table: Table) -> Entry:
    text = row.target(layout.url_column)
    carried = {name: row.text(column) for column, name in layout.carried.items()}
    if text == UNCALCULATED or UNCALCULATED in carried.values():
        raise JobError(
            f"{table.name}, row {row.number} has a formula whose result was never saved. "
            "Open the workbook in a spreadsheet program and save it."
        )
    url = normalise(text) if looks_like_url(text) and not _holds_more(text) else None
    if url is None:
        raise JobError(f"{table.name}, row {row.number}: {_why_no_url(text, row)}")
    if table.delimiter:
        _check_split(row, layout, table.name, table.delimiter)
    return Entry(url, None, carried or None)


def _holds_more(text: str) -> bool:
    """Whether a cell goes on after its URL. A query's value may well be a list of other URLs."""
    if not text.isprintable() and re.search(r"[\t\r\n]", text):
        return True
    if text.count("://") > 1 and re.search(r"[\s,;|]https?://", text):
        return " " in text or "=http" not in text
    return "  " in text


def _check_split(row: Row, layout: Layout, name: str, delimiter: str) -> None:
    """A stray delimiter would cut a URL short, and a stray quote would swallow the rows below."""
    if any(row.cells[layout.width :]):
        raise JobError(
            f"{name}, row {row.number} has {len(row.cells)} cells where the table has {layout.width}. "
            f"Put a value that holds {delimiter!r} in double quotes, or give every column a header."
        )
    for cell in row.cells:
        if "\n" in cell or "\r" in cell:
            for cells in (line.split(delimiter) for line in cell.splitlines()[1:]):
                if len(cells) >= layout.width and looks_like_url(cells[layout.url_column].strip('" ')):
                    raise JobError(
                        f"{name}, row {row.number}: a double quote opens here and takes in the rows below. "
                        "Close it or remove it."
                    )


def _why_no_url(text: str, row: Row) -> str:
    if not text:
        beside = next(filter(None, row.cells))[:40]
        return f"the URL is missing beside {beside!r}. Fill it in, or delete the row."
    if re.match(r"[^/]*//[^/?#]*@", text):
        return "the URL holds a user name or password. Send those in fetch.headers, from a connection."
    shown = repr(text[:100])
    if looks_like_url(text) and _holds_more(text):
        return f"{shown} holds more than a URL. Give each URL a row, and other text a column, of its own."
    if len(text.encode()) > MAX_URL_LENGTH:
        return f"{shown} is longer than the limit of {MAX_URL_LENGTH:,} characters. Shorten or delete it."
    return f"{shown} is not a URL. Write it in full, from https:// or http:// on, or delete the row."
