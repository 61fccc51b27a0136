"""RoamingProxy: a JSON envelope with the body as text, and idempotency keys."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.vendors.api import ApiVendor, http_status, text_field, utf8_field
from metered_fetch.vendors.base import AccountCall, Call, is_text_type
from metered_fetch.vendors.http import Response

DEFAULT_REGION = "us-east"
_REGIONS = (
    "asia", "australia", "europe", "middle-east", "northamerica-northeast", "southamerica", "us-central",
    "us-east", "us-west",
)  # fmt: skip
_RUINED = (
    "roamingproxy returns bodies as text, and has ruined this binary one. For a gzipped sitemap, set "
    "`discover.connection: direct`; for pages, use another connection"
)


class RoamingProxy(ApiVendor):
    name = "roamingproxy"
    default_base_url = "https://api.roamingproxy.com"
    path = "/v2/proxy/fetch"
    idempotent = True
    binary_safe = False
    reports_region = True
    inflation = 6  # A byte can become \u0000.

    def regions(self) -> Collection[str]:
        return _REGIONS

    def build(self, request: PageRequest) -> Call:
        return Call(
            "POST",
            f"{self.endpoint}?region={quote(request.region or DEFAULT_REGION)}",
            {"x-api-key": self.key, "idempotency-key": request.key, "content-type": "application/json"},
            json.dumps({"url": request.url}).encode(),
        )

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        # The outer status may be the target's or the vendor's. Only the envelope tells which.
        if "result" not in (reply := response.json(as_utf8="result")):
            return None
        envelope = Envelope(
            url=request.url,
            status=http_status(reply.get("status", response.status)),
            final_url=text_field(reply, "final_url"),
            content_type=text_field(reply, "content_type"),
            body=b"" if reply["result"] is None else utf8_field(reply, "result"),
            region_used=text_field(reply, "region_used"),
            encoding="utf-8",
            exit=text_field(reply, "public_ip"),
        )
        size: Any = reply.get("bytes")
        if envelope.status < 300 and _is_ruined(envelope, size):
            return Reply(Outcome.REFUSED, units=1, detail=_RUINED)
        # No encoding takes over four bytes a character, or for its byte order mark.
        if envelope.status < 300 and (size or 0) > envelope.bytes and size > 4 * (len(envelope.text) + 1):
            return Reply(Outcome.BLOCKED, units=1, detail=f"roamingproxy sent only a part of {size} bytes")
        return Reply(Outcome.ANSWERED, envelope, units=1, retry_after=response.headers.get("retry-after"))

    def is_replay(self, response: Response) -> bool:
        return response.headers.get("idempotency-replayed", "").lower() == "true"

    def test_call(self) -> AccountCall:
        return AccountCall("GET", f"{self.base_url}/v2/proxy/regions", {"x-api-key": self.key})


def _is_ruined(envelope: Envelope, size: int | None) -> bool:
    """Binary, by its label or its look, and not shown to have come through unchanged."""
    looks_binary = envelope.body.startswith(b"\x1f") or b"\0" in envelope.body[:1024]
    if not looks_binary and is_text_type(envelope.content_type or "text/plain"):
        return False
    if size is None:
        return looks_binary or not envelope.body.isascii()
    byte_order_mark = 0 if looks_binary else 3
    return "\ufffd" in envelope.text or size - envelope.bytes not in (0, byte_order_mark)
