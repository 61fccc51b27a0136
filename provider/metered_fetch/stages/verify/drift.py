"""Measures a run's good pages, and finds what to compare them with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.job.coherence import declared_fields
from metered_fetch.parsing.columns import field_columns
from metered_fetch.policy import drift
from metered_fetch.policy.checks import RUN_CHECKS_FROM
from metered_fetch.policy.drift import Profile
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.reasons import Check
from metered_fetch.runs.census import Census
from metered_fetch.runs.columns import count_true, was
from metered_fetch.runs.history import History, baseline
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Parsed, Plan
from metered_fetch.store.files.folder import Folder, to_rows
from metered_fetch.store.files.layout import RECORDS, stamp_at

# For a median over the same URLs, this many earlier runs and URLs are plenty.
_EARLIER_RUNS = 10
_SAMPLED_URLS = 20_000


class Comparison:
    def __init__(self, run: Run, plan: Plan, parsed: list[Parsed], history: History) -> None:
        self._run, self._plan, self._parsed, self._history = run, plan, parsed, history
        self._moment, self._fields = run.logical_date.timestamp(), list(field_columns(run.job))
        self._all, self._now, self._before, self._reread, self._first_read = (
            Census(self._fields) for _ in range(5)
        )
        self._falls = drift.RecordFalls()
        self._urls_by_run: dict[float, list[str]] = defaultdict(list)
        self._sampled = self._moved = self._moved_only = self._had_values = self._new = 0

    def add(self, pages: pa.Table) -> None:
        """Take good pages, each beside what it was before."""
        self._all.add(pages)
        self._new += pages["was_filled"].null_count
        self._had_values += count_true(pc.greater(pc.list_value_length(pages["was_filled"]), 0))
        again = pages.filter(was("published") == self._moment)
        self._reread.add(again)
        self._first_read.add(again, "was_")
        pages = pages.filter(was("published") < self._moment)
        self._now.add(pages)
        self._before.add(pages, "was_")
        falls = pc.subtract(pages["was_records"], pages["records"])
        self._falls.pages += count_true(pc.greater(falls, 0))
        self._falls.largest = max(self._falls.largest, pc.max(falls).as_py() or 0)
        self._falls.squares += pc.sum(pc.multiply(falls, falls), min_count=0).as_py()
        if self._run.job.expect.max_shift and self._sampled < _SAMPLED_URLS:
            self._sampled += len(pages)
            for url, published in to_rows(pages.select(["url", "was_published"])):
                self._urls_by_run[published].append(url)
        moved = pages.select(["lastmod", "was_lastmod", "content", "was_content"]).filter(
            pc.field("lastmod") != was("lastmod")
        )
        self._moved += len(moved)
        self._moved_only += count_true(pc.equal(moved["content"], moved["was_content"]))

    def profile(self) -> Profile:
        profile = self._all.profile()
        profile.medians = self._medians((self._run.files.folder, lane.records, None) for lane in self._parsed)
        return profile

    def drift(self, profile: Profile, site: Profile | None) -> list[Finding]:
        """Return the first finding of each check."""
        findings: dict[str, Finding] = {}
        for finding in self._drift(profile, site):
            findings.setdefault(finding.check, finding)
        return list(findings.values())

    def _drift(self, profile: Profile, site: Profile | None) -> Iterator[Finding]:
        run, plan, expect = self._run, self._plan, self._run.job.expect
        levels = self._history.levels_for(run.stamp, plan).reached
        yield from self._nothing_read(profile, levels)
        yield from drift.reparse_drift(self._reread.profile(), self._first_read.profile(), expect)
        if plan.past:
            return
        if site is not None:
            yield from drift.level_drift(site, levels, expect, dated=run.carries_date)
        now, before = self._now.profile(), self._before.profile()
        if now.pages >= RUN_CHECKS_FROM or not run.carries_date:
            yield from drift.page_drift(now, before, self._falls, levels, expect)
        if now.pages < RUN_CHECKS_FROM and not run.files.is_published:
            yield from drift.vanished_fields(profile, levels, expect)
        if expect.max_shift:
            yield from self._shifts(profile)

    def _nothing_read(self, profile: Profile, levels: Mapping[str, float]) -> Iterator[Finding]:
        run, plan = self._run, self._plan
        expects_values = levels.get(Check.BLANK, 1) >= drift.USUAL
        is_first = Check.BLANK not in levels and (run.urls is None or not run.job_files.published_stamps())
        is_whole = run.urls is None and plan.planned == plan.eligible
        had_them_itself = run.files.is_published and self._had_values > 0
        if finding := drift.nothing_read(
            profile,
            expected=self._had_values + (self._new if expects_values else 0),
            at_any_size=is_first or had_them_itself or (is_whole and expects_values),
        ):
            yield finding

    def _shifts(self, profile: Profile) -> Iterator[Finding]:
        run = self._run
        recent = baseline(run.job_files, before=run.stamp)
        whole = [each.profile.medians for each in recent if each.profile and each.coverage == "full"]
        if self._plan.coverage == "full" and whole:
            return drift.median_drift(profile.medians, whole, run.job.expect)
        runs = sorted(self._urls_by_run.items(), key=lambda item: -len(item[1]))[:_EARLIER_RUNS]
        urls = [url for _, some in runs for url in some]
        now = self._medians((run.files.folder, lane.records, urls) for lane in self._parsed)
        before = self._medians((run.job_files.records(stamp_at(at)), RECORDS, some) for at, some in runs)
        return drift.median_drift(now, [before], run.job.expect)

    def notes(self) -> Iterator[str]:
        profile = self._all.profile()
        auto = {name for path, name, _ in declared_fields(self._run.job) if path == ("auto",)}
        empty = [name for name, rate in profile.fill_rates.items() if not rate and profile.with_records]
        if names := ", ".join(f"`{name}`" for name in empty if name not in auto):
            yield f"Null on every page of this run: {names}. `metered-fetch try` shows what a page gives."
        if names := ", ".join(f"`{name}`" for name in empty if name in auto):
            yield f"Null on every page of this run, as no page gave `auto` a value: {names}."
        if self._moved >= 10 and 2 * self._moved_only >= self._moved:
            yield (
                f"{self._moved_only:,} of {self._moved:,} pages with a new lastmod had unchanged content. This site's "
                "lastmod moves by itself, so `select: adaptive` would save more than `select: changed`."
            )

    def _medians(self, files: Iterable[tuple[Folder, str, list[str] | None]]) -> dict[str, float]:
        values: dict[str, list[float]] = defaultdict(list)
        for folder, name, urls in files if self._run.job.expect.max_shift else ():
            if not folder.exists(name):
                continue
            columns = [
                each
                for each in self._run.job.expect.max_shift
                if each in folder.parquet(name).schema_arrow.names
            ]
            table = folder.read_table(name, ["url", *columns])
            if urls is not None:
                table = table.filter(pc.field("url").isin(pa.array(urls, pa.string())))
            for column in columns:
                if pa.types.is_decimal(table[column].type) or pa.types.is_integer(table[column].type):
                    values[column] += map(float, table[column].drop_null().to_pylist())
        return {name: median(numbers) for name, numbers in values.items() if len(numbers) >= RUN_CHECKS_FROM}
