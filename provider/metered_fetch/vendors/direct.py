"""Fetching with no vendor: from this machine, or through the connection's proxies."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import httpx
import yarl

from metered_fetch.job.account import Account
from metered_fetch.job.sections import DIRECT
from metered_fetch.policy.envelope import Envelope, Outcome, PageRequest, Reply
from metered_fetch.policy.request import METHODS, REDIRECTS
from metered_fetch.policy.urls import origin_of
from metered_fetch.transport.addresses import ForbiddenAddress, Guard
from metered_fetch.transport.client import Client, Failure, FailureKind, wire_form
from metered_fetch.transport.proxies import Pool, Proxy
from metered_fetch.vendors.base import Vendor, too_large

_TIMEOUT = 60.0
_PROBE_TIMEOUT = 2.0
_RECHECK_CREDENTIALS_AFTER = 60.0
_OUTCOMES = {
    FailureKind.NO_CONNECTION: Outcome.UNREACHABLE,
    FailureKind.PROXY_DENIED: Outcome.UNREACHABLE,
    FailureKind.LOST: Outcome.UNREACHABLE,
    FailureKind.BROKEN: Outcome.BROKEN,
}


class Direct(Vendor):
    name = DIRECT
    methods = METHODS
    forwards_headers = True
    forwards_cookies = True
    reports_headers = True
    follows_redirects = False

    def __init__(self, account: Account, *, user_agent: str, trusts: Callable[[str], bool]) -> None:
        super().__init__(account, user_agent=user_agent, trusts=trusts)
        self._guard = Guard(trusts)
        self._cleared: set[str] = set()
        self._pool = Pool(account) if account.proxies else None
        # With a pool, only the user's own proxies are ever dialled, and those may well be private.
        self._client = Client(user_agent, None if self._pool else self._guard.resolver)

    async def fetch(self, request: PageRequest) -> Reply:
        if (origin := origin_of(request.url)) not in self._cleared:
            if refusal := await self._refusal(request.url):
                return Reply(Outcome.REFUSED, detail=refusal)
            # Without proxies, what depends on a lookup is judged at each new connection.
            if not self._pool:
                self._cleared.add(origin)
        if self._pool:
            return await self._through(self._pool, request)
        try:
            return await self._send(request, request.timeout or _TIMEOUT)
        except Failure as failure:
            return _failed(request, failure)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _refusal(self, url: str) -> str | None:
        try:
            # Parsed as the transport will, so that the host judged is the host dialled.
            parsed = yarl.URL(wire_form(url), encoded=True)
            if parsed.scheme not in ("http", "https") or not parsed.raw_host:
                return "only http and https URLs with a host are fetched"
            self._guard.check_literal(parsed.raw_host)
            if self._pool:
                await self._guard.check_name(parsed.raw_host)
        except (httpx.InvalidURL, ValueError) as error:
            return f"the URL is malformed: {error}"
        except ForbiddenAddress as error:
            return str(error)
        return None

    async def _send(self, request: PageRequest, timeout: float, proxy: Proxy | None = None) -> Reply:
        status, headers, body = await self._client.send(
            request.method, request.url, request.headers, request.body,
            timeout=timeout, max_bytes=request.max_bytes, proxy=proxy.route if proxy else None,
        )  # fmt: skip
        if proxy and (status == 407 or (status == 401 and await self._is_proxys_401(proxy, request))):
            raise Failure(FailureKind.PROXY_AUTH, f"the proxy answered {status}")
        envelope = Envelope(
            url=request.url,
            status=status,
            final_url=request.url,
            content_type=headers.get("content-type"),
            body=body,
            exit=proxy.exit if proxy else None,
            location=headers.get("location") if status in REDIRECTS else None,
            headers=headers,
        )
        return Reply(Outcome.ANSWERED, envelope, units=1, retry_after=headers.get("retry-after"))

    async def _is_proxys_401(self, proxy: Proxy, request: PageRequest) -> bool:
        """Outside a tunnel, a proxy's 401 looks like the site's."""
        url = yarl.URL(wire_form(request.url), encoded=True)
        if url.scheme != "http" or time.monotonic() < proxy.admitted_until:
            return False
        target = f"{url.host_subcomponent}:{url.port}"
        if await proxy.rejects_credentials(target, self._client.tls, _PROBE_TIMEOUT):
            return True
        proxy.admitted_until = time.monotonic() + _RECHECK_CREDENTIALS_AFTER
        return False

    async def _through(self, pool: Pool, request: PageRequest) -> Reply:
        """Move on to the next proxy only while it is certain that the site has seen nothing."""
        deadline = time.monotonic() + (request.timeout or _TIMEOUT)
        tried = None
        for proxy in pool.turn(time.monotonic()):
            if (left := round(deadline - time.monotonic(), 2)) <= 0:
                break
            tried = proxy.exit
            try:
                reply = await self._send(request, left, proxy)
            except Failure as failure:
                if await _is_to_blame(proxy, failure):
                    pool.failed(proxy, time.monotonic(), str(failure))
                    continue
                if failure.kind in _OUTCOMES:
                    pool.suspect(proxy, time.monotonic(), str(failure))
                return _failed(request, failure, proxy.exit)
            pool.worked(proxy, time.monotonic())
            return reply
        if wait := math.ceil(pool.wait(time.monotonic())):
            return Reply(
                Outcome.VENDOR_DOWN, detail=pool.describe_exhaustion(), retry_after=str(wait), exit=tried
            )
        return Reply(
            Outcome.VENDOR_DOWN, detail="no working proxy was found within fetch.timeout", exit=tried
        )


async def _is_to_blame(proxy: Proxy, failure: Failure) -> bool:
    # A tunnel to a dead site fails much as a dead proxy does, and must not empty the pool.
    if failure.kind is FailureKind.NO_CONNECTION:
        return not await proxy.is_listening(_PROBE_TIMEOUT)
    return failure.kind is FailureKind.PROXY_AUTH


def _failed(request: PageRequest, failure: Failure, exit: str | None = None) -> Reply:
    return Reply(
        _OUTCOMES.get(failure.kind, Outcome.REFUSED),
        units=0 if failure.kind is FailureKind.UNSENDABLE else 1,
        detail=too_large(request.max_bytes) if failure.kind is FailureKind.TOO_LARGE else str(failure),
        exit=exit,
    )
