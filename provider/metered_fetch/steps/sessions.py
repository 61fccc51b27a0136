"""The tokens and cookies that earlier steps give to later ones. They live in memory, and in no store."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from metered_fetch.errors import FetchStopped
from metered_fetch.job.step_templates import as_text
from metered_fetch.job.steps import Step
from metered_fetch.parsing.lists import ListPage
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.paging import Chain
from metered_fetch.steps.list_judge import ReadyStep
from metered_fetch.steps.replies import Replies, name_of
from metered_fetch.steps.request_loop import RequestFlow
from metered_fetch.steps.rows import Row, Visit
from metered_fetch.traffic.queued_request import SESSION, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.transport.cookies import CookieJar

# Sessions that are each one row's own. One that has been forgotten is opened again.
_MOST_SESSIONS = 10_000
# How often one request is sent again with a new token.
RENEWALS = 4

_Key = tuple[tuple[int, ...], str]
"""The steps that a row has visited, and the name of its session."""


@dataclass(eq=False)
class SessionState:
    """What one request has given. Later steps send a copy of its cookies, so that none reaches another row."""

    jar: CookieJar
    parent: SessionState | None = None
    """What that request went with."""
    values: Mapping[str, object] = field(default_factory=dict)
    miss: Miss | None = None


SessionCache = dict[_Key, SessionState]
"""All that a process holds for one run, with the least recently used first."""


class Credentials(NamedTuple):
    """What one row's request goes with."""

    values: Mapping[str, object]
    states: Mapping[_Key, SessionState]
    latest: SessionState | None = None

    def copy_of_cookies(self) -> CookieJar:
        return copy.copy(self.latest.jar) if self.latest else CookieJar()


def session_of(steps: Sequence[ReadyStep], row: Row) -> str:
    """Name the requests that gave a row its tokens and cookies, unless they are the same for all rows."""
    name = ""
    for visit in row.visits:
        name = _session_after(steps, row, visit, name)
    return name


def _session_after(steps: Sequence[ReadyStep], row: Row, visit: Visit, before: str) -> str:
    requests = steps[visit.step].requests
    return requests.identity(row.as_at(visit), requests.first, before) if requests.role.varies else before


def apart_by(steps: Sequence[ReadyStep], row: Row) -> str:
    """Name the session that tells this row's request from the same one of another row, if any must."""
    if row.is_apart:
        return session_of(steps, row)
    for visit in reversed(row.visits):
        if (requests := steps[visit.step].requests).role.sets_apart:
            earlier = row.as_at(visit)
            return requests.identity(earlier, requests.first, apart_by(steps, earlier))
    return ""


