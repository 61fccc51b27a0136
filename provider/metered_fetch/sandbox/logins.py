"""The shop's login, whose tokens wear out."""

from __future__ import annotations

import json
import secrets
from contextlib import suppress
from http.cookies import SimpleCookie
from typing import Any
from urllib.parse import parse_qsl

from metered_fetch.sandbox.messages import Hit, Page, json_page
from metered_fetch.sandbox.settings import Settings


def arguments(hit: Hit) -> dict[str, Any]:
    """Return the query's parameters, and those of a JSON or form body."""
    with suppress(ValueError, TypeError):
        return {**hit.query, **json.loads(hit.body)}
    return {**hit.query, **dict(parse_qsl(hit.body.decode(errors="replace")))}


class Logins:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._uses: dict[str, int] = {}

    def log_in(self, hit: Hit) -> Page:
        if arguments(hit).get("password") != self._settings.password:
            return json_page({"error": "wrong password"}, 401)
        token = f"token-{secrets.token_hex(12)}"
        self._uses[token] = 0
        return json_page({"access_token": token}, headers={"set-cookie": f"session={token}; Path=/"})

    def refusal(self, hit: Hit) -> Page | None:
        """Take the token from `Authorization: Bearer`, or from the cookie."""
        if not self._settings.needs_login:
            return None
        headers = {name.lower(): value for name, value in hit.headers.items()}
        cookie = SimpleCookie(headers.get("cookie", "")).get("session")
        token = headers.get("authorization", "").removeprefix("Bearer ") or (cookie.value if cookie else "")
        if token not in self._uses:
            return json_page({"error": "log in first"}, 401)
        self._uses[token] += 1
        is_worn_out = self._uses[token] > (self._settings.token_uses or self._uses[token])
        return json_page({"error": "the token has expired"}, 401) if is_worn_out else None
