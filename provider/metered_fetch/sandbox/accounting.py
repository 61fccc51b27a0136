"""What the sandbox saw and charged: the independent record that promises are judged by."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_DISCOVERY = re.compile(r"://[^/]*/[^?]*(robots\.txt|sitemap|feed|listing)")


@dataclass(slots=True)
class Visit:
    """One request that reached the shop."""

    at: float
    """Arrival, in seconds since the epoch."""
    host: str
    path: str
    """With the query, as sent."""
    status: int | None
    """None until answered; 0 if the connection was dropped."""
    headers: Mapping[str, str]
    via: str
    """`direct`, a vendor's name, or a proxy's `address:port`."""
    method: str = "GET"
    body: str = ""


@dataclass(frozen=True)
class Bill:
    """What the API has charged, in units. Direct requests are free, and appear only in the log."""

    total: int
    pages: int
    discovery: int
    """For paths that hold `robots.txt`, `sitemap`, `feed` or `listing`."""
    by_url: dict[str, int]
    calls: int
    """Fetch requests to the API, whether billed or not."""
    replays: int
    peak_in_flight: int
    """Over the API, the shop and the proxies together."""


class Accounting:
    def __init__(self) -> None:
        self.in_flight = 0
        self.reset()

    def reset(self) -> None:
        self.visits: list[Visit] = []
        self.charges: Counter[str] = Counter()
        self.calls = self.replays = 0
        self._peak = self.in_flight

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        self.in_flight += 1
        self._peak = max(self._peak, self.in_flight)
        try:
            yield
        finally:
            self.in_flight -= 1

    def bill(self) -> Bill:
        by_url = dict(self.charges)
        total = sum(by_url.values())
        discovery = sum(units for url, units in by_url.items() if _DISCOVERY.search(url))
        return Bill(total, total - discovery, discovery, by_url, self.calls, self.replays, self._peak)
