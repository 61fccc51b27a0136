"""Finds a few records among a job's runs, by their key or URL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from metered_fetch.runs.view.spelling import plain, plain_column
from metered_fetch.store.files.folder import batches_of
from metered_fetch.store.files.layout import RECORDS, JobFiles

Row = dict[str, Any]

# One reply may hold a whole catalogue, and its items may all go by its URL.
MOST_ROWS = 2000


class Name(NamedTuple):
    """A record's key, as text, or else its URL. The items of a page with no key share one name."""

    key: tuple[str | None, ...] = ()
    url: str | None = None

    @classmethod
    def of(cls, row: Mapping[str, Any], key: Sequence[str]) -> Name:
        values = tuple(spelled(row.get(name)) for name in key)
        return cls(key=values) if any(each is not None for each in values) else cls(url=row["url"])


def spelled(value: object) -> str | None:
    return None if value is None else plain(value)


def named(
    batches: Iterable[pa.RecordBatch], key: Sequence[str], names: Iterable[Name]
) -> dict[Name, list[Row]]:
    """Return the rows of each name that has any, up to one more than `MOST_ROWS`."""
    found: dict[Name, list[Row]] = defaultdict(list)
    wanted = set(names)
    for batch in batches if wanted else ():
        for row in batch.filter(_may_be_named(batch, key, wanted)).to_pylist():
            if (name := Name.of(row, key)) in wanted:
                found[name].append(row)
                if is_cut(found[name]):
                    wanted.remove(name)
        if not wanted:
            break
    return dict(found)


def is_cut(rows: Sized) -> bool:
    return len(rows) > MOST_ROWS


def rows_in(file: pq.ParquetFile, key: Sequence[str], names: Collection[Name]) -> dict[Name, list[Row]]:
    """Only the columns that name records are read whole."""
    naming = list({*key, *(["url"] if any(name.url for name in names) else [])} & {*file.schema_arrow.names})
    batches = (
        batch
        for group in (range(file.num_row_groups) if naming else ())
        if any(_may_be_named(part, key, names).true_count for part in batches_of(file, naming, [group]))
        for batch in batches_of(file, None, [group])
    )
    return named(batches, key, names)


def latest_rows(
    files: JobFiles, newest_first: Iterable[str], key: Sequence[str], names: Iterable[Name]
) -> dict[Name, list[Row]]:
    """Return each name's rows in the first of these runs that has any."""
    found: dict[Name, list[Row]] = {}
    wanted = set(names)
    for stamp in newest_first:
        if not (wanted := wanted - found.keys()):
            break
        found |= rows_in(files.records(stamp).parquet(RECORDS), key, wanted)
    return found


def _may_be_named(rows: pa.RecordBatch, key: Sequence[str], names: Collection[Name]) -> pa.Array:
    """Each column is tested alone, so this may pass a few rows too many."""

    def among(column: str, texts: Sequence[str | None]) -> pa.Array:
        if column not in rows.schema.names:
            return pa.repeat(None in texts, len(rows))
        return pc.is_in(plain_column(rows[column]), pa.array(texts, pa.string()))

    passes = pa.repeat(False, len(rows))
    if urls := [name.url for name in names if name.url]:
        passes = among("url", urls)
    if keys := [name.key for name in names if name.key]:
        passes = pc.or_(passes, reduce(pc.and_, map(among, key, zip(*keys, strict=True))))
    return passes
