"""ScrapingBee: the bare body, `Spb-` headers, and a price that depends on the options."""

from __future__ import annotations

import base64
import json
from typing import Any

from aiohttp import web

from metered_fetch.policy.request import Request
from metered_fetch.sandbox.api.dialect import (
    Dialect,
    Download,
    Handler,
    Refusal,
    as_text,
    end_to_end,
    flag,
)
from metered_fetch.sandbox.messages import Page, error_page, json_page

_CREDITS = {(False, False): 1, (False, True): 5, (True, False): 10, (True, True): 25}
"""By premium proxy and rendering."""
_CLASSIC = (
    "ar at au be br ca ch cl cn co de dk ee es fi fr gb gr hr hu id ie il in it jp kr lt lv mx nl no nz pl pt ro "
    "sa se sg si th us"
)


class ScrapingBee(Dialect):
    name = "scrapingbee"
    max_bytes = 2 * 2**20
    suspended_status = 401
    error_key = "message"

    def routes(self) -> dict[tuple[str, str], Handler]:
        return {("GET", "/api/v1/usage"): self._usage} | {
            (method, "/api/v1/"): self.scrape for method in ("GET", "POST", "PUT")
        }

    def key_of(self, request: web.BaseRequest) -> str:
        return request.headers.get("Authorization", "").removeprefix("Bearer ")

    async def _usage(self, request: web.BaseRequest) -> Page:
        return json_page(
            {
                "max_api_credit": 1_000_000,
                "used_api_credit": self.accounting.charges.total(),
                "max_concurrency": self.settings.api_concurrency or 100,
                "current_concurrency": self._in_flight,
                "renewal_subscription_date": "2030-01-01T00:00:00",
            }
        )

    def check(self, request: web.BaseRequest) -> None:
        timeout = request.query.get("timeout", "140000")
        if not timeout.isdecimal() or not 1000 <= int(timeout) <= 140_000:
            raise Refusal(400, "timeout must be from 1000 to 140000")

    async def carry_out(self, request: web.BaseRequest, url: str) -> Page:
        forwarded = {
            name[4:]: value
            for name, value in request.headers.items()
            if name.lower().startswith("spb-") and flag(request, "forward_headers")
        }
        if body := await request.read():
            forwarded = {name: value for name, value in forwarded.items() if name.lower() != "content-type"}
            forwarded["content-type"] = request.headers.get("Content-Type", "")
        if cookies := request.query.get("cookies"):
            # A cookie's attributes follow commas.
            forwarded["cookie"] = "; ".join(cookie.partition(",")[0] for cookie in cookies.split(";"))
        if country := request.query.get("country_code"):
            is_served = flag(request, "premium_proxy") or country in _CLASSIC.split()
            forwarded["x-sandbox-country"] = country if is_served else "us"
        asked = Request(url, method=request.method, headers=forwarded, body=body)
        # A dead host looks like a target's 503.
        download = await self.download(asked) or Download(url, 503, error_page(503), False)
        if download.too_large:
            raise Refusal(413, "The file is larger than 2 MB")
        page, status = download.page, download.page.status
        if not flag(request, "transparent_status_code") and status >= 300 and status not in (404, 410):
            about = {"spb-cost": "0", "spb-initial-status-code": str(download.first_status)}
            return json_page({"error": "Error with your request. You will not be charged"}, 500, about)
        price = _CREDITS[flag(request, "premium_proxy"), flag(request, "render_js", default=True)]
        self.charge(url, cost := price if status != 503 else 0)
        if flag(request, "json_response"):
            return json_page(_as_json(download, cost), status)
        headers = {f"spb-{name}": value for name, value in end_to_end(page.headers).items()} | {
            "content-type": page.headers["content-type"],
            "spb-cost": str(cost),
            "spb-resolved-url": download.url,
            "spb-initial-status-code": str(download.first_status),
        }
        return Page(page.content, status, headers)


def _as_json(download: Download, cost: int) -> dict[str, Any]:
    page, content_type = download.page, download.page.headers["content-type"]
    body: Any
    if "json" in content_type:
        kind, body = "json", json.loads(page.content)
    elif content_type.startswith("text/"):
        kind, body = "html", as_text(page.content, content_type)
    else:
        kind, body = "b64_bytes", base64.b64encode(page.content).decode()
    headers = end_to_end(page.headers)
    return {
        "headers": {name: headers[name].replace("\n", ", ") for name in headers if name != "set-cookie"},
        "cost": cost,
        "initial-status-code": download.first_status,
        "resolved-url": download.url,
        "type": kind,
        "body": body,
        "cookies": download.cookies,
    }
