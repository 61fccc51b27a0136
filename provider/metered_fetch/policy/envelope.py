"""What is asked of a vendor, and what comes of it."""

from __future__ import annotations

import builtins
import enum
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from operator import attrgetter

from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding, read_bom

from metered_fetch.policy.headers import Headers
from metered_fetch.policy.request import Request

_NO_HEADERS = Headers()
_starts_like_json = re.compile(rb"\s*[\[{]").match


@dataclass(frozen=True, slots=True, repr=False)
class PageRequest(Request):
    """One try at a request, as a vendor gets it. The parameters are in its `url` already."""

    key: str
    """The idempotency key, for vendors that take one."""
    region: str | None = None
    render: bool = False
    timeout: float | None = None
    max_bytes: int = 20 * 2**20
    wants_cookies: bool = False
    """The cookies that the site sets are needed, as Set-Cookie among the envelope's headers."""
    wanted_statuses: Collection[int] = ()
    """The site's answer with one of these is needed whole, even where a vendor charges extra for that."""


@dataclass(slots=True)
class Envelope:
    """The target's answer, the same whichever vendor fetched it."""

    url: str
    status: int
    final_url: str | None = None
    content_type: str | None = None
    body: bytes = field(default=b"", repr=False)
    region_used: str | None = None
    encoding: str | None = None
    """Set when the vendor has already decoded the page, so that its own charset labels no longer hold."""
    exit: str | None = None
    """The address or proxy that the request left from, without credentials."""
    location: str | None = None
    """Where a redirect that has not been followed points."""
    headers: Mapping[str, str] = field(default_factory=lambda: _NO_HEADERS, repr=False)
    """By name, in any case. Empty if the vendor does not report them."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Several times as fast as the way that a class with slots is pickled by default."""
        return Envelope, _values_of(self)

    @property
    def bytes(self) -> int:
        return len(self.body)

    @property
    def text(self) -> str:
        """The body, decoded as a browser would."""
        if self.encoding:
            return self.body.decode(self.encoding, "replace")
        content_type = self.content_type or ""
        if content_type.partition(";")[0].strip().lower().endswith("json"):
            # JSON is UTF-8 unless its header says otherwise, whatever <meta> a string in it holds.
            content_type += "; charset=utf-8"
        elif _starts_like_json(self.body) and "charset" not in content_type.lower():
            with suppress(UnicodeDecodeError):
                return self.body.decode()
        return html_to_unicode(content_type, self.body)[1]

    @property
    def utf8(self) -> builtins.bytes:
        """The text in UTF-8. Most bodies are just that, and decoding one costs a fifth as much as parsing it."""
        stated = self.encoding or http_content_type_encoding(self.content_type)
        if (stated or html_body_declared_encoding(self.body)) == "utf-8" and not read_bom(self.body)[0]:
            return self.body
        return self.text.encode(errors="replace")

    @property
    def charset(self) -> str:
        """The charset that the site wrote the page in, and so expects in the queries of its links."""
        return html_to_unicode(self.content_type or "", self.body)[0]


_values_of = attrgetter(*(each.name for each in fields(Envelope)))


class Outcome(str, enum.Enum):
    ANSWERED = "answered"
    """The target answered, with any status. The only outcome with an envelope."""
    UNREACHABLE = "unreachable"
    """The target could not be reached, and that is certain. Worth another try."""
    BROKEN = "broken"
    """The target is up, but its answer was cut short or cannot be read. Worth another try."""
    BLOCKED = "blocked"
    """The vendor could not get this page this time (a ban, a failed download). Worth another try."""
    UNCLEAR = "unclear"
    """No telling whether it was carried out and billed: a timeout, a reset, still in flight."""
    VENDOR_BUSY = "vendor_busy"
    """The vendor's own rate or concurrency limit."""
    SITE_BUSY = "site_busy"
    """The vendor's limit on this one site."""
    VENDOR_DOWN = "vendor_down"
    """The vendor, or every proxy, is unreachable or failing. Nothing was carried out."""
    REFUSED = "refused"
    """This URL will never work: too large, a forbidden address, a request the vendor rejects."""
    ACCOUNT = "account"
    """No URL will work: a bad key, a suspended account, no credit."""


@dataclass(slots=True)
class Reply:
    """What came of one request."""

    outcome: Outcome
    envelope: Envelope | None = None
    units: int = 0
    """What this request costs (for a replay, what its key cost). When unclear, the most it can have cost."""
    detail: str | None = None
    """Why there is no envelope. Never holds a secret."""
    retry_after: str | None = None
    """The Retry-After header as sent: the target's if ANSWERED or BLOCKED, else the vendor's."""
    replayed: bool = False
    """The vendor answered from its store of keys, and did not ask the target."""
    exit: str | None = None
    """The proxy that was tried, where no envelope says so."""
