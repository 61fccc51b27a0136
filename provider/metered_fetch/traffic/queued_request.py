"""A request on its way through the queue, and what it is for."""

from __future__ import annotations

from dataclasses import dataclass

from metered_fetch.policy.request import Request
from metered_fetch.store.files.attempts import NOT_IN_PLAN
from metered_fetch.transport.cookies import CookieJar

PAGE = "page"
ROBOTS = "robots"
SITEMAP = "sitemap"
LISTING = "listing"
CONTROL = "control"
REDIRECT = "redirect"
STEP = "step"
SESSION = "session"
"""A step's request that is made for its token or cookies."""

PAGE_LIKE = (PAGE, STEP, SESSION)
"""These get the job's `params`, and draw on its retry budget."""
STREAMED = (STEP, SESSION, LISTING)
"""Whoever asks for these keeps track of their replies."""


@dataclass(eq=False, slots=True)
class QueuedRequest:
    url: str
    """The request's identity, which is the URL itself for a plain GET."""
    position: int = NOT_IN_PLAN
    purpose: str = PAGE
    url_count: int = 1
    """How many of the run's URLs are lost with it."""
    request: Request | None = None
    """None for a plain GET of `url`, so that a plan of millions holds no more than its URLs."""
    cookies: CookieJar | None = None
    """Read as each request leaves, and filled by each reply."""
    secret: bool = False
    """Of its reply, only the status is stored."""
    unmasked: bool = False
    """Its reply goes to the user's own code as it came. What is stored of it is masked all the same."""
    got_cookies: bool = False
    failed_before: bool = False
    """An earlier round could not get it, so its failing proves no outage."""
    leads_on: bool = False
    """Further requests wait for its reply, so the host cannot be tried with those."""
    follows_redirects: bool = True
    redirected_to: str | None = None
    """Where a redirect has led."""
    redirects: int = 0
    turned_to_get: bool = False
    """A redirect has left the request's method and body behind."""
    after_offsite_redirect: bool = False
    """It serves a redirect to another host, so the job's headers stay behind."""
    generation: int = 0
    tries: int = 0
    """Failures that count against its attempts."""
    is_retry: bool = False
    first_failed: float | None = None
    debited: int = 0
    """Units debited for it and not yet spent."""
    maybe_billed: int = 0
    """Units that its current key may have cost already."""
    reserved: bool = True
    """The run's reservation covers its next request."""
    earlier: str | None = None
    """The address of the page's last stored version."""
    validator: str | None = None
    """The header line that asks for the page only if it differs from that version."""

    @property
    def target(self) -> str:
        return self.redirected_to or self.url
