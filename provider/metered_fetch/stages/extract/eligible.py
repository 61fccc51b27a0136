"""From the entries found to the distinct URLs that the job's filters and robots.txt allow."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, reduce

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.findings import EXAMPLES
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.reasons import LeftOut
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.sources import DATED, SEVERAL
from metered_fetch.policy.urls import host_of, hostname_of, origin_of, param_dropper, with_params
from metered_fetch.runs.columns import PART_ROWS, count_true, with_rows
from metered_fetch.runs.run import Run
from metered_fetch.sources.url_columns import by_origin, count_origins, fingerprints, origins_of
from metered_fetch.store.files.documents import Discovery, RequestOptions
from metered_fetch.store.files.folder import GROUP_ROWS, Folder
from metered_fetch.store.files.spill import in_ranges, joined, sorted_by_fingerprint
from metered_fetch.store.files.tables import ENTRIES_FILE, Found
from metered_fetch.traffic.robots_cache import RobotsCache

ELIGIBLE = pa.schema(
    [
        ("order", pa.int64()),
        ("url", pa.string()),
        ("lastmod", pa.float64()),
        ("dated", pa.bool_()),
        ("source", pa.int64()),
        ("carried", pa.list_(pa.string())),
    ]
)
# With more different robots.txt files in a batch, it is quicker to judge every URL than to look for those that need it.
_FEW_RULE_SETS = 8


class Omissions:
    """The URLs that are not in the plan, by reason."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, list[str]] = defaultdict(list)

    def add(
        self, reason: str, urls: pa.Array | pa.ChunkedArray, is_left_out: pa.Array | pa.ChunkedArray
    ) -> None:
        if (wanted := EXAMPLES - self.counts[reason]) > 0 and (
            some := urls.filter(is_left_out)[:wanted].to_pylist()
        ):
            self.examples[reason] += some
        self.counts[reason] += count_true(is_left_out)


