"""The shop: the catalogue and custom routes, behind whatever faults are switched on."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar
from urllib.parse import urlsplit

from metered_fetch.sandbox.accounting import Accounting, Visit
from metered_fetch.sandbox.catalogue import Catalogue
from metered_fetch.sandbox.faults import Dice, Script, faulty_page
from metered_fetch.sandbox.messages import Hit, Page, error_page
from metered_fetch.sandbox.settings import Settings

T = TypeVar("T")
View = Callable[[Hit], Page | str | bytes | Awaitable[Page | str | bytes]]
Place = tuple[str | None, str]
"""A host (None for all) and a path."""


class Shop:
    def __init__(self, settings: Settings, accounting: Accounting) -> None:
        self._settings = settings
        self._accounting = accounting
        self.catalogue = Catalogue(settings)
        self.hosts: set[str] = set()
        self.routes: dict[Place, View] = {}
        self.scripts: dict[Place, Script] = {}
        self._dice = Dice()
        self._load: Counter[str] = Counter()
        self._admitted: defaultdict[str, deque[float]] = defaultdict(deque)

    def locate(
        self, url: str, headers: Mapping[str, str], via: str, method: str = "GET", body: bytes = b""
    ) -> Hit | None:
        """The request that `url` stands for, unless its host is not this shop's."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return None
        if parts.netloc not in self.hosts and parts.netloc not in self._settings.aliases:
            return None
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return Hit(parts.netloc, target, headers, via, parts.scheme, body, method)

    async def answer(self, hit: Hit) -> Page:
        body = hit.body.decode(errors="replace")
        visit = Visit(time.time(), hit.host, hit.target, None, hit.headers, hit.via, hit.method, body)
        if self._settings.keep_log:
            self._accounting.visits.append(visit)
        page = self._turned_away(hit)
        if page is None:
            await self._work(hit.host)
            page = self._fault(hit) or await self._content(hit)
        visit.status = page.status
        return page

    def _turned_away(self, hit: Hit) -> Page | None:
        settings = self._settings
        if settings.outage and hit.host in (settings.outage_hosts or [hit.host]):
            if settings.outage_spares_robots and hit.path == "/robots.txt":
                return None
            return Page(status=0) if settings.outage == "drop" else error_page(503, settings.retry_after)
        if settings.rate_limit and not self._admit(hit.host, settings.rate_limit):
            return error_page(429, settings.retry_after)
        return None

    def _admit(self, host: str, rate: float) -> bool:
        """A sliding window of about a second that holds a whole number of requests."""
        allowed = max(1, round(rate))
        now, admitted = time.monotonic(), self._admitted[host]
        while admitted and admitted[0] <= now - allowed / rate:
            admitted.popleft()
        if len(admitted) >= allowed:
            return False
        admitted.append(now)
        return True

    async def _work(self, host: str) -> None:
        settings = self._settings
        delay = settings.host_latency.get(host, settings.latency)
        delay += settings.latency_per_request * (self._load[host] + 1)
        if delay:
            self._load[host] += 1
            await asyncio.sleep(delay)
            self._load[host] -= 1

    def _fault(self, hit: Hit) -> Page | None:
        settings = self._settings
        if (script := _find(self.scripts, hit)) and (step := script.next()):
            return faulty_page(step)
        if self._dice.hits(settings.failure_share, settings.seed, hit.target):
            return error_page(settings.failure_status, settings.retry_after)
        return None

    async def _content(self, hit: Hit) -> Page:
        if not (view := _find(self.routes, hit)):
            return self.catalogue.page(hit)
        made = view(hit)
        page = await made if inspect.isawaitable(made) else made
        return page if isinstance(page, Page) else Page(page)


def _find(table: Mapping[Place, T], hit: Hit) -> T | None:
    """The entry that fits best: this host before all hosts, with the query before without, and `*` last."""
    if not table:
        return None
    places = ((host, path) for host in (hit.host, None) for path in (hit.target, hit.path, "*"))
    return next((table[place] for place in places if place in table), None)
