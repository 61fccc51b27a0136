"""One HTTP exchange, sent once, bounded in time and size.

This uses httpx's transport interface without its client, so there are no cookies, redirects, log lines,
environment proxies or netrc. Pace and concurrency are the caller's business.
"""

from __future__ import annotations

import asyncio
import enum
import json
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from aiohttp.connector import Connection
from httpx_aiohttp.transport import AiohttpResponseStream, AiohttpTransport

from metered_fetch.policy.urls import origin_of
from metered_fetch.transport.addresses import ForbiddenAddress
from metered_fetch.transport.body import Body, TooLarge, UnknownEncoding
from metered_fetch.vendors.base import Call

if sys.version_info >= (3, 11):
    from asyncio import timeout as _deadline
else:
    from async_timeout import timeout as _deadline

_CONNECT_TIMEOUT = 20.0
_IDLE_TIMEOUT = 4.0
"""Under the 5 s after which common servers hang up: a request on a dead connection is not sent again."""
_WIRE_SAFE = re.compile(r"[!-~]+")
_FORBIDDEN_IN_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Trouble(enum.Enum):
    UNSENDABLE = enum.auto()
    """The request is malformed or its address forbidden. Nothing was sent."""
    NO_CONNECTION = enum.auto()
    """Nothing was sent."""
    CERTIFICATE = enum.auto()
    """Nothing was sent."""
    PROXY_AUTH = enum.auto()
    """The proxy refused the credentials. Nothing was passed on."""
    LOST = enum.auto()
    """The request may have been sent, and no whole answer came."""
    TOO_LARGE = enum.auto()
    UNREADABLE = enum.auto()
    """The answer is compressed in a way that cannot be read."""


class Failure(Exception):
    def __init__(self, trouble: Trouble, detail: str) -> None:
        super().__init__(detail)
        self.trouble = trouble


@dataclass(slots=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: bytes = field(repr=False)

    def json(self) -> dict[str, Any]:
        """The body's JSON object, or an empty one if it is anything else."""
        try:
            value = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}


class Client:
    def __init__(self, user_agent: str, resolver: Callable[[], AbstractResolver] | None = None) -> None:
        self._headers = {"user-agent": user_agent, "accept": "*/*", "accept-encoding": "gzip"}
        self._resolver = resolver
        self._session: aiohttp.ClientSession | None = None
        self._transports: dict[httpx.Proxy | None, AiohttpTransport] = {}

    async def send(
        self, call: Call, timeout: float, max_bytes: int, proxy: httpx.Proxy | None = None
    ) -> Response:
        """Raises Failure, and nothing else, whatever the other side does."""
        request = self._request(call, timeout)
        transport = self._transports.get(proxy) or self._open(proxy)
        try:
            async with _deadline(timeout):
                return await _exchange(transport, request, max_bytes)
        except Exception as error:
            failure = _explain(error, timeout)
        # Raised out here so that it is not chained to errors that hold the request's headers.
        raise failure

    async def aclose(self) -> None:
        session, self._session, self._transports = self._session, None, {}
        if session:
            await session.close()

    def _request(self, call: Call, timeout: float) -> httpx.Request:
        headers = self._headers.copy()
        for name, value in call.headers.items():
            if _FORBIDDEN_IN_HEADER.search(value := value.strip()):
                raise Failure(
                    Trouble.UNSENDABLE, f"the {name} header holds a line break or control character"
                )
            headers[name.lower()] = value
        try:
            url = _VerbatimURL(wire_form(call.url))
        except (httpx.InvalidURL, ValueError) as error:
            raise Failure(Trouble.UNSENDABLE, f"the request is malformed: {error}") from None
        # Shorter than the whole, so that a failure to connect is known as one.
        return _PlainRequest(call.method, url, headers, call.body, min(_CONNECT_TIMEOUT, 0.9 * timeout))

    def _open(self, proxy: httpx.Proxy | None) -> AiohttpTransport:
        if self._session is None:
            self._tls = httpx.create_ssl_context()
            connector = aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=_IDLE_TIMEOUT,
                ssl=self._tls,
                resolver=self._resolver() if self._resolver else None,
            )
            self._session = aiohttp.ClientSession(
                connector=connector,
                response_class=_ResponseWithoutReason,
                cookie_jar=aiohttp.DummyCookieJar(),
                # Real sites send Content-Security-Policy and Link headers past the default 8 KB.
                max_line_size=2**16,
                max_field_size=2**16,
            )
            # aiohttp would send a GET again when the connection drops: unpaced, and billed twice.
            self._session._retry_connection = False
        self._transports[proxy] = AiohttpTransport(verify=self._tls, client=self._session, proxy=proxy)
        return self._transports[proxy]


