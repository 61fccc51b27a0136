"""The rows of a URL list that is saved as xlsx."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, BinaryIO

import openpyxl
from lxml import etree
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import range_boundaries

from metered_fetch.errors import JobError
from metered_fetch.job.sections import UrlFile
from metered_fetch.policy.urls import trim
from metered_fetch.sources.cell_text import cell_text
from metered_fetch.sources.table import UNCALCULATED, Row, Table

MAX_WORKBOOK_BYTES = 200 * 2**20
MAX_SHEET_ROWS = 2**20

_match_link_formula = re.compile(r'\s*HYPERLINK\(\s*"([^"]+)"\s*[,;)]', re.I).match


def open_workbook(stream: BinaryIO, spec: UrlFile) -> Table:
    """The sheet that the job names, else the one visible sheet that holds URLs."""
    with _reading(spec):
        archive = zipfile.ZipFile(stream)
        # No part unpacks to more than it declares: zipfile stops there.
        if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise JobError(
                f"{spec.path} unpacks to more than the limit of {MAX_WORKBOOK_BYTES // 2**20} MB. "
                "Save the sheet as CSV, which has no size limit."
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and drawings.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    sheets = book.worksheets
    if spec.sheet is None:
        tables = {s.title: _table(archive, s, spec) for s in sheets if s.sheet_state == "visible"}
        found = [title for title, table in tables.items() if any(row.url_columns for row in table.sample())]
        if len(found) > 1:
            raise JobError(
                f"{spec.path}: several sheets hold URLs ({', '.join(map(repr, found))}). "
                "Name one in discover.file.sheet."
            )
        if tables:
            return tables[(found or list(tables))[0]]
    for sheet in sheets:
        if trim(sheet.title).casefold() == trim(spec.sheet or "").casefold():
            return _table(archive, sheet, spec)
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    raise JobError(f"{spec.path} has no such sheet. Set discover.file.sheet to one of {titles}.")


@contextmanager
def _reading(spec: UrlFile) -> Iterator[None]:
    try:
        yield
    except JobError:
        raise
    except Exception as error:  # A damaged workbook makes openpyxl raise nearly anything.
        raise JobError(
            f"{spec.path} cannot be read as an xlsx workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _table(archive: zipfile.ZipFile, sheet: Any, spec: UrlFile) -> Table:
    sheet.reset_dimensions()  # Some programs declare too few rows, and openpyxl would stop there.
    hidden_parts = cache(partial(_links_and_formulas, archive, sheet._worksheet_path))

    def rows() -> Iterator[Row]:
        with _reading(spec):
            links, uncalculated = hidden_parts()
            for number, cells in enumerate(sheet.iter_rows(), 1):
                if number > MAX_SHEET_ROWS:
                    raise ValueError(f"a sheet has at most {MAX_SHEET_ROWS:,} rows")
                texts = [trim(cell_text(cell.value, cell.number_format)) for cell in cells]
                for column in uncalculated.get(number, ()):
                    texts[column] = UNCALCULATED
                if any(texts):
                    yield Row(number, texts, links.get(number))

    return Table(f"{spec.path}, sheet {sheet.title!r}", rows)


def _links_and_formulas(
    archive: zipfile.ZipFile, path: str
) -> tuple[dict[int, dict[int, str]], dict[int, list[int]]]:
    """By row, what openpyxl's streaming mode leaves out: hyperlinks, and formulas with no stored result."""
    links: dict[int, dict[int, str]] = defaultdict(dict)
    uncalculated: dict[int, list[int]] = defaultdict(list)
    relations = (
        get_dependents(archive, get_rels_path(path)) if get_rels_path(path) in archive.namelist() else []
    )
    targets = {relation.Id: relation.Target for relation in relations}
    tags = ("{*}row", "{*}hyperlink")
    room = 2 * MAX_SHEET_ROWS
    with archive.open(path) as source:
        for _, element in etree.iterparse(source, tag=tags, resolve_entities=False):
            for formula in element.iterfind("{*}c[@r]/{*}f"):
                cell = formula.getparent()
                column, row, _, _ = range_boundaries(cell.get("r"))
                if link := _match_link_formula(formula.text or ""):
                    links[row][column - 1] = link[1]
                if not cell.findtext("{*}v") and cell.get("t") != "str":
                    uncalculated[row].append(column - 1)
            if target := next((targets.get(v) for k, v in element.items() if k.endswith("}id")), None):
                left, top, right, bottom = range_boundaries(element.get("ref"))
                room -= (bottom - top + 1) * (right - left + 1)
                if room < 0:
                    raise ValueError(f"it has more than {2 * MAX_SHEET_ROWS:,} linked cells")
                for row in range(top, bottom + 1):
                    links[row].update(dict.fromkeys(range(left - 1, right), target))
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]
    return links, uncalculated
