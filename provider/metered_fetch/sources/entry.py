"""What a source yields."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from metered_fetch.policy.urls import host_of, normalise, trim

if TYPE_CHECKING:
    import pyarrow as pa

# What a template prints where it had no address: a null, a message, an unfilled placeholder.
_is_filler = re.compile(r"(?:null|none|nil|undefined|false|n/a|-)$|[^/?.\s]*\s[^/?.]*$|[#<{$]", re.I).match


class Entry(NamedTuple):
    """A page that a source names."""

    url: str
    """Normalised."""
    lastmod: datetime | None = None
    """In UTC."""
    carried: Mapping[str, str] | None = None
    """The other columns of a URL list."""
    found_on: str | None = None
    """In a list made of another job's records: the page that supplied it."""


class Entries(NamedTuple):
    """Pages that a sitemap names in a row, as columns, since it may name millions."""

    urls: pa.Array
    lastmods: pa.Array

    def each(self) -> Iterator[Entry]:
        return map(Entry, self.urls.to_pylist(), self.lastmods.to_pylist())


class Child(NamedTuple):
    """A sitemap that an index names."""

    url: str


class Invalid(NamedTuple):
    """A location that a site supplied and that is no fetchable URL."""

    text: str


def locate(text: str, base: str) -> str | None:
    """The URL that a site means by a location in its document at `base`."""
    if not text.startswith(("https://", "http://", "/")):
        text = trim(text)
        if _is_filler(text):
            return None
        # `www.shop.example/a` has lost its scheme; it is no folder named after the host.
        if text.partition("/")[0].lower().removeprefix("www.") == host_of(base).removeprefix("www."):
            text = f"//{text}"
    return normalise(text, base)
