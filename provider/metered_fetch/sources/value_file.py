"""A user's table of values for `for_each`: a header, and then a row for each request."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

from metered_fetch.errors import JobError
from metered_fetch.job.sections import UrlFile
from metered_fetch.sources.parquet_file import ParquetValues
from metered_fetch.sources.table import UNCALCULATED, Row, Table
from metered_fetch.sources.url_file import open_table


class ValueFile:
    """The stream must be seekable, and stay open."""

    def __init__(self, stream: BinaryIO, path: str) -> None:
        stream.seek(0)
        self._parquet = ParquetValues(stream, UrlFile(path=path)) if stream.read(4) == b"PAR1" else None
        if self._parquet:
            self.names = list(self._parquet.columns)
            return
        self._table = open_table(stream, UrlFile(path=path), has_urls=False)
        header = next(_rows(self._table), None)
        if header is None:
            raise JobError(f"{path} is empty. Give it a header row, and a row for each request.")
        self._columns = {name: at for at, name in enumerate(header.cells) if name}
        self._header = header
        self.names = list(self._columns)
        if len(self.names) < header.filled:
            raise JobError(f"{path}, row {header.number}: two columns have the same header. Rename one.")

    def rows(self) -> Iterator[dict[str, str | None]]:
        """Yield each row's cells as text. An empty cell is a null."""
        if self._parquet:
            yield from self._parquet.rows()
            return
        for row in _rows(self._table):
            where = f"{self._table.name}, row {row.number}"
            if row.cells == self._header.cells:
                continue
            if UNCALCULATED in row.cells:
                raise JobError(
                    f"{where} has a formula whose result was never saved. Open the workbook and save it."
                )
            if any(row.cells[len(self._header.cells) :]):
                raise JobError(
                    f"{where} has more cells than the header. Put a value that holds a delimiter in quotes."
                )
            yield {name: row.text(at) or None for name, at in self._columns.items()}


def _rows(table: Table) -> Iterator[Row]:
    # `#ff0000` is a value, where a list of URLs would take it for a comment.
    return (row for row in table.rows() if not (row.filled == 1 and row.cells[0].startswith("# ")))
