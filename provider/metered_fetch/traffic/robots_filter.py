"""Holds each request back until its origin's robots.txt is known, and turns away what that disallows."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable

from metered_fetch.policy.reasons import Check
from metered_fetch.policy.urls import origin_of
from metered_fetch.traffic.headers import has_left_its_host
from metered_fetch.traffic.host_queue import Host, Hosts
from metered_fetch.traffic.outcomes import ReplyHandler, Settled
from metered_fetch.traffic.outgoing import address_of
from metered_fetch.traffic.robots_cache import RobotsCache, robots_url
from metered_fetch.traffic.work import (
    ROBOTS,
    SITEMAP,
    SessionConfig,
    Work,
)


class RobotsFilter:
    def __init__(
        self,
        config: SessionConfig,
        robots: RobotsCache,
        hosts: Hosts,
        replies: ReplyHandler,
        start: Callable[[Work], None],
    ) -> None:
        self._robots, self._hosts, self._replies, self._start = robots, hosts, replies, start
        self._config = config
        self._awaiting_rules: dict[str, list[Work]] = defaultdict(list)

    def fill(self, host: Host, count: int) -> None:
        """Move work from the host's queue to its ready list, until that holds `count`."""
        while len(host.ready) < count and host.waiting:
            work = host.waiting.popleft()
            if work.purpose == ROBOTS or self._allows(work, host):
                host.ready.append(work)

    def on_robots_txt(self, settled: Settled) -> None:
        """Take the answer for a robots.txt, and release the work that waited for it."""
        origin = origin_of(settled.work.url)
        at = min(settled.attempt.at, time.time())
        self._robots.learn(origin, settled.envelope, why_not=settled.why, at=at)
        for work in self._awaiting_rules.pop(origin, ()):
            self._hosts.queue(work)

    def urls_depending_on(self, work: Work) -> int:
        if work.purpose != ROBOTS:
            return work.weight
        return work.weight + sum(each.weight for each in self._awaiting_rules.get(origin_of(work.url), ()))

    def _allows(self, work: Work, host: Host) -> bool:
        origin = origin_of(work.target)
        if self._robots.needs_fetching(origin):
            self._awaiting_rules[origin].append(work)
            if len(self._awaiting_rules[origin]) == 1:
                after_offsite_redirect = has_left_its_host(work)
                self._start(
                    Work(
                        robots_url(origin),
                        purpose=ROBOTS,
                        weight=0,
                        after_offsite_redirect=after_offsite_redirect,
                        reserved=False,
                    )
                )
            return False
        rules = self._robots.rules(origin)
        if rules is None:
            why = f"{robots_url(origin)} could not be read ({self._robots.unreachable[origin]}), which forbids the host"
            self._replies.give_up(work, Check.ROBOTS_UNREACHABLE, why)
            return False
        host.crawl_delay = rules.crawl_delay
        # A site that lists a sitemap means it to be read, whatever its rules for pages.
        if work.purpose == SITEMAP or rules.allows(address_of(self._config, host.profile, work)):
            return True
        # A listed page that leads somewhere forbidden, such as a login, is a page that could not be had.
        self._replies.give_up(
            work,
            Check.ROBOTS_ON_REDIRECT if work.hop else Check.ROBOTS,
            f"robots.txt disallows {work.target}",
        )
        return False
