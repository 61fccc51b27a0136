"""The rows of a URL list that is saved as text: one URL a line, or delimited."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

from metered_fetch.errors import JobError
from metered_fetch.job.sections import UrlFile
from metered_fetch.policy.urls import trim
from metered_fetch.sources.table import Row, Table, split_header
from metered_fetch.sources.unpacking import evident_encoding

MAX_LINE_CHARACTERS = 2**20

_DELIMITERS = "\t;,|"
_match_declared_delimiter = re.compile(r'"?sep=(.)"?[,;\t]*[\r\n]*', re.I).fullmatch
_find_undecoded = re.compile("[\udc80-\udcff]").search
_OR_SET_ENCODING = ", or set discover.file.encoding: cp1252 for Western European Windows"
_TRAILING_COMMENT = re.compile(r"\s#(?:\s.*|$)")
# Signs that a comma or semicolon is inside the URL: in a query, in coordinates, before more of a path.
_continues_url = re.compile(r"[^,;|]*[?@]|[^,;|]*[,;|].*(?:[=?]|/\D|\.html?$)").match


def open_text(stream: BinaryIO, spec: UrlFile) -> Table:
    lines = partial(_lines, stream, spec, _OR_SET_ENCODING)

    def split_at(delimiter: str) -> Table:
        return Table(spec.path, partial(_delimited_rows, lines, spec.path, delimiter), delimiter)

    if declared := _match_declared_delimiter(next(lines(), "")):
        return split_at(declared[1])
    plain = Table(spec.path, partial(_plain_rows, lines))
    tables = [split_at(delimiter) for delimiter in _DELIMITERS]
    fits = [_fit(table, plain, spec) for table in tables]
    if not any(max(fits)):
        return plain
    table = tables[fits.index(max(fits))]
    return table if max(fits)[0] or _is_headerless_table(table, plain, spec) else plain


def open_headed_text(stream: BinaryIO, spec: UrlFile) -> Table:
    """A table of any values, split at what its header is split at."""
    lines = partial(_lines, stream, spec, "")
    header = next((line for line in lines() if trim(line) and not line.startswith("# ")), "")
    declared, bare = _match_declared_delimiter(header), re.sub('"[^"]*"', "", header)
    # One column is split at a character that no text holds, so that its values keep their commas.
    delimiter = declared[1] if declared else max("\x1f" + _DELIMITERS, key=bare.count)
    return Table(spec.path, partial(_delimited_rows, lines, spec.path, delimiter), delimiter)


def _fit(table: Table, plain: Table, spec: UrlFile) -> tuple[bool, int, int]:
    """How well a delimiter explains the file: a header of several cells, rows that it splits, their width."""
    header, body = split_header(_readable_sample(table), spec.column)
    rows = [row for row in body if row.url_columns]
    split = [row for row in rows if len(row.cells) > 1]
    if header is None or not rows:
        return False, len(split), min((len(row.cells) for row in split), default=0)
    if len(header.cells) == 1:
        return False, len(split) * (table.delimiter == "\t"), 0
    # A title may hold a comma too, but with a space after it, and above rows that it does not all split.
    line = next((row.cells[0] for row in plain.rows() if row.number >= header.number), "")
    is_title = f"{table.delimiter} " in line and len(split) < len(rows)
    return not is_title, len(split), len(header.cells)


def _readable_sample(table: Table) -> list[Row]:
    """The rows above any fault. It may be the wrong delimiter's; if not, reading meets it again."""

    def rows() -> Iterator[Row]:
        has_urls = False
        try:
            for row in table.rows():
                has_urls = has_urls or bool(row.url_columns)
                yield row
        except JobError:
            if not has_urls:
                raise

    return table._replace(rows=rows).sample()


def _is_headerless_table(table: Table, plain: Table, spec: UrlFile) -> bool:
    """Tell `URL,label` from a URL that holds a comma, or refuse to."""
    delimiter = table.delimiter or ""
    rows = [row for row in _readable_sample(table) if row.url_columns]
    lines = {row.number: row.cells[0] for row in plain.sample()}
    if delimiter == "\t" or any(row.url_columns != [0] and "?" not in row.cells[0] for row in rows):
        return True
    texts = [lines.get(row.number, "") for row in rows]
    if any(len(row.cells) == 1 for row in rows) and not any(f"{delimiter} " in text for text in texts):
        return False
    if any(re.search(r'[\s"]', text.partition(delimiter)[2]) or text.endswith(delimiter) for text in texts):
        return True
    is_named_table = spec.path.lower().endswith((".csv", ".tsv"))
    if is_named_table != all(map(_continues_url, texts)):
        return is_named_table
    raise JobError(
        f"{spec.path}, row {rows[0].number}: the {delimiter!r} in {texts[0][:100]!r} may be part of the URL "
        f"or start another column. Add a header row: `url` alone, or `url{delimiter}name` with every column."
    )


def _plain_rows(lines: Callable[[], Iterator[str]]) -> Iterator[Row]:
    for number, line in enumerate(lines(), 1):
        text = trim(_TRAILING_COMMENT.sub("", line) if "#" in line[1:] else line)
        if text.startswith('"') and text.endswith('"') and '"' not in text[1:-1].replace('""', ""):
            text = trim(text[1:-1].replace('""', '"'))
        if text.strip(_DELIMITERS):
            yield Row(number, [text])


def _delimited_rows(lines: Callable[[], Iterator[str]], path: str, delimiter: str) -> Iterator[Row]:
    number = 0
    try:
        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
        for number, cells in enumerate(reader, 1):
            cells = [trim(cell) for cell in cells]
            if any(cells) and not (number == 1 and cells[0].lower() == "sep="):
                yield Row(number, cells)
    except csv.Error as error:
        raise JobError(
            f"{path}, row {number + 1} cannot be read ({error}). Look for a quote that is never closed."
        ) from None


def _lines(stream: BinaryIO, spec: UrlFile, other_way_out: str) -> Iterator[str]:
    stream.seek(0)
    encoding = evident_encoding(stream.read(4)) or spec.encoding or "utf-8"
    stream.seek(0)
    try:
        text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
    except LookupError:
        raise JobError(
            f"{spec.path}: {encoding!r} is no encoding. Set discover.file.encoding to one, such as cp1252."
        ) from None
    number = 1
    try:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if _find_undecoded(line):
                raise UnicodeError
            if "\0" in line:
                raise JobError(
                    f"{spec.path}, row {number} holds a NUL character, so the file is damaged or not text. "
                    "Save it again as CSV UTF-8."
                )
            if len(line) == MAX_LINE_CHARACTERS:
                raise JobError(
                    f"{spec.path}, row {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} "
                    "characters. List one URL a row."
                )
            yield line
            number += 1
    except UnicodeError:
        raise JobError(
            f"{spec.path}, row {number} is not {codecs.lookup(encoding).name.upper()} text. Save the file as "
            f"UTF-8 (in Excel: CSV UTF-8){other_way_out}."
        ) from None
    finally:
        if not stream.closed:
            text.detach()  # Or it would close the caller's stream when it is dropped.
