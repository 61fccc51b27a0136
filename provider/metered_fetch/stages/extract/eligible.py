"""From the entries found to the distinct URLs that the job's filters and robots.txt allow."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.findings import EXAMPLES
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.reasons import LeftOut
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.sources import DATED, SEVERAL
from metered_fetch.policy.urls import host_of, hostname_of, origin_of, param_dropper, with_params
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Discovery, RequestOptions
from metered_fetch.store.files.folder import BATCH_ROWS, Folder, to_batch, to_rows
from metered_fetch.store.files.tables import ENTRIES_FILE, Found
from metered_fetch.traffic.robots_cache import RobotsCache

_SHARED = [
    ("order", pa.int64()),
    ("url", pa.large_string()),
    ("lastmod", pa.float64()),
    ("dated", pa.bool_()),
    ("source", pa.int64()),
]
_KEPT = pa.schema([*_SHARED, ("carried", pa.large_list(pa.large_string()))])
ELIGIBLE = pa.schema([*_SHARED, ("row", pa.uint64())])


class Omissions:
    """The URLs that are not in the plan, by reason."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = defaultdict(list)

    def add(self, reason: str, url: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= EXAMPLES:
            self.examples[reason].append(url)

    def add_all(self, reason: str, urls: pa.ChunkedArray) -> None:
        for url in urls[:EXAMPLES].to_pylist():
            self.add(reason, url)
        self.counts[reason] += len(urls[EXAMPLES:])


class Eligible:
    """The URLs stay in Arrow memory, as there may be millions."""

    def __init__(
        self,
        run: Run,
        folder: Folder,
        found: Discovery,
        robots: RobotsCache,
        options: Mapping[str, RequestOptions],
        check_stop: Callable[[], None],
    ) -> None:
        self.left_out = Omissions()
        self.left_out.counts[LeftOut.INVALID] = found.invalid
        self.off_site_hosts: Counter[str] = Counter()
        self._run, self._robots, self._options, self._check_stop = run, robots, options, check_stop
        self._kept = pa.Table.from_batches(self._filter(folder, found), _KEPT).combine_chunks()
        self.entries = len(self._kept)

    def batches(self) -> Iterator[pa.Table]:
        """Yield each URL once, in plan order, with its latest lastmod. `row` is what `take` goes by."""
        rows = pc.sort_indices(self._kept, sort_keys=[("order", "ascending"), ("url", "ascending")])
        columns, orders = self._kept.drop_columns("carried"), self._kept["order"]
        start = 0
        while start < len(rows):
            self._check_stop()
            end = min(start + BATCH_ROWS, len(rows))
            while end < len(rows) and orders[rows[end].as_py()] == orders[rows[end - 1].as_py()]:
                end += 1
            yield self._merged(columns.take(rows[start:end]).append_column("row", rows[start:end]))
            start = end

    def take(self, rows: pa.ChunkedArray) -> pa.Table:
        return self._kept.select(["order", "url", "carried"]).take(rows)

    def _merged(self, entries: pa.Table) -> pa.Table:
        urls = entries["url"]
        if not len(repeats := urls[1:].filter(pc.equal(urls[1:], urls[:-1]))):
            return entries
        self.left_out.add_all(LeftOut.DUPLICATE, repeats)
        wanted = [("lastmod", "max"), ("dated", "any"), ("source", "min"), ("source", "max"), ("row", "min")]
        each = entries.group_by(["order", "url"], use_threads=False).aggregate(wanted).sort_by("order")
        source = pc.if_else(pc.equal(each["source_min"], each["source_max"]), each["source_min"], SEVERAL)
        columns = [
            each["order"],
            each["url"],
            each["lastmod_max"],
            each["dated_any"],
            source,
            each["row_min"],
        ]
        return pa.table(columns, schema=ELIGIBLE)

    def _filter(self, folder: Folder, found: Discovery) -> Iterator[pa.RecordBatch]:
        job, extract = self._run.job, self._run.job.extract
        scope = Scope(found.named_hosts, extract.allow_hosts)
        drop_params = param_dropper(extract.drop_params)
        include, exclude = (
            list(map(url_matcher, patterns)) for patterns in (extract.include, extract.exclude)
        )
        dated_params = {key or "" for key in job.all_rules() if self._run.params_carry_date(key)}
        host_key = lru_cache(maxsize=4096)(lambda origin: job.host_key(host_of(origin)) or "")
        owns = lru_cache(maxsize=4096)(lambda origin: scope.owns(hostname_of(origin)))
        for batch in folder.row_batches(
            ENTRIES_FILE, Found, ["url", "lastmod", "dated", "source", "carried"]
        ):
            self._check_stop()
            kept = []
            for listed, lastmod, dated, source, carried in to_rows(batch):
                url, origin = drop_params(listed), origin_of(listed)
                key, rules = host_key(origin), self._robots.rules(origin)
                if not owns(origin):
                    self.off_site_hosts[hostname_of(origin)] += 1
                    self.left_out.add(LeftOut.OFF_SITE, url)
                elif (include and not any(finds(url) for finds in include)) or any(
                    finds(url) for finds in exclude
                ):
                    self.left_out.add(LeftOut.EXCLUDED, url)
                elif rules and not rules.allows(with_params(url, self._options[key].params)):
                    self.left_out.add(LeftOut.ROBOTS, url)
                else:
                    order, is_dated = fingerprint(url.encode()), dated or key in dated_params
                    kept.append((order, url, lastmod, is_dated, DATED if dated else source, carried))
            yield to_batch(kept, _KEPT)
