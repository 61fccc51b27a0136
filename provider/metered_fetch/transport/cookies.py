"""Cookies that a site sets, for the requests that follow. They are held in memory only."""

from __future__ import annotations

import http.cookiejar
import urllib.request
from collections.abc import Mapping
from email.message import Message
from types import SimpleNamespace
from typing import Any


class CookieJar:
    """Honours each cookie's domain, path, expiry and Secure flag."""

    def __init__(self) -> None:
        policy = http.cookiejar.DefaultCookiePolicy(
            strict_ns_domain=http.cookiejar.DefaultCookiePolicy.DomainStrictNonDomain
        )
        self._jar = http.cookiejar.CookieJar(policy)

    def __copy__(self) -> CookieJar:
        twin = CookieJar()
        for cookie in self._jar:
            twin._jar.set_cookie(cookie)
        return twin

    def take(self, url: str, headers: Mapping[str, str]) -> bool:
        """Keep the cookies that a response from `url` sets. Say whether that changes any."""
        if lines := headers.get("set-cookie"):
            before, message = self._contents(), Message()
            for line in lines.split("\n"):
                message["Set-Cookie"] = line
            response: Any = SimpleNamespace(info=lambda: message)
            self._jar.extract_cookies(response, urllib.request.Request(url))
            return self._contents() != before
        return False

    def header_for(self, url: str) -> str | None:
        if not len(self._jar):
            return None
        request = urllib.request.Request(url)
        self._jar.add_cookie_header(request)
        return request.get_header("Cookie")

    def _contents(self) -> set[tuple[str, str, str, str | None]]:
        return {(cookie.domain, cookie.path, cookie.name, cookie.value) for cookie in self._jar}

    def values(self) -> list[str]:
        return [cookie.value for cookie in self._jar if cookie.value]
