"""Holds each request back until its origin's robots.txt is known, and turns away what that disallows."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from metered_fetch.policy.reasons import Check
from metered_fetch.policy.urls import origin_of
from metered_fetch.traffic.config import SessionConfig
from metered_fetch.traffic.host_queue import Host, Hosts
from metered_fetch.traffic.outgoing import address_of, has_left_its_host
from metered_fetch.traffic.queued_request import ROBOTS, SITEMAP, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult, ReplyHandler
from metered_fetch.traffic.robots_cache import RobotsCache, robots_url


@dataclass
class RobotsFilter:
    config: SessionConfig
    robots: RobotsCache
    hosts: Hosts
    replies: ReplyHandler
    start: Callable[[QueuedRequest], None]
    _awaiting_rules: dict[str, list[QueuedRequest]] = field(default_factory=lambda: defaultdict(list))

    def fill(self, host: Host, count: int) -> None:
        """Move requests from the host's queue to its ready list, until that holds `count`."""
        while len(host.ready) < count and host.waiting:
            queued = host.waiting.popleft()
            if queued.purpose == ROBOTS or self._allows(queued, host):
                host.ready.append(queued)

    def on_robots_txt(self, settled: FetchResult) -> None:
        """Take the answer for a robots.txt, and release the requests that waited for it."""
        origin = origin_of(settled.queued.url)
        at = min(settled.attempt.at, time.time())
        self.robots.learn(origin, settled.envelope, why_not=settled.why, at=at)
        for queued in self._awaiting_rules.pop(origin, ()):
            self.hosts.queue(queued)

    def urls_depending_on(self, queued: QueuedRequest) -> int:
        if queued.purpose != ROBOTS:
            return queued.url_count
        return queued.url_count + sum(
            each.url_count for each in self._awaiting_rules.get(origin_of(queued.url), ())
        )

    def _allows(self, queued: QueuedRequest, host: Host) -> bool:
        origin = origin_of(queued.target)
        if self.robots.needs_fetching(origin):
            self._awaiting_rules[origin].append(queued)
            if len(self._awaiting_rules[origin]) == 1:
                request = QueuedRequest(robots_url(origin), purpose=ROBOTS, url_count=0, reserved=False)
                request.after_offsite_redirect = has_left_its_host(queued)
                self.start(request)
            return False
        rules = self.robots.rules(origin)
        if rules is None:
            why = f"{robots_url(origin)} could not be read ({self.robots.unreachable[origin]}), which forbids the host"
            self.replies.give_up(queued, Check.ROBOTS_UNREACHABLE, why)
            return False
        host.crawl_delay = rules.crawl_delay
        # A site that lists a sitemap means it to be read, whatever its rules for pages.
        if queued.purpose == SITEMAP or rules.allows(address_of(self.config, host.profile, queued)):
            return True
        # A listed page that leads somewhere forbidden, such as a login, is a page that could not be had.
        check = Check.ROBOTS_ON_REDIRECT if queued.redirected_to else Check.ROBOTS
        self.replies.give_up(queued, check, f"robots.txt disallows {queued.target}")
        return False
