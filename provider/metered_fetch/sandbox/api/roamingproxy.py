"""RoamingProxy: a JSON envelope, regions and idempotency keys."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from aiohttp import web

from metered_fetch.policy.request import Request
from metered_fetch.sandbox.api.dialect import (
    Backend,
    Dialect,
    Download,
    Handler,
    Refusal,
    as_text,
    json_with_url,
)
from metered_fetch.sandbox.messages import Page, json_page

_REGIONS = (
    "us-east", "us-west", "us-central", "northamerica-northeast", "southamerica", "europe", "asia",
    "australia", "middle-east",
)  # fmt: skip


@dataclass(slots=True)
class _Entry:
    """What is remembered under a key."""

    url: str
    region: str
    region_used: str
    outcome: Download | Page | None = None
    """The target's answer or the vendor's error; None while in flight."""


class RoamingProxy(Dialect):
    name = "roamingproxy"
    max_bytes = 64 * 2**20
    error_key = "detail"

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self.keys: dict[str, _Entry] = {}

    def routes(self) -> dict[tuple[str, str], Handler]:
        return {("POST", "/v2/proxy/fetch"): self._fetch, ("GET", "/v2/proxy/regions"): self._regions}

    def key_of(self, request: web.BaseRequest) -> str:
        return request.headers.get("x-api-key", "")

    async def _regions(self, request: web.BaseRequest) -> Page:
        return json_page({"regions": _REGIONS})

    async def _fetch(self, request: web.BaseRequest) -> Page:
        url = (await json_with_url(request, 422))["url"]
        if (region := request.query.get("region")) is None:
            raise Refusal(422, "region is required")
        if region not in _REGIONS:
            raise Refusal(400, f"Invalid region. Available regions: {', '.join(_REGIONS)}")
        entry = _Entry(url, region, self.settings.failover_region or region)
        once = partial(self._once, request, entry)
        return await self.with_faults(url, once, once if self.settings.store_api_errors else None)

    async def _once(self, request: web.BaseRequest, entry: _Entry, refusal: Refusal | None = None) -> Page:
        if key := request.headers.get("Idempotency-Key"):
            if known := self.keys.get(key):
                return self._replay(known, entry)
            self.keys[key] = entry
        entry.outcome = self.error(refusal) if refusal else await self._carry_out(request, entry.url)
        return self._page(entry)

    def _replay(self, known: _Entry, asked: _Entry) -> Page:
        if (known.url, known.region) != (asked.url, asked.region):
            raise Refusal(422, "idempotency_key_reused: the key belongs to another request")
        page = self._page(known)
        self.accounting.replays += 1
        return replace(page, headers={**page.headers, "idempotency-replayed": "true"})

    async def _carry_out(self, request: web.BaseRequest, url: str) -> Download | Page:
        try:
            download = await self.whole_download(
                Request(url, headers={"User-Agent": request.headers.get("User-Agent", "")})
            )
        except Refusal as refusal:
            return self.error(refusal)
        self.accounting.charges[url] += 1
        return download

    def _page(self, entry: _Entry) -> Page:
        if entry.outcome is None:
            raise Refusal(409, "A request with this key is still in flight")
        if isinstance(entry.outcome, Page):
            return entry.outcome
        page = entry.outcome.page
        content, content_type = page.content, page.headers["content-type"]
        envelope = {
            "result": as_text(content, content_type),
            "status": page.status,
            "content_type": content_type,
            "final_url": entry.outcome.url,
            "bytes": len(content),
            "region_used": entry.region_used,
            "public_ip": f"192.0.2.{1 + len(entry.region_used)}",
            "device_id": f"sandbox-{entry.region_used}",
        }
        status = page.status if self.settings.outer_status and page.status >= 400 else 200
        return json_page(envelope, status, {k: v for k, v in page.headers.items() if k == "retry-after"})
