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

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.job.sections import HostFetch, PageExpect
from metered_fetch.job.templates import uses_conn
from metered_fetch.policy.envelope import PageRequest, Reply
from metered_fetch.policy.secrets import MASK, is_secret_name, mask

_TRANSPORT_HEADERS = {
    "accept-encoding",
    "connection",
    "content-length",
    "proxy-authorization",
    "transfer-encoding",
}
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
    methods: ClassVar[Collection[str]] = ("GET",)
    """What it can ask a site with. With any other than GET, it passes on the body and its content type."""
    forwards_headers: ClassVar[bool] = False
    forwards_cookies: ClassVar[bool] = False
    """It sends a request's cookies to their host alone, and reports those that the site sets."""
    follows_redirects: ClassVar[bool] = True
    stops_at_redirects: ClassVar[bool] = False
    """It follows none for a request with a secret header, which could else be carried to another host."""
    reports_headers: ClassVar[bool] = False
    passes_on_304: ClassVar[bool] = True
    """False if it may take a site's "not modified" for a failure. It is then sent no conditional request."""
    binary_safe: ClassVar[bool] = True
    renders: ClassVar[bool] = False
    reports_region: ClassVar[bool] = False
    reports_final_url: ClassVar[bool] = True
    reports_cost: ClassVar[bool] = False
    extras: ClassVar[Collection[str]] = ()
    """Which of the connection's `premium` and `max_cost` it honours."""

    def __init__(self, account: Account, *, user_agent: str, trusts: Callable[[str], bool]) -> None:
        for extra in ("premium", "max_cost"):
            if getattr(account, extra) and extra not in self.extras:
                raise SetupError(
                    f"Connection {account.conn_id!r} has `{extra}`, which {self.name} would not use. Remove it."
                )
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

    def units_used(self, payload: Any) -> int | None:
        """The account's spend as a number, from the same JSON. May raise if that has another form."""
        return None

    def redact(self, text: str, more: Iterable[str] = ()) -> str:
        """Hide the key, in each form in which it is sent, and `more` secrets."""
        key = self.account.key.get_secret_value()
        basic = base64.b64encode(f"{key}:".encode()).decode()
        return mask(text, [basic, key, *more] if key else more)

    def problems(self, fetch: HostFetch, expect: PageExpect) -> list[str]:
        """What the job asks for or asserts that this vendor cannot give. Each message names the setting."""
        found = [*self._region_problems(fetch.region, expect.region)]
        found += [
            f"fetch.{part}: {why}"
            for part, why in self.request_problems(headers=fetch.headers, render=fetch.render)
        ]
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

    def request_problems(
        self,
        *,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        has_body: bool = False,
        cookies: bool = False,
        reads_headers: bool = False,
        render: bool = False,
    ) -> list[tuple[str, str]]:
        """What a request needs that this vendor cannot do: each part at fault, and why.

        :param headers: Their values may be templates, or have their secrets masked.
        :param cookies: The request is to keep and send the site's cookies.
        """
        found = [("headers", why) for why in self._header_problems(headers or {}, has_body)]
        elsewhere = "Use `connection: direct`, or a vendor that can."
        if method not in self.methods:
            found.append(("method", f"{self.name} cannot send {method} requests. {elsewhere}"))
        elif render and method != "GET":
            found.append(("method", f"{self.name} cannot render a {method} request. Remove fetch.render."))
        elif has_body and method == "GET" and self.follows_redirects:
            found.append(("method", f"{self.name} cannot send a body with GET. {elsewhere}"))
        if cookies and not self.forwards_cookies:
            found.append(("cookies", f"{self.name} cannot pass cookies on. {elsewhere}"))
        if reads_headers and not self.reports_headers:
            found.append(("header", f"{self.name} cannot report the site's response headers. {elsewhere}"))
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
                "Set `expect.region: any` to accept that."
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

    def _header_problems(self, headers: Mapping[str, str], has_body: bool) -> Iterator[str]:
        carries_secrets_away = self.follows_redirects and not self.stops_at_redirects
        for name, value in headers.items():
            lower = name.lower()
            if (lower == "content-type" and has_body) or (lower == "cookie" and self.forwards_cookies):
                continue
            if not self.forwards_headers:
                yield f"{self.name} cannot pass headers on. Remove them, or fetch directly."
                return
            if lower in _TRANSPORT_HEADERS:
                yield f"{name} is set by the HTTP client. Remove it."
            elif carries_secrets_away and (is_secret_name(name) or MASK in value or uses_conn(value)):
                yield (
                    f"{name} is a secret, and {self.name} may carry it along a redirect to "
                    "another host. Remove it, or use `connection: direct`."
                )


def too_large(max_bytes: int) -> str:
    return f"the body is larger than {max_bytes:,} bytes; raise fetch.max_bytes if that is expected"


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
