"""ScraperAPI: the bare body, with `sa-` headers. Its prices vary by site, so each request carries a cap."""

from __future__ import annotations

import mimetypes
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlencode, urlsplit

from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.vendors.api import ApiVendor, http_status
from metered_fetch.vendors.base import AccountCall, Call, countries, is_text_type
from metered_fetch.vendors.http import Response

_BILLED = (200, 404)
_ABOUT_THE_ACCOUNT = re.compile(rb"credit|exhausted|suspended|subscription|\bplan\b", re.IGNORECASE)
_BINARY_TYPE = re.compile(
    r"image/(?!svg)|audio/|video/|font/|application/(pdf|g?zip|x-tar|vnd\.(ms-|open|oasis))"
)
_RUINED = (
    "scraperapi has ruined this binary body, as its URL does not end like a file's name. For a gzipped "
    "sitemap, set `discover.connection: direct`; for pages, use another connection"
)


class ScraperApi(ApiVendor):
    name = "scraperapi"
    default_base_url = "https://api.scraperapi.com"
    path = "/"
    methods = ("GET", "POST", "PUT")
    forwards_headers = True
    reports_cost = True
    renders = True
    extras = ("premium", "max_cost")
    timeout = 90.0

    def regions(self) -> Collection[str]:
        return countries() | {"eu", "uk"}

    def max_units(self, *, region: str | None, render: bool) -> int:
        plain, rendered = (10, 25) if self.account.premium else (1, 10)
        return self.account.max_cost or (rendered if render else plain)

    def build(self, request: PageRequest) -> Call:
        # In a header, the key might be passed on to the site with the others.
        params = {"api_key": self.key, "url": request.url, "max_cost": str(self._most(request))}
        switches = {
            "render": request.render,
            "premium": self.account.premium,
            "keep_headers": bool(request.headers),
            "binary_target": not request.render and _names_binary_file(request.url),
        }
        params |= {name: "true" for name, is_on in switches.items() if is_on}
        if request.region:
            params["country_code"] = request.region.lower()
        return Call(request.method, f"{self.endpoint}?{urlencode(params)}", request.headers, request.body)

    def read(self, request: PageRequest, response: Response) -> Reply | None:
        headers = response.headers
        if "sa-statuscode" not in headers:
            if response.status == 403 and b"max_cost" in response.body:
                return self.over_max_cost(request)
            return None
        status = http_status(headers["sa-statuscode"])
        units = self.cost(request, headers.get("sa-credit-cost"), billed=response.status in _BILLED)
        if status < 400 <= response.status:
            detail = f"scraperapi reached the page, then answered {response.status}"
            return Reply(Outcome.BLOCKED, units=units, detail=detail)
        envelope = Envelope(request.url, status, final_url=headers.get("sa-final-url") or None)
        # The site's other errors come as a 500, whose body is ScraperAPI's own.
        if response.status != 500:
            envelope.body, envelope.content_type = response.body, headers.get("content-type")
        if status < 300 and not _names_binary_file(request.url) and _is_ruined(envelope):
            return Reply(Outcome.REFUSED, units=units, detail=_RUINED)
        return Reply(Outcome.ANSWERED, envelope, units=units)

    def own_outcome(self, response: Response) -> Outcome | None:
        is_sites_block = response.status == 403 and not _ABOUT_THE_ACCOUNT.search(response.body)
        return Outcome.BLOCKED if is_sites_block or response.status == 500 else None

    def usage_call(self) -> AccountCall:
        return AccountCall("GET", f"{self.base_url}/account?{urlencode({'api_key': self.key})}")

    test_call = usage_call

    def units_used(self, payload: Any) -> int:
        return int(payload["requestCount"])

    def read_usage(self, payload: Any) -> str:
        return f"{self.units_used(payload):,} credits used"


def _names_binary_file(url: str) -> bool:
    """Unless it is told beforehand, ScraperAPI reads every body as text."""
    kind, packing = mimetypes.guess_type(urlsplit(url).path)
    # The ending of a server's script or of a domain, as in /whois/a.org, may have a type too.
    return bool(packing or (kind and _BINARY_TYPE.match(kind)))


def _is_ruined(page: Envelope) -> bool:
    looks_binary = page.body.startswith(b"\x1f") or not is_text_type(page.content_type or "text/plain")
    return looks_binary and "\ufffd".encode() in page.body
