"""`discover.listing`, which is a paginated step of links and then a step that fetches each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from metered_fetch.errors import DiscoveryError
from metered_fetch.job.model import Job
from metered_fetch.job.sections import Listing
from metered_fetch.job.step_templates import Variables
from metered_fetch.job.steps import Paginate, Step
from metered_fetch.parsing.lists import ListPage
from metered_fetch.parsing.records import unreadable
from metered_fetch.parsing.worker import GaveUp, Worker
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.paging import Frame, Leaf
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.scope import Scope
from metered_fetch.sources.entry import Entry, Invalid
from metered_fetch.sources.listing import read_listing
from metered_fetch.steps.list_fetcher import FetchedList, ListFetcher
from metered_fetch.steps.list_judge import ListJudge, ReadyStep
from metered_fetch.steps.request_loop import RequestFlow
from metered_fetch.steps.requests import StepRequests
from metered_fetch.steps.rows import Row
from metered_fetch.traffic.queued_request import LISTING


@dataclass
class _LinkReader:
    """A listing's selectors name no language, so each reply decides it."""

    spec: Listing
    _worker: Worker[ListPage] = field(default_factory=Worker)

    def read(self, envelope: Envelope, frame: Frame | None) -> ListPage:
        try:
            return self._worker.call(self._read, envelope)
        except GaveUp as error:
            return ListPage(Leaf(envelope.url), failure=unreadable(error))

    def _read(self, envelope: Envelope) -> ListPage:
        url = envelope.final_url or envelope.url
        try:
            links, onward = read_listing(envelope, self.spec)
        except DiscoveryError as error:
            return ListPage(Leaf(url), failure=Miss(Check.ITEMS, "a page of links", str(error)))
        leaf = Leaf(url, len(links), [hash(frozenset(links))], onward, is_html=True)
        return ListPage(leaf, [{"link": link} for link in links])


def walk_listing(
    job: Job,
    variables: Variables,
    spec: Listing,
    first: str,
    fetcher: ListFetcher,
    scope: Scope,
    add: Callable[[Entry | Invalid], None],
) -> FetchedList:
    """Give each link to `add`. The URLs are then the pages of any other job, with its keys and history."""
    bound = {"max_pages": spec.max_pages} if "max_pages" in spec.model_fields_set else {}
    # The reader finds the next link, so the selector here only says that there is one.
    step = Step(url="{{ row.url }}", paginate=Paginate.model_validate({"next": {"css": "a"}, **bound}))
    discover = job.discover.model_copy(update={"steps": [step]})
    job = job.extracting(drop_params=[]).model_copy(update={"discover": discover})
    reader, ends = _LinkReader(spec), []
    ready = ReadyStep(0, StepRequests(job, 0, variables), ListJudge(step, lambda url: reader, scope), LISTING)

    def take(reply: object, page: ListPage) -> None:
        for row in page.rows:
            add(row["link"])

    def flow() -> RequestFlow[None]:
        ends.append((yield from fetcher.walk(ready, Row({"url": first}), first, take)))

    assert fetcher.loop is not None
    fetcher.loop.walk([flow()])
    return ends[0]
