"""ScrapingBee: the bare body, with what is known about it in `Spb-` headers."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from typing import Any, ClassVar
from urllib.parse import urlencode

import pybase64

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.policy.headers import Headers
from metered_fetch.policy.urls import hostname_of
from metered_fetch.vendors.api import ApiVendor, cookie_headers, has_other_errors, header_pairs, http_status
from metered_fetch.vendors.base import AccountCall, Call, countries
from metered_fetch.vendors.http import Response

_OWN_HEADERS = ("spb-cost", "spb-initial-status-code", "spb-resolved-url", "spb-cookies")
# Asked for any other country, the ordinary proxies silently fetch from the US.
_ORDINARY_COUNTRIES = frozenset({
    "ar", "at", "au", "be", "br", "ca", "ch", "cl", "cn", "co", "de", "dk", "ee", "es", "fi", "fr", "gb", "gr",
    "hr", "hu", "id", "ie", "il", "in", "it", "jp", "kr", "lt", "lv", "mx", "nl", "no", "nz", "pl", "pt", "ro",
    "sa", "se", "sg", "si", "th", "us",
})  # fmt: skip
_SITES_STATUS = re.compile(r"responded with ([45]\d\d)\b")


class ScrapingBee(ApiVendor):
    name = "scrapingbee"
    default_base_url = "https://app.scrapingbee.com"
    path = "/api/v1/"
    methods = ("GET", "POST", "PUT")
    forwards_headers = True
    forwards_cookies = True
    reports_headers = True
    passes_on_304 = False
    reports_cost = True
    renders = True
    extras = ("premium",)
    timeout = 170.0
    inflation = 6  # With its cookies, a page comes as JSON text.
    outcomes: ClassVar[Mapping[int, Outcome]] = {500: Outcome.BLOCKED}

    def regions(self) -> Collection[str]:
        return countries()

    def max_units(self, *, region: str | None, render: bool) -> int:
        if self._is_premium(region):
            return 25 if render else 10
        return 5 if render else 1

    def build(self, request: PageRequest) -> Call:
        # Left unsaid, rendering is on, at five times the price.
        params = {
            "url": request.url,
            "render_js": str(request.render).lower(),
        }
        if has_other_errors(request):
            # The site's refusals are then billed, which are otherwise free.
            params["transparent_status_code"] = "true"
        if self._is_premium(request.region):
            params["premium_proxy"] = "true"
        if request.region:
            params["country_code"] = request.region.lower()
        if request.timeout:
            # The vendor gives up first, which is a definite and free answer.
            params["timeout"] = str(min(max(round(900 * request.timeout), 1000), 140_000))
        if forwarded := request.headers_without_cookies:
            params["forward_headers"] = "true"
        if request.cookies:
            params["cookies"] = _cookie_parameter(request)
        if request.wants_cookies:
            params["json_response"] = "true"
        headers = {f"spb-{name}": value for name, value in forwarded.items()} | self._authorization()
        if request.body is not None and (content_type := request.header("content-type")):
            # Which of the two the site is sent is not documented, so both say the same.
            headers["content-type"] = content_type
        return Call(request.method, f"{self.endpoint}?{urlencode(params)}", headers, request.body)

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        if response.status == 500 and not has_other_errors(request):
            return self._refusal_of_site(request, response)
        headers, body = _unwrapped(response) if request.wants_cookies else (response.headers, response.body)
        if "spb-initial-status-code" not in headers:
            return None
        units = self.cost(request, headers.get("spb-cost"))
        # The header holds the first hop's status. After a redirect, the last hop's is the outer one.
        first = http_status(headers["spb-initial-status-code"])
        status = response.status if 300 <= first < 400 else first
        if status < 300 <= response.status:
            detail = f"scrapingbee reached the page, then answered {response.status}"
            return Reply(Outcome.BLOCKED, units=units, detail=detail)
        sites = Headers(
            (name[4:], value)
            for name, value in headers.items()
            if name[:4] == "spb-" and name not in _OWN_HEADERS
        )
        envelope = Envelope(
            url=request.url,
            status=status,
            final_url=headers.get("spb-resolved-url") or None,
            content_type=sites.get("content-type") or headers.get("content-type"),
            body=body.encode("utf-8", "replace") if isinstance(body, str) else body,
            encoding="utf-8" if request.render or isinstance(body, str) else None,
            headers=sites,
        )
        return Reply(Outcome.ANSWERED, envelope, units=units, retry_after=sites.get("retry-after"))

    def usage_call(self) -> AccountCall:
        return AccountCall("GET", f"{self.endpoint}usage", self._authorization())

    test_call = usage_call

    def units_used(self, payload: Any) -> int:
        return int(payload["used_api_credit"])

    def read_usage(self, payload: Any) -> str:
        try:
            line = f"{self.units_used(payload):,} of {payload['max_api_credit']:,} credits used"
        except (LookupError, TypeError, ValueError):
            return "scrapingbee sent its usage in an unknown form"
        renewal = payload.get("renewal_subscription_date")
        return f"{line}; renews {str(renewal)[:10]}" if renewal else line

    def _is_premium(self, region: str | None) -> bool:
        return self.account.premium or (region or "us").lower() not in _ORDINARY_COUNTRIES

    def _refusal_of_site(self, request: PageRequest, response: Response) -> Reply | None:
        """The site's errors come as a free 500, whose body is ScrapingBee's own."""
        headers, said = response.headers, _SITES_STATUS.search(str(response.json().get("reason")))
        status = http_status(said[1] if said else headers.get("spb-initial-status-code", 200))
        if status < 400:
            return None
        envelope = Envelope(request.url, status, final_url=headers.get("spb-resolved-url") or None)
        units = self.cost(request, headers.get("spb-cost"), billed=False)
        return Reply(Outcome.ANSWERED, envelope, units=units, retry_after=headers.get("spb-retry-after"))

    def _authorization(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"}


def _cookie_parameter(request: PageRequest) -> str:
    cookies = request.cookies
    if name := next((name for name, value in cookies.items() if "," in value), None):
        raise ValueError(f"scrapingbee cannot send the cookie {name}, as its value holds a comma")
    return ";".join(f"{name}={value},domain={hostname_of(request.url)}" for name, value in cookies.items())


def _unwrapped(response: Response) -> tuple[Mapping[str, str], bytes | str]:
    """Return the headers and body of a `json_response`, as they would have come without it."""
    reply = response.json()
    if "initial-status-code" not in reply:
        return {}, b""
    pairs = [(name, str(reply.get(name) or "")) for name in ("cost", "initial-status-code", "resolved-url")]
    pairs += header_pairs(reply.get("headers"))
    pairs += cookie_headers(reply.get("cookies") or [])
    body = reply["body"]
    if reply.get("type") == "b64_bytes":
        body = pybase64.b64decode(body, validate=True)
    elif not isinstance(body, str):
        body = json.dumps(body)
    return Headers((f"spb-{name}", value) for name, value in pairs), body
