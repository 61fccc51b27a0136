"""The sandbox as its users hold it."""

from __future__ import annotations

import contextlib
import ipaddress
import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, get_args
from urllib.parse import quote

from aiohttp import web
from pydantic import ValidationError

from metered_fetch.errors import SetupError
from metered_fetch.sandbox import control, listeners
from metered_fetch.sandbox.accounting import Accounting, Bill, Visit
from metered_fetch.sandbox.api.dialect import LOST_ANSWERS, Backend, Dialect, Handler
from metered_fetch.sandbox.api.relay import Relay
from metered_fetch.sandbox.api.roamingproxy import RoamingProxy
from metered_fetch.sandbox.api.scraperapi import ScraperApi
from metered_fetch.sandbox.api.scrapfly import Scrapfly
from metered_fetch.sandbox.api.scrapingbee import ScrapingBee
from metered_fetch.sandbox.api.zenrows import ZenRows
from metered_fetch.sandbox.api.zyte import Zyte
from metered_fetch.sandbox.faults import SHOP_FAULTS, Dice, Fault, Script
from metered_fetch.sandbox.listeners import LOOPBACK, Listeners
from metered_fetch.sandbox.messages import Hit, Page, json_page, send
from metered_fetch.sandbox.proxy import Proxy, ProxyFault
from metered_fetch.sandbox.settings import Settings, netloc
from metered_fetch.sandbox.shop import Shop, View

_CHANGES = (
    "route", "fail", "fail_api", "heal", "change", "remove", "add_hosts", "add_proxy", "fail_proxy",
    "forget_keys", "reset_books",
)  # fmt: skip


