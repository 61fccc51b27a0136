"""Zyte API: base64 in JSON. The target's errors come inside a 200, and are billed."""

from __future__ import annotations

import base64
import json
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from w3lib.url import safe_url_string

from metered_fetch.job.sections import HostFetch, PageExpect
from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.vendors.api import ApiVendor, http_status, text_field
from metered_fetch.vendors.base import Call, countries
from metered_fetch.vendors.http import Response

_TRUNCATED_AT = 10_000_000
"""The smaller reading of "10 MB". Nothing in a reply says that it was cut."""


class Zyte(ApiVendor):
    name = "zyte"
    default_base_url = "https://api.zyte.com"
    path = "/v1/extract"
    forwards_headers = True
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

    def problems(self, fetch: HostFetch, expect: PageExpect) -> list[str]:
        found = super().problems(fetch, expect)
        if fetch.render and fetch.headers:
            found.append(
                "fetch.headers: zyte cannot pass headers on with fetch.render. Remove one of the two."
            )
        return found

    def build(self, request: PageRequest) -> Call:
        # Zyte rejects characters that browsers leave unquoted, such as `|`.
        query: dict[str, Any] = {"url": safe_url_string(request.url), "httpResponseHeaders": True}
        query |= (
            {"browserHtml": True} if request.render else {"httpResponseBody": True, "verifyCertificate": True}
        )
        if request.region:
            query["geolocation"] = request.region.upper()
        if request.headers:
            query["customHttpRequestHeaders"] = [{"name": k, "value": v} for k, v in request.headers.items()]
        credentials = base64.b64encode(f"{self.key}:".encode()).decode()
        headers = {"authorization": f"Basic {credentials}", "content-type": "application/json"}
        return Call("POST", self.endpoint, headers, json.dumps(query).encode())

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        if response.status != 200 or not (reply := response.json()):
            return None
        headers = {
            header["name"].lower(): header["value"] for header in reply.get("httpResponseHeaders") or []
        }
        envelope = Envelope(
            url=request.url,
            status=http_status(reply["statusCode"]),
            final_url=text_field(reply, "url"),
            content_type=text_field(headers, "content-type"),
        )
        if request.render:
            envelope.body, envelope.encoding = reply["browserHtml"].encode("utf-8", "replace"), "utf-8"
        else:
            envelope.body = base64.b64decode(reply["httpResponseBody"], validate=True)
        if envelope.bytes >= _TRUNCATED_AT:
            detail = (
                "zyte cuts bodies off at 10 MB, and this one reached that. Fetch it with another connection"
            )
            return Reply(Outcome.REFUSED, units=1, detail=f"{detail}, such as `discover.connection: direct`")
        return Reply(Outcome.ANSWERED, envelope, units=1, retry_after=text_field(headers, "retry-after"))
