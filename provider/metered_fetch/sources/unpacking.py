"""A fetched document as a stream of text, whatever it is packed and labelled as."""

from __future__ import annotations

import codecs
import re
import zlib
from collections.abc import Iterator
from itertools import chain

from w3lib.encoding import http_content_type_encoding, resolve_encoding

from metered_fetch.errors import DiscoveryError

CHUNK_BYTES = 2**18
MAX_GZIP_LAYERS = 4
MAX_GZIP_MEMBERS = 100_000

_GZIP = b"\x1f\x8b\x08"
# A script that prints a blank line or a byte order mark may do so ahead of gzip data too.
_match_gzip = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\x1f\x8b\x08)").match
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Without a mark, where the zero bytes fall among the first characters gives a wide encoding away.
_ZEROS = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
_find_declaration = re.compile(rb"<\?xml[^<>]{0,80}encoding\s*=\s*[\"']([\w.:-]+)", re.I).search

_STRAY_BYTES = "metered_fetch.windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_STRAY_BYTES, _as_windows_1252)


def evident_encoding(head: bytes) -> str | None:
    """The Unicode encoding that a text's first bytes show, by a byte order mark or by their zeros."""
    marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    return marked or _ZEROS.get("".join("x" if byte else "0" for byte in head[:4]))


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
    chunks: Iterator[bytes] = (body[at : at + CHUNK_BYTES] for at in range(0, len(body), CHUNK_BYTES))
    for _ in range(MAX_GZIP_LAYERS + 1):
        chunks = _bounded(chunks, limit)
        head = next(chunks, b"")
        padding = _match_gzip(head)
        if padding is None:
            return chain([head], chunks)
        chunks = _gunzip(chain([head[padding.end() :]], chunks))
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


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Every member in turn. What follows the last is ignored, where the gzip module would fail."""
    member = zlib.decompressobj(wbits=31)
    members, data = 1, b""
    for chunk in chunks:
        data += chunk
        while data:
            if member.eof:
                data = data.lstrip(b"\0\r\n")
                if len(data) < len(_GZIP):
                    break
                if not data.startswith(_GZIP):
                    return
                if (members := members + 1) > MAX_GZIP_MEMBERS:
                    raise DiscoveryError(f"its gzip data is in more than {MAX_GZIP_MEMBERS:,} parts")
                member = zlib.decompressobj(wbits=31)
            try:
                yield member.decompress(data, CHUNK_BYTES)
            except zlib.error as error:
                raise DiscoveryError(f"its gzip data is damaged ({error})") from None
            data = member.unused_data if member.eof else member.unconsumed_tail
    if not member.eof or (data and _GZIP.startswith(data)):
        raise DiscoveryError("it is truncated: its gzip data stops early")
