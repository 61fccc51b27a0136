"""A page as its difference from an earlier version."""

from __future__ import annotations

import zstandard

DeltaError = zstandard.ZstdError


def make_delta(base: bytes, body: bytes) -> bytes:
    settings = zstandard.ZstdCompressionParameters.from_level(
        3,
        source_size=len(body),
        dict_size=len(base),
        # zstd forgets the part of a base that lies beyond its window, or beyond what its hash table is sized for.
        window_log=min(max((len(base) + len(body)).bit_length(), 10), 27),
        hash_log=min(max(len(base).bit_length() - 2, 10), 23),
        min_match=7,
    )
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=settings).compress(body)


def apply_delta(base: bytes, delta: bytes) -> bytes:
    return zstandard.ZstdDecompressor(dict_data=_dictionary(base)).decompress(delta)


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
