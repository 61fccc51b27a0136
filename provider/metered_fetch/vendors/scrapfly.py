"""Scrapfly: a JSON envelope with the cost and the country used. A large body takes a second, free call."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import pybase64

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.policy.headers import Headers
from metered_fetch.transport.client import Failure, FailureKind
from metered_fetch.vendors.api import (
    ApiVendor,
    cookie_headers,
    header_pairs,
    http_status,
    text_field,
    utf8_field,
)
from metered_fetch.vendors.base import AccountCall, Call, countries, too_large
from metered_fetch.vendors.http import Response

_BY_CODE = {
    "DNS_NAME_NOT_RESOLVED": Outcome.UNREACHABLE,
    "PROJECT_QUOTA_LIMIT_REACHED": Outcome.ACCOUNT,
    "QUOTA_LIMIT_REACHED": Outcome.ACCOUNT,
    "SUSPENDED": Outcome.ACCOUNT,
    "TOO_MANY_CONCURRENT_REQUEST": Outcome.VENDOR_BUSY,
}
_BILLED_FAILURES = ("DNS_NAME_NOT_RESOLVED", "UPSTREAM_TIMEOUT", "UPSTREAM_WEBSITE_ERROR")
_SITES_ERRORS = ("BAD_UPSTREAM_RESPONSE", "UPSTREAM_WEBSITE_ERROR")


@dataclass(slots=True)
class _WithoutBody(Reply):
    body_url: str = ""


class Scrapfly(ApiVendor):
    name = "scrapfly"
    default_base_url = "https://api.scrapfly.io"
    path = "/scrape"
    methods = ("GET", "POST", "PUT", "PATCH")
    forwards_headers = True
    forwards_cookies = True
    reports_headers = True
    passes_on_304 = False
    reports_region = True
    reports_cost = True
    renders = True
    extras = ("premium", "max_cost")
    timeout = 160.0
    inflation = 6  # A byte can become \u003c.

    def regions(self) -> Collection[str]:
        return countries()

    def max_units(self, *, region: str | None, render: bool) -> int:
        return self.account.max_cost or (25 if self.account.premium else 1) + 5 * render

    def build(self, request: PageRequest) -> Call:
        # Its own retries would reach the site unpaced.
        params = {"key": self.key, "url": request.url, "retry": "false", "cost_budget": self._most(request)}
        if request.render:
            params["render_js"] = "true"
        if request.region:
            params["country"] = request.region.lower()
        if self.account.premium:
            params["proxy_pool"] = "public_residential_pool"
        params |= {f"headers[{name.lower()}]": value for name, value in request.headers.items()}
        headers = {"accept": "application/json"}
        if content_type := request.header("content-type"):
            headers["content-type"] = content_type
        return Call(request.method, f"{self.endpoint}?{urlencode(params)}", headers, request.body)

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        reply = response.json(as_utf8="result.content")
        result = reply.get("result") or {}
        error = result.get("error") or ({} if result else reply)
        code = str(error.get("code") or "")
        kind = code.rpartition("::")[2]
        if kind == "COST_BUDGET_LIMIT":
            return self.over_max_cost(request)
        if not result and kind not in _BILLED_FAILURES:
            return None
        context = reply.get("context") or {}
        reported = response.headers.get("x-scrapfly-api-cost") or (context.get("cost") or {}).get("total")
        units = self.cost(request, reported)
        if code and not (kind in _SITES_ERRORS and int(result.get("status_code") or 0) >= 300):
            outcome = self._by_code(code) or (Outcome.REFUSED if response.status == 400 else Outcome.BLOCKED)
            detail = f"scrapfly answered {response.status}: {code}: {error.get('message')}"
            return Reply(outcome, units=units, detail=detail, retry_after=response.headers.get("retry-after"))
        pairs = header_pairs(result.get("response_headers"))
        headers = Headers([*pairs, *cookie_headers(result.get("cookies") or [])])
        envelope = Envelope(
            url=request.url,
            status=http_status(result["status_code"]),
            final_url=text_field(result, "url"),
            content_type=text_field(result, "content_type") or headers.get("content-type"),
            region_used=text_field(context.get("proxy") or {}, "country"),
            encoding=None if result["format"] in ("binary", "blob") else "utf-8",
            headers=headers,
        )
        content, retry_after = result["content"], headers.get("retry-after")
        if result["format"] in ("clob", "blob"):
            body_url = content.decode() if isinstance(content, bytes) else ""
            return _WithoutBody(Outcome.ANSWERED, envelope, units, None, retry_after, body_url=body_url)
        if content is not None or envelope.status == 200:
            body = utf8_field(result, "content")
            envelope.body = body if envelope.encoding else pybase64.b64decode(body, validate=True)
        return Reply(Outcome.ANSWERED, envelope, units=units, retry_after=retry_after)

    def own_outcome(self, response: Response) -> Outcome | None:
        outcome = self._by_code(str(response.json().get("code")))
        return outcome or (Outcome.BLOCKED if response.status == 422 else None)

    async def fetch(self, request: PageRequest) -> Reply:
        reply = await super().fetch(request)
        if not (isinstance(reply, _WithoutBody) and reply.envelope):
            return reply
        if not reply.body_url.startswith(f"{self.base_url}/"):
            detail = (
                "scrapfly keeps this body at another host than the connection's, which is not sent the key"
            )
            return Reply(Outcome.REFUSED, units=reply.units, detail=detail)
        call = Call("GET", reply.body_url + "?&"["?" in reply.body_url] + urlencode({"key": self.key}))
        try:
            response = await self.send(
                call, timeout=request.timeout or self.timeout, max_bytes=request.max_bytes
            )
        except Failure as failure:
            if failure.kind is FailureKind.TOO_LARGE:
                return Reply(Outcome.REFUSED, units=reply.units, detail=too_large(request.max_bytes))
            cause = self.redact(str(failure))
        else:
            if response.status == 200:
                reply.envelope.body = response.body
                return reply
            cause = f"status {response.status}"
        return Reply(
            Outcome.BLOCKED, units=reply.units, detail=f"scrapfly did not hand over the body: {cause}"
        )

    def usage_call(self) -> AccountCall:
        return AccountCall("GET", f"{self.base_url}/account?{urlencode({'key': self.key})}")

    test_call = usage_call

    def units_used(self, payload: Any) -> int:
        return int(payload["subscription"]["usage"]["scrape"]["current"])

    def read_usage(self, payload: Any) -> str:
        return f"{self.units_used(payload):,} of {payload['subscription']['usage']['scrape']['limit']:,} credits used"

    def _by_code(self, code: str) -> Outcome | None:
        # Throttling rules are set on Scrapfly's dashboard, site by site.
        return Outcome.SITE_BUSY if "::THROTTLE::" in code else _BY_CODE.get(code.rpartition("::")[2])
