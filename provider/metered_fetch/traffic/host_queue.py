"""The requests waiting for each host, and which host is next."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Container, Iterator

from metered_fetch.policy.retry import RetryBudget
from metered_fetch.policy.throttle import LatencyWatch
from metered_fetch.policy.urls import host_of
from metered_fetch.traffic.config import Profile, SessionConfig
from metered_fetch.traffic.health import Health
from metered_fetch.traffic.queued_request import QueuedRequest

_ORDER = itertools.count()
SLOW_HOST = 0.5


class Host:
    def __init__(
        self, name: str, profile: Profile, retry_budget: RetryBudget, *, through_vendor: bool
    ) -> None:
        self.name, self.profile, self.retry_budget = name, profile, retry_budget
        self.health = Health(name)
        self.latency_watch = LatencyWatch(profile.rules.fetch.slow_after, relative=through_vendor)
        self.waiting: deque[QueuedRequest] = deque()
        self.ready: list[QueuedRequest] = []
        """Cleared by robots.txt, and past any backoff."""
        self.backing_off: list[tuple[float, int, QueuedRequest]] = []
        self.planned = 0
        self.backlog = 0
        """Those of them that are yet to be queued."""
        self.in_flight = 0
        self.latency: float | None = None
        self.crawl_delay: float | None = None
        self.pace = math.inf
        self.ask_at = 0.0
        self.unpaced_until = 0.0
        self.claimed = False
        self.causes_vendor_errors = False
        """The vendor has failed on this host while it worked for others, so its errors here are the host's."""
        self.scheduled_for: float | None = None

    @property
    def has_queued(self) -> bool:
        return bool(self.waiting or self.ready or self.backing_off)

    @property
    def is_quick(self) -> bool:
        return self.latency is not None and self.latency < SLOW_HOST

    @property
    def due_at(self) -> float:
        return self.ask_at if self.waiting or self.ready else max(self.ask_at, self.backing_off[0][0])

    def all_queued(self) -> Iterator[QueuedRequest]:
        return itertools.chain(self.ready, self.waiting, (queued for _, _, queued in self.backing_off))

    def back_off(self, queued: QueuedRequest, until: float) -> None:
        heapq.heappush(self.backing_off, (until, next(_ORDER), queued))

    def end_backoffs(self, now: float) -> None:
        while self.backing_off and self.backing_off[0][0] <= now:
            self.waiting.appendleft(heapq.heappop(self.backing_off)[2])

    def skip_ahead(self) -> None:
        """Turn to a distant part of the queue, so that the next probe is not from the same broken block."""
        self.waiting.extendleft(self.ready)
        self.ready.clear()
        self.waiting.rotate(-int(0.38 * len(self.waiting)))

    def take_out(self, wanted: Container[QueuedRequest]) -> list[QueuedRequest]:
        """Remove and return those of them that have not been sent at all."""
        taken = dict.fromkeys(
            queued
            for queued in (*self.ready, *self.waiting)
            if queued in wanted and not (queued.is_retry or queued.redirected_to)
        )
        self.ready[:] = [queued for queued in self.ready if queued not in taken]
        self.waiting = deque(queued for queued in self.waiting if queued not in taken)
        return list(taken)

    def empty(self) -> list[QueuedRequest]:
        queued = list(self.all_queued())
        self.waiting, self.ready, self.backing_off = deque(), [], []
        return queued


class Hosts:
    def __init__(self, config: SessionConfig) -> None:
        self._config = config
        self.retry_budgets = {
            key: RetryBudget(profile.rules.retry) for key, profile in config.profiles.items()
        }
        """By entry of `hosts`."""
        self.all: dict[str, Host] = {}
        self.active: dict[Host, None] = {}
        """Those with requests queued or in flight."""
        self._due: list[tuple[float, int, Host]] = []

    def of(self, url: str) -> Host:
        name = host_of(url)
        if (host := self.all.get(name)) is None:
            key, through_vendor = self._config.job.host_key(name), self._config.vendor.follows_redirects
            host = Host(
                name, self._config.profiles[key], self.retry_budgets[key], through_vendor=through_vendor
            )
            self.all[name] = host
        return host

    def queue(self, queued: QueuedRequest, *, first: bool = False) -> None:
        host = self.of(queued.target)
        if first:
            host.waiting.appendleft(queued)
        else:
            host.waiting.append(queued)
        self.schedule(host)

    def schedule(self, host: Host, not_before: float = 0.0) -> None:
        """Put a host among those due, or take it off the active list if nothing of its is left."""
        if not host.has_queued:
            if not host.in_flight:
                self.active.pop(host, None)
            return
        self.active[host] = None
        due_at = max(host.due_at, not_before)
        if host.scheduled_for is None or due_at < host.scheduled_for:
            host.scheduled_for = due_at
            heapq.heappush(self._due, (due_at, next(_ORDER), host))

    def next_due_at(self) -> float:
        while self._due and self._due[0][2].scheduled_for != self._due[0][0]:
            heapq.heappop(self._due)
        return self._due[0][0] if self._due else math.inf

    def pop_due(self, now: float) -> Host | None:
        if self.next_due_at() > now:
            return None
        host = heapq.heappop(self._due)[2]
        host.scheduled_for = None
        return host
