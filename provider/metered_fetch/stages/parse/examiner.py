"""Checks and reads stored pages. They go to the child many at a time and still packed, as copying a page to it, and
waking it for each, would cost a tenth as much as parsing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from typing import NamedTuple

from metered_fetch.job.model import Job
from metered_fetch.parsing.reader import PageReader, Reading
from metered_fetch.parsing.records import unreadable
from metered_fetch.parsing.worker import Call, GaveUp, Worker
from metered_fetch.policy.checks import Miss, check_page, lost_date
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.urls import host_of, with_params
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.store.files.deltas import Base
from metered_fetch.store.files.documents import Plan
from metered_fetch.store.files.pages import PackedBody

_BATCH_BYTES = 40 * 2**20

StoredPage = Envelope | PackedBody


class Examined(NamedTuple):
    reading: Reading
    body_hash: int | None = None
    miss: Miss | None = None
    """The check that kept the page from being read."""


class Examiner:
    """`day` is the date that the pages were asked for by, if they were."""

    def __init__(self, job: Job, plan: Plan, scope: Scope, day: date | None) -> None:
        self._job, self._plan, self._scope, self._day = job, plan, scope, day
        self._rules, self._reader = job.all_rules(), PageReader(job)
        # Two, as one page may be asked for in the middle of a batch.
        self._for_one, self._for_many = Worker[Examined](), Worker[Examined]()

    def one(self, row: Attempt, page: StoredPage) -> Examined:
        [examined] = self._examine_all(self._for_one, [(row, page)])
        return examined

    def each(self, pages: Iterable[tuple[Attempt, PackedBody]]) -> Iterator[Examined]:
        batch: list[tuple[Attempt, StoredPage]] = []
        bases, size = set[Base](), 0
        for row, packed in pages:
            batch.append((row, packed))
            size += sum(map(len, packed.deltas)) + len(packed.base.body) * (packed.base not in bases)
            bases.add(packed.base)
            if size >= _BATCH_BYTES:
                yield from self._examine_all(self._for_many, batch)
                batch, bases, size = [], set(), 0
        yield from self._examine_all(self._for_many, batch)

    def _examine_all(
        self, worker: Worker[Examined], pages: list[tuple[Attempt, StoredPage]]
    ) -> Iterator[Examined]:
        calls = [Call(row.bytes or 0, (row, page)) for row, page in pages]
        for result, (row, page) in zip(worker.call_each(self._examine, calls), pages, strict=True):
            envelope = partial(_envelope, row, page)
            if isinstance(result, GaveUp):
                envelope()  # A damaged store is no fault of the page's, and stops the stage.
                yield Examined(Reading.failed(*unreadable(result)))
            elif result.miss:
                yield result
            else:
                reading = self._reader.completed(result.reading, envelope, self._key(row))
                yield Examined(reading, result.body_hash)

    def _examine(self, row: Attempt, stored: StoredPage) -> Examined:
        """Runs in the child."""
        page, key = _envelope(row, stored), self._key(row)
        options, expect = self._plan.options.get(key or "", self._plan.options[""]), self._rules[key].expect
        miss = check_page(page, expect, region=options.region, owns=self._scope.owns, passed=row.body_rules)
        if miss is None and self._day and expect.final_url is None:
            asked = with_params(page.url.partition("#")[0], options.params)
            miss = lost_date(asked, row.final_url, self._day)
        if miss:
            return Examined(Reading([]), miss=miss)
        known_hash = stored.digest if isinstance(stored, PackedBody) else None
        return Examined(self._reader.select(page, key), known_hash or fingerprint(page.body))

    def _key(self, row: Attempt) -> str | None:
        return self._job.host_key(host_of(row.url))


def _envelope(row: Attempt, page: StoredPage) -> Envelope:
    return page if isinstance(page, Envelope) else row.envelope(page.unpack())
