"""A job's regular expressions for URLs, which no URL can make run for ever."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

SECONDS = 0.25

_repeats_a_group = re.compile(r"\)[*+{]").search


@lru_cache(maxsize=1024)
def url_matcher(pattern: str) -> Callable[[str], object]:
    """Return a test for a match anywhere in a URL. One that takes over `SECONDS` of CPU time does not match."""
    bare = re.sub(r"\\.", "", pattern)
    if not _repeats_a_group(bare) and len(re.findall(r"[*+{]", bare)) <= 2:
        # It cannot backtrack far, and `re` is three times as fast.
        return re.compile(pattern).search
    import regex

    search = regex.compile(pattern, regex.VERSION0).search

    def matches(url: str) -> object:
        try:
            return search(url, timeout=SECONDS)
        except TimeoutError:
            return None

    return matches
