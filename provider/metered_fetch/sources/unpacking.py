"""A fetched document as a stream of text, whatever it is packed and labelled as."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain

from w3lib.encoding import http_content_type_encoding, resolve_encoding

from metered_fetch.errors import DiscoveryError

CHUNK_BYTES = 2**18
MAX_GZIP_LAYERS = 4
MAX_GZIP_MEMBERS = 100_000

_GZIP = b"\x1f\x8b\x08"
# A script that prints a blank line or a byte order mark may do so ahead of gzip data too.
_match_gzip = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\x1f\x8b\x08)").match
_find_declaration = re.compile(rb"<\?xml[^<>]{0,80}encoding\s*=\s*[\"']([\w.:-]+)", re.I).search

_STRAY_BYTES = "metered_fetch.windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)


def evident_encoding(head: bytes) -> str | None:
    """The Unicode encoding that a text's first bytes show, by a byte order mark or by their zeros."""
    found = json.detect_encoding(head[:4])
    return None if found == "utf-8" else found


def unpack_text(body: bytes, limit: int, content_type: str | None, encoding: str | None) -> Iterator[str]:
    """The document in pieces. A first pass refuses a bomb or a broken gzip before any of it is parsed."""
    is_utf8 = _is_utf8(_unpack(body, limit))
    chunks = _unpack(body, limit)
    head = next(chunks, b"")
    if _match_gzip(body):
        encoding = None  # No vendor has decoded what is still compressed.
    # Labels are often wrong, and text in another encoding is hardly ever valid UTF-8.
    encoding = encoding or evident_encoding(head) or ("utf-8" if is_utf8 else _labelled(head, content_type))
    errors = _STRAY_BYTES if encoding.startswith("utf-8") else "replace"
    return codecs.iterdecode(chain([head], chunks), encoding, errors)


def _is_utf8(chunks: Iterator[bytes]) -> bool:
    """Reads to the end in either case."""
    try:
        for _ in codecs.iterdecode(chunks, "utf-8"):
            pass
    except UnicodeDecodeError:
        for _ in chunks:
            pass
        return False
    return True


def _labelled(head: bytes, content_type: str | None) -> str:
    """The legacy encoding that header or declaration names. Latin-1 comes last, being servers' default."""
    declared = _find_declaration(head)
    labels = [http_content_type_encoding(content_type), declared and resolve_encoding(declared[1].decode())]
    legacy = [label for label in labels if label and not label.startswith("utf") and _is_text_codec(label)]
    return min(legacy, key=lambda label: label == "cp1252", default="utf-8")


def _is_text_codec(name: str) -> bool:
    try:
        return b"<a>".decode(name, "replace") == "<a>"
    except (LookupError, UnicodeError):
        return False


def _unpack(body: bytes, limit: int) -> Iterator[bytes]:
    for _ in range(MAX_GZIP_LAYERS):
        padding = _match_gzip(body)
        slices = iter(partial(io.BytesIO(body).read, CHUNK_BYTES), b"")
        chunks = _bounded(_gunzip(body[padding.end() :]) if padding else slices, limit)
        head = next(chunks)
        if not _match_gzip(head):
            return chain([head], chunks)
        body = b"".join([head, *chunks])
    raise DiscoveryError(f"it is gzipped more than {MAX_GZIP_LAYERS} times over")


def _bounded(pieces: Iterator[bytes], limit: int) -> Iterator[bytes]:
    """The same bytes in chunks of at least `CHUNK_BYTES`, so that the first shows what the document is."""
    size, chunk = 0, bytearray()
    for piece in pieces:
        size += len(piece)
        if size > limit:
            raise DiscoveryError(f"it is larger than the limit of {limit / 2**20:g} MB after decompression")
        chunk += piece
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _gunzip(data: bytes) -> Iterator[bytes]:
    if data.count(_GZIP) > MAX_GZIP_MEMBERS:
        raise DiscoveryError(f"its gzip data is in more than {MAX_GZIP_MEMBERS:,} parts")
    try:
        yield from iter(partial(gzip.GzipFile(fileobj=io.BytesIO(data)).read1, CHUNK_BYTES), b"")
    except EOFError:
        raise DiscoveryError("it is truncated: its gzip data stops early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        # What follows the last member, such as a cache's comment, is ignored as gzip itself does.
        if not str(error).startswith("Not a gzipped file"):
            raise DiscoveryError(f"its gzip data is damaged ({error})") from None
