"""A page as its difference from another: an earlier version of itself, or a page with the same template."""

from __future__ import annotations

from functools import cached_property

import zstandard

DeltaError = zstandard.ZstdError

# The bodies that a reader or a writer keeps at hand. zstd's copies and tables take up to three times as much again.
KEPT_BYTES = 48 * 2**20
_MOST_KEPT = 128


class Base:
    """A body that deltas are made on or applied to. Preparing it costs more than a delta does, and is done once."""

    level = 1

    def __init__(self, body: bytes) -> None:
        self.body = body

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Base, (self.body,)

    def delta_to(self, body: bytes) -> bytes:
        return self._compressor.compress(body)

    def apply(self, delta: bytes) -> bytes:
        return self._decompressor.decompress(delta)

    def weight(self) -> int:
        """Return its share of `KEPT_BYTES`."""
        return min(max(len(self.body), KEPT_BYTES // _MOST_KEPT), KEPT_BYTES)

    @cached_property
    def _dictionary(self) -> zstandard.ZstdCompressionDict:
        return zstandard.ZstdCompressionDict(self.body, dict_type=zstandard.DICT_TYPE_RAWCONTENT)

    @cached_property
    def _compressor(self) -> zstandard.ZstdCompressor:
        settings = zstandard.ZstdCompressionParameters.from_level(
            self.level,
            dict_size=len(self.body),
            # zstd forgets the part of a base that lies beyond its window, or beyond eight times its hash table.
            window_log=27,
            hash_log=min(max(len(self.body).bit_length() - 3, 14), 23),
            min_match=7,
        )
        return zstandard.ZstdCompressor(dict_data=self._dictionary, compression_params=settings)

    @cached_property
    def _decompressor(self) -> zstandard.ZstdDecompressor:
        return zstandard.ZstdDecompressor(dict_data=self._dictionary)
