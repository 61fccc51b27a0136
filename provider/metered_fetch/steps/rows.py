"""The rows that pass from step to step, kept on disk by the request that each leads to."""

from __future__ import annotations

import itertools
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from operator import itemgetter
from typing import Any, NamedTuple

from metered_fetch.job.model import Job
from metered_fetch.job.step_checks import value_types
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.rows import schema_of

ROWS_FILE = "rows.parquet"

_FROM_TEXT: dict[str, Callable[[str], object]] = {
    "decimal": Decimal, "date": date.fromisoformat, "datetime": datetime.fromisoformat,
}  # fmt: skip
_to_json = json.JSONEncoder(default=str, separators=(",", ":")).encode


class Visit(NamedTuple):
    """An earlier step whose token or cookies a row's requests need, with what later steps have overwritten."""

    step: int
    base: str | None
    url: object


class Row(NamedTuple):
    values: Mapping[str, Any]
    base: str | None = None
    """The URL that its relative links start from."""
    dated: bool = False
    """A request that led to it carried the run's date."""
    lastmod: float | None = None
    visits: tuple[Visit, ...] = ()
    source: int | None = None
    """The list that gave it."""
    is_apart: bool = False
    """A row with other cookies makes the same request, so the two cannot share a reply."""

    def after_visit(self, step: int) -> Row:
        return self._replace(visits=(*self.visits, Visit(step, self.base, self.values.get("url"))))

    def as_at(self, visit: Visit) -> Row:
        """Return the row as an earlier step saw it."""
        earlier = self.visits[: self.visits.index(visit)]
        return Row({**self.values, "url": visit.url}, visit.base, visits=earlier)


class StoredRow(NamedTuple):
    """A row of `rows.parquet`."""

    url: str
    """The identity of the last step's request."""
    row: str


def scratch_database() -> sqlite3.Connection:
    """Return a private database that spills to a temporary file, and goes when it is closed."""
    database = sqlite3.connect("", check_same_thread=False)
    database.execute("PRAGMA journal_mode = OFF")
    return database


class RowTable:
    def __init__(self, job: Job) -> None:
        self._decoders = {
            name: _FROM_TEXT[kind] for name, kind in value_types(job).items() if kind in _FROM_TEXT
        }
        self._database = scratch_database()
        self._database.execute("CREATE TABLE rows (url TEXT, row TEXT)")
        self.count = 0

    def close(self) -> None:
        self._database.close()

    def add(self, url: str, row: Row) -> None:
        self._database.execute("INSERT INTO rows VALUES (?, ?)", (url, _to_json(row)))
        self.count += 1

    def urls(self) -> Iterator[str]:
        return map(itemgetter(0), self._query("SELECT DISTINCT url FROM rows"))

    def rows_of(self, url: str) -> list[Row]:
        return self._decoded(self._query("SELECT url, row FROM rows WHERE url = ? ORDER BY rowid", url))

    def groups(self) -> Iterator[tuple[str, list[Row]]]:
        """Yield each request's identity, with the rows that lead to it."""
        stored = self._query("SELECT url, row FROM rows ORDER BY url, rowid")
        return ((url, self._decoded(group)) for url, group in itertools.groupby(stored, itemgetter(0)))

    def regroup(self, split: Callable[[list[Row]], list[tuple[str, Row]] | None]) -> None:
        """Let `split` give new identities to the rows that share a request."""
        for (url,) in self._query("SELECT url FROM rows GROUP BY url HAVING count(*) > 1").fetchall():
            if moved := split(self.rows_of(url)):
                self.count -= self._database.execute("DELETE FROM rows WHERE url = ?", (url,)).rowcount
                for each in moved:
                    self.add(*each)

    def save(self, folder: Folder) -> None:
        with folder.row_writer(ROWS_FILE, schema_of(StoredRow)) as writer:
            for stored in self._database.execute("SELECT url, row FROM rows"):
                writer.add(stored)

    def load(self, folder: Folder) -> None:
        """Take the stored rows of the requests that have none yet."""
        if not folder.exists(ROWS_FILE):
            return
        stored: Iterable[StoredRow] = folder.rows(ROWS_FILE, StoredRow)
        if self.count:
            known = set(map(hash, self.urls()))
            stored = (each for each in stored if hash(each.url) not in known)
        self.count += self._database.executemany("INSERT INTO rows VALUES (?, ?)", stored).rowcount

    def _query(self, statement: str, *values: str) -> sqlite3.Cursor:
        # Made once the rows are in, which is several times quicker than keeping it up.
        self._database.execute("CREATE INDEX IF NOT EXISTS by_url ON rows (url)")
        return self._database.execute(statement, values)

    def _decoded(self, stored: Iterable[tuple[str, str]]) -> list[Row]:
        rows = []
        for text in dict.fromkeys(map(itemgetter(1), stored)):
            values, base, dated, lastmod, visits, *rest = json.loads(text)
            for name in self._decoders.keys() & values.keys():
                values[name] = _typed(values[name], self._decoders[name])
            rows.append(Row(values, base, dated, lastmod, tuple(map(Visit._make, visits)), *rest))
        return rows


def _typed(value: object, decode: Callable[[str], object]) -> object:
    if isinstance(value, list):
        return [_typed(member, decode) for member in value]
    try:
        return None if value is None else decode(str(value))
    except (ValueError, ArithmeticError):
        return None  # The job has changed the field's type since.
