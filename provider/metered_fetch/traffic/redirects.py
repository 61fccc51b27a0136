"""Redirects that no vendor has followed. Each hop is a request of its own, paced and checked against robots.txt."""

from __future__ import annotations

from metered_fetch.policy.envelope import Reply
from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.request import REDIRECTS
from metered_fetch.policy.urls import host_of, hostname_of, is_downgrade, normalise, origin_of
from metered_fetch.traffic.config import SessionConfig
from metered_fetch.traffic.queued_request import PAGE, ROBOTS, STEP, QueuedRequest

MAX_REDIRECTS = 10


def follow_redirect(config: SessionConfig, queued: QueuedRequest, reply: Reply) -> bool:
    """Point the request at a redirect's target and return True, or leave the reply as its final answer."""
    page = reply.envelope
    if page is None:
        return False
    asked, page.url = page.url, queued.url
    if page.location is None or page.status not in REDIRECTS or not queued.follows_redirects:
        return False
    expect = config.profile(host_of(queued.url)).rules.expect
    if queued.purpose == PAGE and page.status in expect.status:
        return False
    target = normalise(page.location, asked)
    method = queued.request.method if queued.request and not queued.turned_to_get else "GET"
    # The Fetch standard's rule.
    turns_to_get = (page.status == 303 and method != "HEAD") or (
        page.status in (301, 302) and method == "POST"
    )
    resends_secret = method != "GET" and not turns_to_get and bool(queued.request and queued.request.secrets)
    if target is None:
        reply.detail = "a redirect to something other than an http or https URL"
    elif queued.redirects >= MAX_REDIRECTS:
        reply.detail = f"more than {MAX_REDIRECTS} redirects"
    elif resends_secret and (is_downgrade(asked, target) or not config.scope.owns(hostname_of(target))):
        reply.detail = f"a redirect that would take a secret body to {origin_of(target)}"
    elif (
        # RFC 9309 has robots.txt followed to any host.
        queued.purpose == ROBOTS
        or config.scope.owns(hostname_of(target))
        or (queued.purpose in (PAGE, STEP) and expect.final_url and url_matcher(expect.final_url)(target))
    ):
        queued.redirected_to, queued.redirects = target, queued.redirects + 1
        queued.turned_to_get |= turns_to_get
        return True
    else:
        page.final_url = target
        reply.detail = f"a redirect off the job's sites, to {hostname_of(target)} (see extract.allow_hosts)"
    return False
