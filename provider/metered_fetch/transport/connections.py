"""aiohttp's connections, with two changes that it has no setting for.

The idle ones are bounded, and a response's head is read as leniently as a browser reads it.
"""

from __future__ import annotations

import re
import resource
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey

_MOST_IDLE = 2048
_LONGEST_HEAD = 2**18
_MOST_HEADERS = 10_000

_HEAD_END = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"HTTP/\d\.\d +(\d{3})")
_NAME = rb"[!#$%&'*+.^_`|~0-9a-z-]+"
_HEADER = re.compile(rb"(%s)[ \t]*:(.*)" % _NAME, re.IGNORECASE)
_CONTROLS = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")
_is_tidy = re.compile(
    rb"http/1\.[01] [2-9]\d\d[ -~]*\r\n(?:(?:content-length: \d+|(?!content-length)%s:[ -~]*)\r\n)*\r\n"
    % _NAME
).fullmatch


class Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._factory: Any = partial(_LenientHandler, loop=self._loop)
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most_idle = min(open_files // 4, _MOST_IDLE) if open_files > 0 else _MOST_IDLE

    def _release(self, key: ConnectionKey, protocol: ResponseHandler, *, should_close: bool = False) -> None:
        if key.proxy and not key.is_ssl and isinstance(protocol, _LenientHandler):
            # Some proxies, such as tinyproxy, hang up after each answer without saying so.
            should_close = should_close or b"connection: keep-alive" not in protocol.last_head.lower()
        super()._release(key, protocol, should_close=should_close)
        # One host's idle connections are no more than were once in flight. Many hosts' would use up the files.
        while len(self._conns) > 1 and sum(map(len, self._conns.values())) > self._most_idle:
            for idle, _ in self._conns.pop(next(iter(self._conns))):
                idle.close()


class _LenientHandler(ResponseHandler):
    _head: bytes | None = None
    """What has come of the awaited response's head. None once that has been passed on."""
    last_head = b""

    def set_response_params(self, **params: Any) -> None:
        if "max_headers" in params:  # Older releases have no such limit.
            params["max_headers"] = _MOST_HEADERS
        super().set_response_params(**params)
        self._head = b""

    def data_received(self, data: bytes) -> None:
        while self._head is not None and data:
            data, self._head = (self._head + data).lstrip(b"\r\n"), None
            if end := _HEAD_END.search(data):
                head = self.last_head = _mended(as_sent := data[: end.end()])
                if head.startswith(b"1", 9) and not head.startswith(b"101", 9):
                    # An interim response, such as Early Hints. The real one follows.
                    data, self._head = data[end.end() :], b""
                    if not data:
                        return
                elif head != as_sent:
                    data = head + data[end.end() :]
            elif len(data) < _LONGEST_HEAD and b"HTTP/".startswith(data[:5]):
                self._head = data
                return
        super().data_received(data)


def _mended(head: bytes) -> bytes:
    """Drop what browsers overlook and aiohttp refuses. Lengths that disagree stay, and are refused."""
    lower = head.lower()
    if _is_tidy(lower) and lower.count(b"\ncontent-length") + lower.count(b"\ntransfer-encoding") < 2:
        return head
    if not (status := _STATUS.match(head)):
        return head
    lines, lengths, is_chunked = [head[:8] + b" " + status[1] + b" "], set[bytes](), False
    for line in re.sub(rb"\r?\n[ \t]+", b" ", head).split(b"\n")[1:]:
        if header := _HEADER.match(line):
            name, value = header[1].lower(), _CONTROLS.sub(b" ", header[2]).strip()
            if name == b"content-length":
                lengths.update(length.strip() for length in value.split(b","))
            elif name == b"transfer-encoding":
                is_chunked |= b"chunked" in value.lower()
            else:
                lines.append(name + b": " + value)
    if is_chunked:
        lines.append(b"transfer-encoding: chunked")
    else:
        lines += [b"content-length: " + length for length in lengths if length.isdigit()]
    return b"\r\n".join([*lines, b"", b""])
