"""One HTTP exchange, sent once, bounded in time and size.

This uses httpx's transport interface without its client, so there are no cookies, redirects, log lines,
environment proxies or netrc. Pace and concurrency are the caller's business.
"""

from __future__ import annotations

import asyncio
import enum
import os
import re
import ssl
import string
import sys
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote

import aiohttp
import httpx
from aiohttp.abc import AbstractResolver
from httpx_aiohttp.transport import AiohttpResponseStream, AiohttpTransport

from metered_fetch.errors import SetupError
from metered_fetch.policy.headers import Headers
from metered_fetch.policy.urls import origin_of
from metered_fetch.transport.addresses import ForbiddenAddress
from metered_fetch.transport.body import Body, TooLarge, UnknownEncoding
from metered_fetch.transport.connections import Connector

if sys.version_info >= (3, 11):
    from asyncio import timeout as _deadline
else:
    from async_timeout import timeout as _deadline

_CONNECT_TIMEOUT = 20.0
_IDLE_TIMEOUT = 4.0
"""Under the 5 s after which common servers hang up: a request on a dead connection is not sent again."""
_READ_BUFFER = 2**20
"""Most pages fit, and so are put together in one copy."""
_WIRE_SAFE = re.compile(r"[!-~]+")
_FORBIDDEN_IN_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class FailureKind(enum.Enum):
    UNSENDABLE = enum.auto()
    """The request is malformed or its address forbidden. Nothing was sent."""
    NO_CONNECTION = enum.auto()
    """Nothing was sent."""
    TLS = enum.auto()
    """The certificate is bad, or no protocol is shared. Nothing was sent."""
    PROXY_AUTH = enum.auto()
    """The proxy refused the credentials. Nothing was passed on."""
    PROXY_DENIED = enum.auto()
    """The proxy does not allow this destination. Nothing was passed on."""
    LOST = enum.auto()
    """The request may have been sent, and no answer began."""
    BROKEN = enum.auto()
    """An answer began, and was cut short or is not well formed."""
    TOO_LARGE = enum.auto()
    UNKNOWN_ENCODING = enum.auto()


# Some proxies, such as tinyproxy, answer a wrong password with 401.
PROXY_AUTH_STATUSES = (401, 407)
_TUNNEL_FAILURES = {403: FailureKind.PROXY_DENIED} | dict.fromkeys(
    PROXY_AUTH_STATUSES, FailureKind.PROXY_AUTH
)


class Failure(Exception):
    def __init__(self, kind: FailureKind, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


@lru_cache(maxsize=4)
def _tls_context(cert_file: str | None, cert_folder: str | None) -> ssl.SSLContext:
    """Loading the certificates takes 20 ms, so clients share a context while the settings that httpx reads last."""
    if cert_file:
        os.stat(cert_file)  # httpx 0.27 would pass over a file that is missing, and trust other authorities.
    return httpx.create_ssl_context()


class Client:
    def __init__(self, user_agent: str, resolver: Callable[[], AbstractResolver] | None = None) -> None:
        self._headers = {"user-agent": user_agent, "accept": "*/*", "accept-encoding": "gzip"}
        self._resolver = resolver
        self._session: aiohttp.ClientSession | None = None
        self._transports: dict[httpx.Proxy | None, AiohttpTransport] = {}
        if os.environ.get("SSL_CERT_FILE"):
            _ = self.tls  # A bad file is told of at once, before anything is planned or reserved.

    @cached_property
    def tls(self) -> ssl.SSLContext:
        try:
            return _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        except OSError as error:
            cause = (
                "holds no certificates in PEM form" if isinstance(error, ssl.SSLError) else "cannot be read"
            )
            raise SetupError(
                f"SSL_CERT_FILE is {os.environ.get('SSL_CERT_FILE')!r}, which {cause} ({error.strerror}). "
                "Correct it, or unset it to trust the usual authorities."
            ) from None

    async def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        timeout: float,
        max_bytes: int,
        proxy: httpx.Proxy | None = None,
    ) -> tuple[int, Headers, bytes]:
        """Return the status, headers and body. Raises Failure, and nothing else, whatever the other side does."""
        request = self._request(method, url, headers, body, timeout)
        response = None
        transport = self._transports.get(proxy) or self._open(proxy)
        try:
            async with _deadline(timeout):
                response = await transport.handle_async_request(request)
                return await _read(response, max_bytes)
        except Exception as error:
            failure = _explain(error, timeout, FailureKind.LOST if response is None else FailureKind.BROKEN)
        # Raised out here so that it is not chained to errors that hold the request's headers.
        raise failure

    async def aclose(self) -> None:
        session, self._session, self._transports = self._session, None, {}
        if session:
            await session.close()

    def _request(
        self, method: str, url: str, stated: Mapping[str, str], body: bytes | None, timeout: float
    ) -> httpx.Request:
        headers = self._headers.copy()
        for name, value in stated.items():
            if _FORBIDDEN_IN_HEADER.search(value := value.strip()):
                raise Failure(
                    FailureKind.UNSENDABLE, f"the {name} header holds a line break or control character"
                )
            headers[name.lower()] = value
        try:
            target = _VerbatimURL(wire_form(url))
        except (httpx.InvalidURL, ValueError) as error:
            raise Failure(FailureKind.UNSENDABLE, f"the request is malformed: {error}") from None
        # Shorter than the whole, so that a failure to connect is known as one.
        return _PlainRequest(method, target, headers, body, min(_CONNECT_TIMEOUT, 0.9 * timeout))

    def _open(self, proxy: httpx.Proxy | None) -> AiohttpTransport:
        if self._session is None:
            connector = Connector(
                limit=0,
                keepalive_timeout=_IDLE_TIMEOUT,
                ssl=self.tls,
                resolver=self._resolver() if self._resolver else None,
            )
            self._session = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                read_bufsize=_READ_BUFFER,
                # Real sites send Content-Security-Policy and Link headers past the default 8 KB.
                max_line_size=2**16,
                max_field_size=2**16,
            )
            # aiohttp would send a GET again when the connection drops: unpaced, and billed twice.
            self._session._retry_connection = False
        self._transports[proxy] = AiohttpTransport(verify=self.tls, client=self._session, proxy=proxy)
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


