"""ZenRows: the bare body, with the site's headers under `Zr-`. Its own errors are JSON with a code."""

from __future__ import annotations

from collections.abc import Collection
from urllib.parse import urlencode

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.policy.headers import Headers
from metered_fetch.policy.request import Request
from metered_fetch.vendors.api import ApiVendor, cookie_headers
from metered_fetch.vendors.base import AccountCall, Call, countries
from metered_fetch.vendors.http import Response

_NOT_THE_SITES = ("final-url", "cookies", "set-cookie")
_SITES_ERROR, _NOT_FOUND = "RESP001", "RESP002"
_BY_CODE = {"REQS001": Outcome.REFUSED, "RESP007": Outcome.UNREACHABLE, _SITES_ERROR: Outcome.BLOCKED}


class ZenRows(ApiVendor):
    name = "zenrows"
    default_base_url = "https://api.zenrows.com"
    path = "/v1/"
    methods = ("GET", "POST", "PUT")
    forwards_headers = True
    forwards_cookies = True
    reports_headers = True
    passes_on_304 = False
    reports_cost = True
    renders = True
    extras = ("premium",)
    timeout = 200.0

    def regions(self) -> Collection[str]:
        return countries()

    def max_units(self, *, region: str | None, render: bool) -> int:
        if region or self.account.premium:
            return 25 if render else 10
        return 5 if render else 1

    def build(self, request: PageRequest) -> Call:
        params = {"apikey": self.key, "url": request.url, "original_status": "true"}
        switches = {
            "js_render": request.render,
            "premium_proxy": self.account.premium or bool(request.region),
            "custom_headers": bool(request.headers),
        }
        params |= {name: "true" for name, is_on in switches.items() if is_on}
        if request.region:
            params["proxy_country"] = request.region.lower()
        if wanted := sorted(status for status in request.wanted_statuses if status >= 400):
            params["allowed_status_codes"] = ",".join(map(str, wanted))
        return Call(request.method, f"{self.endpoint}?{urlencode(params)}", request.headers, request.body)

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        status, final_url = response.status, response.headers.get("zr-final-url")
        is_billed = status < 400 or status in (404, 410) or status in request.wanted_statuses
        units = self.cost(request, response.headers.get("x-request-credits"), billed=is_billed)
        code = _code(response) if status >= 400 else None
        # 422 is also what it answers when the site did not.
        if code == _NOT_FOUND or (code == _SITES_ERROR and status != 422):
            return Reply(Outcome.ANSWERED, Envelope(request.url, status, final_url), units=units)
        if final_url is None:
            return None
        pairs = ((*name.partition("-")[::2], value) for name, value in response.headers.items())
        sites = [
            (name, value)
            for prefix, name, value in pairs
            if prefix in ("zr", "z") and name not in _NOT_THE_SITES
        ]
        cookies = Request(final_url, headers={"cookie": response.headers.get("zr-cookies", "")}).cookies
        headers = Headers([*sites, *cookie_headers({"name": k, "value": v} for k, v in cookies.items())])
        envelope = Envelope(
            url=request.url,
            status=status,
            final_url=final_url or None,
            content_type=headers.get("content-type") or response.headers.get("content-type"),
            body=response.body,
            encoding="utf-8" if request.render else None,
            headers=headers,
        )
        return Reply(Outcome.ANSWERED, envelope, units=units, retry_after=headers.get("retry-after"))

    def own_outcome(self, response: Response) -> Outcome | None:
        code = _code(response)
        if code is None and response.status in (401, 403):
            return Outcome.BLOCKED  # The site's status, passed on: it must not stop the account.
        return _BY_CODE.get(code or "")

    def test_call(self) -> AccountCall:
        return AccountCall("GET", f"{self.endpoint}subscriptions/self/details", {"x-api-key": self.key})


def _code(response: Response) -> str | None:
    code = response.json().get("code")
    return code if isinstance(code, str) else None