class Eligible:
    """Works on whole columns, and on a part of the URLs at a time, as there may be millions."""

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
        self.entries = 0
        """Those that pass, with duplicates. Like the omissions, it is counted by the first of `batches`."""
        self._folder, self._found = folder, found
        job, scope = run.job, Scope(found.named_hosts, run.job.extract.allow_hosts)
        self._host_key = lru_cache(maxsize=4096)(lambda origin: job.host_key(host_of(origin)) or "")
        self._owns = lru_cache(maxsize=4096)(lambda origin: scope.owns(hostname_of(origin)))
        self._dated_params = {key or "" for key in job.all_rules() if job.params_carry_date(key)}
        self._drop_params = param_dropper(job.extract.drop_params)

    def batches(self) -> Iterator[pa.Table]:
        """Yield each URL once, in plan order, with its latest lastmod. It may be called only once."""
        listed = self._folder.row_batches(ENTRIES_FILE, Found, most_rows=GROUP_ROWS)
        kept = map(self._kept, joined(map(pa.table, listed), PART_ROWS))
        for part in in_ranges(kept, "order", self._found.entries):
            ordered = self._without_repeats(sorted_by_fingerprint(part, "order"))
            start, orders = 0, ordered["order"]
            while start < len(ordered):
                self._check_stop()
                end = min(start + PART_ROWS, len(ordered))
                while end < len(ordered) and orders[end] == orders[end - 1]:
                    end += 1
                yield ordered.slice(start, end - start)
                start = end

    def _without_repeats(self, entries: pa.Table) -> pa.Table:
        orders = entries["order"]
        if not len(repeated := orders[1:].filter(pc.equal(orders[1:], orders[:-1]))):
            return entries
        is_shared = pc.is_in(orders, repeated)
        shared = entries.filter(is_shared).sort_by([("order", "ascending"), ("url", "ascending")])
        return with_rows(entries, is_shared, self._merged(shared))

    def _merged(self, entries: pa.Table) -> pa.Table:
        urls = entries["url"]
        self.left_out.add(LeftOut.DUPLICATE, urls[1:], pc.equal(urls[1:], urls[:-1]))
        numbered = entries.drop_columns("carried").append_column("row", pa.array(range(len(entries))))
        wanted = [("lastmod", "max"), ("dated", "any"), ("source", "min"), ("source", "max"), ("row", "min")]
        each = numbered.group_by(["order", "url"], use_threads=False).aggregate(wanted).sort_by("row_min")
        source = pc.if_else(pc.equal(each["source_min"], each["source_max"]), each["source_min"], SEVERAL)
        carried = entries["carried"].take(each["row_min"])
        columns = [each["order"], each["url"], each["lastmod_max"], each["dated_any"], source, carried]
        return pa.table(columns, schema=ELIGIBLE)

    def _kept(self, entries: pa.Table) -> pa.Table:
        self._check_stop()
        urls = entries["url"].combine_chunks()
        if self._run.job.extract.drop_params:
            urls = pa.array(map(self._drop_params, urls.to_pylist()), pa.string())
            entries = entries.set_column(entries.column_names.index("url"), "url", urls)
        origins = origins_of(urls)
        for reason, find in (
            (LeftOut.OFF_SITE, self._off_site),
            (LeftOut.EXCLUDED, self._excluded),
            (LeftOut.ROBOTS, self._disallowed),
        ):
            if (mask := find(urls, origins)).true_count:
                self.left_out.add(reason, urls, mask)
                entries, urls = entries.filter(pc.invert(mask)), urls.filter(pc.invert(mask))
                origins = origins_of(urls)
        self.entries += len(urls)
        is_dated = by_origin(origins, lambda origin: self._host_key(origin) in self._dated_params, pa.bool_())
        columns = [
            fingerprints(urls),
            urls,
            entries["lastmod"],
            pc.or_(entries["dated"], is_dated),
            pc.if_else(entries["dated"], DATED, entries["source"]),
            entries["carried"].cast(ELIGIBLE.field("carried").type),
        ]
        return pa.table(columns, schema=ELIGIBLE)

    def _off_site(self, urls: pa.Array, origins: pa.DictionaryArray) -> pa.Array:
        mask = pc.invert(by_origin(origins, self._owns, pa.bool_()))
        for origin, count in count_origins(urls.filter(mask)).items():
            self.off_site_hosts[hostname_of(origin)] += count
        return mask

    def _excluded(self, urls: pa.Array, _: pa.DictionaryArray) -> pa.Array:
        include, exclude = self._run.job.extract.include, self._run.job.extract.exclude
        texts = urls.to_pylist() if include or exclude else []

        def matching(patterns: list[str]) -> pa.Array:
            masks = (pa.array(map(bool, map(url_matcher(each), texts)), pa.bool_()) for each in patterns)
            return reduce(pc.or_, masks, pa.repeat(False, len(urls)))

        return pc.or_(matching(exclude), pc.invert(matching(include))) if include else matching(exclude)

    def _disallowed(self, urls: pa.Array, origins: pa.DictionaryArray) -> pa.Array:
        def is_disallowed(url: str) -> bool:
            rules, params = self._robots.rules(origin := origin_of(url)), self._params(origin)
            return rules is not None and not rules.allows(with_params(url, params))

        patterns = {
            # Any rule may turn a URL down for the parameters that the job adds to it.
            "" if self._params(origin) else rules.may_disallow
            for origin in origins.dictionary.to_pylist()
            if (rules := self._robots.rules(origin))
        }
        masks = (
            pc.match_substring_regex(urls, each)
            for each in (patterns if len(patterns) <= _FEW_RULE_SETS else [""])
        )
        doubtful = reduce(pc.or_, masks, pa.repeat(False, len(urls)))
        verdicts = pa.array(map(is_disallowed, urls.filter(doubtful).to_pylist()), pa.bool_())
        return pc.replace_with_mask(doubtful, doubtful, verdicts)

    def _params(self, origin: str) -> Mapping[str, str | list[str]]:
        return self._options[self._host_key(origin)].params
