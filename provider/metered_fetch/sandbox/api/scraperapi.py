"""ScraperAPI: the bare body read as text, `sa-` headers, errors in plain text, and a price by site."""

from __future__ import annotations

from aiohttp import web

from metered_fetch.policy.request import Request
from metered_fetch.sandbox.api.dialect import Dialect, Handler, Refusal, as_text, flag, own_headers
from metered_fetch.sandbox.messages import Page, json_page

_CREDITS = {(False, False): 1, (False, True): 10, (True, False): 10, (True, True): 25}
"""By premium proxy and rendering."""
_PLAIN = {"content-type": "text/plain; charset=utf-8"}
_FAILED = "Request failed. You will not be charged for it."


class ScraperApi(Dialect):
    name = "scraperapi"
    max_bytes = 50 * 2**20

    def routes(self) -> dict[tuple[str, str], Handler]:
        return {("GET", "/account"): self._account} | {
            (method, "/"): self.scrape for method in ("GET", "POST", "PUT")
        }

    def key_of(self, request: web.BaseRequest) -> str:
        return request.query.get("api_key") or request.headers.get("x-sapi-api_key", "")

    def error(self, refusal: Refusal) -> Page:
        page = super().error(refusal)
        return Page(str(refusal), page.status, {**page.headers, **_PLAIN})

    async def _account(self, request: web.BaseRequest) -> Page:
        used = self.accounting.charges.total()
        return json_page(
            {"requestCount": used, "failedRequestCount": 0, "concurrentRequests": self._in_flight}
        )

    async def carry_out(self, request: web.BaseRequest, url: str) -> Page:
        price = _CREDITS[flag(request, "premium"), flag(request, "render")] + self.settings.api_site_fee
        if (cap := request.query.get("max_cost", "")).isdecimal() and price > int(cap):
            raise Refusal(403, "This request would cost more than your max_cost.")
        headers = own_headers(request) if flag(request, "keep_headers") else {}
        asked = Request(url, method=request.method, headers=headers, body=await request.read())
        if not (download := await self.download(asked)) or download.too_large:
            raise Refusal(500, _FAILED)
        page, about = download.page, {"sa-statuscode": str(download.page.status)}
        if page.status not in (200, 404):
            return Page(_FAILED, 500, _PLAIN | about)
        self.charge(url, price)
        content_type = page.headers["content-type"]
        body: bytes | str = page.content
        if not flag(request, "binary_target"):
            is_text = content_type.startswith("text/")
            body = as_text(page.content, content_type) if is_text else page.content.decode(errors="replace")
        about |= {"sa-final-url": download.url, "sa-credit-cost": str(price)}
        return Page(
            body, page.status, {"content-type": f"{content_type.partition(';')[0]}; charset=utf-8", **about}
        )
