"""A queued request, and the settings that it is sent with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from metered_fetch.job.account import Account
from metered_fetch.job.model import HostRules, Job
from metered_fetch.job.templates import uses_conn
from metered_fetch.policy.job_secrets import UrlSecrets, is_secret_parameter
from metered_fetch.policy.request import Request
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.secrets import is_secret_name
from metered_fetch.store.files.attempts import NOT_IN_PLAN
from metered_fetch.transport.cookies import CookieJar
from metered_fetch.vendors.base import Vendor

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
class Work:
    url: str
    """The request's identity, which is the URL itself for a plain GET."""
    position: int = NOT_IN_PLAN
    purpose: str = PAGE
    weight: int = 1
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
    follows_redirects: bool = True
    hop: str | None = None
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
        return self.hop or self.url


@dataclass(frozen=True)
class Profile:
    """How one group of hosts is fetched."""

    rules: HostRules
    region: str | None
    render: bool
    params: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    units: int
    """The most that one request can cost."""
    plain_units: int
    """The same without rendering, which robots.txt and sitemaps never need."""
    retry_policy: str

    @cached_property
    def params_from_conn(self) -> frozenset[str]:
        return frozenset(name for name, value in self.rules.fetch.params.items() if uses_conn(value))

    @cached_property
    def named_secrets(self) -> list[tuple[str, str]]:
        found = [
            (name, value)
            for name, value in self.params.items()
            if name in self.params_from_conn or is_secret_parameter(name, value)
        ]
        for name, value in self.headers.items():
            if value and (is_secret_name(name) or uses_conn(self.rules.fetch.headers.get(name, ""))):
                # The token alone, too, without its `Bearer`.
                found += [(name, value), (name, value.rpartition(" ")[2])]
        return found

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        return tuple(value for _, value in self.named_secrets)


@dataclass(frozen=True)
class SessionConfig:
    job: Job
    account: Account
    vendor: Vendor
    scope: Scope
    profiles: Mapping[str | None, Profile]
    occasion: str
    """What the idempotency keys are derived from, beside the request."""
    document_occasion: str
    """The same for requests other than the plan's pages."""
    user_agent: str
    concurrency: int
    url_secrets: UrlSecrets = field(default_factory=UrlSecrets)
    billed: bool = True
    """False for direct discovery in a job that pays a vendor for its pages."""
    https_only: bool = False
    """Every URL that the user named is https."""
    dated: bool = False
    """The requests carry the date, so any server error is worth waiting out."""

    def profile(self, host: str) -> Profile:
        return self.profiles[self.job.host_key(host)]
