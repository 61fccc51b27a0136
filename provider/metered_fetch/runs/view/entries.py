"""A view as a table of numbers, with one entry for each record, and how a run changes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.store.files.layout import stamp_at
from metered_fetch.store.files.rows import schema_of


class Entry(NamedTuple):
    """A row of `view.parquet`. Times are logical dates, in seconds since the epoch."""

    id: int | None
    """A hash of its key, or else its page's. An item with no key has none."""
    page: int
    """The hash of its URL, which the history calls `order`."""
    digest: int
    """A hash of what identifies it and of its values."""
    run: int
    row: int
    """With `run`, leads to the record."""
    stays: bool = False
    """It came from a request for one date, whose later answers say nothing of it."""
    left: bool = False
    """Its page is no longer listed."""
    missing: bool = False
    """Its page has been read whole without it."""
    dropped: bool = False
    """It is missing, and cannot have moved to a list that has been failing since it was last seen."""
    failed_since: int | None = None
    is_record: bool = True
    """Otherwise it notes another page that has this key, or with no `id` a list that could not be read."""


ENTRY = schema_of(Entry)


@dataclass(frozen=True)
class News:
    """What one published run says. Pages are named by their hashes."""

    moment: int
    entries: pa.Table
    read: pa.ChunkedArray
    """The pages that it has good, with records or with none."""
    partial: pa.ChunkedArray
    """Those of them that do not show all that they hold: lists for one date, or cut short."""
    failed: pa.ChunkedArray
    gone: pa.ChunkedArray
    has_lists: bool


def records_in(view: pa.Table) -> pa.Table:
    return without(view, pc.invert(view["is_record"]))


def listed(view: pa.Table) -> pa.Table:
    return without(view, pc.or_(view["left"], view["dropped"]))


def without(table: pa.Table, mask: pa.ChunkedArray) -> pa.Table:
    return table.filter(pc.invert(mask)) if pc.any(mask).as_py() else table


def among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.ChunkedArray:
    if 4 * len(values) < len(others):
        # A lookup table of millions is slow to make, and large.
        others = others.filter(pc.is_in(others, values))
    return pc.is_in(values, others, skip_nulls=True)


def by_run(entries: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """Yield the entries of each run, newest run first, in the order of its file."""
    entries, start = entries.sort_by([("run", "descending"), ("row", "ascending")]), 0
    for run in pc.value_counts(entries["run"]).to_pylist():
        yield stamp_at(run["values"]), entries.slice(start, run["counts"])
        start += run["counts"]


def with_news(view: pa.Table, news: News, unread_since: int | None) -> pa.Table:
    """Return the view with a run's records in place of those that they supersede.

    `unread_since` is when the last of the lists that cannot be read began to fail.
    """
    is_read = among(view["page"], news.read)
    has_key = pc.not_equal(view["id"], view["page"]).fill_null(False)
    is_superseded = pc.and_not(is_read, has_key)
    if pc.any(has_key).as_py():
        is_superseded = pc.or_(is_superseded, among(view["id"], news.entries["id"]))
    is_gone = pc.and_not(among(view["page"], news.gone), view["stays"])
    is_kept = pc.invert(pc.or_(is_superseded, is_gone))
    view, is_read = view.filter(is_kept), is_read.filter(is_kept)

    failing = pc.if_else(among(view["page"], news.failed), news.moment, None)
    failed_since = pc.if_else(is_read, None, pc.coalesce(view["failed_since"], failing))
    missing = dropped = pc.or_(view["missing"], pc.and_not(is_read, among(view["page"], news.partial)))
    latest = max(pc.max(failed_since.filter(pc.invert(view["left"]))).as_py() or 0, unread_since or 0)
    if news.has_lists and latest:
        dropped = pc.or_(view["dropped"], pc.and_(missing, pc.greater_equal(view["run"], latest)))
    view = replaced(view, missing=missing, dropped=dropped, failed_since=failed_since)
    return pa.concat_tables([view, news.entries], promote_options="default")


def relisted(view: pa.Table, left: pa.ChunkedArray, back: pa.ChunkedArray) -> pa.Table:
    is_out = pc.or_(pc.and_not(view["left"], among(view["page"], back)), among(view["page"], left))
    return replaced(view, left=pc.and_not(is_out, view["stays"]))


def replaced(view: pa.Table, **columns: pa.ChunkedArray) -> pa.Table:
    return pa.table([columns.get(name, view[name]) for name in view.column_names], schema=view.schema)