async def _read(response: httpx.Response, max_bytes: int) -> tuple[int, Headers, bytes]:
    stream = response.stream
    assert isinstance(stream, AiohttpResponseStream)
    stream.CHUNK_SIZE = 2 * _READ_BUFFER  # All that aiohttp holds before it stops reading.
    try:
        headers = Headers(
            [(name.decode("latin-1"), _text(name, value)) for name, value in response.headers.raw]
        )
        body = Body(headers.get("content-encoding") or "", max_bytes)
        async for chunk in stream:
            body.add(chunk)
        return response.status_code, headers, body.whole()
    finally:
        await stream.aclose()


def _text(name: bytes, value: bytes) -> str:
    if value.isascii():
        return value.decode()
    if name.lower() == b"location":
        # A browser asks for the very bytes, whatever their encoding.
        return quote(value, safe=string.punctuation + " ")
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _explain(error: BaseException, timeout: float, unfinished: FailureKind) -> Failure:
    # The transport maps a refused connection and a reset to the same httpx error. Its cause tells them apart.
    cause = error.__cause__ if isinstance(error, httpx.HTTPError) and error.__cause__ else error
    match cause:
        case TooLarge():
            return Failure(FailureKind.TOO_LARGE, "the body is too large")
        case UnknownEncoding():
            return Failure(
                FailureKind.UNKNOWN_ENCODING,
                f"the body came as Content-Encoding {cause}, which was not asked for",
            )
        case ForbiddenAddress():
            return Failure(FailureKind.UNSENDABLE, str(cause))
        case aiohttp.ClientConnectorCertificateError():
            return Failure(
                FailureKind.TLS, f"the certificate of {cause.host} is bad: {cause.certificate_error}"
            )
        case aiohttp.ClientConnectorSSLError() if "EOF" not in str(cause.os_error):
            return Failure(FailureKind.TLS, f"no secure connection to {cause.host}: {cause.os_error}")
        case aiohttp.ClientHttpProxyError():
            kind = _TUNNEL_FAILURES.get(cause.status, FailureKind.NO_CONNECTION)
            return Failure(kind, f"the proxy answered {cause.status}")
        case aiohttp.ClientConnectorError():
            return Failure(
                FailureKind.NO_CONNECTION, f"no connection to {cause.host}:{cause.port}: {cause.os_error}"
            )
        case aiohttp.ConnectionTimeoutError():
            return Failure(FailureKind.NO_CONNECTION, "connecting timed out")
        case asyncio.TimeoutError():
            return Failure(unfinished, f"no whole answer within {timeout:g}s (fetch.timeout)")
        case aiohttp.ClientResponseError():
            return Failure(FailureKind.BROKEN, "the answer is not well-formed HTTP")
        case aiohttp.ServerDisconnectedError():
            return Failure(unfinished, "the connection was closed without an answer")
        case ValueError() if unfinished is FailureKind.LOST:
            return Failure(FailureKind.UNSENDABLE, f"the request is malformed: {cause}")
    return Failure(unfinished, f"the answer broke off: {str(cause) or type(cause).__name__}")
