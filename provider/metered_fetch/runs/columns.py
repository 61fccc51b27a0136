"""Work on tables of URLs that are sorted by `order`, a batch at a time, so that millions take little memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from metered_fetch.store.files.tables import KNOWN

Batch: TypeAlias = pa.RecordBatch | pa.Table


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
    streams = [(pa.table(each) for each in batches if len(each)) for batches in (history, rows)]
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
    return known.take(pc.index_in(rows["url"].cast(pa.string()), known["url"]))


def rows_besides(rows: pa.Table, known: pa.Table) -> pa.Table:
    return known.filter(pc.invert(pc.is_in(known["url"], rows["url"].cast(pa.string()))))


def beside(rows: pa.Table, known: pa.Table) -> pa.Table:
    """Return the rows with what is known of each, in columns that `was` names."""
    names = [*rows.column_names, *(f"was_{name}" for name in known.column_names)]
    return pa.table([*rows.columns, *rows_for(rows, known).columns], names)


def was(name: str) -> pc.Expression:
    return pc.field(f"was_{name}")
