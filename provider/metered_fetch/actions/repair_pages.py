"""A sample of a run's stored pages, each with its URL's last good records. Its size does not grow with the run's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.parsing.page import Page
from metered_fetch.parsing.records import Reading, RecordReader, read_within_limits
from metered_fetch.parsing.worker import Worker
from metered_fetch.policy.checks import check_page
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.urls import host_of
from metered_fetch.repair.deadline import Deadline
from metered_fetch.repair.search import Sample
from metered_fetch.runs.history import History
from metered_fetch.runs.run import Run
from metered_fetch.store.files.attempts import Attempt, AttemptLog, PageStore
from metered_fetch.store.files.layout import RECORDS, stamp_at

PAGES = 60
_LOOKED_AT = 600
_BYTES = 24 * 2**20
_MOST_RECORDS = 2000
_EARLIER_PAGES = 6
# A redesign can fail these too. Any other failure means that the page is not the one wanted.
_MAY_BE_REDESIGN = (Check.CONTAINS, Check.BYTES, Check.CONTENT_TYPE)


@dataclass
class HostPages:
    """For one entry of `hosts`, or for the job's other URLs."""

    samples: list[Sample] = field(default_factory=list)
    earlier: list[Envelope] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    """The pages that no selector can mend, by check."""
    unmet: Counter[str] = field(default_factory=Counter)
    """The samples that fail the job's `expect`, by check."""