class Sandbox:
    """A shop and a fetch API on loopback, served by a background thread inside a `with` block.

    Further keyword arguments are settings, as for `set`. A `host` argument takes `address:port` or a URL.
    `bind` is another address to listen on, for a container.
    """

    site_url: str
    api_url: str

    def __init__(
        self, pages: int = 300, port: int = 0, api_port: int = 0, *, bind: str = LOOPBACK, **settings: Any
    ) -> None:
        self.settings = Settings()
        self.set(pages=pages, **settings)
        self._bind, self._ports = bind, (port, api_port)
        self._accounting = Accounting()
        self._shop = Shop(self.settings, self._accounting)
        self._backend = Backend(self.settings, self._accounting, self._shop, Script(LOST_ANSWERS), Dice())
        self._roamingproxy = RoamingProxy(self._backend)
        self._api_routes: dict[tuple[str, str], list[tuple[Dialect, Handler]]] = {}
        others = (kind(self._backend) for kind in (Zyte, ScrapingBee, ScraperApi, Scrapfly, ZenRows, Relay))
        for dialect in (self._roamingproxy, *others):
            for route, handler in dialect.routes().items():
                self._api_routes.setdefault(route, []).append((dialect, handler))
        self._proxies: dict[str, Proxy] = {}
        self._last_address = ipaddress.IPv4Address(LOOPBACK)
        self._running: Listeners | None = None
        self._stopped = threading.Event()

    def __enter__(self) -> Sandbox:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def start(self) -> Sandbox:
        if self._running:
            return self
        self._running = Listeners()
        self._stopped.clear()
        try:
            self.site_url = self._open_shop(self._bind, self._ports[0])
            self.api_url = _url(self._running.open(self._serve(self._api), self._bind, self._ports[1]))
        except SetupError:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running.close()
        self._stopped.set()

    def serve_forever(self) -> None:
        """Serve until Ctrl-C or `stop`."""
        with self, contextlib.suppress(KeyboardInterrupt):
            self._stopped.wait()

    @property
    def key(self) -> str:
        return self.settings.key

    def set(self, **settings: Any) -> None:
        """Change settings: all of them, or none if one is wrong."""
        try:
            checked = Settings(**settings)
        except ValidationError as error:
            problems = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())
            raise SetupError(f"Wrong sandbox settings: {problems}") from None
        for name in settings:
            setattr(self.settings, name, getattr(checked, name))

    def route(
        self,
        path: str,
        body: str | bytes | View = "",
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        *,
        host: str | None = None,
    ) -> str:
        """Serve `body` at `path`, and return its URL. A callable turns a `Hit` into a `Page` or body."""
        if isinstance(body, str | bytes):
            page = Page(body, status, headers or {})
            self._shop.routes[host and netloc(host), path] = lambda hit: page
        else:
            self._shop.routes[host and netloc(host), path] = body
        return f"http://{netloc(host or self.site_url)}{path}"

    def change(
        self, pages: int | Iterable[int], *, content: bool = True, lastmod: str | date | None = None
    ) -> None:
        """Raise these products' price, unless `content` is false, and set their lastmod ("" for none)."""
        for number in _numbers(pages):
            self._shop.catalogue.editions[number] += content
            if lastmod is not None:
                self._shop.catalogue.lastmods[number] = (
                    lastmod if isinstance(lastmod, str) else lastmod.isoformat()
                )

    def remove(self, pages: int | Iterable[int]) -> None:
        """Take these products out of the sitemap and listings, and answer 404 for them."""
        self._shop.catalogue.removed.update(_numbers(pages))

    def fail(
        self,
        path: str,
        fault: Fault | Sequence[Fault] = 503,
        times: int | None = 1,
        retry_after: str | int | None = None,
        *,
        host: str | None = None,
    ) -> None:
        """Meet the next requests for `path` with each fault in turn, `times` times each (None: for ever).

        A fault is a status, `drop`, `drip`, `endless`, `truncate` or `bomb`.
        """
        script = self._shop.scripts.setdefault((host and netloc(host), path), Script(SHOP_FAULTS))
        script.add(fault, times, retry_after)

    def fail_api(
        self,
        fault: Fault | Sequence[Fault] = 503,
        times: int | None = 1,
        retry_after: str | int | None = None,
    ) -> None:
        """The same for the next fetch calls to the API.

        A status is the vendor's own error. `drop`, `gateway` and `garbled` lose an answer that was billed.
        """
        self._backend.script.add(fault, times, retry_after)

    def heal(self) -> None:
        """Forget what is left of the faults given to `fail` and `fail_api`."""
        self._shop.scripts = {}
        self._backend.script = Script(LOST_ANSWERS)

    def add_hosts(self, count: int, *, same_address: bool = False) -> list[str]:
        """Serve the shop on 127.0.0.2 and up too, or on further ports of 127.0.0.1, and return the URLs."""
        urls = []
        for _ in range(count):
            self._last_address += not same_address
            urls.append(self._open_shop(LOOPBACK if same_address else str(self._last_address), 0))
        return urls

    def add_proxy(self, credentials: str | None = None) -> str:
        """Start a forward proxy that asks for `user:password` if given, and return its URL with them."""
        proxy = Proxy(self._shop, credentials)
        host = self._listeners.open(self._serve(proxy.answer))
        self._proxies[host] = proxy
        return f"http://{quote(credentials, safe=':')}@{host}" if credentials else f"http://{host}"

    def fail_proxy(self, proxy: str, fault: ProxyFault | None = "refuse") -> None:
        """Make a proxy `refuse` connections, reject `auth` or `drop` requests. None mends it."""
        host = netloc(proxy)
        if host not in self._proxies or fault not in (None, *get_args(ProxyFault)):
            raise SetupError("Give a proxy that add_proxy returned, and refuse, auth, drop or no fault.")
        self._proxies[host].fault = fault
        self._listeners.set_accepting(host, fault != "refuse")

    def forget_keys(self) -> None:
        """Drop the idempotency keys, as the vendor does after 24 hours."""
        self._roamingproxy.keys.clear()

    def bill(self) -> Bill:
        return self._accounting.bill()

    def log(self) -> list[Visit]:
        """Every request that reached the shop, in order of arrival."""
        return list(self._accounting.visits)

    def reset_books(self) -> None:
        self._accounting.reset()

    @property
    def _listeners(self) -> Listeners:
        if not self._running:
            raise SetupError("The sandbox is not running. Use it in a `with` block, or call start().")
        return self._running

    def _open_shop(self, address: str, port: int) -> str:
        host = self._listeners.open(self._serve(self._site), address, port)
        names = (address, LOOPBACK, "localhost") if address in (LOOPBACK, self._bind) else (address,)
        self._shop.hosts.update(f"{name}:{host.rpartition(':')[2]}" for name in names)
        return _url(host)

    def _serve(self, answer: Handler) -> listeners.Handler:
        reads = {"bill": self.bill, "log": self.log, "settings": self.settings.model_dump}
        changes = {"settings": self.set} | {name: getattr(self, name) for name in _CHANGES}

        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            if request.raw_path.startswith(control.PREFIX):
                return await control.control(request, reads, changes)
            with self._accounting.serving():
                return await send(request, await answer(request))

        return handle

    async def _site(self, request: web.BaseRequest) -> Page:
        body = await request.read() if request.can_read_body else b""
        return await self._shop.answer(
            Hit(request.host, request.raw_path, request.headers, body=body, method=request.method)
        )

    async def _api(self, request: web.BaseRequest) -> Page:
        if not (routes := self._api_routes.get((request.method, request.path))):
            return json_page({"detail": "Not Found"}, 404)
        # Two vendors may share a path. The place of the key tells which one is meant.
        dialect, handler = next((route for route in routes if route[0].key_of(request)), routes[0])
        return await dialect.answer(handler, request)


def _url(host: str) -> str:
    """Return where a client on this machine finds a server."""
    return f"http://{host}".replace("//0.0.0.0:", f"//{LOOPBACK}:")


def _numbers(pages: int | Iterable[int]) -> Iterable[int]:
    return [pages] if isinstance(pages, int) else pages
