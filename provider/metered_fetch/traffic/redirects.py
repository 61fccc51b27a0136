"""Redirects of direct fetches. Each hop is a request of its own, paced and checked against robots.txt."""

from __future__ import annotations

import re

from metered_fetch.policy.envelope import Reply
from metered_fetch.policy.urls import host_of, hostname_of, normalise
from metered_fetch.traffic.work import PAGE, ROBOTS, SessionConfig, Work

MAX_REDIRECTS = 10
_REDIRECTS = frozenset({301, 302, 303, 307, 308})


def follow_redirect(config: SessionConfig, work: Work, reply: Reply) -> bool:
    """Point the work at a redirect's target and return True, or leave the reply as its final answer."""
    page = reply.envelope
    if page is None:
        return False
    asked, page.url = page.url, work.url
    if page.location is None or page.status not in _REDIRECTS or config.vendor.follows_redirects:
        return False
    expect = config.profile(host_of(work.url)).rules.expect
    if work.purpose == PAGE and page.status in expect.status:
        return False
    target = normalise(page.location, asked)
    if target is None:
        reply.detail = "a redirect to something other than an http or https URL"
    elif work.hops >= MAX_REDIRECTS:
        reply.detail = f"more than {MAX_REDIRECTS} redirects"
    elif (
        # RFC 9309 has robots.txt followed to any host.
        work.purpose == ROBOTS
        or config.scope.owns(hostname_of(target))
        or (work.purpose == PAGE and expect.final_url and re.search(expect.final_url, target))
    ):
        work.hop, work.hops = target, work.hops + 1
        return True
    else:
        page.final_url = target
        reply.detail = f"a redirect off the job's sites, to {hostname_of(target)} (see extract.allow_hosts)"
    return False
