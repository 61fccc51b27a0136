"""Zyte API: base64 in JSON, problem documents, bodies cut at 10 MB."""

from __future__ import annotations

import base64
from functools import partial
from typing import Any

from aiohttp import web

from metered_fetch.policy.request import Request
from metered_fetch.sandbox.api.dialect import Dialect, Handler, Refusal, as_text, end_to_end, json_with_url
from metered_fetch.sandbox.messages import Page, json_page
from metered_fetch.sandbox.settings import netloc

_FIELDS = {
    "url", "httpResponseHeaders", "browserHtml", "geolocation", "verifyCertificate",
    "javascript", "requestHeaders", "requestCookies", "responseCookies", "cookieManagement",
}  # fmt: skip
_HTTP_FIELDS = {
    "httpResponseBody", "customHttpRequestHeaders", "httpRequestMethod", "httpRequestBody", "httpRequestText",
    "followRedirect",
}  # fmt: skip
_PROBLEMS = {
    400: "/request/invalid",
    401: "/auth/key-not-found",
    403: "/auth/account-suspended",
    422: "/request/unprocessable",
    429: "/limits/over-user-limit",
    451: "/download/domain-forbidden",
    503: "/limits/over-global-limit",
    520: "/download/temporary-error",
    521: "/download/internal-error",
}


class Zyte(Dialect):
    name = "zyte"
    max_bytes = 10_000_000

    def routes(self) -> dict[tuple[str, str], Handler]:
        return {("POST", "/v1/extract"): self._extract}

    def key_of(self, request: web.BaseRequest) -> str:
        try:
            pair = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        except ValueError:
            return ""
        return pair.removesuffix(":")

    def error_body(self, refusal: Refusal) -> dict[str, Any]:
        kind = refusal.code or _PROBLEMS.get(refusal.status, "/server/internal")
        return {
            "type": kind,
            "title": kind.rpartition("/")[2],
            "status": refusal.status,
            "detail": str(refusal),
        }

    async def _extract(self, request: web.BaseRequest) -> Page:
        query = await json_with_url(request, 400)
        if unknown := query.keys() - _FIELDS - _HTTP_FIELDS:
            raise Refusal(400, f"Unknown fields: {', '.join(sorted(unknown))}")
        if query.get("browserHtml") and query.keys() & _HTTP_FIELDS:
            raise Refusal(422, "browserHtml cannot be combined with the fields of a plain HTTP request")
        return await self.with_faults(query["url"], partial(self._carry_out, query))

    async def _carry_out(self, query: dict[str, Any]) -> Page:
        if netloc(query["url"]) in self.settings.api_busy_hosts:
            raise Refusal(429, "Too many requests to this site", 30, code="/limits/over-domain-limit")
        download = await self.download(_request_in(query), follow=query.get("followRedirect", True))
        if download is None:
            raise Refusal(421, "The domain could not be reached")
        self.accounting.charges[query["url"]] += 1
        page, content = download.page, download.page.content[: self.max_bytes]
        reply: dict[str, Any] = {"url": download.url, "statusCode": page.status}
        if query.get("responseCookies"):
            reply["responseCookies"] = download.cookies
        if query.get("httpResponseBody") and page.status != 304:
            reply["httpResponseBody"] = base64.b64encode(content).decode()
        if query.get("browserHtml"):
            reply["browserHtml"] = as_text(content, page.headers["content-type"])
        if query.get("httpResponseHeaders"):
            reply["httpResponseHeaders"] = [
                {"name": name, "value": value}
                for name, value in page.header_lines
                if name in end_to_end(page.headers)
            ]
        return json_page(reply)


def _request_in(query: dict[str, Any]) -> Request:
    headers = {header["name"]: header["value"] for header in query.get("customHttpRequestHeaders", [])}
    if "cookie" in map(str.lower, headers):
        raise Refusal(400, "Cookie is not allowed in customHttpRequestHeaders; use requestCookies")
    headers |= query.get("requestHeaders", {})
    if cookies := query.get("requestCookies"):
        if not all(cookie.keys() >= {"name", "value", "domain"} for cookie in cookies):
            raise Refusal(400, "Each of requestCookies needs a name, a value and a domain")
        headers["cookie"] = "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in cookies)
    body = base64.b64decode(query.get("httpRequestBody", "")) or query.get("httpRequestText", "").encode()
    return Request(query["url"], method=query.get("httpRequestMethod", "GET"), headers=headers, body=body)
