"""A job's current view, or a run's records: as rows, by column, and as a file."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.dataset.current import STATUS_COLUMNS
from metered_fetch.dataset.profile import MOST_DISTINCT, profile
from metered_fetch.dataset.search import containing, has_value, is_number, page_of, sorted_page_of
from metered_fetch.errors import MeteredFetchError
from metered_fetch.runs.ranges import read_span
from metered_fetch.runs.view.identity import Identity
from metered_fetch.runs.view.spelling import plain
from metered_fetch.runs.view.timeline import State
from metered_fetch.store.files.layout import RECORDS, moment_of, stamp_of
from metered_fetch.web.context import JobContext, RunContext
from metered_fetch.web.data_pages import (
    PAGE_SIZE,
    BadQuery,
    chosen,
    dataset,
    fields_of,
    file_of,
    filtered,
    needs_records,
    search_text,
    show,
)
from metered_fetch.web.visit import Answer

# A sorted page is picked from all the rows before it, which are held in memory.
MOST_SORTED = 1000


class _Selection:
    """The records that a visit asks for."""

    def __init__(self, context: JobContext) -> None:
        self._context, self._data = context, dataset(context)
        self.key = (State.load(context.job_files).identity or Identity()).key
        self.stamp = context.run.run if isinstance(context, RunContext) else None
        self._as_of = None if self.stamp else _as_of(context)
        self._unlisted = not self.stamp and bool(context.count("unlisted"))
        if self.stamp:
            everything = self._data.stream(self.stamp)
        else:
            everything = self._data.stream_current(as_of=self._as_of, keep_unlisted=self._unlisted)
        self.schema = everything.schema
        # The current view adds these last, unless the job has fields of their names.
        added = (
            []
            if self.stamp
            else [each.name for each in list(self.schema)[-2:] if pa.types.is_timestamp(each.type)]
        )
        self.status = set(added).intersection(STATUS_COLUMNS)
        self.fields = fields_of((name for name in self.schema.names if name not in self.status), self.key)
        text, (within, empty) = (
            search_text(context),
            (chosen(context, each, self.schema.names) for each in ("in", "empty")),
        )
        self.query = {
            "as_of": self._as_of,
            "unlisted": int(self._unlisted),
            "q": text,
            "in": within,
            "empty": empty,
        }
        tests: list[Callable[[pa.RecordBatch], pa.Array]] = []
        if empty:
            tests.append(lambda batch: pc.invert(has_value(batch[empty])))
        if text:
            tests.append(lambda batch: containing(batch, text, [within] if within else [*self.fields, "url"]))
        self.rows, self.is_filtered = filtered(everything, tests), bool(tests)

    def count(self) -> int | None:
        """Return how many rows there are, if that is known without reading them."""
        if self.is_filtered:
            return None
        if self.stamp:
            return int(self._context.job_files.records(self.stamp).parquet(RECORDS).metadata.num_rows)
        return self._data.count(as_of=self._as_of, keep_unlisted=self._unlisted)


def _as_of(context: JobContext) -> str | None:
    if not (text := context.visit.fields.get("as_of", "").strip()):
        return None
    try:
        end = read_span(text, "UTC")[1]
    except MeteredFetchError as error:
        raise BadQuery(str(error)) from None
    if end < (first := moment_of(context.job_files.published_stamps()[0])):
        raise BadQuery(f"The first run is of {first:%Y-%m-%d %H:%M} UTC. Give a later date.")
    return text


@needs_records
def rows(context: JobContext) -> Answer:
    selection = _Selection(context)
    sortable = [each.name for each in selection.schema if not pa.types.is_list(each.type)]
    sort, descending, skip = chosen(context, "sort", sortable), context.count("desc"), context.count("skip")
    if sort:
        skip = min(skip, MOST_SORTED - PAGE_SIZE)
        page = sorted_page_of(selection.rows, skip, PAGE_SIZE, sort, descending=bool(descending))
    else:
        page = page_of(selection.rows, skip, PAGE_SIZE, total=selection.count())
    asked_for = filter(None, (selection.query["in"], selection.query["empty"], sort))
    shown = [*(selection.fields or ["status", "content_type", "bytes"]), "fetched_at", *map(str, asked_for)]
    return show(
        context,
        "records.html",
        selection.key,
        selection.query | {"sort": sort, "desc": descending if sort else 0},
        selection=selection,
        columns=list(dict.fromkeys([*shown, "url"] if selection.key else ["url", *shown])),
        numbers=[each.name for each in selection.schema if is_number(each.type)],
        sortable=sortable,
        rows=page.rows.to_pylist(),
        places={
            each.name: _places(page.rows[each.name])
            for each in page.rows.schema
            if pa.types.is_decimal(each.type)
        },
        total=page.total,
        reach=min(page.total, MOST_SORTED) if sort else page.total,
        skip=skip,
        stamp_of=stamp_of,
    )


def _places(decimals: pa.ChunkedArray) -> int:
    """Return the most decimal places that a value needs, so that 12.30 lines up under 97.44."""
    return max((len(plain(each).partition(".")[2]) for each in decimals.drop_null().to_pylist()), default=0)


@needs_records
def columns(context: JobContext) -> Answer:
    selection = _Selection(context)
    found = {each.name: each for each in profile(selection.rows)}
    return show(
        context,
        "columns.html",
        selection.key,
        selection.query,
        selection=selection,
        total=found["url"].rows,
        fields=[found.pop(name) for name in selection.fields],
        others=list(found.values()),
        most_distinct=MOST_DISTINCT,
    )


@needs_records
def download(context: JobContext, form: str) -> Answer:
    selection = _Selection(context)
    which = selection.stamp or str(selection.query["as_of"] or "current").replace(":", "")
    return file_of(selection.rows, f"{context.job}-{which}{'-filtered' * selection.is_filtered}", form)
