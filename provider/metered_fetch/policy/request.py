"""What is asked of a site."""

from __future__ import annotations

import hashlib
import json as jsonlib
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode

from metered_fetch.policy.job_secrets import is_secret_parameter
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

    @classmethod
    def of(
        cls,
        url: str,
        *,
        method: str | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        form: Mapping[str, Any] | None = None,
        body: str | bytes | None = None,
    ) -> Request:
        """Make a request of Python values. With a body it is a POST, unless `method` says otherwise.

        A None is left out of `params` and `form`. Values under a secret's usual name are secrets.
        """
        content, content_type = encode_body(json=json, form=form, body=body)
        method = (method or ("GET" if content is None else "POST")).upper()
        if method not in METHODS:
            raise ValueError(f"{method!r} is not one of {', '.join(METHODS)}")
        query = [(name, value) for name, value in (params or {}).items() if value is not None]
        lists = urlencode([pair for pair in query if isinstance(pair[1], list | tuple)], doseq=True)
        if lists:
            url = url.partition("#")[0] + ("&" if "?" in url else "?") + lists
        single = {name: _as_text(value) for name, value in query if not isinstance(value, list | tuple)}
        headers = {name: str(value) for name, value in (headers or {}).items()}
        if content_type and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = content_type
        fields = [*parse_qsl(url.partition("?")[2]), *single.items(), *headers.items(), *(form or {}).items()]
        fields += json.items() if isinstance(json, Mapping) else ()
        secrets = [
            value
            for name, value in fields
            if isinstance(value, str) and is_secret_parameter(str(name), value)
        ]
        return cls(url, method=method, params=single, headers=headers, body=content, secrets=tuple(secrets))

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


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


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
