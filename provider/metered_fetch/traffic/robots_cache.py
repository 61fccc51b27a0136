"""What each origin's robots.txt allows, and the work that is waiting to know."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator

from metered_fetch.job.values import DAY
from metered_fetch.policy.envelope import Envelope
from metered_fetch.sources.robots import Robots
from metered_fetch.store.files.tables import RobotsRow

LIFE = DAY


def robots_url(origin: str) -> str:
    return f"{origin}/robots.txt"


class RobotsCache:
    def __init__(self, user_agent: str, stored: Iterable[RobotsRow] = ()) -> None:
        self._token = re.split(r"[/\s]", user_agent, maxsplit=1)[0]
        self._known = {
            row.origin: (Robots.from_text(row.text, robots_url(row.origin), self._token), row.fetched_at)
            for row in stored
            if row.text is not None
        }
        self.unreachable: dict[str, str] = {}
        """Origins that nothing may be fetched from, with why."""

    def rules(self, origin: str) -> Robots | None:
        known = self._known.get(origin)
        return known[0] if known else None

    def needs_fetching(self, origin: str) -> bool:
        known = self._known.get(origin)
        return origin not in self.unreachable and (known is None or time.time() - known[1] > LIFE)

    def learn(self, origin: str, answer: Envelope | None, *, why_not: str, at: float) -> None:
        if answer is None or answer.status >= 500 or answer.status == 429:
            if origin in self._known:
                self._known[origin] = self._known[origin][0], at
            else:
                self.unreachable[origin] = why_not
        elif 200 <= answer.status < 300:
            self._known[origin] = Robots.parse(answer.body, robots_url(origin), self._token), at
        else:
            self._known[origin] = Robots.allow_all(), at

    def rows(self) -> Iterator[RobotsRow]:
        yield from (RobotsRow(origin, rules.text, at) for origin, (rules, at) in self._known.items())
        yield from (RobotsRow(origin, None, time.time()) for origin in self.unreachable)
