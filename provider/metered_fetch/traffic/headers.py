"""Which of the job's headers go with a request. Any but the few that describe the client may be a secret."""

from __future__ import annotations

import re
from collections.abc import Mapping

from metered_fetch.policy.urls import host_of, hostname_of, is_downgrade
from metered_fetch.traffic.work import Profile, SessionConfig, Work

is_harmless = re.compile(r"accept(-language|-charset)?|user-agent", re.IGNORECASE).fullmatch


def has_left_its_host(work: Work) -> bool:
    """Say whether a redirect has led to another host, or down to plain http."""
    if work.after_offsite_redirect or work.hop is None:
        return work.after_offsite_redirect
    return is_downgrade(work.url, work.hop) or host_of(work.hop) != host_of(work.url)


def headers_for(config: SessionConfig, profile: Profile, work: Work) -> Mapping[str, str]:
    if not profile.headers or (is_named(config, work.url) and not has_left_its_host(work)):
        return profile.headers
    return {name: value for name, value in profile.headers.items() if is_harmless(name)}


def is_named(config: SessionConfig, url: str) -> bool:
    """A sitemap may list any subdomain, and plain http. That must not be enough to draw out a secret."""
    if config.https_only and url.startswith("http:"):
        return False
    name = hostname_of(url).removeprefix("www.")
    key = config.job.host_key(host_of(url))
    has_its_own = key is not None and bool(config.job.hosts[key].fetch.headers)
    return has_its_own or config.scope.trusts(name) or config.scope.trusts(f"www.{name}")
