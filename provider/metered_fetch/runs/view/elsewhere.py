"""Where else a record with a key is, or may be. Losing it from one page then does not remove it."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.runs.view.entries import ENTRY, Entry, News, among, replaced, without

_MAY_STILL_HOLD = (pc.field("id") != pc.field("page")) & ~(
    pc.field("missing") | pc.field("left") | pc.field("stays")
)


def other_pages(view: pa.Table, news: News, repeats: pa.Table, lost: pa.ChunkedArray) -> pa.Table:
    """Return a note of each further page that had a key when it was last read.

    `repeats` are the run's rows that were left out for their key. What the `lost` pages had no longer holds.
    """
    unread = without(view, among(view["page"], lost)).filter(_MAY_STILL_HOLD)
    # Each date has a list of its own, and their notes would add up for ever.
    fresh, repeats = (without(each, among(each["page"], news.partial)) for each in (news.entries, repeats))
    others = unread.filter(pc.or_(pc.invert(unread["is_record"]), among(unread["id"], fresh["id"])))
    pairs = pa.concat_tables(each.select(["id", "page"]) for each in (others, repeats))
    pairs = pairs.group_by(["id", "page"], use_threads=False).aggregate([])
    return _notes(id=pairs["id"], page=pairs["page"])


def moved_to(view: pa.Table, others: pa.Table, lost: pa.ChunkedArray) -> pa.Table:
    """Return the records, with those of the `lost` pages on another page that has their key."""
    if not len(others):
        return view
    page = others["page"].take(pc.index_in(view["id"], others["id"]))
    moves = pc.and_(pc.is_valid(page), among(view["page"], lost))
    return replaced(view, page=pc.if_else(moves, page, view["page"]))


def unread_lists(view: pa.Table, failures: pa.ChunkedArray | None, moment: int) -> pa.Table:
    """Return a note of each request that fails, and since when. None stands for a run that cannot tell."""
    earlier = view.filter(~pc.field("is_record") & pc.field("id").is_null())
    if failures is None:
        return earlier
    since = earlier["failed_since"].take(pc.index_in(failures, earlier["page"])).fill_null(moment)
    return _notes(id=pa.nulls(len(failures), pa.int64()), page=failures, failed_since=since)


def _notes(**columns: pa.ChunkedArray) -> pa.Table:
    same = Entry(None, 0, 0, 0, 0, is_record=False)._asdict()
    size = len(columns["page"])
    return pa.table(
        [columns.get(each.name, pa.repeat(pa.scalar(same[each.name], each.type), size)) for each in ENTRY],
        schema=ENTRY,
    )
