"""Work on tables of URLs that are sorted by `order`, a batch at a time, so that millions take little memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from metered_fetch.store.files.spill import joined
from metered_fetch.store.files.tables import KNOWN

Batch: TypeAlias = pa.RecordBatch | pa.Table

# Setting up the expressions for a part takes milliseconds, so parts are large.
PART_ROWS = 50_000


def holds(condition: pc.Expression) -> pc.Expression:
    """A comparison with null is false."""
    return pc.coalesce(condition, pc.scalar(False))


def project(table: pa.Table, columns: Mapping[str, pc.Expression]) -> pa.Table:
    steps = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(table)),
        acero.Declaration("project", acero.ProjectNodeOptions(list(columns.values()), list(columns))),
    ]
    return acero.Declaration.from_sequence(steps).to_table(use_threads=False)


def count_true(mask: pa.ChunkedArray) -> int:
    return int(pc.sum(mask, min_count=0).as_py())


def aligned(
    history: Iterable[Batch], rows: Iterable[Batch], schema: pa.Schema
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield the history and other rows in parts that cover the same URLs. Either may be empty."""
    streams = [joined(map(pa.table, batches), PART_ROWS) for batches in (history, rows)]
    held = [KNOWN.empty_table(), schema.empty_table()]
    while True:
        held = [part if len(part) else next(stream, part) for part, stream in zip(held, streams, strict=True)]
        if not (ends := [part["order"][-1].as_py() for part in held if len(part)]):
            return
        sizes = [count_true(pc.less_equal(part["order"], min(ends))) for part in held]
        yield held[0].slice(0, sizes[0]), held[1].slice(0, sizes[1])
        held = [part.slice(size) for part, size in zip(held, sizes, strict=True)]


def rows_for(rows: pa.Table, known: pa.Table) -> pa.Table:
    """Return the known row of each row's URL, all null where there is none."""
    return known.take(places_in(rows, known))


def places_in(rows: pa.Table, others: pa.Table) -> pa.ChunkedArray:
    """Return where each row's URL is among the others, or null."""
    urls = rows["url"].cast(pa.string())
    if "order" in rows.column_names and "order" in others.column_names:
        # Numbers are several times as quick to look up, and two URLs almost never share one.
        places = pc.index_in(rows["order"], others["order"])
        if pc.all(pc.equal(urls, others["url"].take(places)), min_count=0).as_py():
            return places
    return pc.index_in(urls, others["url"].cast(pa.string()))


def rows_besides(rows: pa.Table, known: pa.Table) -> pa.Table:
    return known.filter(places_in(known, rows).is_null())


def with_rows(table: pa.Table, is_replaced: pa.ChunkedArray, rows: pa.Table) -> pa.Table:
    """Return a sorted table with these rows in place of the marked ones. Most rows stay, so they are moved only once."""
    both = pa.concat_tables([table, rows])
    kept = pc.indices_nonzero(pa.concat_arrays([*pc.invert(is_replaced).chunks, pa.repeat(True, len(rows))]))
    return both.take(kept.take(pc.sort_indices(both["order"].combine_chunks().take(kept))))


def beside(rows: pa.Table, known: pa.Table) -> pa.Table:
    """Return the rows with what is known of each, in columns that `was` names."""
    names = [*rows.column_names, *(f"was_{name}" for name in known.column_names)]
    return pa.table([*rows.columns, *rows_for(rows, known).columns], names)


def was(name: str) -> pc.Expression:
    return pc.field(f"was_{name}")
