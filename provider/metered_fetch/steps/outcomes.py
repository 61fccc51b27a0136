"""Counts how a step's requests end, and keeps those that fail."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from metered_fetch.job.steps import Step
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.reasons import Check, LeftOut
from metered_fetch.policy.urls import host_of
from metered_fetch.steps.list_fetcher import FetchedList
from metered_fetch.store.files.attempts import NOT_IN_PLAN, Attempt
from metered_fetch.store.files.documents import StepCount
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.tables import Result
from metered_fetch.traffic.queued_request import QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult

STEP_FAILURES_FILE = "step_failures.parquet"


def unplanned_failures(folder: Folder) -> Iterator[Result]:
    """Yield the dead letters that are in no plan: of the steps before the last, or of pages crawled for links."""
    if folder.exists(STEP_FAILURES_FILE):
        yield from folder.rows(STEP_FAILURES_FILE, Result)


def left_out_notes(count: StepCount) -> list[str]:
    return [
        f"Left out of {count.name}: {number:,} {reason} ({count.examples[reason]})."
        + " See extract.allow_hosts." * (reason == LeftOut.OFF_SITE)
        for reason, number in count.left_out.items()
    ]


def paging_notes(step: Step, count: StepCount) -> list[str]:
    if count.cut:
        return [f"{count.cut:,} of the {count.done:,} lists of {count.name} go on beyond max_pages."]
    spec = step.paginate
    has_first_pages_only = count.pages == count.done > count.failed + count.gone
    if spec and not spec.total and (spec.next or spec.cursor) and has_first_pages_only:
        name = "next" if spec.next else "cursor"
        return [f"paginate.{name} of {count.name} led to no further page, so only first pages were read."]
    return []


def result_of(url: str, position: int, miss: Miss | None, last: Attempt | None, attempts: int) -> Result:
    check, expected, actual = miss or (None, None, None)
    if last is None:
        return Result(position, url, check, expected, actual)
    return Result(
        position, url, check, expected, actual, attempts,
        last.attempt_id, last.status, last.final_url, last.content_type, last.bytes,
        last.region_used,
    )  # fmt: skip


class FailureWatch(Protocol):
    """Halts the session when nearly every request fails."""

    def expect(self, more: Counter[str]) -> None: ...

    def add(self, settled: FetchResult) -> None: ...


class OutcomeCounter:
    def __init__(
        self, count: StepCount, on_failure: Callable[[Result], None], watch: FailureWatch | None
    ) -> None:
        self.count, self._on_failure, self._watch = count, on_failure, watch
        self._began = time.time()

    def expect(self, urls: Iterable[str]) -> None:
        if self._watch:
            self._watch.expect(Counter(map(host_of, urls)))

    def add(self, url: str, fetched: FetchedList) -> None:
        count, miss = self.count, fetched.chain.miss
        count.done += 1
        count.pages += len(fetched.parts)
        count.cut += fetched.chain.is_cut
        if miss and miss.check == Check.ROBOTS:
            count.leave_out(Check.ROBOTS, url)
        elif miss:
            last = fetched.last.attempt if fetched.last else None
            count.gone += miss.check == Check.GONE
            count.failed += miss.check != Check.GONE
            self._on_failure(result_of(url, NOT_IN_PLAN, miss, last, len(fetched.parts)))

    def watch(self, url: str, reply: FetchResult | None, miss: Miss | None, *, is_page: bool = False) -> None:
        """Pages that are all alike show a wall, which lists do not. What an earlier task stored shows nothing."""
        if self._watch and reply:
            queued = QueuedRequest(url, url_count=int(reply.attempt.at >= self._began))
            self._watch.add(FetchResult(queued, reply.attempt, reply.envelope if is_page else None, miss))