def wire_form(url: str) -> str:
    """The URL as given, unless it holds what HTTP cannot carry. Raises httpx.InvalidURL or ValueError."""
    return url if _WIRE_SAFE.fullmatch(url) else str(httpx.URL(url))


class _VerbatimURL(httpx.URL):
    """httpx re-quotes a URL and resolves its dots, which can change what a site answers."""

    def __init__(self, text: str) -> None:
        super().__init__(_parsed_origin(origin_of(text)))
        self._text = text

    def __str__(self) -> str:
        return self._text


_parsed_origin = lru_cache(maxsize=4096)(httpx.URL)


class _PlainRequest(httpx.Request):
    """Holds just what the transport reads. Building httpx's own costs a third of a whole exchange."""

    def __init__(self, method: str, url: httpx.URL, headers: Any, body: bytes | None, connect: float) -> None:
        self.method, self.url, self.headers, self._body = method, url, headers, body or b""
        self.extensions = {"timeout": {"connect": connect}}

    @property
    def content(self) -> bytes:
        return self._body


class _ResponseWithoutReason(aiohttp.ClientResponse):
    """The transport raises on a reason phrase that is not UTF-8, which HTTP allows."""

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        await super().start(connection)
        self.reason = ""
        return self


async def _exchange(transport: AiohttpTransport, request: httpx.Request, max_bytes: int) -> Response:
    response = await transport.handle_async_request(request)
    stream = response.stream
    assert isinstance(stream, AiohttpResponseStream)
    stream.CHUNK_SIZE = 2**18
    try:
        headers = dict(response.headers.multi_items())
        body = Body(headers.get("content-encoding", ""), max_bytes)
        async for chunk in stream:
            body.add(chunk)
        return Response(response.status_code, headers, body.whole())
    finally:
        await stream.aclose()


def _explain(error: BaseException, timeout: float) -> Failure:
    # The transport maps a refused connection and a reset to the same httpx error. Its cause tells them apart.
    cause = error.__cause__ if isinstance(error, httpx.HTTPError) and error.__cause__ else error
    match cause:
        case TooLarge():
            return Failure(Trouble.TOO_LARGE, "the body is too large")
        case UnknownEncoding():
            return Failure(
                Trouble.UNREADABLE, f"the body came as Content-Encoding {cause}, which was not asked for"
            )
        case ForbiddenAddress():
            return Failure(Trouble.UNSENDABLE, str(cause))
        case aiohttp.ClientConnectorCertificateError():
            return Failure(
                Trouble.CERTIFICATE, f"the certificate of {cause.host} is bad: {cause.certificate_error}"
            )
        case aiohttp.ClientHttpProxyError():
            trouble = Trouble.PROXY_AUTH if cause.status == 407 else Trouble.NO_CONNECTION
            return Failure(trouble, f"the proxy answered {cause.status}")
        case aiohttp.ClientConnectorError():
            return Failure(
                Trouble.NO_CONNECTION, f"no connection to {cause.host}:{cause.port}: {cause.os_error}"
            )
        case aiohttp.ConnectionTimeoutError():
            return Failure(Trouble.NO_CONNECTION, "connecting timed out")
        case asyncio.TimeoutError():
            return Failure(Trouble.LOST, f"no whole answer within {timeout:g}s (fetch.timeout)")
        case aiohttp.ClientResponseError():
            return Failure(Trouble.LOST, "the answer is not HTTP")
        case aiohttp.ServerDisconnectedError():
            return Failure(Trouble.LOST, "the connection was closed without an answer")
        case ValueError():
            return Failure(Trouble.UNSENDABLE, f"the request is malformed: {cause}")
    return Failure(Trouble.LOST, f"the answer broke off: {str(cause) or type(cause).__name__}")


def too_large(max_bytes: int) -> str:
    return f"the body is larger than {max_bytes:,} bytes; raise fetch.max_bytes if that is expected"
