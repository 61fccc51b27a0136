"""The difference between two views, as the rows of `changes.parquet`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.runs.view.entries import among, by_run, listed, without
from metered_fetch.runs.view.identity import ADDED, CHANGED, REMOVED, Identity
from metered_fetch.runs.view.records import Records
from metered_fetch.runs.view.schemas import conformed
from metered_fetch.runs.view.spelling import plain_column
from metered_fetch.store.files.folder import BATCH_BYTES
from metered_fetch.store.files.layout import moment_of, stamp_at

_MOST_PAIRS = 50_000


class Changes:
    """Views are compared by their digests, and only the records that differ are read."""

    def __init__(
        self,
        stamp: str,
        before: pa.Table,
        after: pa.Table,
        identity: Identity,
        records: Callable[[str], Records],
    ) -> None:
        self._date: datetime = moment_of(stamp)
        self._identity, self._records = identity, records
        before, after = (listed(view).select(["id", "digest", "run", "row"]) for view in (before, after))
        old = without(before, among(before["digest"], after["digest"]))
        new = without(after, among(after["digest"], before["digest"]))
        # A page with several rows is compared as a set of them.
        paired = new["id"].filter(among(new["id"], old["id"]))
        paired = paired.filter(pc.invert(among(paired, pa.chunked_array(map(_repeated, (before, after))))))
        self._added, self._removed = (without(each, among(each["id"], paired)) for each in (new, old))
        self._new = new.filter(among(new["id"], paired))
        self._old = old.take(pc.index_in(self._new["id"], old["id"]))
        self.counts = {ADDED: len(self._added), CHANGED: len(self._new), REMOVED: len(self._removed)}
        runs = pc.unique(pa.chunked_array([*old["run"].chunks, *new["run"].chunks], pa.int64())).to_pylist()
        stored = [(each.schema, each.row_bytes) for each in map(records, [stamp, *map(stamp_at, runs)])]
        self.schema = identity.changes_schema(schema for schema, _ in stored)
        self._compared = identity.compared(name for schema, _ in stored for name in schema.names)
        self._pairs_at_once = min(_MOST_PAIRS, 1 + BATCH_BYTES // max(size for _, size in stored))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        yield from self._whole_records(self._added, ADDED)
        for start in range(0, len(self._new), self._pairs_at_once):
            yield from self._changed_fields(
                *(each.slice(start, self._pairs_at_once) for each in (self._old, self._new))
            )
        yield from self._whole_records(self._removed, REMOVED)

    def _whole_records(self, entries: pa.Table, kind: str) -> Iterator[pa.RecordBatch]:
        for stamp, some in by_run(entries):
            for batch in self._records(stamp).rows(some["row"], list(self._identity.naming)):
                yield self._rows(self._names(batch), kind)

    def _changed_fields(self, old: pa.Table, new: pa.Table) -> Iterator[pa.RecordBatch]:
        (_, before), (names, after) = self._read(old), self._read(new)
        parts = []
        for name in self._compared:
            was, now = before[name], after[name]
            differs = pc.coalesce(pc.not_equal(was, now), pc.not_equal(pc.is_null(was), pc.is_null(now)))
            at = pc.indices_nonzero(differs.combine_chunks())
            columns = {"at": at, "field": pa.repeat(name, len(at)), "old": was.take(at), "new": now.take(at)}
            parts.append(pa.table(columns))
        # The sort is stable, so a record's fields stay in their order.
        for batch in pa.concat_tables(parts).sort_by("at").to_batches(_MOST_PAIRS):
            named = names.take(batch["at"])
            columns = {name: named[name].combine_chunks() for name in named.column_names}
            yield self._rows(columns | {name: batch[name] for name in ("field", "old", "new")}, CHANGED)

    def _read(self, entries: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Return the names and the values of these records, in the entries' order."""
        naming = pa.schema(map(self.schema.field, self._identity.naming.values()))
        texts = pa.schema((name, pa.string()) for name in self._compared)
        names, values, ids = [], [], []
        for stamp, some in by_run(entries):
            ids += some["id"].chunks
            for batch in self._records(stamp).rows(some["row"], [*self._identity.naming, *self._compared]):
                names.append(conformed(pa.RecordBatch.from_pydict(self._names(batch)), naming))
                spelled = {name: plain_column(batch[name]) for name in batch.schema.names}
                values.append(conformed(pa.RecordBatch.from_pydict(spelled), texts))
        order = pc.index_in(entries["id"], pa.chunked_array(ids))
        return pa.Table.from_batches(names).take(order), pa.Table.from_batches(values).take(order)

    def _names(self, batch: pa.RecordBatch) -> dict[str, pa.Array]:
        return {own: batch[name] for name, own in self._identity.naming.items() if name in batch.schema.names}

    def _rows(self, columns: Mapping[str, pa.Array], kind: str) -> pa.RecordBatch:
        size, date = len(columns["url"]), pa.scalar(self._date, self.schema.field("logical_date").type)
        same = {"logical_date": pa.repeat(date, size), "change": pa.repeat(kind, size)}
        return conformed(pa.RecordBatch.from_pydict({**columns, **same}), self.schema)


def _repeated(view: pa.Table) -> pa.Array:
    """Return the ids that several rows share. Those are of one page, and so lie together."""
    ids = view["id"].combine_chunks()
    return ids[1:].filter(pc.equal(ids[1:], ids[:-1]))
