"""A job's regular expression. `re` stops at each place where the first character fits, and a page has many."""

from __future__ import annotations

import re
from collections.abc import Iterator

# Characters that stand for themselves, but for one that is repeated or optional.
_plain_opening = re.compile(r"(?:(?:[^\\.^$*+?{}\[\]|()]|\\[^\w\s])(?![*+?{]))*").findall
_ESCAPE = re.compile(r"\\(.)")


class Regex:
    def __init__(self, pattern: str) -> None:
        self._compiled = re.compile(pattern)
        # An alternative need not begin as the first does, and a flag changes what a character stands for.
        is_plain = "|" not in pattern and self._compiled.flags == re.UNICODE and "(?#" not in pattern
        self._opening = _ESCAPE.sub(r"\1", _plain_opening(pattern)[0]) if is_plain else ""

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        start = text.find(self._opening)
        return self._compiled.finditer(text, start) if start >= 0 else iter(())
