"""What each published run says of its pages, beyond their records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.pages import Known
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.sources import DATED
from metered_fetch.runs.history import IS_CURRENT, History
from metered_fetch.runs.view.elsewhere import moved_to, other_pages, unread_lists
from metered_fetch.runs.view.entries import News, among, records_in, relisted, with_news, without
from metered_fetch.runs.view.identity import Identity
from metered_fetch.runs.view.records import Records, read_repeats
from metered_fetch.runs.view.untouched import Untouched
from metered_fetch.store.files.attempts import NOT_IN_PLAN
from metered_fetch.store.files.documents import Plan, Published
from metered_fetch.store.files.layout import JobFiles, RunFiles, moment_of
from metered_fetch.store.files.rows import schema_of
from metered_fetch.store.files.tables import LEFT_FILE, SHOWN_FILE, Move, read_dead_letters, read_planned

DEPARTURES_FILE = "departures.parquet"
_LEFT, _BACK, _GONE = "left", "back", "gone"


class Departure(NamedTuple):
    """A page that left its sources with a run, came back to them, or was found gone. The history keeps only the last."""

    page: int
    kind: str


@dataclass(frozen=True)
class Step:
    """What a run does to the view."""

    stamp: str
    before: pa.Table
    """The entries that it may bear on."""
    after: pa.Table
    """What is there in their place."""
    departures: pa.Table
    untouched: Untouched

    def view(self) -> Iterator[pa.Table]:
        """Yield the whole view as the run leaves it, in parts."""
        return self.untouched.with_entries(self.after)


class Pages:
    """The history decides which pages are there now, and each run's departures which were there then."""

    def __init__(self, files: JobFiles, identity: Identity, revision: int) -> None:
        """Records of a later `revision` may have come ahead of their run's other files."""
        self._files, self._identity, self._revision = files, identity, revision

    def step(self, whole: Iterable[pa.Table], stamp: str, records: Records, *, is_last: bool) -> Step:
        files, moment = self._files.run(stamp), int(moment_of(stamp).timestamp())
        plan, published = Plan.load(files), Published.load(files)
        is_dated = bool(plan and (plan.dated_params or plan.dated_headers))
        is_cut = any(
            lane.last_step and lane.last_step.cut for lane in (published.verified if published else ())
        )
        entries = records.entries(self._identity, is_dated=is_dated)
        read, failed = _tries(files, plan, entries, is_taken_in=records.revision <= self._revision)
        left, back, gone = self._now() if is_last else self._then(files, plan, moment)
        pages = pc.unique(_together(read, entries["page"], failed, left, gone))
        untouched = Untouched(whole, pa.chunked_array([pages]), entries["id"])
        view = untouched.touched
        was_left = view["page"].filter(view["left"])
        if is_last:
            back = without(was_left, among(was_left, left))
        partial = read if is_dated or is_cut else self._dated_lists(files, read)
        news = News(moment, entries, read, partial, failed, gone, self._identity.has_lists)
        own, notes, unread_since = records_in(view), [], None
        if self._identity.key:
            lost = _together(without(read, among(read, partial)), left, gone)
            others = other_pages(view, news, read_repeats(files, self._identity.key), lost)
            unread = unread_lists(
                view, _failures(files, plan, published, without(failed, among(failed, gone))), moment
            )
            own, notes = moved_to(own, others, lost), [others, unread]
            unread_since = pc.max(unread["failed_since"]).as_py()
        after = pa.concat_tables(
            [relisted(with_news(own, news, unread_since), left, back), *notes], promote_options="default"
        )
        # A page may have left nothing behind, if other pages have all its keys.
        has_left = pc.and_not(among(view["page"], left), view["stays"])
        left = _together(after["page"].filter(after["left"]), view["page"].filter(has_left))
        moved = {
            _LEFT: left.filter(pc.invert(among(left, was_left))),
            _BACK: back,
            _GONE: gone.filter(among(gone, view["page"])),
        }
        parts = (
            pa.table([pages := pc.unique(each), pa.repeat(kind, len(pages))], schema=schema_of(Departure))
            for kind, each in moved.items()
        )
        return Step(stamp, view, after, pa.concat_tables(parts), untouched)

    def _dated_lists(self, files: RunFiles, read: pa.ChunkedArray) -> pa.ChunkedArray:
        """Two runs may ask for one day at the same URL."""
        identity = self._identity
        if not (identity.key and (identity.has_lists or identity.has_dated_urls)):
            return _together()
        if not files.folder.exists(SHOWN_FILE):
            return read if identity.has_dated_urls else _together()
        shown = files.folder.row_table(SHOWN_FILE, Known, ["order", "source"])
        return shown.filter(pc.field("source") == DATED)["order"]

    @cached_property
    def _absent(self) -> pa.Table:
        return History(self._files).select(~IS_CURRENT, ["order", "left", "tried", "published"])

    def _now(self) -> tuple[pa.ChunkedArray, ...]:
        left = self._absent.filter(pc.field("left").is_valid())["order"]
        gone = self._absent.filter(pc.field("published").is_null())["order"]
        return left, _together(), gone

    def _then(self, files: RunFiles, plan: Plan | None, moment: int) -> tuple[pa.ChunkedArray, ...]:
        field = pc.field
        if files.folder.exists(DEPARTURES_FILE):
            stored = files.folder.row_table(DEPARTURES_FILE, Departure)
            left, back, gone = (
                stored.filter(field("kind") == kind)["page"] for kind in (_LEFT, _BACK, _GONE)
            )
        else:
            left, back, gone = _departures_by_plan(files, plan)
        # A backfill may since have brought pages that were not in the view to depart from it.
        # Format 1 noted when a page was last tried, and not when it left.
        had_left = (field("left") <= moment) & (field("tried").is_null() | (field("left") != field("tried")))
        was_gone = field("published").is_null() & (field("tried") <= moment)
        return (
            _together(left, self._absent.filter(had_left)["order"]),
            back,
            _together(gone, self._absent.filter(was_gone)["order"]),
        )


