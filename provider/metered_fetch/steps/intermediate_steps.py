"""Walks the steps before the last, whose rows become the requests that a run plans."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timezone

from metered_fetch.errors import DiscoveryError
from metered_fetch.job.model import Job
from metered_fetch.parsing.lists import ListPage
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.findings import Findings
from metered_fetch.policy.reasons import Check, LeftOut
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.sources import Source, source_id
from metered_fetch.policy.urls import hostname_of
from metered_fetch.runs.run import digest
from metered_fetch.steps.for_each import combinations
from metered_fetch.steps.list_fetcher import ListFetcher
from metered_fetch.steps.list_judge import ReadyStep
from metered_fetch.steps.outcomes import FailureWatch, OutcomeCounter
from metered_fetch.steps.request_loop import RequestFlow, without_requests
from metered_fetch.steps.requests import NoRequest
from metered_fetch.steps.rows import Row, RowTable
from metered_fetch.steps.sessions import apart_by, session_of
from metered_fetch.store.files.documents import StepCount
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.tables import Found, Result
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.runner import Runner

# How many rows of a step are worth holding to try a few of them.
_SAMPLED_ROWS = 20_000
_MOST_SOURCES = 2000


def steps_digest(job: Job) -> str:
    """Return a digest of what the rows are made by."""
    return digest([step.model_dump(mode="json", exclude_defaults=True) for step in job.discover.steps])


def sitemap_entries_name(index: int) -> str:
    return f"step-{index + 1}.parquet"


@dataclass
class IntermediateSteps:
    job: Job
    fetcher: ListFetcher
    scope: Scope
    runner: Runner
    folder: Folder
    """Holds the steps' files, and what their sitemaps list."""
    on_failure: Callable[[Result], None] = lambda letter: None
    watch: FailureWatch | None = None
    sample: int | None = None
    """Make only so many requests of each step."""
    problems: Findings = field(default_factory=Findings)

    def __post_init__(self) -> None:
        self._steps = self.fetcher.sessions.steps
        self._tables = [RowTable(self.job) for _ in self._steps]
        self._sources: dict[int, Source] = {}
        self._pooled: set[int] = set()
        self._cookies_differ = False
        self._choices: dict[int, list[dict[str, object]]] = {}
        self.counts = [StepCount(name=f"step {step.index + 1}") for step in self._steps]

    def walk(self) -> RowTable:
        """Return the rows of the last step, by request. The caller closes the table."""
        self._hand_on(0, Row({}))
        for step, table in zip(self._steps[:-1], self._tables, strict=False):
            if step.requests.step.reads_sitemaps:
                self._read_sitemaps(step, [row for _, rows in table.groups() for row in rows])
            elif table.count:
                self._make_requests(step, table)
            table.close()
            self._keep_sessions_apart(step.index + 1)
        return self._tables[-1]

    def _keep_sessions_apart(self, index: int) -> None:
        """Rows share a request only if they share their cookies too."""
        steps, requests = self._steps, self._steps[index].requests

        def split(rows: list[Row]) -> list[tuple[str, Row]] | None:
            sessions = [session_of(steps, row) for row in rows]
            if len(set(sessions)) == 1:
                return None
            return [
                (requests.identity(row, requests.first, session), row._replace(is_apart=True))
                for row, session in zip(rows, sessions, strict=True)
            ]

        if self._cookies_differ and requests.step.url:
            self._tables[index].regroup(split)

    def _hand_on(self, index: int, row: Row) -> None:
        """Give a row to a step, once for each of that step's own values."""
        step, table, count = self._steps[index], self._tables[index], self.counts[index]
        requests, spec, is_last = step.requests, step.requests.step, index == len(self._steps) - 1
        for values in self._values_of(step):
            if self.sample and table.count >= _SAMPLED_ROWS:
                return
            own = Row({**row.values, **values}, row.base, row.dated or step.requests.is_dated, *row[3:])
            try:
                url = requests.identity(own, requests.first, apart_by(self._steps, own)) if spec.url else ""
            except NoRequest as error:
                count.leave_out(LeftOut.INVALID, str(error))
                continue
            if url and not is_last and not self.scope.owns(hostname_of(url)):
                count.leave_out(LeftOut.OFF_SITE, url)
            elif spec.opens_session and not is_last:
                self._hand_on(index + 1, own.after_visit(index))
            else:
                table.add(url, own)
                self._mind_the_size(table, count)

    def _values_of(self, step: ReadyStep) -> Iterable[dict[str, object]]:
        """A file is read once for all rows, unless it is too long to hold."""
        if (choices := self._choices.get(step.index)) is not None:
            return choices
        values = combinations(step.requests.step, step.index, self.folder)
        first = list(itertools.islice(values, 10_000))
        if len(first) < 10_000:
            self._choices[step.index] = first
        return itertools.chain(first, values)

    def _mind_the_size(self, table: RowTable, count: StepCount) -> None:
        if table.count > (limit := self.job.discover.max_urls):
            raise DiscoveryError(
                f"There are over {limit:,} rows for {count.name}. Narrow it, or raise discover.max_urls."
            )
        if not table.count % 4096:
            self.runner.check_stop()

    def _read_sitemaps(self, step: ReadyStep, rows: list[Row]) -> None:
        name = sitemap_entries_name(step.index)
        for entry in self.folder.rows(name, Found) if self.folder.exists(name) else ():
            self.counts[step.index].rows += 1
            lastmod = None if entry.lastmod is None else datetime.fromtimestamp(entry.lastmod, timezone.utc)
            for row in rows:
                values = {**row.values, "url": entry.url, "lastmod": lastmod}
                made = Row(values, entry.url, entry.dated, entry.lastmod, row.visits, entry.source)
                self._hand_on(step.index + 1, made)

    def _make_requests(self, step: ReadyStep, table: RowTable) -> None:
        count, loop = self.counts[step.index], self.fetcher.loop
        outcomes = OutcomeCounter(count, self.on_failure, self.watch)
        outcomes.expect(table.urls())
        urls = itertools.islice(
            (url for url, _ in table.groups()) if self.sample else table.urls(), self.sample
        )
        count.requests, unfetched = self.fetcher.count_unfetched(urls)
        pages = itertools.count(1)
        flows = (
            self._flow(step, url, rows, outcomes, pages)
            for url, rows in itertools.islice(table.groups(), self.sample)
        )
        if loop is None:
            for flow in flows:
                without_requests(flow)
        else:
            loop.expect(unfetched, count.name)
            loop.walk(flows)

    def _flow(
        self, step: ReadyStep, url: str, rows: list[Row], outcomes: OutcomeCounter, pages: Iterator[int]
    ) -> RequestFlow[None]:
        has_cookies, source = False, self._source(outcomes.count, url, rows)

        def take(reply: FetchResult, page: ListPage) -> None:
            nonlocal rows, has_cookies
            if reply.attempt.sets_cookies and not has_cookies:
                rows, has_cookies = [row.after_visit(step.index) for row in rows], True
                self._cookies_differ |= step.requests.role.varies
            for problem in page.problems:
                expected = f"a value that can be read ({problem.why})"
                self.problems.add(reply.attempt.url, Miss(problem.field, expected, repr(problem.raw)))
            outcomes.count.rows += len(page.rows)
            if step.requests.step.paginate:
                self.runner.observer.progress(outcomes.count.name, next(pages), None)
            source.listed += len(page.rows)
            for values in page.rows:
                lastmod = _seconds(values.get("lastmod"))
                for row in rows:
                    made = Row({**row.values, **values}, page.base, row.dated, lastmod, row.visits, source.id)
                    self._hand_on(step.index + 1, made)

        fetched = yield from self.fetcher.walk(step, rows[0], url, take)
        miss = fetched.chain.miss
        if fetched.chain.is_cut or (miss and miss.check not in (Check.GONE, Check.ROBOTS)):
            source.gap = "unread"
        elif miss and miss.check == Check.GONE:
            source.gap = source.gap or "doubtful"
        outcomes.add(url, fetched)
        outcomes.watch(url, fetched.last, miss)
        if not step.requests.step.paginate:
            self.runner.observer.progress(outcomes.count.name, outcomes.count.done, outcomes.count.requests)

    def _source(self, count: StepCount, url: str, rows: list[Row]) -> Source:
        """Each list is a source of its own, unless the step has too many to remember."""
        if count.requests <= _MOST_SOURCES:
            name, parent = url, rows[0].source
        else:
            name, parent = count.name, None
            self._pooled.add(source_id(name))
        return self._sources.setdefault(source_id(name), Source(source_id(name), parent, optional=True))

    def sources(self, others: list[Source]) -> list[Source]:
        """`others` are the discovery's sitemaps. A whole step as one source is in doubt if any list is."""
        sources = list(self._sources.values())
        if any(source.gap for source in (*others, *sources)):
            for pooled in self._pooled:
                self._sources[pooled].gap = "unread"
        return sources


def _seconds(moment: object) -> float | None:
    if isinstance(moment, datetime):
        return moment.timestamp()
    return datetime.combine(moment, time.min, timezone.utc).timestamp() if isinstance(moment, date) else None
