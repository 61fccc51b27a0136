"""Collects a body as it arrives, never holding much more than the limit."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from zlib_ng import zlib_ng as zlib  # Inflates twice as fast.

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_FRAMING = 2**16
"""What compression may add to a body that does not shrink."""


Corrupt: Any = zlib.error


class TooLarge(Exception):
    """The body passed its limit."""


class UnknownEncoding(Exception):
    """The body is compressed in a way that was not asked for."""


@lru_cache(maxsize=64)
def _is_packed(content_encoding: str) -> bool:
    # As in browsers, a label that names no compression (`none`, `utf-8`) is ignored.
    codings = [name.strip() for name in content_encoding.lower().split(",")]
    packed = [name for name in codings if name in ("gzip", "x-gzip", "deflate")]
    if len(packed) > 1 or {"br", "zstd", "compress"} & set(codings):
        raise UnknownEncoding(content_encoding)
    return bool(packed)


def _is_wrapped(start: bytes) -> bool:
    """Say whether it opens with a gzip or zlib header. Some servers send the bare stream as `deflate`."""
    return start[:2] == GZIP_MAGIC or (start[0] & 0x8F == 8 and int.from_bytes(start[:2], "big") % 31 == 0)


class Body:
    """Raises Corrupt for a compressed body that is corrupt or cut short."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        self._unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if _is_packed(content_encoding) else None
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = self._received = 0
        self._start = b"" if self._unpacker and "deflate" in content_encoding.lower() else None
        """The first byte of a body labelled deflate, until the second shows whether it has zlib's wrapper."""

    def add(self, chunk: bytes) -> None:
        self._received += len(chunk)
        if self._received > self._limit + _FRAMING:
            raise TooLarge
        if self._unpacker is None:
            self._keep(chunk)
            return
        if self._start is not None:
            chunk, self._start = self._start + chunk, None
            if len(chunk) < 2:
                self._start = chunk
                return
            if not _is_wrapped(chunk):
                self._unpacker = zlib.decompressobj(-zlib.MAX_WBITS)
        while True:
            if self._unpacker.eof:
                # Another gzip member may follow. Anything else after the end is not part of the body.
                rest = self._unpacker.unused_data
                if (rest[:2] + chunk[:2])[:2] != GZIP_MAGIC:
                    self._unpacker.decompress(chunk[: max(0, 2 - len(rest))])
                    return
                chunk, self._unpacker = rest + chunk, zlib.decompressobj(_GZIP_OR_ZLIB)
            elif not chunk:
                return
            self._keep(self._unpacker.decompress(chunk, self._limit - self._size + 1))
            chunk = b""

    def whole(self) -> bytes:
        if self._unpacker and self._received and not self._unpacker.eof:
            raise Corrupt("the compressed body is cut short")
        return b"".join(self._parts)

    def _keep(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > self._limit:
            raise TooLarge
        self._parts.append(data)
