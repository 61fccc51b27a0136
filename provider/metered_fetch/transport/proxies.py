"""Proxies, and a pool of them: taken in turn, and rested when they fail."""

from __future__ import annotations

import asyncio
import base64
import math
import ssl
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

import httpx

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.transport.client import PROXY_AUTH_STATUSES

FIRST_REST = 5.0
LONGEST_REST = 300.0
_STRIKES = 3


@dataclass(eq=False)
class Proxy:
    route: httpx.Proxy = field(repr=False)
    host: str
    port: int
    resting_until: float = -math.inf
    next_rest: float = FIRST_REST
    reason: str = ""
    strikes: int = 0
    first_strike: float = 0.0
    admitted_until: float = -math.inf
    """It has lately been seen to accept the credentials."""

    @property
    def exit(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    async def is_listening(self, timeout: float) -> bool:
        try:
            _, writer = await asyncio.wait_for(asyncio.open_connection(self.host, self.port), timeout)
        except (OSError, ValueError, asyncio.TimeoutError):
            return False
        writer.close()
        return True

    async def rejects_credentials(self, target: str, tls: ssl.SSLContext, timeout: float) -> bool:
        """Ask for a tunnel to `host:port` and send nothing through it. Only the proxy can answer that."""
        head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n".encode()
        if auth := self.route.raw_auth:
            head += b"Proxy-Authorization: Basic " + base64.b64encode(b":".join(auth)) + b"\r\n"

        async def status() -> int:
            secure = tls if self.route.url.scheme == "https" else None
            reader, writer = await asyncio.open_connection(self.host, self.port, ssl=secure)
            try:
                writer.write(head + b"\r\n")
                return int((await reader.readline())[9:12])
            finally:
                writer.close()

        try:
            return await asyncio.wait_for(status(), timeout) in PROXY_AUTH_STATUSES
        except (OSError, ValueError, asyncio.TimeoutError):
            return False


class Pool:
    """The caller passes the time in."""

    def __init__(self, account: Account) -> None:
        self._proxies = deque(
            parse_proxy(
                entry.get_secret_value(),
                f"Connection {account.conn_id!r}: entry {number} of `proxies` is not one HTTP proxy. "
                'Write a list like ["http://user:password@host:port"].',
            )
            for number, entry in enumerate(account.proxies, 1)
        )
        self._last_success = -math.inf

    def turn(self, now: float) -> Iterator[Proxy]:
        """The proxies that are not resting, from the one used longest ago."""
        tried: set[Proxy] = set()
        while proxy := next((p for p in self._proxies if p.resting_until <= now and p not in tried), None):
            self._proxies.remove(proxy)
            self._proxies.append(proxy)
            tried.add(proxy)
            yield proxy

    def worked(self, proxy: Proxy, now: float) -> None:
        proxy.strikes, proxy.next_rest = 0, FIRST_REST
        self._last_success = now

    def failed(self, proxy: Proxy, now: float, reason: str) -> None:
        """The fault is surely the proxy's."""
        # Requests that were in flight together fail together, and count as one failure.
        if proxy.resting_until <= now:
            proxy.resting_until, proxy.reason = now + proxy.next_rest, reason
            proxy.next_rest = min(2 * proxy.next_rest, LONGEST_REST)

    def suspect(self, proxy: Proxy, now: float, reason: str) -> None:
        """The fault may be the site's. It is the proxy's if it goes on while another proxy works."""
        if not proxy.strikes:
            proxy.first_strike = now
        proxy.strikes += 1
        if proxy.strikes >= _STRIKES and self._last_success > proxy.first_strike:
            proxy.first_strike = now
            self.failed(proxy, now, reason)

    def wait(self, now: float) -> float:
        """Seconds until a proxy is free to be tried."""
        return max(0.0, min(proxy.resting_until for proxy in self._proxies) - now)

    def describe_exhaustion(self) -> str:
        last = max(self._proxies, key=lambda proxy: proxy.resting_until)
        return (
            f"the proxy pool is exhausted: all {len(self._proxies)} of the connection's proxies are resting "
            f"after failures ({last.exit}: {last.reason})"
        )


def parse_proxy(text: str, complaint: str) -> Proxy:
    """Raises SetupError with `complaint`, and never with the text, which may hold a password."""
    text = text.strip()
    scheme, rest = text.split("://", 1) if "://" in text else ("http", text)
    # Split here, because people paste passwords without quoting their `#`, `/` and `@`.
    credentials, _, address = rest.rpartition("@")
    try:
        url = httpx.URL(f"{scheme}://{address}")
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    several = any(mark in text for mark in (" ", "\n", ",http"))
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535 or several:
        raise SetupError(f"{complaint} SOCKS is not supported.")
    user, _, password = credentials.partition(":")
    route = httpx.Proxy(url, auth=(unquote(user), unquote(password)) if credentials else None)
    return Proxy(route, url.host, url.port or (443 if url.scheme == "https" else 80))
