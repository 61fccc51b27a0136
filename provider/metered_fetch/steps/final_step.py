"""Fetches the planned requests of a job's last step, or takes over the pages that its crawl has fetched."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from metered_fetch.errors import FetchStopped
from metered_fetch.parsing.lists import ListPage
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.findings import refusal_of
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.urls import path_of
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.steps.fetcher_setup import open_list_fetcher
from metered_fetch.steps.list_fetcher import MISSING, ListFetcher
from metered_fetch.steps.list_judge import list_rules
from metered_fetch.steps.request_loop import RequestFlow
from metered_fetch.steps.rows import RowTable
from metered_fetch.store.files.attempts import JOINED
from metered_fetch.store.files.documents import Discovery
from metered_fetch.traffic.queued_request import PAGE, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog, Session


@dataclass
class FinalStep:
    run: Run
    session: Session
    fetcher: ListFetcher
    planned_steps: int
    pages: int = 0
    """Those of its lists so far, if the step paginates."""

    @property
    def gives_lists(self) -> bool:
        steps = self.run.job.discover.steps
        return bool(steps and (self.run.job.items or steps[-1].paginate))

    def is_settled(self, url: str, round_number: int) -> bool:
        joined = self.fetcher.replies.joined(url)
        return joined is not None and (url not in self.fetcher.dead or joined.round >= round_number)

    def fetch(self, pending: Sequence[QueuedRequest]) -> None:
        """Tell `session.on_page` of each planned request as it is settled, with all its pages."""
        discover = self.run.job.discover
        if pending and (len(discover.steps) or bool(discover.crawl)) != self.planned_steps:
            cause = "The job has other steps than when this run was planned"
            raise refusal_of(FetchStopped, cause, [], [Remedy.REPLAY], self.run.date_option)
        if discover.crawl:
            for queued in pending:
                page = self.fetcher.replies.last_try(queued.url)
                self.session.on_page(
                    self._join(queued, [page.attempt_id] if page else [], None if page else MISSING)
                )
        elif pending:
            with closing(RowTable(self.run.job)) as table:
                table.load(self.run.files.folder)
                self._walk(pending, table)

    def _walk(self, pending: Sequence[QueuedRequest], table: RowTable) -> None:
        fetcher, began = self.fetcher, time.time()
        step = fetcher.sessions.steps[-1]
        gives_lists, rules = self.gives_lists, list_rules(self.run.job)

        def flow(queued: QueuedRequest) -> RequestFlow[None]:
            counted: list[str] = []

            def take(reply: FetchResult, page: ListPage) -> None:
                self.pages += step.requests.step.paginate is not None
                counted.extend([reply.attempt.attempt_id] if page.leaf.size != 0 else ())

            fetched = yield from fetcher.walk(step, table.rows_of(queued.url)[0], queued.url, take, queued)
            chain = fetched.chain
            is_plain = not (chain.miss or chain.is_cut) and counted == fetched.parts[: len(counted)]
            parts_counted = len(counted) if is_plain else None
            joined = self._join(
                queued, fetched.parts, chain.miss, body_rules=rules, parts_counted=parts_counted
            )
            if fetched.last is None or fetched.last.attempt.at < began:
                self.session.on_page(joined)
            elif gives_lists:
                # Lists may well be empty or alike, so the lane's watch for a wall gets the verdict and no page.
                self.session.on_page(FetchResult(queued, fetched.last.attempt, None, chain.miss))
            else:
                final_url = fetched.last.attempt.final_url or queued.url
                url = final_url if path_of(final_url) == path_of(queued.url.partition("#")[0]) else queued.url
                self.session.on_page(replace(fetched.last, queued=replace(queued, url=url), miss=chain.miss))

        assert fetcher.loop is not None
        fetcher.loop.reserve(fetcher.count_unfetched(queued.url for queued in pending)[1])
        fetcher.loop.walk(map(flow, pending))

    def _join(
        self, queued: QueuedRequest, parts: list[str], miss: Miss | None, **verdict: Any
    ) -> FetchResult:
        """Record which replies make up a planned request. Parse judges them anew if the job has changed."""
        attempt = self.session.journal.add(
            outcome=JOINED, url=queued.url, purpose=PAGE, position=queued.position, settled=True, parts=parts,
            check=miss and str(miss.check), detail=miss and miss.detail, miss=miss and [*miss[1:]], **verdict,
        )  # fmt: skip
        return FetchResult(queued, attempt, None, miss)


@contextmanager
def final_step(
    run: Run, found: Discovery, deployment: Deployment, runner: Runner, session: Session, lane_log: LaneLog
) -> Iterator[FinalStep | None]:
    """Yield None for a run whose plan is of plain URLs."""
    if not found.steps:
        yield None
        return
    with open_list_fetcher(run, deployment, runner, session, lane_log, found.since_round) as fetcher:
        yield FinalStep(run, session, fetcher, len(found.steps))