@dataclass
class Sessions:
    steps: Sequence[ReadyStep]
    cache: SessionCache
    replies: Replies
    connections: object
    hide: Callable[[str], None]
    on_reply: Callable[[ReadyStep, FetchResult, ListPage | None, Chain], None] = lambda *heard: None
    """Hears of every step's replies, for a trial to show."""
    _asked: set[str] = field(default_factory=set)

    def open(self, row: Row) -> RequestFlow[Credentials]:
        """Make the earlier steps' requests whose token or cookies this process does not hold."""
        states, keys, refusals = self.cache, self._keys(row), 0
        while True:
            held = Credentials({}, {})
            for visit, key in zip(row.visits, keys, strict=True):
                state = states.pop(key, None)
                # One that stems from a login before the latest holds that login's cookies.
                if state is None or state.parent is not held.latest:
                    refusals += yield from self._ask(row, visit, key, held, may_renew=refusals < RENEWALS)
                    break
                states[key] = state
                held = Credentials({**held.values, **state.values}, {**held.states, key: state}, state)
                if state.miss:
                    return held
            else:
                return held

    def can_renew(self, row: Row) -> bool:
        return any(self.steps[visit.step].requests.step.opens_session for visit in row.visits)

    def expire(self, held: Credentials) -> bool:
        """Forget credentials that the site has turned down. Say whether they were still the latest."""
        if was_current := self.is_current(held):
            for key in held.states:
                del self.cache[key]
        return was_current

    def note_cookies(self, row: Row, jar: CookieJar, sent_with: Credentials) -> None:
        """Record the cookies of a row's last visit, so that it is not made again for them."""
        self._keep(self._keys(row)[-1], SessionState(jar, sent_with.latest))

    def forget_cookies(self, row: Row) -> None:
        """Drop those of a row's last visit, which nothing more will need."""
        self.cache.pop(self._keys(row)[-1], None)

    def is_current(self, held: Credentials) -> bool:
        return all(self.cache.get(key) is state for key, state in held.states.items())

    def _keys(self, row: Row) -> list[_Key]:
        keys: list[_Key] = [((), "")]
        for visit in row.visits:
            steps, name = keys[-1]
            keys.append(((*steps, visit.step), _session_after(self.steps, row, visit, name)))
        return keys[1:]

    def _keep(self, key: _Key, state: SessionState) -> None:
        self.cache[key] = state
        if len(self.cache) > _MOST_SESSIONS:
            del self.cache[next(each for each in self.cache if each[1])]

    def _ask(
        self, row: Row, visit: Visit, key: _Key, held: Credentials, *, may_renew: bool
    ) -> RequestFlow[bool]:
        """Say whether the site turned down the login that the request went with."""
        step, earlier = self.steps[visit.step], row.as_at(visit)
        requests, jar = step.requests, held.copy_of_cookies()
        url = requests.identity(earlier, requests.first, session_of(self.steps, earlier))
        request = requests.request(earlier, requests.first, held.values, self.connections)
        reply = yield QueuedRequest(
            url, purpose=SESSION, request=request, cookies=jar, secret=True, leads_on=True,
            generation=self._generation(url),
        )  # fmt: skip
        if reply is None or key in self.cache:
            return False
        self._asked.add(url)
        is_logged_out = (reply.attempt.status == 401 and not requests.step.secret) or (
            not requests.step.opens_session and step.judge.sign_of_logout(reply) is not None
        )
        if is_logged_out and may_renew and self.can_renew(earlier):
            self.expire(held)
            return True
        page = step.judge.hear(chain := Chain(None), reply)
        values, chain.miss = self._read(requests.step, reply, page, chain.miss)
        self.on_reply(step, reply, page, chain)
        miss = chain.miss
        if miss and not key[1] and requests.step.opens_session:
            raise FetchStopped(
                f"Step {visit.step + 1} ({url.partition('#')[0]}) failed {miss.check}: {miss.detail}. "
                "No later request can work without it. Fix it and run again; nothing is lost."
            )
        self._keep(
            key, SessionState(reply.queued.cookies or jar, held.latest, values, miss if key[1] else None)
        )
        return False

    def _generation(self, url: str) -> int:
        """A task's first login repeats the last good key, which a vendor that keeps keys answers for free."""
        last = self.replies.last_try(name_of(url, SESSION))
        if last is None:
            return 0
        is_good = last.status is not None and last.status < 300
        return last.generation if is_good and url not in self._asked else last.next_generation

    def _read(
        self, spec: Step, reply: FetchResult, page: ListPage | None, miss: Miss | None
    ) -> tuple[Mapping[str, object], Miss | None]:
        values = page.rows[0] if page and page.rows and not (spec.items or spec.paginate) else {}
        if not spec.secret:
            return values, miss
        for value in values.values():
            if value is not None:
                self.hide(as_text(value))
        if miss is not None:
            # What a selector could not read is a part of the reply.
            is_quoted = reply.envelope is not None and reply.envelope.status < 300
            return {}, miss._replace(actual="something else") if is_quoted else miss
        return values, next(
            (Miss(name, "a value", "nothing") for name in spec.fields if values.get(name) is None), None
        )
