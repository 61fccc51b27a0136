"""The sandbox's methods over HTTP, for when it runs in another process."""

from __future__ import annotations

import asyncio
import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web

from metered_fetch.errors import SetupError

PREFIX = "/_sandbox/"

Calls = Mapping[str, Callable[..., object]]


async def control(request: web.BaseRequest, reads: Calls, changes: Calls) -> web.Response:
    """GET calls one of `reads`. POST calls one of `changes`, with the JSON body as its arguments."""
    calls = changes if request.method == "POST" else reads
    if not (call := calls.get(request.path.removeprefix(PREFIX))):
        return web.json_response({"error": "No such call", "GET": [*reads], "POST": [*changes]}, status=404)
    # Browsers label their cross-site requests. A web page has no business here.
    if "Origin" in request.headers:
        return web.json_response({"error": "Not for web pages"}, status=403)
    try:
        arguments = json.loads(await request.read() or "{}")
        # In a thread, because some calls wait for this event loop.
        result = await asyncio.to_thread(call, **arguments)
    except (SetupError, TypeError, ValueError) as error:
        return web.json_response({"error": str(error)}, status=400)
    return web.json_response(text=json.dumps(result, default=_plain))


def _plain(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value)
