"""The results of a lane whose pages came by steps or a crawl: one for each planned request, with all its pages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from metered_fetch.job.model import Job
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.paging import Chain
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.urls import path_of
from metered_fetch.steps.outcomes import result_of
from metered_fetch.steps.stored_steps import StoredSteps
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.store.files.documents import StepCount
from metered_fetch.store.files.tables import Planned, Result

ReadPage = Callable[[Attempt, Envelope, float | None, Sequence[Sequence[object]]], Result]
"""Writes a page's records, once for each set of values that was handed on to it."""


@dataclass
class StepResults:
    job: Job
    stored: StoredSteps
    read: ReadPage
    count: StepCount

    def of(self, planned: Iterable[Planned]) -> Iterator[Result]:
        replies, order = self.stored.replies, []
        for row in planned:
            if (joined := replies.joined(row.url)) is None:
                yield Result(row.position, row.url, Check.NOT_FETCHED, "a page", "no answer yet")
            else:
                segment, _, number = (joined.parts or [":0"])[0].rpartition(":")
                order.append((segment, int(number), row.position, joined.attempt_id, row.lastmod))
        # Pages are quickest to read in the order that they were stored.
        order.sort()
        for _, _, position, attempt_id, lastmod in order:
            result = self._result(replies.by_id(attempt_id), position, lastmod)
            self.count.done += 1
            self.count.rows += result.records
            self.count.gone += result.check == Check.GONE
            self.count.failed += result.check not in (None, Check.GONE, Check.ROBOTS)
            yield result

    def _result(self, joined: Attempt, position: int, lastmod: float | None) -> Result:
        steps, url, parts = self.job.discover.steps, joined.url, joined.parts or []
        chain, handed_on = Chain(steps[-1].paginate if steps else None), self.stored.handed_on(url)
        pages: list[Result] = []
        sent = 0
        for reply in self.stored.pages(joined, chain):
            assert reply.envelope is not None
            sent += reply.attempt.sent_at is not None
            page = self.read(
                reply.attempt._replace(url=url, position=position), reply.envelope, lastmod, handed_on
            )
            if not (page.check or page.records) and steps and (miss := self._why_empty(reply.envelope)):
                page = page._replace(check=miss.check, expected=miss.expected, actual=miss.actual)
            if page.check:
                where = f" on page {chain.pages}" if chain.pages > 1 else ""
                page = page._replace(attempts=self.stored.replies.tries(reply.attempt.url))
                return _failed(page._replace(actual=f"{page.actual}{where}"), pages)
            pages.append(page)
        self.count.pages += len(parts)
        self.count.cut += chain.is_cut
        if pages and not chain.miss:
            return self._together(pages, handed_on)._replace(attempts=sent)
        last = self.stored.replies.by_id(parts[min(chain.pages, len(parts)) - 1]) if parts else None
        result = result_of(
            url, position, chain.miss, last, self.stored.replies.tries(last.url) if last else 0
        )
        # With no failure, it is a list of no items.
        if not chain.miss and (first := self.stored.reply(parts[0]).envelope):
            self._why_empty(first)
        return (
            _failed(result, pages)
            if chain.miss
            else result._replace(content=0, filled=[], fetched_at=joined.at)
        )

    def _why_empty(self, page: Envelope) -> Miss | None:
        read = self.stored.read_empty(page)
        self.count.empty += read.leaf.has_list
        return read.failure

    def _together(self, pages: list[Result], handed_on: object) -> Result:
        first, records = pages[0], sum(page.records for page in pages)
        # Requests that differ only in their bodies all end on one URL, and cells of a grid may list the same items or none.
        has_moved = path_of(first.final_url or first.url) != path_of(first.url.partition("#")[0])
        may_be_alike = bool(self.job.discover.steps and self.job.items) and (
            not records or bool(self.job.key)
        )
        return first._replace(
            landing=first.landing if has_moved else None,
            body_hash=None if may_be_alike else first.body_hash,
            content=fingerprint(repr(([page.content for page in pages], handed_on)).encode()),
            filled=list(dict.fromkeys(name for page in pages for name in page.filled or ())),
            records=records,
        )


def _failed(result: Result, pages: list[Result]) -> Result:
    """A dead letter with a body's hash has records, which publishing leaves out."""
    return result._replace(
        landing=None, records=0, body_hash=fingerprint(result.url.encode()) if pages else None
    )
