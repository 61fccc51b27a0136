"""From the eligible URLs to those to pay for or to read again, with a reason for every other one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy import selection
from metered_fetch.policy.findings import EXAMPLES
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
from metered_fetch.store.files.folder import BATCH_ROWS, Folder, to_rows
from metered_fetch.store.files.layout import stamp_at
from metered_fetch.store.files.rows import decode
from metered_fetch.store.files.tables import MOVE, Planned, read_robots
from metered_fetch.traffic.robots_cache import RobotsCache

# The columns of a chosen URL, which stay few as there may be millions.
_CHOSEN = ["row", "lastmod", "source", "failed_before"]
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
        self.left_sitemap_examples: list[str] = []
        self.moves = [MOVE.empty_table()]
        self._run, self._extract, self._found = run, run.job.extract, found
        self._is_live = not self.past and run.urls is None
        self._is_dated = self.past and run.job.backfill == "dated"
        self._is_incremental = self._is_live and self._extract.is_incremental
        self._is_cut = False
        self._segments = cache(lambda moment: set(run.job_files.run(stamp_at(moment)).log.pages.names()))
        self._chosen = self._choose_live() if self._is_live else self._choose_without_history()

    def __len__(self) -> int:
        return len(self._chosen)

    def __iter__(self) -> Iterator[Planned]:
        for start in range(0, len(self), BATCH_ROWS):
            chosen = self._chosen.slice(start, BATCH_ROWS)
            rows = self._urls.take(chosen["row"])
            positions = pa.array(range(start, start + len(rows)), pa.int64())
            names = ["position", *rows.column_names, *chosen.column_names]
            yield from decode(pa.table([positions, *rows.columns, *chosen.columns], names), Planned)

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

    def _choose_without_history(self) -> pa.Table:
        reason = outside_the_date(self._run) if self._is_dated else NO_REASON
        parts = [ELIGIBLE.empty_table()]
        for entries in self._urls.batches():
            self.eligible += len(entries)
            parts.append(self._without(entries, project(entries, {"reason": reason})["reason"]))
        chosen = pa.concat_tables(part.select(_CHOSEN[:-1]) for part in parts)
        chosen = chosen.append_column("failed_before", pa.repeat(False, len(chosen)))
        if len(beyond := chosen.slice(min(len(chosen), self._extract.limit or len(chosen)))):
            self.left_out[LeftOut.LIMIT], self._is_cut = len(beyond), True
        return chosen.slice(0, len(chosen) - len(beyond))

    def _choose_live(self) -> pa.Table:
        due, limit = Due(self._run, self.history), self._extract.limit
        turn = max(1.0, self._urls.entries / (limit or math.inf))
        refused_for = pa.array(failures_of_refused_run(self._run) * self._is_incremental, pa.large_string())
        failed_before = pc.field("url").isin(refused_for) | holds(was("state").isin([FAILED, GONE]))
        columns = {name: pc.field(name) for name in ("order", *_CHOSEN[:-1])}
        columns["failed_before"] = failed_before & self._is_incremental
        columns |= _LAST_VERSION
        parts, outdated, gone = [], [], []
        for known, entries in aligned(self.history.pages(), self._urls.batches(), ELIGIBLE):
            self.eligible += len(entries)
            digests = asked_with(self._run.job, self.options, entries["url"])
            pages = beside(entries.append_column("asked_with", digests), known)
            self._note_moves(pages, rows_besides(entries, known))
            reasons = due.why_not(pages)
            if self._is_incremental:
                stored = self._outdated(pages.append_column("reason", reasons))
                outdated.append(stored.filter(pc.field("stored").is_valid()))
                # With no page to read again, the new fields can only be had by fetching it.
                lost = stored.filter(pc.field("stored").is_null())["row"]
                reasons = pc.if_else(pc.is_in(pages["row"], lost), pa.scalar(None, pa.string()), reasons)
            gone.append(pages.filter(was("state") == GONE).select(["row"]))
            pages = self._without(pages, reasons)
            parts.append(project(pages, columns))
            if limit:
                due.weigh(pages)
        if not parts:
            return pa.table({"row": pa.array([], pa.uint64())})
        chosen = pa.concat_tables(parts)
        if limit is not None and len(chosen) > limit:
            self.left_out[LeftOut.LIMIT] = len(chosen) - limit
            chosen = chosen.take(sorted(selection.best(due.worths(turn), limit)))
        self._is_cut = bool(self.left_out[LeftOut.LIMIT] or self.left_out[LeftOut.NOT_DUE])
        self.still_gone = count_true(pc.invert(pc.is_in(pa.concat_tables(gone)["row"], chosen["row"])))
        return self._with_stored(chosen, outdated).drop_columns("order")

    def _without(self, pages: pa.Table, reasons: pa.ChunkedArray) -> pa.Table:
        for reason in pc.unique(reasons.drop_null()).to_pylist():
            self._urls.left_out.add_all(reason, pages["url"].filter(pc.equal(reasons, reason)))
        return pages.filter(pc.is_null(reasons))

    def _note_moves(self, listed: pa.Table, unlisted: pa.Table) -> None:
        has_moved = (was("source") != pc.field("source")) | was("left").is_valid()
        has_left = pc.field("left").is_null() & ~pc.field("source").isin(list(self.sources.silent))
        left = unlisted.filter(has_left)
        self.left_sitemap += len(left)
        self.left_sitemap_examples += left["url"][: EXAMPLES - len(self.left_sitemap_examples)].to_pylist()
        moves = [
            listed.filter(has_moved).select(MOVE.names).cast(MOVE),
            pa.table([left["order"], pa.nulls(len(left), pa.int64())], schema=MOVE),
        ]
        self.moves.append(pa.concat_tables(moves).sort_by("order"))

    def _outdated(self, pages: pa.Table) -> pa.Table:
        """Return the pages that were read with other fields than the job's, with where each is still stored."""
        is_alike = holds(was("read_with") == read_with(self._run.job))
        # Format 1 left no trace of a page that had no records, and it is not bought again for that.
        is_traced = was("attempt_id").is_valid()
        pages = pages.filter(was("state").isin([GOOD, EMPTY]) & is_traced & ~is_alike & ~WAS_ASKED_OTHERWISE)
        places = to_rows(pages.select(["was_published", "was_attempt_id"]))
        # The history names only the first page of a list, and the others would be of another day.
        steps = self._run.job.discover.steps
        is_one_page = not (steps and steps[-1].paginate)
        stored = [
            each if is_one_page and f"{each.rpartition(':')[0]}.parquet" in self._segments(run) else None
            for run, each in places
        ]
        columns = {
            **{name: pages[name] for name in ("order", "row", "source", "reason")},
            "lastmod": pages["was_lastmod"],
            "failed_before": pa.repeat(False, len(pages)),
            "stored_in": pages["was_published"],
            "stored": pa.array(stored, pa.string()),
        }
        return pa.table(columns)

    def _with_stored(self, chosen: pa.Table, outdated: list[pa.Table]) -> pa.Table:
        """Add the outdated pages that the run does not fetch, which cost nothing and so are beyond any limit."""
        if not any(map(len, outdated)):
            return chosen
        stored = pa.concat_tables(outdated)
        stored = stored.filter(pc.invert(pc.is_in(stored["row"], chosen["row"])))
        self.reread = len(stored)
        for each in pc.value_counts(stored["reason"]).to_pylist():
            self.left_out[each["values"] or LeftOut.LIMIT] -= each["counts"]
        return pa.concat_tables([chosen, stored.drop_columns("reason")], promote_options="default").sort_by(
            "order"
        )
