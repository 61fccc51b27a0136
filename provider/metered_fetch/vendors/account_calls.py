"""Free calls about an account. They take the same way to the vendor as its fetches."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor

from metered_fetch.errors import AccountError, SetupError
from metered_fetch.policy.urls import hostname_of
from metered_fetch.transport.client import Client, Failure
from metered_fetch.transport.egress import egress_proxy
from metered_fetch.vendors.base import AccountCall, Vendor
from metered_fetch.vendors.http import Response

_TIMEOUT = 30.0
_MAX_BYTES = 2**20


def ask(vendor: Vendor, call: AccountCall) -> Response:
    """Return the vendor's successful response. Raises AccountError or SetupError."""
    where, egress = f"{vendor.name} at {hostname_of(call.url)}", egress_proxy(call.url)

    async def send() -> Response:
        client = Client(vendor.user_agent)
        try:
            answer = await client.send(
                call.method, call.url, call.headers, call.body,
                timeout=_TIMEOUT, max_bytes=_MAX_BYTES, proxy=egress.route if egress else None,
            )  # fmt: skip
        finally:
            await client.aclose()
        return Response(*answer)

    try:
        # The caller's thread may be running an event loop already.
        with ThreadPoolExecutor(1) as thread:
            response = thread.submit(asyncio.run, send()).result()
    except Failure as failure:
        cause = vendor.redact(str(failure))
    else:
        if response.status in (401, 402, 403):
            raise AccountError(f"{where} answered {response.status}. Check the API key and the account.")
        if 200 <= response.status < 300:
            return response
        cause = f"status {response.status}"
    also = f", and the proxy {egress.exit} that the environment names" if egress else ""
    raise SetupError(f"The call to {where} failed ({cause}). Check the connection's base URL{also}.")
