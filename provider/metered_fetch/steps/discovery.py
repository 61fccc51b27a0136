"""What steps, listings and crawls give to a discovery: its entries, and an account of what was not read whole."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial

from metered_fetch.errors import DiscoveryError
from metered_fetch.job.sections import Listing
from metered_fetch.job.steps import Crawl
from metered_fetch.job.templates import carries_date
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.secrets import mask
from metered_fetch.policy.sources import SEVERAL, Source, source_id
from metered_fetch.runs.run import Run
from metered_fetch.sources.entry import Entry, Invalid
from metered_fetch.steps.crawl import Crawler
from metered_fetch.steps.intermediate_steps import IntermediateSteps, steps_digest
from metered_fetch.steps.list_fetcher import ListFetcher
from metered_fetch.steps.listing import walk_listing
from metered_fetch.steps.outcomes import (
    STEP_FAILURES_FILE,
    FailureWatch,
    left_out_notes,
    paging_notes,
    unplanned_failures,
)
from metered_fetch.store.files.documents import Discovery
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.tables import RESULT
from metered_fetch.traffic.runner import Runner

STEPS = source_id("steps")
"""The source of what the first step asks for. Those of sitemaps come before it, and those of lists after."""
_FAILURES_NOTED = 3


@dataclass
class StepSources:
    run: Run
    found: Discovery
    folder: Folder
    fetcher: ListFetcher
    scope: Scope
    runner: Runner
    watch: FailureWatch
    add: Callable[[Entry | Invalid, bool, int], None]
    """Takes an entry, whether it carries the date, and its source."""

    def steps(self) -> None:
        job, found, named = self.run.job, self.found, self._source("steps")
        named.optional = True
        with self.folder.row_writer(STEP_FAILURES_FILE, RESULT) as failures:
            intermediate = IntermediateSteps(
                job, self.fetcher, self.scope, self.runner, self.folder, failures.add, self.watch
            )
            found.steps = intermediate.counts  # The dashboard watches them grow.
            table = intermediate.walk()
        with closing(table):
            # In a replay, a page stays in the run even if its list no longer has it.
            if self.run.is_frozen:
                table.load(self.folder)
            table.save(self.folder)
            for url, rows in table.groups():
                lastmods = [row.lastmod for row in rows if row.lastmod is not None]
                has_lastmod = len(lastmods) == len(rows)
                lastmod = datetime.fromtimestamp(max(lastmods), timezone.utc) if has_lastmod else None
                sources = {named.id if row.source is None else row.source for row in rows}
                source = SEVERAL if len(sources) > 1 else sources.pop()
                self.add(Entry(url, lastmod), any(row.dated for row in rows), source)
        found.steps_settings = steps_digest(job)
        found.step_problems = intermediate.problems.sorted()
        found.notes += [note for count in intermediate.counts for note in left_out_notes(count)]
        for step, count in zip(job.discover.steps, intermediate.counts, strict=True):
            found.notes += paging_notes(step, count)
        found.sources += intermediate.sources(found.sources)
        self._note_failures()

    def crawl(self, spec: Crawl, start: list[str], *, only_start: bool) -> None:
        source, dated = self._source("crawl"), any(map(carries_date, spec.start))

        def add(url: str) -> None:
            self._add(Entry(url), dated, source)

        if only_start:
            for url in start:
                add(url)
            return
        crawler = Crawler(self.run.job, spec, self.fetcher, self.scope, self.runner.observer, add)
        self.found.steps = [crawler.count]
        with self.folder.row_writer(STEP_FAILURES_FILE, RESULT) as failures:
            count = crawler.crawl(start, failures.add, self.watch)
        self.found.notes += [*crawler.notes, *left_out_notes(count)]
        source.gap = "unread" if count.cut or crawler.has_hidden_links else None
        self._note_failures()

    def listing(self, spec: Listing, first: str) -> None:
        source, dated = self._source(f"{spec.url} {spec.links}"), carries_date(spec.url)
        source.optional = dated
        add = partial(self._add, dated=dated, source=source)
        fetched = walk_listing(self.run.job, self.run.variables, spec, first, self.fetcher, self.scope, add)
        chain, notes = fetched.chain, self.found.notes
        url, miss = fetched.last.attempt.url if fetched.last else first, chain.miss
        if chain.is_cut:
            source.gap = "unread"
            notes.append(f"The listing goes on at {chain.onward}, beyond max_pages ({chain.pages}).")
        elif miss is None:
            if spec.next and chain.pages == 1 and not chain.has_led_on:
                notes.append(
                    f"discover.listing.next ({spec.next}) matches nothing on {first}, so only that page was read."
                )
        elif miss.check == Check.LOOP:
            source.gap = "doubtful"
            notes.append(f"The listing was left at {url}, as {miss.actual}.")
        elif miss.check == Check.MAX_PAGES:
            raise DiscoveryError(
                f"The listing goes on beyond {chain.pages} pages, at {chain.onward}. Set discover.listing.max_pages "
                "to read more, or to accept stopping there."
            )
        elif chain.pages > len(fetched.parts):
            source.gap = "unread"
            self.found.skipped[str(chain.onward)] = "it is not on the job's sites; see extract.allow_hosts"
        else:
            raise DiscoveryError(f"The listing page {url} cannot be used: {miss.detail}")
        if not (chain.sound_pages or dated):
            raise DiscoveryError(f"discover.listing.links ({spec.links}) matches no link on {first}.")

    def _note_failures(self) -> None:
        for letter in itertools.islice(unplanned_failures(self.folder), _FAILURES_NOTED):
            self.found.notes.append(
                f"{letter.url} failed {letter.check}: expected {letter.expected}, got {letter.actual}."
            )

    def _add(self, entry: Entry | Invalid, dated: bool, source: Source) -> None:
        source.listed += isinstance(entry, Entry)
        self.add(entry, dated, source.id)

    def _source(self, name: str) -> Source:
        self.found.sources.append(source := Source(source_id(mask(name))))
        return source
