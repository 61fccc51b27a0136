"""Suggestions for names that were nearly right."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def nearest(word: str, names: Iterable[str]) -> str | None:
    by_lower = {name.lower(): name for name in names}
    close = difflib.get_close_matches(word.strip().lower(), by_lower, n=1, cutoff=0.65)
    return by_lower[close[0]] if close else None


def did_you_mean(word: str, names: Iterable[str]) -> str:
    """Return a clause to append to a message, or nothing when no name is close."""
    name = nearest(word, names)
    return f"; did you mean {name!r}?" if name else ""