def _tries(
    files: RunFiles, plan: Plan | None, entries: pa.Table, *, is_taken_in: bool
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Return the pages that the run has good, and those that failed in it while it was live."""
    if is_taken_in and files.folder.exists(SHOWN_FILE):
        shown = files.folder.row_table(SHOWN_FILE, Known, ["order", "tried", "published"])
        good = shown.filter(pc.field("published").is_valid())["order"]
        return good, shown.filter(pc.field("published").is_null() & pc.field("tried").is_valid())["order"]
    failed = _pages_of(letter.url for letter in read_dead_letters(files))
    planned = _pages_of(row.url for row in read_planned(files, range(len(plan.shards) if plan else 0)))
    read = _together(entries["page"], planned.filter(pc.invert(among(planned, failed))))
    return read, failed[: 0 if plan and plan.past else len(failed)]


def _failures(
    files: RunFiles, plan: Plan | None, published: Published | None, failed: pa.ChunkedArray
) -> pa.ChunkedArray | None:
    """Return the lists, steps and sitemaps that a run over the job's own sources could not read."""
    if not (plan and published and plan.is_baseline):
        return None
    # The planned pages are judged by what was published, which a refused `reparse` leaves as it is.
    unplanned = (each for each in read_dead_letters(files) if each.position == NOT_IN_PLAN)
    urls = {each.url for each in unplanned if each.check != Check.GONE}.union(published.skipped_sitemaps)
    return _together(_pages_of(sorted(urls)), failed)


def _departures_by_plan(files: RunFiles, plan: Plan | None) -> tuple[pa.ChunkedArray, ...]:
    """For a run that kept no departures: one of format 1, or one that was never the job's latest."""
    left = back = gone = _together()
    if plan and plan.is_baseline and files.folder.exists(LEFT_FILE):
        moves = files.folder.row_table(LEFT_FILE, Move)
        left, back = (moves.filter(pc.field("source").is_null() == each)["order"] for each in (True, False))
    if plan and not plan.past and not files.folder.exists(SHOWN_FILE):
        gone = _pages_of(letter.url for letter in read_dead_letters(files) if letter.check == Check.GONE)
    return left, back, gone


def _pages_of(urls: Iterable[str]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array((fingerprint(url.encode()) for url in urls), pa.int64())])


def _together(*pages: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for each in pages for chunk in each.chunks], pa.int64())
