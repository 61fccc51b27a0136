"""From the entries found to the URLs to pay for, with a reason for every other one."""

from __future__ import annotations

import itertools
import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy import selection
from metered_fetch.policy.findings import EXAMPLES
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.reasons import LeftOut
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.selection import Known
from metered_fetch.policy.urls import host_of, hostname_of, origin_of, param_dropper, with_params
from metered_fetch.runs.history import baseline, failures_of_refused_run, with_history
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import request_options
from metered_fetch.store.files.documents import Coverage, Discovery
from metered_fetch.store.files.folder import BATCH_ROWS, Folder, to_batch, to_rows
from metered_fetch.store.files.tables import ENTRIES_FILE, Planned, read_robots
from metered_fetch.traffic.robots_cache import RobotsCache

_KEPT = pa.schema(
    [
        ("order", pa.int64()),
        ("url", pa.large_string()),
        ("lastmod", pa.float64()),
        ("dated", pa.bool_()),
        ("carried", pa.large_list(pa.large_string())),
    ]
)


class _Merged(NamedTuple):
    order: int
    url: str
    lastmod: float | None
    dated: bool
    row: int
    """Where its carried columns are."""


class Selection:
    """The URLs stay in Arrow memory, and the choices in arrays, as there may be millions."""

    def __init__(
        self, run: Run, folder: Folder, found: Discovery, user_agent: str, check_stop: Callable[[], None]
    ) -> None:
        self.past = run.is_past
        self.options = request_options(run.job, run.variables)
        self.robots = RobotsCache(user_agent, read_robots(folder))
        self.left_out: Counter[str] = Counter({LeftOut.INVALID: found.invalid} if found.invalid else {})
        self.examples: dict[str, list[str]] = defaultdict(list)
        self.off_site_hosts: Counter[str] = Counter()
        self.eligible = 0
        self.left_sitemap = array("q")
        self.left_sitemap_examples: list[str] = []
        self._run, self._extract, self._found = run, run.job.extract, found
        self._is_live = not self.past and run.urls is None
        self._is_dated = self.past and run.job.backfill == "dated"
        self._rows, self._lastmods, self._worths, self._failed_before = (
            array("q"),
            array("d"),
            array("d"),
            bytearray(),
        )
        self._kept = pa.Table.from_batches(self._filter(folder, check_stop), _KEPT).combine_chunks()
        self._choose()

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Planned]:
        for start in range(0, len(self), BATCH_ROWS):
            taken = self._kept.take(pa.array(self._rows[start : start + BATCH_ROWS], pa.int64()))
            for position, (order, url, carried) in enumerate(
                to_rows(taken.select(["order", "url", "carried"])), start
            ):
                lastmod = self._lastmods[position]
                failed_before = bool(self._failed_before[position])
                yield Planned(
                    position, order, url, None if math.isnan(lastmod) else lastmod, carried, failed_before
                )

    @property
    def coverage(self) -> Coverage:
        if self._is_dated:
            return "dated"
        if (
            (self._run.urls is not None and not self._run.urls_are_trusted)
            or self.left_out[LeftOut.LIMIT]
            or self.left_out[LeftOut.NOT_DUE]
        ):
            return "partial"
        return "changed" if self._is_live and self._extract.select == "changed" else "full"

    def _leave_out(self, reason: LeftOut, url: str) -> None:
        self.left_out[reason] += 1
        if self.left_out[reason] <= EXAMPLES:
            self.examples[reason].append(url)

    def _filter(self, folder: Folder, check_stop: Callable[[], None]) -> Iterator[pa.RecordBatch]:
        job = self._run.job
        scope = Scope(self._found.named_hosts, self._extract.allow_hosts)
        drop_params = param_dropper(self._extract.drop_params)
        include, exclude = (
            [re.compile(each).search for each in patterns]
            for patterns in (self._extract.include, self._extract.exclude)
        )
        dated_params = {key or "" for key in job.all_rules() if self._run.params_carry_date(key)}
        host_key = lru_cache(maxsize=4096)(lambda origin: job.host_key(host_of(origin)) or "")
        owns = lru_cache(maxsize=4096)(lambda origin: scope.owns(hostname_of(origin)))
        for batch in folder.batches(ENTRIES_FILE):
            check_stop()
            kept = []
            for listed, lastmod, dated, carried in to_rows(batch):
                url, origin = drop_params(listed), origin_of(listed)
                key, rules = host_key(origin), self.robots.rules(origin)
                if not owns(origin):
                    self.off_site_hosts[hostname_of(origin)] += 1
                    self._leave_out(LeftOut.OFF_SITE, url)
                elif (include and not any(finds(url) for finds in include)) or any(
                    finds(url) for finds in exclude
                ):
                    self._leave_out(LeftOut.EXCLUDED, url)
                elif rules and not rules.allows(with_params(url, self.options[key].params)):
                    self._leave_out(LeftOut.ROBOTS, url)
                else:
                    kept.append(
                        (fingerprint(url.encode()), url, lastmod, dated or key in dated_params, carried)
                    )
            yield to_batch(kept, _KEPT)

    def _merged(self) -> Iterator[_Merged]:
        """Yield each URL once, in plan order, with its latest lastmod."""
        rows = pc.sort_indices(self._kept, sort_keys=[("order", "ascending"), ("url", "ascending")])
        columns = self._kept.select(["order", "url", "lastmod", "dated"])
        sorted_rows = itertools.chain.from_iterable(
            to_rows(columns.take(part).append_column("row", part))
            for part in (rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS))
        )
        held: _Merged | None = None
        for entry in map(_Merged._make, sorted_rows):
            if held is not None and held.url == entry.url:
                self._leave_out(LeftOut.DUPLICATE, entry.url)
                lastmods = [each for each in (held.lastmod, entry.lastmod) if each is not None]
                held = held._replace(lastmod=max(lastmods, default=None), dated=held.dated or entry.dated)
                continue
            if held is not None:
                yield held
            held = entry
        if held is not None:
            yield held

    def _choose(self) -> None:
        run, limit = self._run, self._extract.limit
        self._now, self._since = run.logical_date.timestamp(), run.window_start.timestamp()
        if self._extract.tiers:
            self._last_run = next((each.logical_date.timestamp() for each in baseline(run)), self._since)
        self._interval = interval = run.schedule.interval(run.logical_date)
        turn = max(1.0, len(self._kept) / (limit or math.inf))
        is_incremental = self._is_live and bool(self._extract.select != "all" or self._extract.tiers)
        refused_for = failures_of_refused_run(run) if is_incremental else frozenset()
        # A partial list, or one that differs by date, says nothing about the pages that it lacks.
        is_whole = self._is_live and not (self._found.skipped or self._found.notes or run.carries_date)
        pairs = (
            with_history(run, self._merged(), lambda entry: entry[:2])
            if self._is_live
            else ((entry, None) for entry in self._merged())
        )
        for entry, known in pairs:
            if entry is None:
                if is_whole and known is not None and known.state != "left":
                    self.left_sitemap.append(known.order)
                    self.left_sitemap_examples += [known.url][: EXAMPLES - len(self.left_sitemap_examples)]
                continue
            self.eligible += 1
            if reason := self._why_not(entry, known):
                self._leave_out(reason, entry.url)
                continue
            self._rows.append(entry.row)
            self._lastmods.append(math.nan if entry.lastmod is None else entry.lastmod)
            self._failed_before.append(
                is_incremental
                and (entry.url in refused_for or bool(known and known.state in ("failed", "gone")))
            )
            if limit is not None:
                self._worths.append(self._worth(known, interval, turn))
        if limit is not None and len(self) > limit:
            self.left_out[LeftOut.LIMIT] = len(self) - limit
            best = sorted(selection.best(self._worths, limit))
            self._rows = array("q", map(self._rows.__getitem__, best))
            self._lastmods = array("d", map(self._lastmods.__getitem__, best))
            self._failed_before = bytearray(map(self._failed_before.__getitem__, best))

    def _why_not(self, entry: _Merged, known: Known | None) -> LeftOut | None:
        if self._is_dated and not entry.dated:
            if entry.lastmod is None:
                return LeftOut.NO_DATE
            return None if self._since < entry.lastmod <= self._now else LeftOut.OUTSIDE_WINDOW
        if not self._is_live:
            return None
        tier = next(
            (tier for tier in self._extract.tiers if tier.match is None or re.search(tier.match, entry.url)),
            None,
        )
        if tier is not None and not (known and known.state == "failed"):
            last = known.tried if known else self._last_run
            # A run by hand may have a window of minutes, and still owes the new URLs of the hot set.
            window = max(self._now - self._since, 0 if known else self._interval)
            if not selection.is_due(entry.order, tier.every, last=last, now=self._now, window=window):
                return LeftOut.NOT_DUE
        if (
            self._extract.select == "changed"
            and not entry.dated
            and not selection.has_changed(entry.lastmod, known)
        ):
            return LeftOut.UNCHANGED
        return None

    def _worth(self, known: Known | None, interval: float, turn: float) -> float:
        if self._extract.select == "adaptive":
            return selection.worth(known, now=self._now, interval=interval, turn=turn)
        if self._extract.select == "all" and not self._extract.tiers:
            return 0.0  # The same sample in every run, so that runs can be compared.
        return math.inf if known is None else self._now - known.tried
