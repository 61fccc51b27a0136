"""What every vendor does alike: check the account, misbehave on request, download, charge."""

from __future__ import annotations

import asyncio
import json
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar
from urllib.parse import urljoin, urlsplit

from aiohttp import web

from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.request import REDIRECTS, Request
from metered_fetch.sandbox.accounting import Accounting
from metered_fetch.sandbox.faults import Dice, Script, Step
from metered_fetch.sandbox.messages import Page, error_page, json_page
from metered_fetch.sandbox.settings import Settings
from metered_fetch.sandbox.shop import Shop

LOST_ANSWERS = {
    "drop": Page(status=0),
    "gateway": error_page(502),
    "garbled": Page("<html><body>Down for maintenance</body></html>"),
}
"""Faults that strike after the request was carried out and billed."""

_MAX_REDIRECTS = 10
_OUTAGE_TIMEOUT = 30.0

Handler = Callable[[web.BaseRequest], Awaitable[Page]]


@dataclass
class Backend:
    """What the dialects share."""

    settings: Settings
    accounting: Accounting
    shop: Shop
    script: Script
    dice: Dice


class Refusal(Exception):
    """An error of the vendor's own. It is never billed."""

    def __init__(
        self, status: int, message: str, retry_after: str | int | None = None, *, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.code = code


@dataclass(slots=True)
class Download:
    url: str
    """After redirects."""
    first_status: int
    page: Page
    too_large: bool
    cookies: list[dict[str, str]] = field(default_factory=list)


class Dialect(ABC):
    name: ClassVar[str]
    max_bytes: ClassVar[int]
    suspended_status: ClassVar[int] = 403
    error_key: ClassVar[str] = "error"

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.settings = backend.settings
        self.accounting = backend.accounting
        self._in_flight = 0

    @abstractmethod
    def routes(self) -> dict[tuple[str, str], Handler]:
        """Handlers by method and path."""

    @abstractmethod
    def key_of(self, request: web.BaseRequest) -> str: ...

    def error_body(self, refusal: Refusal) -> dict[str, Any]:
        return {self.error_key: str(refusal)}

    async def scrape(self, request: web.BaseRequest) -> Page:
        """Take a fetch call that has its URL in the query."""
        if not (url := request.query.get("url")):
            raise Refusal(400, "url is required")
        self.check(request)
        return await self.with_faults(url, partial(self.carry_out, request, url))

    def check(self, request: web.BaseRequest) -> None:  # noqa: B027
        """Refuse options that are wrong."""

    async def carry_out(self, request: web.BaseRequest, url: str) -> Page:
        raise NotImplementedError

    async def answer(self, handler: Handler, request: web.BaseRequest) -> Page:
        try:
            # Quoting the key is careless on purpose: clients must keep it out of their own messages.
            if (key := self.key_of(request)) != self.settings.key:
                raise Refusal(401, f"Invalid API key: {key}")
            if self.settings.suspended:
                raise Refusal(self.suspended_status, "The account is suspended")
            return await handler(request)
        except Refusal as refusal:
            return self.error(refusal)

    def error(self, refusal: Refusal) -> Page:
        headers = {} if refusal.retry_after is None else {"retry-after": str(refusal.retry_after)}
        return json_page(self.error_body(refusal), refusal.status, headers)

    async def with_faults(
        self,
        url: str,
        work: Callable[[], Awaitable[Page]],
        refuse: Callable[[Refusal], Awaitable[Page]] | None = None,
    ) -> Page:
        """Run a fetch call. An error that is due is raised, unless there is a `refuse` to answer with it."""
        self.accounting.calls += 1
        step = self._next_fault(url)
        if step and isinstance(step.fault, int):
            refusal = Refusal(step.fault, f"The API answers {step.fault}", step.retry_after)
            if refuse is None:
                raise refusal
            work = partial(refuse, refusal)
        self._in_flight += 1
        try:
            page = await work()
        finally:
            self._in_flight -= 1
        return LOST_ANSWERS[step.fault] if step and isinstance(step.fault, str) else page

    def _next_fault(self, url: str) -> Step | None:
        settings, dice = self.settings, self.backend.dice
        if step := self.backend.script.next():
            return step
        if settings.api_concurrency and self._in_flight >= settings.api_concurrency:
            return Step(429, 1, None)
        # Without the host, whose port differs from one start to the next.
        subject = url.split("/", 3)[-1]
        if dice.hits(settings.api_error_share, settings.seed, f"error {subject}"):
            return Step(settings.api_error_status, 1, None)
        if dice.hits(settings.api_drop_share, settings.seed, f"drop {subject}"):
            return Step("drop", 1, None)
        return None

    async def download(self, request: Request, *, follow: bool = True) -> Download | None:
        """Follow redirects and read the body. None means that the target could not be reached.

        Headers go along to any host, as a careless vendor's would. Cookies stay with their own.
        """
        if self.settings.api_latency:
            await asyncio.sleep(self.settings.api_latency)
        shop, first_status = self.backend.shop, 0
        url, method, body = request.url, request.method, request.body or b""
        jar = {urlsplit(url).hostname or "": request.cookies}
        for _hop in range(_MAX_REDIRECTS + 1):
            cookies = jar.setdefault(urlsplit(url).hostname or "", {})
            headers = request.headers_without_cookies
            if cookies:
                headers["cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
            hit = shop.locate(url, headers, self.name, method, body)
            if hit is None or not (page := await shop.answer(hit)).status:
                return None
            first_status = first_status or page.status
            for line in filter(None, page.headers.get("set-cookie", "").split("\n")):
                name, _, value = line.partition(";")[0].partition("=")
                cookies[name] = value
            if follow and page.status in REDIRECTS and "location" in page.headers:
                url = urljoin(url, page.headers["location"])
                method, body = (method, body) if page.status >= 307 else ("GET", b"")
                continue
            try:
                page = await self._read(page)
            except (ConnectionError, zlib.error):
                return None
            listed = [
                {"name": name, "value": value, "domain": host, "path": "/"}
                for host in jar
                for name, value in jar[host].items()
            ]
            return Download(url, first_status, page, len(page.content) > self.max_bytes, listed)
        return None

    def charge(self, url: str, units: int) -> None:
        if units:
            self.accounting.charges[url] += units

    async def whole_download(self, request: Request) -> Download:
        if not (download := await self.download(request)):
            raise Refusal(self.settings.dead_site_status, "The target could not be reached")
        if download.too_large:
            raise Refusal(413, "The target's answer is too large")
        return download

    async def _read(self, page: Page) -> Page:
        """The page with its body whole and decompressed, or cut a little past `max_bytes`."""
        if page.stream:
            body, deadline = bytearray(), time.monotonic() + _OUTAGE_TIMEOUT
            async for chunk in page.stream():
                body += chunk
                if len(body) > self.max_bytes:
                    break
                if time.monotonic() > deadline:
                    raise ConnectionError
            page = replace(page, body=bytes(body), stream=None)
        if page.headers.get("content-encoding") == "gzip":
            page = replace(page, body=zlib.decompressobj(31).decompress(page.content, self.max_bytes + 1))
        return page


def as_text(content: bytes, content_type: str) -> str:
    return Envelope("", 200, content_type=content_type, body=content).text


def end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    """The target's headers, without those that describe bytes the vendor has since unpacked."""
    return {
        name: value for name, value in headers.items() if name not in ("content-encoding", "content-length")
    }


def flag(request: web.BaseRequest, name: str, default: bool = False) -> bool:
    return request.query.get(name, str(default)).lower() == "true"


def own_headers(request: web.BaseRequest) -> dict[str, str]:
    """The headers of the call itself, for a vendor that passes those on."""
    return {
        name: value
        for name, value in request.headers.items()
        if name.lower() not in ("host", "connection", "content-length")
    }


async def json_with_url(request: web.BaseRequest, status: int) -> dict[str, Any]:
    try:
        body = json.loads(await request.read())
    except (ValueError, ConnectionError):
        body = None
    if not isinstance(body, dict) or not isinstance(body.get("url"), str):
        raise Refusal(status, "The body must be a JSON object with a url")
    return body
