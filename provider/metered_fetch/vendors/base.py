"""What every way of fetching offers, and the check of a job against it."""

from __future__ import annotations

import base64
import difflib
import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from metered_fetch.job.account import Account
from metered_fetch.job.sections import HostFetch, PageExpect
from metered_fetch.policy.envelope import PageRequest, Reply

_TRANSPORT_HEADERS = {
    "accept-encoding",
    "connection",
    "content-length",
    "proxy-authorization",
    "transfer-encoding",
}
_SECRET_NAME = re.compile(r"auth|cookie|key|token|secret|session|password", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"\{[{%].*\bconn\b", re.DOTALL)
_TEXT_TYPE = re.compile(r"text/|[^;]*[/+-](json|ndjson|xml|javascript|yaml)\b|\*/", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Call:
    """An HTTP request. Any part but the method may hold the key, so none of them is printed."""

    method: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes | None = field(default=None, repr=False)


AccountCall = Call
"""A call about the account, which costs nothing."""


class Vendor(ABC):
    """One way of fetching. Making one is cheap; connections open at the first `fetch`.

    :param trusts: Says whether the user named a hostname, which may then have a private address.
    """

    name: ClassVar[str]
    idempotent: ClassVar[bool] = False
    """It takes idempotency keys, so that a repeat is free."""
    forwards_headers: ClassVar[bool] = False
    follows_redirects: ClassVar[bool] = True
    binary_safe: ClassVar[bool] = True
    renders: ClassVar[bool] = False
    reports_region: ClassVar[bool] = False
    reports_final_url: ClassVar[bool] = True

    def __init__(self, account: Account, *, user_agent: str, trusts: Callable[[str], bool]) -> None:
        self.account = account
        self.user_agent = user_agent
        self.trusts = trusts

    @abstractmethod
    async def fetch(self, request: PageRequest) -> Reply:
        """Send one request, once. Nothing that the network, the vendor or the target does is raised."""

    @abstractmethod
    async def aclose(self) -> None:
        """Close the connections. A later `fetch` opens new ones."""

    def max_units(self, *, region: str | None, render: bool) -> int:
        """The most that one request can cost."""
        return 1

    def regions(self) -> Collection[str]:
        """The values that `fetch.region` may take."""
        return ()

    def test_call(self) -> AccountCall | None:
        """A free call that succeeds only with a good key, if the vendor documents one."""
        return None

    def usage_call(self) -> AccountCall | None:
        """A free call for the vendor's own count of spend, if it documents one."""
        return None

    def read_usage(self, payload: Any) -> str:
        """One line for people, from the parsed JSON that `usage_call` brought."""
        return f"{self.name} does not report usage"

    def redact(self, text: str, more: Iterable[str] = ()) -> str:
        """Hide the key, in each form in which it is sent, and `more` secrets."""
        key = self.account.key.get_secret_value()
        basic = base64.b64encode(f"{key}:".encode()).decode()
        for secret in sorted([basic, key, *more] if key else more, key=len, reverse=True):
            # An echo of a URL may have any of the characters quoted.
            text = re.sub("".join(f"(?:{re.escape(c)}|(?i:%{ord(c):02x}))" for c in secret), "***", text)
        return text

    def problems(self, fetch: HostFetch, expect: PageExpect) -> list[str]:
        """What the job asks for or asserts that this vendor cannot give. Each message names the setting."""
        found = [*self._region_problems(fetch.region, expect.region), *self._header_problems(fetch.headers)]
        if fetch.render and not self.renders:
            found.append(
                f"fetch.render: {self.name} does not run JavaScript. Remove it, or use a vendor that does."
            )
        if expect.final_url and not self.reports_final_url:
            found.append(f"expect.final_url: {self.name} does not say where a redirect led. Remove it.")
        if not self.binary_safe:
            found += [
                f"expect.content_type: {self.name} returns bodies as text, which ruins {kind}. "
                "Fetch these with another connection."
                for kind in expect.content_type
                if not is_text_type(kind)
            ]
        return found

    def _region_problems(self, region: str | None, accepted: list[str]) -> Iterator[str]:
        named = [name for name in accepted if name != "any"]
        if region and not self.regions():
            yield f"fetch.region: {self.name} has no regions. Remove it, or use a vendor that has."
        elif region and region not in self.regions():
            yield f"fetch.region: {self._unknown_region(region)}"
        elif region and not self.reports_region and not accepted:
            yield (
                f"fetch.region: {self.name} does not report the region that it used, so it goes unchecked. "
                "State `expect.region: any` to accept that."
            )
        if named and not self.reports_region:
            yield f"expect.region: {self.name} does not report the region used. Write `any`."
        else:
            yield from (f"expect.region: {self._unknown_region(n)}" for n in named if n not in self.regions())

    def _unknown_region(self, region: str) -> str:
        known = sorted(self.regions())
        if len(known) > 20:
            return f"{self.name} has no region {region!r}. Give a country code, such as us, gb or de."
        return f"{self.name} has no region {region!r}.{near_miss(region, known)} It has {', '.join(known)}."

    def _header_problems(self, headers: Mapping[str, str]) -> Iterator[str]:
        if headers and not self.forwards_headers:
            yield f"fetch.headers: {self.name} cannot pass headers on. Remove them, or fetch directly."
            return
        for name, value in headers.items():
            if name.lower() in _TRANSPORT_HEADERS:
                yield f"fetch.headers: {name} is set by the HTTP client. Remove it."
            elif self.follows_redirects and (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value)):
                yield (
                    f"fetch.headers: {name} is a secret, and {self.name} may carry it along a redirect to "
                    "another host. Remove it, or use `connection: direct`."
                )


def is_text_type(content_type: str) -> bool:
    return bool(_TEXT_TYPE.match(content_type.strip()))


def near_miss(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name.lower(), known, 1))


@functools.cache
def countries() -> frozenset[str]:
    """Two-letter country codes in both cases, for vendors whose regions are countries."""
    from babel import Locale

    groups = {"EU", "EZ", "QO", "UN", "ZZ"}
    codes = {code for code in map(str, Locale("en").territories) if code.isalpha()} - groups
    return frozenset(codes | {code.lower() for code in codes})
