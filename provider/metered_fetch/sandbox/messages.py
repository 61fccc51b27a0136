"""A request to the shop and its answer, the same whether they travel over a socket or inside the API."""

from __future__ import annotations

import contextlib
import json
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from aiohttp import web

HTML = "text/html; charset=utf-8"


@dataclass(slots=True)
class Hit:
    """A request as the shop sees it."""

    host: str
    target: str
    """The path and query, as sent."""
    headers: Mapping[str, str]
    via: str = "direct"
    scheme: str = "http"
    body: bytes = b""
    method: str = "GET"

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}"


@dataclass(slots=True)
class Page:
    """An answer. Status 0 stands for a dropped connection."""

    body: bytes | str = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    """A value of several lines is sent as several headers."""
    padding: bytes | memoryview = b""
    """Follows the body. Shared between pages, so that a stored answer takes little memory."""
    stream: Callable[[], AsyncIterator[bytes]] | None = None
    """Makes the body piece by piece. Raising ConnectionError drops the connection."""

    def __post_init__(self) -> None:
        self.headers = {"content-type": HTML} | {name.lower(): value for name, value in self.headers.items()}

    @property
    def header_lines(self) -> list[tuple[str, str]]:
        return [(name, line) for name, value in self.headers.items() for line in value.split("\n")]

    @property
    def content(self) -> bytes:
        return (self.body.encode() if isinstance(self.body, str) else self.body) + self.padding


def error_page(status: int, retry_after: str | int | None = None) -> Page:
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return Page(f"<html><body><h1>Error {status}</h1></body></html>", status, headers)


def json_page(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Page:
    return Page(json.dumps(value), status, {"content-type": "application/json", **(headers or {})})


async def send(request: web.BaseRequest, page: Page) -> web.StreamResponse:
    if not page.status:
        _drop(request)
        return web.Response()
    if page.stream is None:
        return web.Response(body=page.content, status=page.status, headers=page.header_lines)
    response = web.StreamResponse(status=page.status, headers=page.header_lines)
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        async for chunk in page.stream():
            await response.write(chunk)
        return response
    _drop(request)
    return response


def _drop(request: web.BaseRequest) -> None:
    if request.transport:
        request.transport.close()
