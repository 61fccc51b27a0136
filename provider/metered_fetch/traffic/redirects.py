"""Redirects that no vendor has followed. Each hop is a request of its own, paced and checked against robots.txt."""

from __future__ import annotations

from metered_fetch.policy.envelope import Reply
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.request import REDIRECTS
from metered_fetch.policy.urls import host_of, hostname_of, is_downgrade, normalise, origin_of
from metered_fetch.traffic.work import PAGE, ROBOTS, STEP, SessionConfig, Work

MAX_REDIRECTS = 10


def follow_redirect(config: SessionConfig, work: Work, reply: Reply) -> bool:
    """Point the work at a redirect's target and return True, or leave the reply as its final answer."""
    page = reply.envelope
    if page is None:
        return False
    asked, page.url = page.url, work.url
    if page.location is None or page.status not in REDIRECTS or not work.follows_redirects:
        return False
    expect = config.profile(host_of(work.url)).rules.expect
    if work.purpose == PAGE and page.status in expect.status:
        return False
    target = normalise(page.location, asked)
    method = work.request.method if work.request and not work.turned_to_get else "GET"
    # The Fetch standard's rule.
    turns_to_get = (page.status == 303 and method != "HEAD") or (
        page.status in (301, 302) and method == "POST"
    )
    resends_secret = method != "GET" and not turns_to_get and bool(work.request and work.request.secrets)
    if target is None:
        reply.detail = "a redirect to something other than an http or https URL"
    elif work.redirects >= MAX_REDIRECTS:
        reply.detail = f"more than {MAX_REDIRECTS} redirects"
    elif resends_secret and (is_downgrade(asked, target) or not config.scope.owns(hostname_of(target))):
        reply.detail = f"a redirect that would take a secret body to {origin_of(target)}"
    elif (
        # RFC 9309 has robots.txt followed to any host.
        work.purpose == ROBOTS
        or config.scope.owns(hostname_of(target))
        or (work.purpose in (PAGE, STEP) and expect.final_url and url_matcher(expect.final_url)(target))
    ):
        work.hop, work.redirects = target, work.redirects + 1
        work.turned_to_get |= turns_to_get
        return True
    else:
        page.final_url = target
        reply.detail = f"a redirect off the job's sites, to {hostname_of(target)} (see extract.allow_hosts)"
    return False
