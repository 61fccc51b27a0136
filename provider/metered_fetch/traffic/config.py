"""What a session sends its requests with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from metered_fetch.job.account import Account
from metered_fetch.job.model import HostRules, Job
from metered_fetch.job.templates import uses_conn
from metered_fetch.policy.job_secrets import UrlSecrets, is_secret_parameter
from metered_fetch.policy.scope import Scope
from metered_fetch.policy.secrets import is_secret_name
from metered_fetch.policy.urls import hostname_of
from metered_fetch.vendors.base import Vendor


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
    key_seed: str
    """What the idempotency keys are derived from, beside the request."""
    document_key_seed: str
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

    def is_only_linked(self, url: str) -> bool:
        """Say whether a crawl knows of this host from a link alone."""
        return self.job.discover.crawl is not None and not self.scope.is_named(hostname_of(url))
