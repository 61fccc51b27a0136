"""What a run added to the current view, changed in it and removed from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.dataset.lookup import MOST_ROWS, Name, Row, named
from metered_fetch.dataset.search import containing, is_number, page_of
from metered_fetch.dataset.versions import Versions
from metered_fetch.runs.view.identity import ADDED, CHANGED, KINDS, REMOVED
from metered_fetch.store.files.layout import RECORDS
from metered_fetch.web.context import JobContext, RunContext
from metered_fetch.web.data_pages import (
    PAGE_SIZE,
    chosen,
    dataset,
    fields_of,
    file_of,
    filtered,
    needs_records,
    search_text,
    show,
)
from metered_fetch.web.visit import Answer, redirect

# No field can have this name.
_PLACE = "run"


class Change(NamedTuple):
    name: Name
    row: Row
    """As in `changes.parquet`."""
    values: Row
    """The fields of a record that was added or removed."""
    step: str
    """How far a number moved."""


@needs_records
def newest(context: JobContext) -> Answer:
    return redirect(f"{context.url}/runs/{Versions(context.job_files).stamps[-1]}/changes")


@needs_records
def download(context: RunContext, form: str) -> Answer:
    rows, query = dataset(context).stream_changes(context.run.run), _query(context)
    name = f"{context.job}-{context.run.run}-changes{'-filtered' * any(query.values())}"
    return file_of(_matching(rows, query), name, form)


@needs_records
def rows(context: RunContext) -> Answer:
    versions, stamp, query, skip = (
        Versions(context.job_files),
        context.run.run,
        _query(context),
        context.count("skip"),
    )
    kinds, fields = Counter[str](), Counter[str]()

    def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
        for counts, column in ((kinds, "change"), (fields, "field")):
            found = pc.value_counts(batch[column].drop_null()).to_pylist()
            counts.update({each["values"]: each["counts"] for each in found})
        return batch

    everything = _numbered(context)
    everything = pa.RecordBatchReader.from_batches(everything.schema, map(counted, everything))
    page = page_of(_matching(everything, query), skip, PAGE_SIZE)
    listed, place = page.rows.to_pylist(), versions.stamps.index(stamp)
    values = dict(_whole_records(context, versions, [row for row in listed if row["change"] != CHANGED]))
    schema = context.job_files.records(stamp).parquet(RECORDS).schema_arrow if fields else ()
    numbers = {each.name for each in schema if is_number(each.type)}
    changes = [
        Change(
            Name.of(row, versions.key_in_changes),
            row,
            values.get(row[_PLACE], {}),
            _step(row["old"], row["new"]) if row["field"] in numbers else "",
        )
        for row in listed
    ]
    return show(
        context,
        "changes.html",
        versions.identity.key,
        query,
        changes=changes,
        kinds={kind: kinds[kind] for kind in KINDS},
        fields=fields.most_common(),
        total=page.total,
        skip=skip,
        earlier=versions.stamps[place - 1] if place else None,
        later=next(iter(versions.stamps[place + 1 :]), None),
        most_rows=MOST_ROWS,
        has_keyless_items=versions.identity.has_lists and not versions.identity.key,
    )


def _query(context: RunContext) -> dict[str, str]:
    field = context.visit.fields.get("field", "")
    return {"q": search_text(context), "change": chosen(context, "change", KINDS), "field": field}


def _matching(rows: pa.RecordBatchReader, query: dict[str, str]) -> pa.RecordBatchReader:
    tests: list[Callable[[pa.RecordBatch], pa.Array]] = [
        partial(_has, column, query[column]) for column in ("change", "field") if query[column]
    ]
    if query["q"]:
        searched = [
            name for name in rows.schema.names if name not in (_PLACE, "logical_date", "change", "field")
        ]
        tests.append(lambda batch: containing(batch, query["q"], searched))
    return filtered(rows, tests)


def _has(column: str, text: str, batch: pa.RecordBatch) -> pa.Array:
    return pc.equal(batch[column], text)


def _numbered(context: RunContext) -> pa.RecordBatchReader:
    rows = dataset(context).stream_changes(context.run.run)
    schema = rows.schema.append(pa.field(_PLACE, pa.int64()))

    def batches() -> Iterator[pa.RecordBatch]:
        start = -1
        for batch in rows:
            places = pc.cumulative_sum(pa.repeat(1, len(batch)), start=start)
            yield pa.RecordBatch.from_arrays([*batch.columns, places], schema=schema)
            start += len(batch)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _whole_records(context: RunContext, versions: Versions, listed: list[Row]) -> Iterator[tuple[int, Row]]:
    """Yield the values of records that were added or removed, which the changes only name, by their place there."""
    key = versions.key_in_changes
    # Items with no key share a name, and the changes list them in the order of their page.
    changes = named(_numbered(context), key, (Name.of(row, key) for row in listed)) if listed else {}
    counts = {name: Counter(row["change"] for row in some) for name, some in changes.items()}
    for name, version in versions.around(context.run.run, counts).items():
        fields = fields_of(column for side in version for row in side[:1] for column in row)
        sides = version.unmatched(fields) if version.is_comparable else ([], [])
        for kind, side in zip((REMOVED, ADDED), sides, strict=True):
            places = (row[_PLACE] for row in changes[name] if row["change"] == kind)
            for place, row in zip(places, side, strict=False):
                yield place, {field: row.get(field) for field in fields if field not in versions.identity.key}


def _step(old: str | None, new: str | None) -> str:
    # A value may be null or zero, or text from before the field was a number.
    with suppress(ArithmeticError, TypeError):
        return f"{(Decimal(new) - Decimal(old)) / abs(Decimal(old)):+,.1%}"  # type: ignore[arg-type]
    return ""
