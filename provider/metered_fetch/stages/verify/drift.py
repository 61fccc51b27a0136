"""Measures a run's good pages, and finds what to compare them with."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.parsing.columns import field_columns
from metered_fetch.policy.checks import RUN_CHECKS_FROM
from metered_fetch.policy.drift import Profile, profile_drift, vanished_fields
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.selection import Known
from metered_fetch.runs.history import baseline
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Parsed, Plan
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import RECORDS, stamp_at
from metered_fetch.store.files.tables import Planned, Result

# For a median over the same URLs, this many earlier runs and URLs are plenty.
_EARLIER_RUNS = 10
_SAMPLED_URLS = 20_000


class _Pages:
    def __init__(self) -> None:
        self._sizes = array("q")
        self._filled: Counter[str] = Counter()

    def add(self, size: int | None, filled: list[str] | None) -> None:
        self._sizes.append(size or 0)
        self._filled.update(filled or ())

    def profile(self, fields: Iterable[str]) -> Profile:
        if not (pages := len(self._sizes)):
            return Profile()
        return Profile(pages, median(self._sizes), {name: self._filled[name] / pages for name in fields})


class Comparison:
    def __init__(self, run: Run, plan: Plan, parsed: list[Parsed]) -> None:
        self._run, self._plan, self._parsed = run, plan, parsed
        self._fields = list(field_columns(run.job))
        self._all, self._now, self._before = _Pages(), _Pages(), _Pages()
        self._urls_by_run: dict[float, list[str]] = defaultdict(list)
        self._sampled = self._moved = self._moved_only = 0

    def add(self, planned: Planned, result: Result, known: Known | None) -> None:
        """Take one good page."""
        self._all.add(result.bytes, result.filled)
        if known is None or known.published is None or known.published >= self._run.logical_date.timestamp():
            return
        self._now.add(result.bytes, result.filled)
        self._before.add(known.bytes, known.filled)
        if self._run.job.expect.max_shift and self._sampled < _SAMPLED_URLS:
            self._sampled += 1
            self._urls_by_run[known.published].append(planned.url)
        if planned.lastmod is not None and known.lastmod not in (None, planned.lastmod):
            self._moved += 1
            self._moved_only += result.content == known.content

    def profile(self) -> Profile:
        profile = self._all.profile(self._fields)
        profile.medians = self._medians((self._run.files.folder, lane.records, None) for lane in self._parsed)
        return profile

    def drift(self, profile: Profile) -> Iterator[Finding]:
        if self._plan.past:
            return
        expect, recent = self._run.job.expect, baseline(self._run)
        whole = [each.profile for each in recent if each.profile and each.coverage == "full"]
        if self._plan.coverage == "full" and whole:
            yield from profile_drift(profile, whole, expect)
            return
        now, before = self._now.profile(self._fields), self._before.profile(self._fields)
        if now.pages < RUN_CHECKS_FROM:
            yield from vanished_fields(profile, [each.profile for each in recent if each.profile])
            return
        runs = sorted(self._urls_by_run.items(), key=lambda item: -len(item[1]))[:_EARLIER_RUNS]
        urls = [url for _, some in runs for url in some]
        now.medians = self._medians((self._run.files.folder, lane.records, urls) for lane in self._parsed)
        before.medians = self._medians(
            (self._run.job_files.records(stamp_at(at)), RECORDS, some) for at, some in runs
        )
        yield from profile_drift(now, [before], expect)

    def notes(self) -> Iterator[str]:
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
