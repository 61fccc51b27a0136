"""Searches of a whole body. StringZilla finds a literal about six times as fast as `bytes.find` or `re`."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator

import stringzilla

# Where the literals are denser than this, `re` alone is faster.
_FREE_TRIES, _BYTES_PER_TRY = 64, 256


def holds(data: bytes, literal: bytes) -> bool:
    return bool(stringzilla.find(data, literal) >= 0)


class Pattern:
    """A regular expression that is tried only where one of the literals that it can open with stands."""

    def __init__(self, pattern: bytes, *openings: bytes) -> None:
        self._regex, self._openings = re.compile(pattern), openings

    def finditer(self, data: bytes, start: int = 0) -> Iterator[re.Match[bytes]]:
        places = heapq.merge(*(_places(data, opening, start) for opening in self._openings))
        for tries, place in enumerate(places):
            if tries > _FREE_TRIES + (place - start) // _BYTES_PER_TRY:
                yield from self._regex.finditer(data, place)
                return
            if match := self._regex.match(data, place):
                yield match

    def search(self, data: bytes, start: int = 0) -> re.Match[bytes] | None:
        return next(self.finditer(data, start), None)


def _places(data: bytes, literal: bytes, start: int) -> Iterator[int]:
    while (place := stringzilla.find(data, literal, start)) >= 0:
        yield place
        start = place + 1
