"""Which hosts a site may send the worker to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

from metered_fetch.policy.urls import hostname_of, normalise, trim

if TYPE_CHECKING:
    from tldextract import TLDExtract

_is_address = re.compile(r"\[.*\]|[0-9.]+").fullmatch


class Scope:
    """The job's own sites.

    :param named: The hostnames that the user's job or list names.
    :param allow_hosts: Further hosts, as typed under `extract.allow_hosts`.
    """

    def __init__(self, named: Iterable[str], allow_hosts: Iterable[str]) -> None:
        self._named = frozenset(map(_bare_hostname, named)) - {""}
        self._allowed = frozenset(map(_bare_hostname, allow_hosts)) - {""}
        self._owns = lru_cache(maxsize=65_536)(self._judge)

    def owns(self, hostname: str) -> bool:
        """Whether a URL that a site supplies may be fetched on this host."""
        return hostname in self._named or self._owns(hostname)

    def trusts(self, hostname: str) -> bool:
        """Whether the user named this very host, so that it may be at a private address."""
        hostname = _bare_hostname(hostname)
        return hostname in self._named or hostname in self._allowed

    def is_named(self, hostname: str) -> bool:
        """Whether the user named this host, with or without `www.`."""
        name = hostname.removeprefix("www.")
        return self.trusts(name) or self.trusts(f"www.{name}")

    def _judge(self, hostname: str) -> bool:
        if self.trusts(hostname):
            return True
        hostname = _bare_hostname(hostname)
        if not hostname or _is_address(hostname):
            return False
        if any(hostname.endswith(f".{allowed}") for allowed in self._allowed):
            return True
        return site_of(hostname) in self._sites

    @cached_property
    def _sites(self) -> frozenset[str]:
        return frozenset(filter(None, map(site_of, self._named)))


@lru_cache(maxsize=4096)
def _bare_hostname(typed: str) -> str:
    """The hostname in `HTTPS://*.Shop.example:8443/x`, spelled as in a normalised URL. Empty if none."""
    host = re.sub(r"^(?:[A-Za-z]+:)?//", "", trim(typed)).removeprefix("*.").removeprefix(".")
    url = normalise(f"http://{host}") or normalise(f"http://[{host}]")
    return hostname_of(url).removesuffix(".") if url else ""


def site_of(hostname: str) -> str | None:
    """The registrable domain. An address, a single label or a public suffix has none."""
    if "." not in hostname or _is_address(hostname):
        return None
    parts = _suffix_list()(hostname)
    if not parts.suffix:
        # The list's default rule: an unknown top-level domain is a suffix.
        return ".".join(hostname.split(".")[-2:])
    return f"{parts.domain}.{parts.suffix}" if parts.domain else None


@cache
def _suffix_list() -> TLDExtract:
    # Imported late: it brings an HTTP client along, and most jobs never leave the hosts that they name.
    from tldextract import TLDExtract

    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)
