"""The base of every fetch API's adapter. A subclass builds the request and reads the reply."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import httpx

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.policy.envelope import Outcome, PageRequest, Reply
from metered_fetch.policy.secrets import SHORTEST_UNMISTAKABLE
from metered_fetch.transport.client import Client, Failure, FailureKind
from metered_fetch.transport.egress import egress_proxy
from metered_fetch.vendors.base import Call, Vendor, too_large
from metered_fetch.vendors.http import Response

_OUTCOMES = {
    400: Outcome.REFUSED,
    401: Outcome.ACCOUNT,
    402: Outcome.ACCOUNT,
    403: Outcome.ACCOUNT,
    413: Outcome.REFUSED,
    414: Outcome.REFUSED,
    422: Outcome.REFUSED,
    429: Outcome.VENDOR_BUSY,
    451: Outcome.REFUSED,
    500: Outcome.VENDOR_DOWN,
    502: Outcome.BLOCKED,
    503: Outcome.VENDOR_DOWN,
    504: Outcome.BLOCKED,
}
_GATEWAY_STATUSES = (500, 502, 504)
"""Without the vendor's JSON these come from a gateway, behind which the work may have gone on."""
_ENVELOPE_BYTES = 2**16
_LONGEST_DETAIL = 400


class ApiVendor(Vendor):
    """Adds what all APIs share: time and size limits, network failures, common statuses, hiding the key."""

    default_base_url: ClassVar[str]
    path: ClassVar[str]
    """The fetch endpoint, under the base URL."""
    timeout: ClassVar[float] = 120.0
    """Longer than the vendor's own limit, so that a billed answer is not abandoned."""
    inflation: ClassVar[int] = 1
    """The most bytes that the vendor's reply spends on one byte of the page."""
    outcomes: ClassVar[Mapping[int, Outcome]] = {}
    """What the vendor's own error statuses mean, where that differs from the usual."""

    def __init__(self, account: Account, *, user_agent: str, trusts: Callable[[str], bool]) -> None:
        super().__init__(account, user_agent=user_agent, trusts=trusts)
        connection = f"Connection {account.conn_id!r}"
        if not self.key:
            raise SetupError(f"{connection} has no API key. Put the {self.name} key in its password.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise SetupError(
                f"{connection} has a line break or a non-ASCII character in its key. Paste it again."
            )
        if account.proxies:
            raise SetupError(
                f"{connection} has `proxies`, which {self.name} would not use. "
                'Remove them, or set {"vendor": "direct"}.'
            )
        self.base_url = self._base_url()
        self._client = Client(user_agent)
        self._egress = egress_proxy(self.base_url)

    @property
    def key(self) -> str:
        return self.account.key.get_secret_value()

    @property
    def endpoint(self) -> str:
        return self.base_url + self.path

    @abstractmethod
    def build(self, request: PageRequest) -> Call:
        """The call to the vendor that fetches this page."""

    @abstractmethod
    def read(self, request: PageRequest, response: Response) -> Reply | None:
        """The target's answer, or None if the response is not one.

        A missing or ill-typed field may simply raise: the outcome is then unclear.
        """

    def is_replay(self, response: Response) -> bool:
        return False

    def own_outcome(self, response: Response) -> Outcome | None:
        """What an error of the vendor's own means, where its status alone does not tell."""
        return None

    def cost(self, request: PageRequest, reported: object, *, billed: bool = True) -> int:
        """The units that the vendor reports. Failing that, the most it can cost if such an answer is billed."""
        return int(str(reported)) if str(reported).isdecimal() else self._most(request) * billed

    def over_max_cost(self, request: PageRequest) -> Reply:
        detail = (
            f"{self.name} would charge over {self._most(request)} for this page. To pay that, raise `max_cost` "
            f"in the extras of connection {self.account.conn_id!r}"
        )
        return Reply(Outcome.REFUSED, detail=detail)

    async def send(self, call: Call, *, timeout: float, max_bytes: int) -> Response:
        """Make one call to the vendor. Raises Failure."""
        route = self._egress.route if self._egress else None
        status, headers, body = await self._client.send(
            call.method, call.url, call.headers, call.body, timeout=timeout, max_bytes=max_bytes, proxy=route
        )
        if route and status == 407 and call.url.startswith("http:"):
            raise Failure(FailureKind.PROXY_AUTH, "the proxy answered 407")
        return Response(status, headers, body)

    async def fetch(self, request: PageRequest) -> Reply:
        limit = request.max_bytes * self.inflation + _ENVELOPE_BYTES
        try:
            call = self.build(request)
        except ValueError as error:
            return Reply(Outcome.REFUSED, detail=self.redact(f"the request is malformed: {error}"))
        try:
            response = await self.send(call, timeout=request.timeout or self.timeout, max_bytes=limit)
        except Failure as failure:
            reply = self._failed(request, failure)
        else:
            reply = self._interpret(request, response)
            reply.replayed = self.is_replay(response)
        if reply.outcome is Outcome.UNCLEAR:
            reply.units = self._most(request)
        if reply.detail:
            sent = [*request.headers.values(), *request.cookies.values()]
            secrets = [*request.secrets, *(value for value in sent if len(value) >= SHORTEST_UNMISTAKABLE)]
            reply.detail = " ".join(self.redact(reply.detail, secrets)[:_LONGEST_DETAIL].split())
        return reply

    async def aclose(self) -> None:
        await self._client.aclose()

    def _interpret(self, request: PageRequest, response: Response) -> Reply:
        try:
            reply = self.read(request, response)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            return Reply(Outcome.UNCLEAR, detail=f"{self.name} sent a garbled reply ({type(error).__name__})")
        if reply is None:
            return self._own_error(response)
        if reply.envelope and reply.envelope.bytes > request.max_bytes:
            return Reply(Outcome.REFUSED, units=reply.units, detail=too_large(request.max_bytes))
        return reply

    def _own_error(self, response: Response) -> Reply:
        status, problem = response.status, response.json()
        outcome = self.outcomes.get(status) or _OUTCOMES.get(status, Outcome.UNCLEAR)
        detail = f"{self.name} answered {status}"
        if particular := self.own_outcome(response):
            outcome = particular
        elif status < 300:
            detail += " with something other than a page"
        elif status < 400 or status in (404, 405):
            outcome = Outcome.ACCOUNT
            detail += f" at {self.endpoint}; the connection's host should be the API's base URL"
        elif status in _GATEWAY_STATUSES and not problem:
            outcome = Outcome.UNCLEAR
        if said := next(filter(None, map(problem.get, ("detail", "message", "error", "title"))), None):
            detail += f": {said}"
        elif status >= 400 and response.headers.get("content-type", "").startswith("text/plain"):
            detail += f": {response.body[:_ENVELOPE_BYTES].decode(errors='replace')}"
        return Reply(outcome, detail=detail, retry_after=response.headers.get("retry-after"))

    def _failed(self, request: PageRequest, failure: Failure) -> Reply:
        if failure.kind is FailureKind.TOO_LARGE:
            return Reply(Outcome.REFUSED, units=self._most(request), detail=too_large(request.max_bytes))
        outcome = {
            FailureKind.UNSENDABLE: Outcome.REFUSED,
            FailureKind.NO_CONNECTION: Outcome.VENDOR_DOWN,
            FailureKind.TLS: Outcome.VENDOR_DOWN,
            FailureKind.PROXY_AUTH: Outcome.ACCOUNT,
            FailureKind.PROXY_DENIED: Outcome.ACCOUNT,
        }.get(failure.kind, Outcome.UNCLEAR)
        detail = f"{self.name}: {failure}"
        if self._egress:
            detail += (
                f" (by way of {self._egress.exit}, from {self.base_url.partition(':')[0].upper()}_PROXY)"
            )
        return Reply(outcome, detail=detail)

    def _most(self, request: PageRequest) -> int:
        return self.max_units(region=request.region, render=request.render)

    def _base_url(self) -> str:
        text = (self.account.base_url or "").strip() or self.default_base_url
        try:
            url = httpx.URL(text if "://" in text else f"https://{text}")
        except (httpx.InvalidURL, ValueError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
            raise SetupError(
                f"Connection {self.account.conn_id!r} has a host that is not a base URL. "
                f"Leave it empty, or write it like {self.default_base_url}."
            )
        # People paste the endpoint, or a part of it, from the vendor's documentation.
        base, pasted = url.path.rstrip("/"), self.path.rstrip("/")
        while pasted and not base.endswith(pasted):
            pasted = pasted.rpartition("/")[0]
        return f"{url.scheme}://{url.netloc.decode()}{base.removesuffix(pasted)}"


def http_status(value: Any) -> int:
    """A status from a vendor's reply. Raises ValueError or TypeError for anything else."""
    if not 100 <= (status := int(value)) <= 999:
        raise ValueError("not an HTTP status")
    return status


def has_other_errors(request: PageRequest) -> bool:
    """Say whether error pages are wanted beyond the 404 and 410 that vendors pass on anyway."""
    return any(status >= 300 and status not in (404, 410) for status in request.wanted_statuses)


def header_pairs(headers: Mapping[str, Any] | None) -> Iterator[tuple[str, str]]:
    """The site's headers from a vendor's JSON, without Set-Cookie. A repeated one may be a list."""
    for name, value in (headers or {}).items():
        if name.lower() != "set-cookie":
            yield from ((name, str(each)) for each in (value if isinstance(value, list) else [value]))


def cookie_headers(cookies: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Turn a browser's list of cookies, as vendors report it, into Set-Cookie headers."""
    for cookie in cookies:
        domain, path = cookie.get("domain") or "", cookie.get("path") or "/"
        # Without a leading dot, the cookie is for its own host alone.
        attributes = f"; Domain={domain}" * domain.startswith(".") + "; Secure" * bool(cookie.get("secure"))
        yield "set-cookie", f"{cookie['name']}={cookie['value']}; Path={path}{attributes}"


def text_field(reply: Mapping[str, Any], name: str) -> str | None:
    """An optional text from a vendor's JSON. Raises TypeError for anything else."""
    value = reply.get(name)
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{name} is not text")
    return value or None


def utf8_field(reply: Mapping[str, Any], name: str) -> bytes:
    """The text that `Response.json` was to give as UTF-8. Raises TypeError for anything else."""
    if not isinstance(value := reply[name], bytes):
        raise TypeError(f"{name} is not text")
    return value
