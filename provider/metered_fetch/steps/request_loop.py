"""Runs many sequences of requests side by side, each written as a generator."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TypeVar

from metered_fetch.errors import BudgetExceeded
from metered_fetch.policy.paging import tolerated_lists
from metered_fetch.steps.replies import Replies, name_of
from metered_fetch.traffic.queued_request import SESSION, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import Session

T = TypeVar("T")
RequestFlow = Generator[QueuedRequest, FetchResult | None, T]
"""Yields a request and is sent its result, or None if it was called back unsent."""

# Enough under way that a slow host leaves room for the others, and few enough to hold in memory.
UNDER_WAY = 1024


class RequestLoop:
    def __init__(self, session: Session, replies: Replies, runner: Runner) -> None:
        self._session, self._replies, self._runner = session, replies, runner
        self._most = max(UNDER_WAY, 2 * session.config.concurrency)
        self._fresh: Iterator[RequestFlow[None]] = iter(())
        self._waiting: dict[str, tuple[QueuedRequest, list[RequestFlow[None]]]] = {}
        self._due: deque[tuple[RequestFlow[None], FetchResult | None]] = deque()
        self._under_way = 0
        replies.flush = session.journal.flush

    def expect(self, known: Mapping[str, int], what: str) -> None:
        """Set the failures allowed and hold the budget for a wave of requests, counted by origin."""
        total = sum(known.values())
        self._session.expect_pages(known, tolerated=tolerated_lists(self._session.config.job.expect, total))
        try:
            self.reserve(known)
        except BudgetExceeded as error:
            raise BudgetExceeded(
                f"The next {total:,} requests of {what} were not sent. {error} The run then resumes."
            ) from None

    def reserve(self, known: Mapping[str, int]) -> None:
        self._session.expect_stream(known)

    def walk(self, flows: Iterable[RequestFlow[None]]) -> None:
        """Take each flow to its end. Those that ask for the same request at once share it."""
        self._fresh = iter(flows)
        self._go_on()
        self._session.stream(self._hear)

    def take_back(self, requests: Iterable[QueuedRequest]) -> None:
        """Take back the requests that have not left yet, for their flows to make anew."""
        for queued in self._session.take_back(requests):
            self._due += ((flow, None) for flow in self._waiting.pop(name_of(queued.url, queued.purpose))[1])

    def _hear(self, settled: FetchResult) -> None:
        self._replies.add(settled.attempt)
        _, flows = self._waiting.pop(name_of(settled.queued.url, settled.queued.purpose))
        self._due += ((flow, settled) for flow in flows)
        self._go_on()

    def _go_on(self) -> None:
        while self._due:
            self._advance(*self._due.popleft())
        while self._under_way < self._most and (flow := next(self._fresh, None)) is not None:
            # Flows whose replies are all stored end here, and there may be millions.
            self._runner.check_stop()
            self._under_way += 1
            self._advance(flow, None)

    def _advance(self, flow: RequestFlow[None], settled: FetchResult | None) -> None:
        try:
            queued = flow.send(settled)
        except StopIteration:
            self._under_way -= 1
            return
        name = name_of(queued.url, queued.purpose)
        if name not in self._waiting:
            self._waiting[name] = queued, []
            is_known = queued.purpose != SESSION and (settled is None or settled.queued.purpose == SESSION)
            self._session.send(queued, is_known=is_known)
        self._waiting[name][1].append(flow)


def without_requests(flow: RequestFlow[T]) -> T:
    """Return the result of a flow that only reads stored replies."""
    try:
        raise AssertionError(f"unexpected request for {next(flow).url}")
    except StopIteration as end:
        result: T = end.value
        return result
