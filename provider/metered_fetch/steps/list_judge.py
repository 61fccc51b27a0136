"""One step as a run works with it: its requests, and what each reply means for its list."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from metered_fetch import __version__
from metered_fetch.job.model import Job
from metered_fetch.job.sections import PageExpect
from metered_fetch.job.steps import Step
from metered_fetch.parsing.lists import ListPage, ListReader
from metered_fetch.policy.checks import Miss, check_page
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.paging import Chain, Frame
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.urls import host_of, hostname_of
from metered_fetch.steps.requests import StepRequests, Turn
from metered_fetch.traffic.reply_handler import FetchResult

_ANY_PAGE = PageExpect()
# A login may answer with nothing, or lead to the home page, and the step before it fetches its form.
_AT_THE_DOOR = PageExpect(allow=["gone", "empty_body", "meta_refresh", "login_wall"])
# Forbidden, and what Laravel and IIS answer to a session that has ended.
_DENIALS = (403, 419, 440)
_is_about_access = re.compile(
    rb"auth|token|log.?in|sign.?in|session|denied|permission|forbidden|expired|nonce", re.IGNORECASE
).search


def check_any(envelope: Envelope, scope: Scope, expect: PageExpect = _ANY_PAGE) -> Miss | None:
    """The checks that hold for a reply which the job's `expect` is not about."""
    return check_page(envelope, expect, region=None, owns=scope.owns)


def unanswered(reply: FetchResult) -> Miss:
    return Miss(reply.attempt.check or Check.REFUSED, "a page", reply.why)


class Reader(Protocol):
    def read(self, envelope: Envelope, frame: Frame | None) -> ListPage: ...


@dataclass
class ListJudge:
    """Fetching and parsing both go by this, so that they agree on where a list ends."""

    step: Step
    reader_for: Callable[[str], Reader]
    """Takes a URL."""
    scope: Scope
    check: Callable[[Envelope], Miss | None] | None = None
    """The job's `expect`, which holds for the last step."""
    usual: PageExpect = _ANY_PAGE

    def hear(self, chain: Chain, reply: FetchResult) -> ListPage | None:
        """Pass a reply on to its chain, and return what it holds if that counts."""
        if (envelope := reply.envelope) is None:
            chain.hear_failure(unanswered(reply), None)
            return None
        unexpected = self.check(envelope) if self.check else check_any(envelope, self.scope, self.usual)
        # The empty page that ends a list need not hold what the job expects of the others.
        if unexpected and not (self.check and chain.pages and check_any(envelope, self.scope) is None):
            # Past the last page, a site may answer with nothing at all or with a page that says "not found".
            is_nothing = unexpected.check == Check.GONE or (
                unexpected.check == Check.EMPTY_BODY and envelope.status == 204
            )
            chain.hear_failure(unexpected, 404 if is_nothing else envelope.status)
            return None
        page = self.reader_for(envelope.url).read(envelope, chain.frame)
        if miss := page.failure or (unexpected if page.leaf.size != 0 else None):
            chain.hear_failure(miss, envelope.status)
            return None
        counts = chain.hear(page.leaf)
        if not chain.is_over and self.step.paginate and self.step.paginate.next and chain.onward:
            self._mind_the_site(chain, str(chain.onward))
        return page if counts else None

    def sign_of_logout(self, reply: FetchResult) -> int | str | None:
        """Name what, other than a 401, suggests that the session has ended."""
        if (envelope := reply.envelope) is None:
            return None
        if envelope.status in _DENIALS:
            return envelope.status
        miss = self.check(envelope) if self.check else check_any(envelope, self.scope, self.usual)
        if miss and miss.check == Check.ERROR_PAGE and _is_about_access(envelope.body[:2000]):
            return miss.check
        return miss.check if miss and miss.check == Check.LOGIN_WALL else None

    def turn_after(self, chain: Chain, first: Turn) -> Turn:
        page = None if first.page is None else first.page + chain.pages
        if self.step.paginate and self.step.paginate.next:
            return Turn(page, link=str(chain.onward))
        return Turn(page, chain.onward)

    def _mind_the_site(self, chain: Chain, url: str) -> None:
        if not self.scope.owns(hostname_of(url)):
            expected = "a next page on the job's sites (see extract.allow_hosts)"
            chain.hear_failure(Miss(Check.FINAL_URL, expected, hostname_of(url)), None)


def judge_of(job: Job, index: int, scope: Scope, regions: Mapping[str, str | None]) -> ListJudge:
    """`regions` are those that the pages are asked for, by entry of `hosts`."""
    step = job.discover.steps[index]
    if index < len(job.discover.steps) - 1:
        reader = ListReader(step.items, step.fields, step.paginate, job.expect)
        at_the_door = step.opens_session or (job.discover.steps[index + 1].secret and not step.items)
        usual = _AT_THE_DOOR if at_the_door else PageExpect(allow=job.expect.allow)
        return ListJudge(step, lambda url: reader, scope, usual=usual)
    rules = job.all_rules()
    # The job's fields are read in parse, and with them the items of a reply that has no further pages.
    readers = {
        key: ListReader(each.items if step.paginate else None, {}, step.paginate, each.expect)
        for key, each in rules.items()
    }

    def check(page: Envelope) -> Miss | None:
        key = job.host_key(host_of(page.url))
        return check_page(
            page, rules[key].expect, region=regions.get(key or "", regions[""]), owns=scope.owns
        )

    return ListJudge(step, lambda url: readers[job.host_key(host_of(url))], scope, check)


def list_rules(job: Job) -> int:
    """Return a number that changes with whatever decides where the last step's lists end."""
    stated = {"items": True, "expect": True, "hosts": True, "extract": {"allow_hosts"}, "discover": {"steps"}}
    return fingerprint(f"{__version__} {job.model_dump_json(include=stated, exclude_defaults=True)}".encode())  # type: ignore[arg-type]


@dataclass
class ReadyStep:
    index: int
    requests: StepRequests
    judge: ListJudge
    purpose: str