class PageSampler:
    def __init__(self, run: Run, deadline: Deadline) -> None:
        self._run, self._deadline, self._rules = run, deadline, run.job.all_rules()
        self._readers = {
            key: RecordReader(
                {name: spec for name, spec in rules.fields.items() if spec.selectors}, rules.items
            )
            for key, rules in self._rules.items()
        }
        self._worker: Worker[Reading] = Worker()
        self._time_for_pages = deadline.left / 2

    def sample(self) -> dict[str | None, HostPages]:
        """Raises FileNotFoundError if the run's pages have been deleted."""
        run, store = self._run, PageStore(self._run.files.log)
        rows = self._latest_answers()
        known = self._known(rows)
        keys = {url: run.job.host_key(host_of(url)) for url in rows}
        hosts = {key: HostPages() for key in keys.values()}
        for url, row in rows.items():
            if row.check and row.check not in _MAY_BE_REDESIGN:
                hosts[keys[url]].failures[row.check] += 1
                known.pop(url, None)
        answered = Counter(keys.values())
        for key, host in hosts.items():
            # A few failures are every run's, and say nothing of this one.
            host.failures = host.failures if host.failures.total() * 2 > answered[key] else Counter()
        sizes: Counter[str | None] = Counter()

        def has_room(url: str) -> bool:
            return len(hosts[keys[url]].samples) < PAGES and sizes[keys[url]] < _BYTES / len(hosts)

        for url, records in self._records(known, has_room):
            key, page = keys[url], store.envelope(rows[url])
            if self._admits(page, key, hosts[key]):
                steps = run.job.discover.steps
                hosts[key].samples.append(Sample(page, records, not (steps and steps[-1].paginate)))
                sizes[key] += page.bytes
        for host in hosts.values():
            host.earlier = list(
                self._earlier([each.page.url for each in host.samples[:_EARLIER_PAGES]], known)
            )
        return hosts

    def _latest_answers(self) -> dict[str, Attempt]:
        """Pages are fetched in a shuffled order, so the latest are a fair sample, and show a change in mid-run too."""
        log, job, parts = self._run.files.log, self._run.job, []
        is_page = pc.field("settled") & (pc.field("position") >= 0)
        is_page &= pc.field("status").is_valid() | pc.field("parts").is_valid()
        for batch in log.batches(["attempt_id", "at", "url", "settled", "position", "status", "parts"]):
            parts.append(pa.table(batch).filter(is_page).select(["attempt_id", "at", "url"]))
        if not parts:
            return {}
        answers = pa.concat_tables(parts)
        groups = [answers]
        groups += [
            answers.filter(pc.match_substring(answers["url"], host.lstrip("*."))) for host in job.hosts
        ]
        latest = [
            each
            for group in groups
            if len(group)
            for each in group.take(pc.top_k_unstable(group["at"], _LOOKED_AT))["attempt_id"].to_pylist()
        ]
        rows = sorted(log.rows(pc.field("attempt_id").isin(latest)) if latest else (), key=lambda row: row.at)
        return dict(reversed(_first_pages({row.url: row for row in rows}, log).items()))

    def _known(self, urls: Collection[str]) -> dict[str, tuple[str, str | None]]:
        """Return the run that holds each URL's last records, and the attempt that brought their page."""
        is_wanted = pc.field("url").isin(pa.array(urls, pa.string())) & pc.field("published").is_valid()
        batches = History(self._run.job_files, self._run.job).pages(["url", "published", "attempt_id"])
        found = {
            row["url"]: (stamp_at(row["published"]), row["attempt_id"])
            for batch in batches
            for row in pa.table(batch).filter(is_wanted).to_pylist()
        }
        return {url: found[url] for url in urls if url in found}

    def _records(
        self, known: dict[str, tuple[str, str | None]], has_room: Callable[[str], bool]
    ) -> Iterator[tuple[str, list[dict[str, Any]]]]:
        by_run: dict[str, list[str]] = defaultdict(list)
        for url, (stamp, _) in known.items():
            by_run[stamp].append(url)
        for stamp, urls in sorted(by_run.items(), key=lambda each: -len(each[1])):
            while (urls := list(filter(has_room, urls))) and self._deadline.left > 0:
                some, urls = urls[: 2 * PAGES], urls[2 * PAGES :]
                records = self._read_records(stamp, some)
                yield from (
                    (url, records[url])
                    for url in some
                    if url in records and has_room(url) and self._deadline.left > 0
                )

    def _read_records(self, stamp: str, urls: list[str]) -> dict[str, list[dict[str, Any]]]:
        records: dict[str, list[dict[str, Any]]] = defaultdict(list)
        with suppress(FileNotFoundError):
            file, wanted = self._run.job_files.records(stamp).parquet(RECORDS), pa.array(urls, pa.string())
            fields = {name for rules in self._rules.values() for name in rules.fields}
            columns = ["url", *fields.intersection(file.schema_arrow.names)]
            for group in range(file.num_row_groups):
                hits = pc.is_in(file.read_row_group(group, ["url"], use_threads=False)["url"], wanted)
                if pc.any(hits).as_py():
                    for row in (
                        file.read_row_group(group, columns, use_threads=False).filter(hits).to_pylist()
                    ):
                        if len(own := records[row["url"]]) < _MOST_RECORDS:
                            own.append(row)
                # Half of the time is left for reading the pages.
                if records and self._deadline.left < self._time_for_pages:
                    break
        return records

    def _admits(self, page: Envelope, key: str | None, host: HostPages) -> bool:
        miss = check_page(page, self._rules[key].expect, region=None, owns=lambda host: True)
        if miss and miss.check not in (*_MAY_BE_REDESIGN, Check.REGION_USED):
            host.failures[miss.check] += 1
            return False
        reading = read_within_limits(self._worker, self._read, page, key)
        if reading.failure and reading.failure[0] == Check.UNREADABLE:
            host.failures[Check.UNREADABLE] += 1
            return False
        if miss and miss.check in _MAY_BE_REDESIGN:
            host.unmet[miss.check] += 1
        return True

    def _read(self, page: Envelope, key: str | None) -> Reading:
        return Reading([], failure=self._readers[key].read_page(Page(page)).failure)

    def _earlier(self, urls: list[str], known: dict[str, tuple[str, str | None]]) -> Iterator[Envelope]:
        if not urls:
            return
        stamp = known[urls[0]][0]
        log = self._run.job_files.run(stamp).log
        ids = pa.array([known[url][1] for url in urls if known[url][0] == stamp], pa.string())
        with suppress(FileNotFoundError):
            rows = {row.url: row for row in log.rows(pc.field("attempt_id").isin(ids))}
            yield from map(PageStore(log).envelope, _first_pages(rows, log).values())


def _first_pages(rows: dict[str, Attempt], log: AttemptLog) -> dict[str, Attempt]:
    """A step's request is settled by a row that only names the attempts with its replies."""
    firsts = {row.parts[0]: url for url, row in rows.items() if row.parts}
    parts = log.rows(pc.field("attempt_id").isin(list(firsts))) if firsts else ()
    answered = {url: row for url, row in rows.items() if row.status is not None}
    return answered | {firsts[part.attempt_id]: part._replace(url=firsts[part.attempt_id]) for part in parts}
