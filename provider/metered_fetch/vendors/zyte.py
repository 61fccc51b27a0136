"""Zyte API: base64 in JSON. The target's errors come inside a 200, and are billed."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import pybase64
from w3lib.url import safe_url_string

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.policy.headers import Headers
from metered_fetch.policy.request import METHODS, REDIRECTS
from metered_fetch.policy.urls import hostname_of
from metered_fetch.vendors.api import ApiVendor, cookie_headers, http_status, text_field, utf8_field
from metered_fetch.vendors.base import Call, countries
from metered_fetch.vendors.http import Response

_TRUNCATED_AT = 10_000_000
"""The smaller reading of "10 MB". Nothing in a reply says that it was cut."""
_SITE_LIMITS = ("/limits/over-domain-limit", "/limits/over-org-domain-limit")


class Zyte(ApiVendor):
    name = "zyte"
    default_base_url = "https://api.zyte.com"
    path = "/v1/extract"
    methods = METHODS
    forwards_headers = True
    forwards_cookies = True
    stops_at_redirects = True
    reports_headers = True
    renders = True
    timeout = 320.0
    inflation = 6  # Rendered pages come as JSON text, where a byte can become \u003c.
    outcomes: ClassVar[Mapping[int, Outcome]] = {
        421: Outcome.UNREACHABLE,
        500: Outcome.BLOCKED,
        503: Outcome.VENDOR_BUSY,
        520: Outcome.BLOCKED,
        521: Outcome.BLOCKED,
    }

    def regions(self) -> Collection[str]:
        return countries()

    def request_problems(self, **needs: Any) -> list[tuple[str, str]]:
        found = super().request_problems(**needs)
        headers = {name.lower() for name in needs.get("headers") or ()}
        if needs.get("render") and headers - {"cookie", "referer"}:
            why = "zyte passes on only Referer and Cookie with fetch.render. Remove one of the two."
            found.append(("headers", why))
        return found

    def build(self, request: PageRequest) -> Call:
        # Zyte rejects characters that browsers leave unquoted, such as `|`.
        query: dict[str, Any] = {"url": safe_url_string(request.url), "httpResponseHeaders": True}
        query |= _browser_fields(request) if request.render else _http_fields(request)
        if request.region:
            query["geolocation"] = request.region.upper()
        if cookies := request.cookies:
            domain = hostname_of(request.url)
            query["requestCookies"] = [{"name": k, "value": v, "domain": domain} for k, v in cookies.items()]
        if request.wants_cookies:
            # Left to itself, Zyte adds cookies of its own to a request that has none.
            query |= {"responseCookies": True, "cookieManagement": "discard"}
        credentials = pybase64.b64encode(f"{self.key}:".encode()).decode()
        headers = {"authorization": f"Basic {credentials}", "content-type": "application/json"}
        return Call("POST", self.endpoint, headers, json.dumps(query).encode())

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        if response.status != 200 or not (reply := response.json(as_utf8="browserHtml")):
            return None
        pairs = [(header["name"], header["value"]) for header in reply.get("httpResponseHeaders") or []]
        headers = Headers([*pairs, *cookie_headers(reply.get("responseCookies") or [])])
        envelope = Envelope(
            url=request.url,
            status=http_status(reply["statusCode"]),
            final_url=text_field(reply, "url"),
            content_type=text_field(headers, "content-type"),
            headers=headers,
        )
        if envelope.status in REDIRECTS and request.has_secret_header:
            envelope.location = text_field(headers, "location")
        if request.render:
            envelope.body, envelope.encoding = utf8_field(reply, "browserHtml"), "utf-8"
        elif "httpResponseBody" in reply or (envelope.status == 200 and request.method != "HEAD"):
            envelope.body = pybase64.b64decode(reply["httpResponseBody"], validate=True)
        if envelope.bytes >= _TRUNCATED_AT:
            detail = (
                "zyte cuts bodies off at 10 MB, and this one reached that. Fetch it with another connection"
            )
            return Reply(Outcome.REFUSED, units=1, detail=f"{detail}, such as `discover.connection: direct`")
        return Reply(Outcome.ANSWERED, envelope, units=1, retry_after=text_field(headers, "retry-after"))

    def own_outcome(self, response: Response) -> Outcome | None:
        return Outcome.SITE_BUSY if response.json().get("type") in _SITE_LIMITS else None


def _browser_fields(request: PageRequest) -> dict[str, Any]:
    # Unless told, Zyte chooses for each site whether scripts run.
    fields: dict[str, Any] = {"browserHtml": True, "javascript": True}
    if referer := request.header("referer"):
        fields["requestHeaders"] = {"referer": referer}
    return fields


def _http_fields(request: PageRequest) -> dict[str, Any]:
    fields: dict[str, Any] = {"httpResponseBody": True, "verifyCertificate": True}
    if request.method != "GET":
        fields["httpRequestMethod"] = request.method
    if request.body:
        fields["httpRequestBody"] = pybase64.b64encode(request.body).decode()
    if headers := request.headers_without_cookies:
        fields["customHttpRequestHeaders"] = [{"name": k, "value": v} for k, v in headers.items()]
    if request.has_secret_header:
        fields["followRedirect"] = False
    return fields
