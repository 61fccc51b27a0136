"""Stores a new page as a delta on one like it. The pages of a site share most of their bytes, and zstd passes over
what is shared several times as fast as it compresses the rest.
"""

from __future__ import annotations

from cachetools import LRUCache

from metered_fetch.store.files.deltas import KEPT_BYTES, Base
from metered_fetch.store.files.pages import WORTHWHILE, Stored

# Smaller pages find what they share in their neighbours, with which they are compressed. Larger ones are mostly
# sitemaps and data.
_LEAST_BYTES, _MOST_BYTES = 32 * 1024, 4 * 2**20
_END_BYTES, _LEAST_MARK_BYTES, _SAMPLE = 8192, 24, 32
# Pages of one site have nine in ten of their marks in common, and those of two sites one in ten.
_ALIKE = 0.3


class _Template(Base):
    # A sixth faster than level 1. What it leaves unpacked, the file's own compression packs.
    level = -3

    def __init__(self, address: str, body: bytes, marks: set[bytes]) -> None:
        super().__init__(body)
        self.address, self.marks = address, marks


class Templates:
    """The whole pages that one writer has lately stored or built on."""

    def __init__(self) -> None:
        # Going through the keys, unlike the values, leaves their order of use as it is.
        self._kept: LRUCache[_Template, int] = LRUCache(KEPT_BYTES, getsizeof=int)
        self._poor_deltas = 0

    def shrunk(self, address: str, page: Stored) -> Stored:
        """Return the page as a delta, or else as it is, in which case later pages may be built on it."""
        if page.bases or not page.body or not _LEAST_BYTES <= len(page.body) <= _MOST_BYTES:
            return page
        marks = _marks(page.body)
        sample = set(marks[:: 1 + len(marks) // _SAMPLE])
        # Of equals the latest, which was taken on because the earlier did poorly.
        nearest = max(reversed(list(self._kept)), key=lambda each: len(sample & each.marks), default=None)
        if nearest and len(sample & nearest.marks) > _ALIKE * len(sample):
            self._kept.get(nearest)
            delta = nearest.delta_to(page.body)
            if WORTHWHILE * len(delta) <= len(page.body) or not self._is_time_for_another():
                return page._replace(body=delta, bases=[nearest.address])
        template = _Template(address, page.body, set(marks))
        self._kept[template] = template.weight()
        return page

    def _is_time_for_another(self) -> bool:
        """A poor delta may be of another kind of page, or of a site whose pages share little. So try ever more seldom."""
        self._poor_deltas += 1
        return self._poor_deltas.bit_count() == 1


def _marks(body: bytes) -> list[bytes]:
    """Return the longer strings at a page's two ends, where its template shows."""
    pieces = (body[:_END_BYTES] + body[-_END_BYTES:]).split(b'"')
    return [piece for piece in pieces if len(piece) >= _LEAST_MARK_BYTES]
