"""From the eligible URLs to those to pay for or to read again, with a reason for every other one."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy import selection
from metered_fetch.policy.findings import EXAMPLES
from metered_fetch.policy.page_habits import Habits
from metered_fetch.policy.pages import EMPTY, FAILED, GONE, GOOD
from metered_fetch.policy.reasons import LeftOut
from metered_fetch.runs.columns import aligned, beside, count_true, holds, project, rows_besides, was
from metered_fetch.runs.history import History, failures_of_refused_run
from metered_fetch.runs.readings import asked_with, read_with
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import request_options
from metered_fetch.stages.extract.due import NO_REASON, WAS_ASKED_OTHERWISE, Due, outside_the_date
from metered_fetch.stages.extract.eligible import ELIGIBLE, Eligible
from metered_fetch.store.files.documents import Coverage, Discovery
from metered_fetch.store.files.folder import Folder, to_rows
from metered_fetch.store.files.layout import stamp_at
from metered_fetch.store.files.rows import conform, decode
from metered_fetch.store.files.spill import Spill
from metered_fetch.store.files.tables import MOVE, Planned, read_robots
from metered_fetch.traffic.robots_cache import RobotsCache

_LISTED = ["order", "url", "lastmod", "carried", "source"]
_ASKED_ABOUT = [
    "order", "url", "state", "tried", "lastmod", "published", "attempt_id", "fetched", "asked_with", "read_with",
    "validator", "downloaded", "due_run", "source", "left",
]  # fmt: skip
# What the fetch stage needs, to download and store only what has changed.
_LAST_VERSION = {
    "earlier": was("attempt_id"),
    "earlier_in": was("published"),
    "validator": pc.if_else(
        WAS_ASKED_OTHERWISE | (was("state") != GOOD), pa.scalar(None, pa.string()), was("validator")
    ),
    "downloaded": was("downloaded"),
    "lastmod_moved": holds(pc.field("lastmod") != was("lastmod")),
}


class Selection:
    def __init__(
        self, run: Run, folder: Folder, found: Discovery, user_agent: str, check_stop: Callable[[], None]
    ) -> None:
        self.past = run.is_past
        self.options = request_options(run.job, run.variables)
        self.robots = RobotsCache(user_agent, read_robots(folder))
        self.history = History(run.job_files, run.job)
        self.sources = self.history.judge_sources(run, found)
        self._urls = Eligible(run, folder, found, self.robots, self.options, check_stop)
        self.left_out, self.examples = self._urls.left_out.counts, self._urls.left_out.examples
        self.off_site_hosts = self._urls.off_site_hosts
        self.eligible = self.still_gone = self.reread = self.left_sitemap = 0
        self.aged = self.without_lastmod = 0
        self.left_sitemap_examples: list[str] = []
        self.moves = [MOVE.empty_table()]
        self._run, self._extract, self._found = run, run.extract, found
        self._is_live = not self.past and run.urls is None
        self._is_dated = self.past and run.job.backfill == "dated"
        self._is_incremental = self._is_live and self._extract.is_incremental
        self._is_cut = False
        self._segments = cache(lambda moment: set(run.job_files.run(stamp_at(moment)).log.pages.names()))
        self._chosen, self._count = Spill(), 0
        for chosen in self._choose_live() if self._is_live else self._choose_without_history():
            positions = pa.array(range(self._count, self._count + len(chosen)), pa.int64())
            self._chosen.add(chosen.append_column("position", positions))
            self._count += len(chosen)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Planned]:
        return (row for batch in self.batches() for row in decode(batch, Planned))

    def batches(self) -> Iterator[pa.RecordBatch]:
        for chosen in self._chosen.tables():
            yield from (conform(batch, Planned, Planned._fields) for batch in chosen.to_batches())

    @property
    def coverage(self) -> Coverage:
        if self._is_dated:
            return "dated"
        is_event = self._run.urls is not None and not self._run.urls_are_trusted
        has_gaps = (
            self._found.skipped or self.sources.emptied or any(each.gap for each in self._found.sources)
        )
        if is_event or has_gaps or self._is_cut:
            return "partial"
        return "changed" if self._is_live and self._extract.select == "changed" else "full"

    def _choose_without_history(self) -> Iterator[pa.Table]:
        reason = outside_the_date(self._run) if self._is_dated else NO_REASON
        for entries in self._urls.batches():
            self.eligible += len(entries)
            chosen = self._without(entries, project(entries, {"reason": reason})["reason"]).select(_LISTED)
            if (beyond := self._count + len(chosen) - (self._extract.limit or math.inf)) > 0:
                self.left_out[LeftOut.LIMIT] += int(beyond)
                chosen, self._is_cut = chosen.slice(0, len(chosen) - int(beyond)), True
            yield chosen.append_column("failed_before", pa.repeat(False, len(chosen)))

    def _choose_live(self) -> Iterator[pa.Table]:
        due = Due(self._run, self.history)
        candidates = self._candidates(due)
        if self._extract.limit:
            candidates = self._within_limit(candidates, due, self._extract.limit)
        yield from map(self._planned, candidates)
        self.aged, self.without_lastmod = due.aged, due.without_lastmod
        self._is_cut |= bool(self.left_out[LeftOut.NOT_DUE])

    def _candidates(self, due: Due) -> Iterator[pa.Table]:
        """Yield the pages that are due, and those that can be read again from the store if they are not fetched."""
        refused_for = pa.array(failures_of_refused_run(self._run.files) * self._is_incremental, pa.string())
        failed_before = pc.field("url").isin(refused_for) | holds(was("state").isin([FAILED, GONE]))
        columns = {name: pc.field(name) for name in (*_LISTED, "reason", "is_due", "stored")}
        columns |= {"failed_before": failed_before & self._is_incremental, **_LAST_VERSION}
        columns |= {"is_gone": holds(was("state") == GONE), "was_lastmod": was("lastmod")}
        if self._run.full:
            columns["validator"] = pc.scalar(pa.scalar(None, pa.string()))
        is_outdated = _is_outdated(read_with(self._run.job)) & self._is_incremental
        wanted = [*_ASKED_ABOUT, *(Habits._fields if self._extract.select == "adaptive" else ())]
        for known, entries in aligned(self.history.pages(wanted), self._urls.batches(), ELIGIBLE):
            self.eligible += len(entries)
            digests = asked_with(self._run.job, self.options, entries["url"])
            pages = beside(entries.append_column("asked_with", digests), known)
            self._note_moves(pages, rows_besides(entries, known))
            self.still_gone += count_true(pc.equal(pages["was_state"], GONE))
            outdated = project(pages, {"outdated": is_outdated})["outdated"].combine_chunks()
            stored = self._still_stored(pages, outdated)
            # With no page to read again, the new fields can only be had by fetching it.
            is_lost = pc.and_(outdated, stored.is_null())
            reasons = pc.if_else(is_lost, pa.scalar(None, pa.string()), due.why_not(pages))
            self._note_left_out(pages, reasons)
            for name, column in (("reason", reasons), ("is_due", reasons.is_null()), ("stored", stored)):
                pages = pages.append_column(name, column)
            if len(pages := pages.filter(pc.or_(pages["is_due"], outdated))):
                if self._extract.limit:
                    due.weigh(pages.filter(pages["is_due"]))
                yield project(pages, columns)

    def _within_limit(self, candidates: Iterator[pa.Table], due: Due, limit: int) -> Iterator[pa.Table]:
        waiting, count = Spill(), 0
        for pages in candidates:
            waiting.add(pages)
            count += count_true(pages["is_due"])
        if count <= limit:
            yield from waiting.tables()
            return
        self.left_out[LeftOut.LIMIT], self._is_cut = count - limit, True
        best, start = sorted(selection.best(due.worths(max(1.0, self._urls.entries / limit)), limit)), 0
        for pages in waiting.tables():
            is_due = pages["is_due"].combine_chunks()
            end = start + is_due.true_count
            among = pa.array(best[bisect_left(best, start) : bisect_left(best, end)], pa.int64())
            is_best, start = pc.is_in(pa.array(range(start, end), pa.int64()), among), end
            is_due = pc.replace_with_mask(is_due, is_due, is_best)
            yield pages.set_column(pages.column_names.index("is_due"), "is_due", is_due)

    def _planned(self, pages: pa.Table) -> pa.Table:
        """Outdated pages that the run does not fetch cost nothing, and so are beyond any limit."""
        is_due = pc.field("is_due")
        pages = pages.filter(is_due | pc.field("stored").is_valid())
        self.still_gone -= count_true(pages["is_gone"])
        for each in pc.value_counts(pages["reason"].filter(pc.invert(pages["is_due"]))).to_pylist():
            self.reread += each["counts"]
            self.left_out[each["values"] or LeftOut.LIMIT] -= each["counts"]

        def only(where: pc.Expression, name: str) -> pc.Expression:
            return pc.if_else(where, pc.field(name), pa.scalar(None, pages[name].type))

        columns = {name: pc.field(name) for name in _LISTED}
        columns |= {name: only(is_due, name) for name in _LAST_VERSION}
        columns["lastmod"] = pc.if_else(is_due, pc.field("lastmod"), was("lastmod"))
        columns["failed_before"] = is_due & pc.field("failed_before")
        columns |= {"stored": only(~is_due, "stored"), "stored_in": only(~is_due, "earlier_in")}
        return project(pages, columns)

    def _without(self, pages: pa.Table, reasons: pa.ChunkedArray) -> pa.Table:
        self._note_left_out(pages, reasons)
        return pages.filter(pc.is_null(reasons))

    def _note_left_out(self, pages: pa.Table, reasons: pa.ChunkedArray) -> None:
        for reason in pc.unique(reasons.drop_null()).to_pylist():
            self._urls.left_out.add(reason, pages["url"], pc.equal(reasons, reason))

    def _note_moves(self, listed: pa.Table, unlisted: pa.Table) -> None:
        has_moved = (was("source") != pc.field("source")) | was("left").is_valid()
        has_left = pc.field("left").is_null() & ~pc.field("source").isin(list(self.sources.silent))
        left = unlisted.filter(has_left)
        self.left_sitemap += len(left)
        self.left_sitemap_examples += left["url"][: EXAMPLES - len(self.left_sitemap_examples)].to_pylist()
        moves = [
            listed.select([*MOVE.names, "was_source", "was_left"])
            .filter(has_moved)
            .select(MOVE.names)
            .cast(MOVE),
            pa.table([left["order"], pa.nulls(len(left), pa.int64())], schema=MOVE),
        ]
        self.moves.append(pa.concat_tables(moves).sort_by("order"))

    def _still_stored(self, pages: pa.Table, wanted: pa.Array) -> pa.Array:
        """Return the attempt that holds each wanted page, or null."""
        places = to_rows(pages.select(["was_published", "was_attempt_id"]).filter(wanted))
        # The history names only the first page of a list, and the others would be of another day.
        steps = self._run.job.discover.steps
        is_one_page = not (steps and steps[-1].paginate)
        stored = [
            each if is_one_page and f"{each.rpartition(':')[0]}.parquet" in self._segments(run) else None
            for run, each in places
        ]
        return pc.replace_with_mask(pa.nulls(len(pages), pa.string()), wanted, pa.array(stored, pa.string()))


def _is_outdated(reading: int) -> pc.Expression:
    """Pick the pages that were read with other fields than the job's."""
    # Format 1 left no trace of a page that had no records, and it is not bought again for that.
    is_traced = was("attempt_id").is_valid()
    is_alike = holds(was("read_with") == reading)
    return holds(was("state").isin([GOOD, EMPTY]) & is_traced & ~is_alike & ~WAS_ASKED_OTHERWISE)
