"""ZenRows: the bare body, `Zr-` headers, and coded problems in place of the site's error pages."""

from __future__ import annotations

from typing import Any

from aiohttp import web

from metered_fetch.policy.request import Request
from metered_fetch.sandbox.api.dialect import Dialect, Handler, Refusal, end_to_end, flag, own_headers
from metered_fetch.sandbox.messages import Page, json_page

_CREDITS = {(False, False): 1, (False, True): 5, (True, False): 10, (True, True): 25}
"""By premium proxy and rendering."""
_CODES = {400: "REQS004", 401: "AUTH003", 402: "AUTH004", 422: "RESP001", 429: "AUTH006"}


class ZenRows(Dialect):
    name = "zenrows"
    max_bytes = 20 * 2**20
    suspended_status = 402

    def routes(self) -> dict[tuple[str, str], Handler]:
        return {("GET", "/v1/subscriptions/self/details"): self._details} | {
            (method, "/v1/"): self.scrape for method in ("GET", "POST", "PUT")
        }

    def key_of(self, request: web.BaseRequest) -> str:
        return request.query.get("apikey") or request.headers.get("X-API-Key", "")

    def error_body(self, refusal: Refusal) -> dict[str, Any]:
        code = refusal.code or _CODES.get(refusal.status, "ERR0001")
        return {"code": code, "status": refusal.status, "title": code, "detail": str(refusal)}

    async def _details(self, request: web.BaseRequest) -> Page:
        return json_page({"status": "ACTIVE"})

    def check(self, request: web.BaseRequest) -> None:
        if "proxy_country" in request.query and not flag(request, "premium_proxy"):
            raise Refusal(400, "proxy_country needs premium_proxy")

    async def carry_out(self, request: web.BaseRequest, url: str) -> Page:
        headers = own_headers(request) if flag(request, "custom_headers") else {}
        asked = Request(url, method=request.method, headers=headers, body=await request.read())
        if not (download := await self.download(asked)):
            raise Refusal(422, "The host could not be resolved", code="RESP007")
        if download.too_large:
            raise Refusal(413, "The response is too large", code="RESP005")
        page, status = download.page, download.page.status
        price = _CREDITS[flag(request, "premium_proxy"), flag(request, "js_render")]
        if status >= 400 and str(status) not in request.query.get("allowed_status_codes", "").split(","):
            if status in (404, 410):
                self.charge(url, price)
                return self.error(Refusal(status, "The page does not exist", code="RESP002"))
            status = status if flag(request, "original_status") else 422
            raise Refusal(status, "Could not get content", code="RESP001")
        self.charge(url, price)
        about = {
            f"zr-{name}": value for name, value in end_to_end(page.headers).items() if name != "set-cookie"
        }
        about |= {"content-type": "text/plain", "zr-final-url": download.url, "x-request-credits": str(price)}
        if download.cookies:
            about["zr-cookies"] = "; ".join(f"{each['name']}={each['value']}" for each in download.cookies)
        return Page(page.content, status, about)
