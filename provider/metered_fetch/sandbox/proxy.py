"""A forward HTTP proxy that leads only to the shop."""

from __future__ import annotations

import base64
from typing import Literal

from aiohttp import web

from metered_fetch.sandbox.messages import Page, error_page
from metered_fetch.sandbox.shop import Shop

ProxyFault = Literal["refuse", "auth", "drop"]


class Proxy:
    def __init__(self, shop: Shop, credentials: str | None) -> None:
        self._shop = shop
        self._authorization = credentials and f"Basic {base64.b64encode(credentials.encode()).decode()}"
        self.fault: ProxyFault | None = None

    async def answer(self, request: web.BaseRequest) -> Page:
        if self.fault in ("refuse", "drop"):
            return Page(status=0)
        headers = request.headers.copy()
        given = headers.pop("Proxy-Authorization", None)
        if self.fault == "auth" or (self._authorization and given != self._authorization):
            return Page(status=407, headers={"proxy-authenticate": 'Basic realm="sandbox"'})
        address, port = request.get_extra_info("sockname", ("", 0))
        hit = self._shop.locate(
            request.raw_path, headers, f"{address}:{port}", request.method, await request.read()
        )
        return await self._shop.answer(hit) if hit else error_page(502)
