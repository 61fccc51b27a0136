"""What is asked of a site."""

from __future__ import annotations

import hashlib
import json as jsonlib
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import urlencode

from metered_fetch.policy.secrets import is_secret_name, mask_values
from metered_fetch.policy.urls import origin_of, with_params

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
REDIRECTS = frozenset({301, 302, 303, 307, 308})


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """Holds the real values. Only its `identity` may be stored or shown."""

    url: str
    _: KW_ONLY
    method: str = "GET"
    params: Mapping[str, str] = field(default_factory=dict)
    """Added to the URL's query, in place of any of the same names."""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    secrets: Collection[str] = ()
    """The values, anywhere in it, that are secret."""

    def __repr__(self) -> str:
        return f"<{self.method} request to {origin_of(self.url)}>"

    @property
    def address(self) -> str:
        return with_params(self.url, self.params)

    @property
    def variant(self) -> str:
        """A digest of what changes the answer beside the address. Empty for a plain GET.

        Secrets are left out, so that a request is still the same one after its token has been renewed.
        """
        if self.method == "GET" and self.body is None and not self.headers:
            return ""
        headers = sorted(f"{name.lower()}: {value}" for name, value in self.headers.items())
        body = (self.body or b"").decode(errors="surrogateescape")
        text = mask_values("\n".join((self.method, *headers, "", body)), self.secrets)
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]

    @property
    def identity(self) -> str:
        """What it is stored, merged and remembered under: its address, with any variant as the fragment."""
        origin = origin_of(address := self.address)
        shown = origin + mask_values(address[len(origin) :], self.secrets)
        return f"{shown}#{variant}" if (variant := self.variant) else shown

    def header(self, name: str) -> str | None:
        """Return the value of the header with this lower-case name."""
        return next((value for each, value in self.headers.items() if each.lower() == name), None)

    @property
    def cookies(self) -> dict[str, str]:
        pairs = (pair.strip().partition("=") for pair in (self.header("cookie") or "").split(";"))
        return {name: value for name, _, value in pairs if name}

    @property
    def headers_without_cookies(self) -> dict[str, str]:
        return {name: value for name, value in self.headers.items() if name.lower() != "cookie"}

    @property
    def has_secret_header(self) -> bool:
        """Cookies do not count: each is bound to its host."""
        return any(
            is_secret_name(name) or mask_values(value, self.secrets) != value
            for name, value in self.headers_without_cookies.items()
        )


def encode_body(
    *, json: Any = None, form: Mapping[str, Any] | None = None, body: str | bytes | None = None
) -> tuple[bytes | None, str | None]:
    """Return the bytes of whichever body is given, and the content type that goes with it."""
    if sum(each is not None for each in (json, form, body)) > 1:
        raise ValueError("give only one of json, form and body")
    if json is not None:
        return jsonlib.dumps(json, separators=(",", ":"), allow_nan=False).encode(), "application/json"
    if form is not None:
        stated = {name: value for name, value in form.items() if value is not None}
        return urlencode(stated, doseq=True).encode(), "application/x-www-form-urlencoded"
    return (body.encode(), "text/plain; charset=utf-8") if isinstance(body, str) else (body, None)
