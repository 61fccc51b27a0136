"""Gets a step's replies for one row, page after page: from the run's store, or else from the site."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from metered_fetch.errors import FetchStopped
from metered_fetch.parsing.lists import ListPage
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.paging import START_OVER, Chain
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.urls import origin_of
from metered_fetch.steps.list_judge import ReadyStep
from metered_fetch.steps.replies import Replies
from metered_fetch.steps.request_loop import RequestFlow, RequestLoop, without_requests
from metered_fetch.steps.requests import NoRequest, Turn
from metered_fetch.steps.rows import Row
from metered_fetch.steps.sessions import RENEWALS, Credentials, Sessions, apart_by, session_of
from metered_fetch.store.files.attempts import NOT_IN_PLAN, Attempt
from metered_fetch.traffic.queued_request import LISTING, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.transport.cookies import CookieJar

# A 403 or a login page may be the page's own. It is believed after this many new logins have not helped, and
# after as many such requests it is no longer taken for the end of a session.
DOUBTFUL_RENEWALS = 2
MISSING = Miss(Check.NOT_STORED, "a stored reply", "none, as the job asked for other pages when it ran")

OnPage = Callable[[FetchResult, ListPage], None]


@dataclass
class FetchedList:
    """One list, or one lone reply, as far as it went."""

    chain: Chain
    parts: list[str] = field(default_factory=list)
    """The attempts that brought its replies."""
    last: FetchResult | None = None
    refetch_from: float = math.inf
    """The page from which on it cannot be trusted, if it was stored in an earlier round."""


@dataclass
class ListFetcher:
    replies: Replies
    sessions: Sessions
    loop: RequestLoop | None
    """None to read stored replies only."""
    is_old: Callable[[Attempt], bool] | None = None
    """Tells the replies of earlier rounds, of which the bad are fetched again."""
    dead: Container[str] = ()
    """The planned requests that a replay is for."""
    most_pages: float = math.inf
    _has_got_in: bool = False
    _false_alarms: Counter[int | str] = field(default_factory=Counter)
    _sent_with: dict[QueuedRequest, Credentials] = field(default_factory=dict)

    def walk(
        self, step: ReadyStep, row: Row, url: str, on_page: OnPage, planned: QueuedRequest | None = None
    ) -> RequestFlow[FetchedList]:
        """`url` is the identity of its first request, and `planned` what the plan knows of that."""
        refetch_from = math.inf
        if self.is_old and self.loop:
            stored = without_requests(self._walk(step, row, url, lambda reply, page: None, planned, None))
            # A fault that only parsing found may be on any page.
            is_dead = url in self.dead and stored.last and self.is_old(stored.last.attempt)
            refetch_from = 1 if is_dead and not stored.chain.miss else stored.refetch_from
        return (yield from self._walk(step, row, url, on_page, planned, refetch_from if self.loop else None))

    def stored(self, last: Attempt | None) -> FetchResult | None:
        try:
            return self.replies.settled(last) if last and last.settled else None
        except FileNotFoundError:
            return None

    def count_unfetched(self, urls: Iterable[str]) -> tuple[int, Counter[str]]:
        """Return how many these are, and by origin how many have no good reply yet."""
        total, unfetched = 0, Counter[str]()
        for url in urls:
            last, total = self.replies.last_try(url), total + 1
            if not (last and last.settled) or (
                self.is_old and self.is_old(last) and (last.status or 400) >= 400
            ):
                unfetched[origin_of(url)] += 1
        return total, unfetched

    def _walk(
        self,
        step: ReadyStep,
        row: Row,
        url: str,
        on_page: OnPage,
        planned: QueuedRequest | None,
        refetch_from: float | None,
    ) -> RequestFlow[FetchedList]:
        """With `refetch_from` None, it goes only as far as the stored replies."""
        fetched, turn, was_new = FetchedList(Chain(step.judge.step.paginate)), step.requests.first, False
        chain, apart = fetched.chain, apart_by(self.sessions.steps, row)
        while not chain.is_over and chain.pages < self.most_pages:
            try:
                if chain.pages:
                    turn, planned = step.judge.turn_after(chain, step.requests.first), None
                    # Lists that differ by their cookies may all link to one second page.
                    session = session_of(self.sessions.steps, row) if turn.link else apart
                    url = step.requests.identity(row, turn, session)
                last = self.replies.last_try(url)
                reply: FetchResult | Miss | None = self._stored(
                    last, row, is_stale=chain.pages + 1 >= (refetch_from or math.inf)
                )
                if reply is None and refetch_from is not None:
                    reply = yield from self._fetch(step, row, turn, url, planned)
            except NoRequest as error:
                reply = Miss(Check.REQUEST, "values that make a request", str(error))
            if not isinstance(reply, FetchResult):
                chain.hear_failure(reply or MISSING, None)
                break
            if self.is_old:
                # What follows a page that has been fetched again may not fit it.
                if was_new and self.is_old(reply.attempt):
                    fetched.refetch_from = min(fetched.refetch_from, chain.pages + 1)
                was_new = not self.is_old(reply.attempt)
            fetched.parts.append(reply.attempt.attempt_id)
            fetched.last = reply
            if reply.attempt.sets_cookies and self._needs_visit(step, row):
                row = row.after_visit(step.index)
            if page := step.judge.hear(chain, reply):
                on_page(reply, page)
            self.sessions.on_reply(step, reply, page, chain)
        if refetch_from is not None and _has_visited(row, step) and self._is_last(step):
            self.sessions.forget_cookies(row)
        if chain.miss and chain.miss is not MISSING:
            fetched.refetch_from = min(
                fetched.refetch_from, 1 if chain.miss.check in START_OVER else chain.sound_pages + 1
            )
        return fetched

    def _is_last(self, step: ReadyStep) -> bool:
        return step.index == len(self.sessions.steps) - 1

    def _leads_on(self, step: ReadyStep) -> bool:
        return step.requests.step.paginate is not None or not self._is_last(step)

    def _needs_visit(self, step: ReadyStep, row: Row) -> bool:
        """Say whether cookies from this step would be new to the row, and have a request to go with."""
        return step.purpose != LISTING and self._leads_on(step) and not _has_visited(row, step)

    def _stored(self, last: Attempt | None, row: Row, *, is_stale: bool) -> FetchResult | None:
        if last is None or (is_stale and self.is_old and self.is_old(last)):
            return None
        return (
            None if last.status == 401 and self.loop and self.sessions.can_renew(row) else self.stored(last)
        )

    def _fetch(
        self, step: ReadyStep, row: Row, turn: Turn, url: str, planned: QueuedRequest | None
    ) -> RequestFlow[FetchResult | Miss]:
        sessions, refusals, refused = self.sessions, 0, None
        while True:
            held = yield from sessions.open(row)
            if held.latest and held.latest.miss:
                return held.latest.miss
            # Another flow may have got it while this one waited for a token.
            last = self.replies.last_try(url)
            is_news = last is not None and last.attempt_id != refused
            if row.visits and is_news and (stored := self._stored(last, row, is_stale=True)):
                return stored
            queued = QueuedRequest(
                url, planned.position if planned else NOT_IN_PLAN, step.purpose,
                earlier=planned.earlier if planned else None,
                request=step.requests.request(row, turn, held.values, sessions.connections),
                cookies=_cookies_for(step, row, held), leads_on=self._leads_on(step),
                generation=last.next_generation if last else 0, failed_before=bool(last and last.settled),
            )  # fmt: skip
            self._sent_with[queued] = held
            reply = yield queued
            del self._sent_with[queued]
            if reply is None:
                continue
            if not (sessions.can_renew(row) and self._is_logged_out(step, reply, refusals)):
                break
            refusals, refused = refusals + 1, reply.attempt.attempt_id
            if refusals > RENEWALS:
                self._give_up(url)
                return reply
            # A refusal that a vendor has replayed was of a token from before a crash.
            if not reply.attempt.replayed and sessions.expire(held) and self.loop:
                self.loop.take_back(
                    each for each, its in self._sent_with.items() if not sessions.is_current(its)
                )
        self._has_got_in = True
        if reply.attempt.sets_cookies and reply.queued.cookies and self._needs_visit(step, row):
            sessions.note_cookies(row.after_visit(step.index), reply.queued.cookies, held)
        return reply

    def _is_logged_out(self, step: ReadyStep, reply: FetchResult, refusals: int) -> bool:
        if reply.attempt.status == 401:
            return True
        sign = step.judge.sign_of_logout(reply)
        if sign is None or self._false_alarms[sign] >= DOUBTFUL_RENEWALS:
            return False
        self._false_alarms[sign] += refusals >= DOUBTFUL_RENEWALS
        return refusals < DOUBTFUL_RENEWALS

    def _give_up(self, url: str) -> None:
        if not self._has_got_in:
            raise FetchStopped(
                f"{url.partition('#')[0]} answers 401 to each new login. Check how the step sends its token, "
                "then run again; nothing is lost."
            )


def _has_visited(row: Row, step: ReadyStep) -> bool:
    return bool(row.visits) and row.visits[-1].step == step.index


def _cookies_for(step: ReadyStep, row: Row, held: Credentials) -> CookieJar | None:
    """The pages of one list share a jar, which begins as a copy of the one that led to it."""
    if step.purpose == LISTING:
        return None
    return held.latest.jar if held.latest and _has_visited(row, step) else held.copy_of_cookies()
