"""The tokens and cookies that earlier steps give to later ones. They live in memory, and in no store."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from metered_fetch.errors import FetchStopped
from metered_fetch.job.step_templates import as_text
from metered_fetch.job.steps import Step
from metered_fetch.parsing.lists import ListPage
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.paging import Chain
from metered_fetch.steps.lists import ReadyStep
from metered_fetch.steps.replies import Replies, name_of
from metered_fetch.steps.rows import Row, Visit
from metered_fetch.steps.walker import Trip
from metered_fetch.traffic.queued_request import SESSION, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.transport.cookies import CookieJar

# Sessions that are each one row's own. One that has been forgotten is opened again.
_MOST_GRANTS = 10_000


@dataclass(eq=False)
class Grant:
    """What one request has given."""

    jar: CookieJar
    values: Mapping[str, object] = field(default_factory=dict)
    miss: Miss | None = None


@dataclass
class Keyring:
    """All that a process holds for one run."""

    jar: CookieJar = field(default_factory=CookieJar)
    grants: dict[tuple[int, str], Grant] = field(default_factory=dict)

    def copy(self) -> Keyring:
        """Each lane renews its own sessions."""
        jars = {id(jar): copy.copy(jar) for jar in (self.jar, *(each.jar for each in self.grants.values()))}
        grants = {
            key: replace(each, jar=jars[id(each.jar)]) for key, each in self.grants.items() if not each.miss
        }
        return Keyring(jars[id(self.jar)], grants)


class Credentials(NamedTuple):
    """What one row's request goes with."""

    jar: CookieJar
    values: Mapping[str, object]
    grants: Mapping[tuple[int, str], Grant]
    miss: Miss | None = None


def apart_by(steps: Sequence[ReadyStep], row: Row) -> str:
    """Name the session that is this row's own, if it has one."""
    for visit in reversed(row.visits):
        if (requests := steps[visit.step].requests).role.sets_apart:
            earlier = row.as_at(visit)
            return requests.identity(earlier, requests.first, apart_by(steps, earlier))
    return ""


@dataclass
class Access:
    steps: Sequence[ReadyStep]
    keyring: Keyring
    replies: Replies
    connections: object
    hide: Callable[[str], None]
    on_reply: Callable[[ReadyStep, FetchResult, ListPage | None, Chain], None] = lambda *heard: None
    """Hears of every step's replies, for a trial to show."""
    _asked: set[str] = field(default_factory=set)

    def open(self, row: Row) -> Trip[Credentials]:
        """Make the earlier steps' requests whose token or cookies this process does not hold."""
        while True:
            held = Credentials(self.keyring.jar, {}, {})
            for visit in row.visits:
                key = self._key(row, visit)
                while key not in self.keyring.grants:
                    yield from self._ask(row, visit, held)
                grant = self.keyring.grants[key]
                held = Credentials(
                    grant.jar, {**held.values, **grant.values}, {**held.grants, key: grant}, grant.miss
                )
                if grant.miss:
                    return held
            if self.is_current(held):
                return held

    def can_renew(self, row: Row) -> bool:
        return any(self.steps[visit.step].requests.step.opens_session for visit in row.visits)

    def expire(self, held: Credentials) -> bool:
        """Forget credentials that the site has turned down. Say whether they were still the latest."""
        if was_current := self.is_current(held):
            for key in held.grants:
                del self.keyring.grants[key]
        return was_current

    def note_cookies(self, row: Row, index: int, jar: CookieJar) -> None:
        """Record that a step has just been given its cookies, so that it is not made again for them."""
        row = row.after_visit(index)
        self._keep(self._key(row, row.visits[-1]), Grant(jar))

    def is_current(self, held: Credentials) -> bool:
        return all(self.keyring.grants.get(key) is grant for key, grant in held.grants.items())

    def _key(self, row: Row, visit: Visit) -> tuple[int, str]:
        return visit.step, apart_by(self.steps, row.as_at(visit).after_visit(visit.step))

    def _keep(self, key: tuple[int, str], grant: Grant) -> None:
        grants = self.keyring.grants
        grants.setdefault(key, grant)
        if len(grants) > _MOST_GRANTS:
            del grants[next(each for each in grants if each[1])]

    def _ask(self, row: Row, visit: Visit, held: Credentials) -> Trip[None]:
        step, earlier, key = self.steps[visit.step], row.as_at(visit), self._key(row, visit)
        requests = step.requests
        url = requests.identity(earlier, requests.first, apart_by(self.steps, earlier))
        jar = copy.copy(held.jar) if requests.role.sets_apart else held.jar
        request = requests.request(earlier, requests.first, held.values, self.connections)
        reply = yield QueuedRequest(
            url, purpose=SESSION, request=request, cookies=jar, secret=True, generation=self._generation(url)
        )
        if reply is None or key in self.keyring.grants:
            return
        self._asked.add(url)
        page = step.judge.hear(chain := Chain(None), reply)
        values, chain.miss = self._read(requests.step, reply, page, chain.miss)
        self.on_reply(step, reply, page, chain)
        miss = chain.miss
        if miss and not key[1] and requests.step.opens_session:
            raise FetchStopped(
                f"Step {visit.step + 1} ({url.partition('#')[0]}) failed {miss.check}: expected {miss.expected}, got "
                f"{miss.actual}. No later request can work without it. Mend it and run again; nothing is lost."
            )
        self._keep(key, Grant(reply.queued.cookies or jar, values, miss if key[1] else None))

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
