"""ScrapingBee: the bare body, with what is known about it in `Spb-` headers."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, ClassVar
from urllib.parse import urlencode

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.vendors.api import ApiVendor, http_status
from metered_fetch.vendors.base import AccountCall, Call, countries
from metered_fetch.vendors.http import Response


class ScrapingBee(ApiVendor):
    name = "scrapingbee"
    default_base_url = "https://app.scrapingbee.com"
    path = "/api/v1/"
    forwards_headers = True
    renders = True
    timeout = 170.0
    outcomes: ClassVar[Mapping[int, Outcome]] = {500: Outcome.BLOCKED}

    def regions(self) -> Collection[str]:
        return countries()

    def max_units(self, *, region: str | None, render: bool) -> int:
        if region:  # A country needs the premium proxies.
            return 25 if render else 10
        return 5 if render else 1

    def build(self, request: PageRequest) -> Call:
        # Left unsaid, rendering is on, at five times the price.
        params = {
            "url": request.url,
            "render_js": str(request.render).lower(),
            "transparent_status_code": "true",
        }
        if request.region:
            params |= {"premium_proxy": "true", "country_code": request.region.lower()}
        if request.timeout:
            # The vendor gives up first, which is a definite and free answer.
            params["timeout"] = str(min(max(round(900 * request.timeout), 1000), 140_000))
        if request.headers:
            params["forward_headers"] = "true"
        headers = {f"spb-{name}": value for name, value in request.headers.items()} | self._authorization()
        return Call("GET", f"{self.endpoint}?{urlencode(params)}", headers)

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        headers = response.headers
        if "spb-initial-status-code" not in headers:
            return None
        cost = headers.get("spb-cost", "")
        units = (
            int(cost) if cost.isdecimal() else self.max_units(region=request.region, render=request.render)
        )
        # The header holds the first hop's status. After a redirect, the last hop's is the outer one.
        first = http_status(headers["spb-initial-status-code"])
        status = response.status if 300 <= first < 400 else first
        if status < 300 <= response.status:
            detail = f"scrapingbee reached the page, then answered {response.status}"
            return Reply(Outcome.BLOCKED, units=units, detail=detail)
        envelope = Envelope(
            url=request.url,
            status=status,
            final_url=headers.get("spb-resolved-url") or None,
            content_type=headers.get("spb-content-type") or headers.get("content-type"),
            body=response.body,
            encoding="utf-8" if request.render else None,
        )
        return Reply(Outcome.ANSWERED, envelope, units=units, retry_after=headers.get("spb-retry-after"))

    def test_call(self) -> AccountCall:
        return self.usage_call()

    def usage_call(self) -> AccountCall:
        return AccountCall("GET", f"{self.endpoint}usage", self._authorization())

    def read_usage(self, payload: Any) -> str:
        try:
            line = f"{payload['used_api_credit']:,} of {payload['max_api_credit']:,} credits used"
        except (LookupError, TypeError, ValueError):
            return "scrapingbee sent its usage in an unknown form"
        renewal = payload.get("renewal_subscription_date")
        return f"{line}; renews {str(renewal)[:10]}" if renewal else line

    def _authorization(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"}
