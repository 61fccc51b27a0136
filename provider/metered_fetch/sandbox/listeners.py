"""HTTP servers on loopback, run by one background thread."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from aiohttp import web

from metered_fetch.errors import SetupError

T = TypeVar("T")
Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

LOOPBACK = "127.0.0.1"


class Listeners:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="sandbox", daemon=True)
        self._thread.start()
        self._servers: dict[str, web.Server] = {}
        self._sockets: dict[str, asyncio.Server] = {}

    def open(self, handler: Handler, address: str = LOOPBACK, port: int = 0) -> str:
        """Start a server, and return its `address:port`."""
        try:
            return self._run(self._open(handler, address, port))
        except (OSError, OverflowError) as error:
            reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            raise SetupError(
                f"The sandbox cannot listen on {address}:{port}: {reason}. Choose another port, or 0 for any."
            ) from None

    def set_accepting(self, host: str, accepting: bool) -> None:
        """Make a server refuse connections, or take them again."""
        if accepting and host not in self._sockets:
            address, port = host.split(":")
            self._run(self._listen(self._servers[host], address, int(port)))
        elif not accepting:
            self._run(self._hang_up(host))

    def close(self) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _open(self, handler: Handler, address: str, port: int) -> str:
        # A handler outlives its client's connection, as a vendor's work does.
        server = web.Server(
            handler,
            handler_cancellation=False,
            access_log=None,
            logger=logging.getLogger(__package__),
            max_line_size=2**16,
        )
        return await self._listen(server, address, port)

    async def _listen(self, server: web.Server, address: str, port: int) -> str:
        listener = await self._loop.create_server(server, address, port, family=socket.AF_INET, backlog=2048)
        host = f"{address}:{listener.sockets[0].getsockname()[1]}"
        self._servers[host], self._sockets[host] = server, listener
        return host

    async def _hang_up(self, host: str) -> None:
        if listener := self._sockets.pop(host, None):
            listener.close()
        for connection in self._servers[host].connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0)

    async def _close(self) -> None:
        for host in self._servers:
            await self._hang_up(host)
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await self._loop.shutdown_asyncgens()
