"""Relay, the made-up API of the example plugin: the key in the query, and two units a page."""

from __future__ import annotations

from aiohttp import web

from metered_fetch.policy.request import Request
from metered_fetch.sandbox.api.dialect import Dialect, Handler, end_to_end
from metered_fetch.sandbox.messages import Page, json_page

_PRICE = 2


class Relay(Dialect):
    name = "relay"
    max_bytes = 16 * 2**20

    def routes(self) -> dict[tuple[str, str], Handler]:
        return {("GET", "/relay/page"): self.scrape, ("GET", "/relay/account"): self._account}

    def key_of(self, request: web.BaseRequest) -> str:
        return request.query.get("token", "")

    async def _account(self, request: web.BaseRequest) -> Page:
        return json_page({"active": True})

    async def carry_out(self, request: web.BaseRequest, url: str) -> Page:
        download = await self.whole_download(Request(url))
        self.accounting.charges[url] += _PRICE
        about = {
            "relay-status": str(download.page.status),
            "relay-url": download.url,
            "relay-cost": str(_PRICE),
        }
        return Page(download.page.content, 200, end_to_end(download.page.headers) | about)
