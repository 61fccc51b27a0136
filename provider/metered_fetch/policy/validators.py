"""Conditional requests: what to ask with, and which pages to fetch in full because sites send false validators."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from typing import NamedTuple

NOT_MODIFIED = 304
# Every page is downloaded at least once in this many fetches, so no false validator hides a change for longer.
FULL_EVERY = 10
_ENOUGH_TO_CATCH = 20
_LONGEST = 200


def validator_of(headers: Mapping[str, str]) -> str | None:
    """Return the header line that asks whether the page with these response headers has changed."""
    tag, modified = headers.get("etag"), headers.get("last-modified")
    if not (tag or modified) or "no-store" in headers.get("cache-control", "").lower():
        return None
    if tag:
        line = f"if-none-match: {tag}"
    elif modified != headers.get("date"):
        line = f"if-modified-since: {modified}"
    else:
        return None  # Made on request, or edited within the second, where a second edit would not show.
    return line if len(line) <= _LONGEST and line.isascii() and line.isprintable() else None


@lru_cache(maxsize=4096)
def modified_at(validator: str | None) -> float | None:
    """Return when the page last changed, if its validator is a date."""
    name, _, value = (validator or "").partition(": ")
    try:
        parts = parsedate_tz(value) if name == "if-modified-since" else None
        return parts and float(mktime_tz(parts))
    except (ValueError, OverflowError):
        return None


def would_confirm(asked: str | None, current: str | None) -> bool:
    """Say whether a site whose page has the `current` validator would answer the `asked` one with a 304."""
    then, now = modified_at(asked), modified_at(current)
    if then and now:
        return now <= then
    # Tags are compared weakly. nginx marks a compressed page's as weak, and not that of its 304.
    return bool(asked and current and asked.replace(" W/", " ", 1) == current.replace(" W/", " ", 1))


class Candidate(NamedTuple):
    """A page that could be asked for conditionally. The longest without a download sorts first."""

    downloaded: float
    position: int
    is_suspect: bool
    """Its lastmod has moved. Of two claims by one site, that of a change is believed."""


def sample_of(candidates: Sequence[Candidate]) -> set[int]:
    """Return the positions of those of one host's pages to fetch in full."""
    count = len(candidates)
    size = max(math.ceil(count / FULL_EVERY), min(_ENOUGH_TO_CATCH, math.ceil(count / 4)))
    suspects = {each.position for each in candidates if each.is_suspect}
    return suspects | {each.position for each in heapq.nsmallest(size, candidates)}
