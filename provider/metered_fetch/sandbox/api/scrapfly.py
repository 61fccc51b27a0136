"""Scrapfly: a JSON envelope, headers in the query, coded errors, and large bodies kept for a second call."""

from __future__ import annotations

import base64
import math
import uuid
from typing import Any

from aiohttp import web

from metered_fetch.policy.request import Request
from metered_fetch.sandbox.api.dialect import (
    Backend,
    Dialect,
    Download,
    Handler,
    Refusal,
    as_text,
    flag,
)
from metered_fetch.sandbox.messages import Page, json_page
from metered_fetch.sandbox.settings import netloc

_CODES = {
    400: "ERR::SCRAPE::CONFIG_ERROR",
    402: "ERR::ACCOUNT::PAYMENT_REQUIRED",
    422: "ERR::SCRAPE::NETWORK_ERROR",
    429: "ERR::SCRAPE::TOO_MANY_CONCURRENT_REQUEST",
    504: "ERR::SCRAPE::OPERATION_TIMEOUT",
}
_INCLUDED_BYTES, _SLICE, _CREDITS_A_SLICE = 2**20, 100 * 1024, 3
_ANY_RESULT = {
    "status": "DONE",
    "duration": 0.1,
    "log_url": "",
    "request_headers": {},
    "response_headers": {},
}
_LARGE_OBJECT = "/scrape/large_object"


class Scrapfly(Dialect):
    name = "scrapfly"
    max_bytes = 64 * 2**20

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._large_objects: dict[str, bytes] = {}

    def routes(self) -> dict[tuple[str, str], Handler]:
        return {("GET", "/account"): self._account, ("GET", _LARGE_OBJECT): self._large_object} | {
            (method, "/scrape"): self.scrape for method in ("GET", "POST", "PUT", "PATCH")
        }

    def key_of(self, request: web.BaseRequest) -> str:
        return request.query.get("key", "")

    def error_body(self, refusal: Refusal) -> dict[str, Any]:
        return {
            "error_id": uuid.uuid4().hex,
            "code": refusal.code or _CODES.get(refusal.status, "ERR::API::INTERNAL_ERROR"),
            "http_code": refusal.status,
            "message": str(refusal),
            "retryable": refusal.status in (422, 429, 504),
            "links": {},
        }

    async def _account(self, request: web.BaseRequest) -> Page:
        used = self.accounting.charges.total()
        usage = {"current": used, "limit": 1_000_000, "remaining": 1_000_000 - used, "extra": 0}
        return json_page({"subscription": {"usage": {"scrape": usage}}})

    async def _large_object(self, request: web.BaseRequest) -> Page:
        if (body := self._large_objects.pop(request.query.get("id", ""), None)) is None:
            raise Refusal(404, "No such object")
        return Page(body, headers={"content-type": "application/octet-stream"})

    async def carry_out(self, request: web.BaseRequest, url: str) -> Page:
        if netloc(url) in self.settings.api_busy_hosts:
            raise Refusal(429, "Throttled", 30, code="ERR::THROTTLE::MAX_REQUEST_RATE_EXCEEDED")
        query = request.query
        price = 25 if query.get("proxy_pool") == "public_residential_pool" else 1
        price += 5 * flag(request, "render_js") + self.settings.api_site_fee
        if (cap := query.get("cost_budget", "")).isdecimal() and price > int(cap):
            raise Refusal(422, "The cost budget has been reached", code="ERR::SCRAPE::COST_BUDGET_LIMIT")
        headers = {name[8:-1]: value for name, value in query.items() if name.startswith("headers[")}
        asked = Request(url, method=request.method, headers=headers, body=await request.read())
        if not (download := await self.download(asked)) or download.too_large:
            error = self.error_body(Refusal(422, "No such host", code="ERR::SCRAPE::DNS_NAME_NOT_RESOLVED"))
            result = {"success": False, "status_code": 0, "error": error, "content": "", "format": "text"}
            return self._billed(request, url, price, result, 422)
        status, extra = download.page.status, max(0, len(download.page.content) - _INCLUDED_BYTES)
        price += _CREDITS_A_SLICE * math.ceil(extra / _SLICE)
        is_free = status in (403, 429) or status >= 500
        return self._billed(request, url, 0 if is_free else price, self._result(request, download), 200)

    def _billed(
        self, request: web.BaseRequest, url: str, cost: int, result: dict[str, Any], status: int
    ) -> Page:
        self.charge(url, cost)
        country = self.settings.failover_region or request.query.get("country", "br")
        reply = {
            "config": {"url": url, "method": request.method, "headers": {}},
            "context": {"cost": {"total": cost}, "proxy": {"country": country}},
            "result": {**_ANY_RESULT, **result},
        }
        return json_page(reply, status, {"x-scrapfly-api-cost": str(cost)})

    def _result(self, request: web.BaseRequest, download: Download) -> dict[str, Any]:
        page, content_type = download.page, download.page.headers["content-type"]
        is_text = any(word in content_type for word in ("text/", "json", "xml"))
        body = as_text(page.content, content_type).encode() if is_text else page.content
        if len(body) > _INCLUDED_BYTES:
            self._large_objects[name := uuid.uuid4().hex] = body
            kind, content = "clob" if is_text else "blob", f"{request.url.origin()}{_LARGE_OBJECT}?id={name}"
        else:
            kind, content = (
                ("text", body.decode()) if is_text else ("binary", base64.b64encode(body).decode())
            )
        error = Refusal(200, f"The site answered {page.status}", code="ERR::SCRAPE::BAD_UPSTREAM_RESPONSE")
        return {
            "success": page.status < 400,
            "status_code": page.status,
            "reason": "",
            "url": download.url,
            "response_headers": {
                name: value.split("\n") if "\n" in value else value for name, value in page.headers.items()
            },
            "cookies": download.cookies,
            "content_type": content_type,
            "content": content,
            "format": kind,
            "error": self.error_body(error) if page.status >= 400 else None,
        }
