"""A site that costs next to nothing to serve, as it shares the cores with what is measured: `server.py SETTINGS_JSON`.

`/sitemap/KIND/COUNT` lists `/KIND/0` and on. It also answers as a fetch API does, and on a port for each of `hosts`.
"""

from __future__ import annotations

import asyncio
import gzip
import json
import resource
import sys
import time
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import uvloop

from benchmarks import shop_pages

SITEMAP_URLS = 50_000
HTML, JSON, XML = "text/html; charset=utf-8", "application/json", "application/xml"
_NAMESPACE = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'


def saved_pages(folder: str) -> list[bytes]:
    files = sorted(path for path in Path(folder).rglob("*") if path.name.endswith((".html", ".html.gz")))
    return [
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files
    ]


class Shop:
    def __init__(self, pages: str | None = None, hosts: int = 0) -> None:
        self.hosts, self.ports, self.visits, self.day = hosts, [], [], 0
        self._saved = [[body + b"<!-- ", b" -->"] for body in saved_pages(pages)] if pages else []
        self._layout, self._as_json = cache(self._layout), cache(self._as_json)
        self._zipped = cache(self._zipped)

    def answer(self, port: int, path: str, body: bytes) -> tuple[str, bytes]:
        if self.hosts and port != self.ports[0]:
            self.visits.append((port, time.monotonic()))
        origin = f"http://127.0.0.1:{port}"
        match path.replace("?", "/").split("/")[1:]:
            case ["robots.txt"]:
                return "text/plain", b"User-agent: *\nDisallow: /cart\n"
            case ["sitemap", kind, count] if int(count) > SITEMAP_URLS:
                parts = range(0, int(count), SITEMAP_URLS)
                children = "".join(f"<sitemap><loc>{origin}{path}/{start}</loc></sitemap>" for start in parts)
                return XML, f"<sitemapindex {_NAMESPACE}>{children}</sitemapindex>".encode()
            case ["sitemap", kind, count, *start]:
                return XML, self._urls(origin, kind, int(start[0]) if start else 0, int(count))
            case ["page" | "listing" as kind, number]:
                return HTML, self._page(kind, int(number)) + b"<!-- %d -->" % self.day
            case ["linked", count, number]:
                onward = range(int(number) * 10 + 1, min(int(number) * 10 + 11, int(count)))
                links = "".join(f'<a href="{origin}/linked/{count}/{each}">More</a>' for each in onward)
                return HTML, self._page("page", int(number)) + links.encode()
            case ["zipped", number]:
                return f"{HTML}\r\nContent-Encoding: gzip", self._zipped(int(number))
            case ["items", number]:
                return JSON, b'{"products": %s}' % self._page("items", int(number))
            case ["feed", count, *query]:
                number = int(query[0].removeprefix("after=")) if query else 0
                after = json.dumps(str(number + 1) if number + 1 < int(count) else None).encode()
                return JSON, b'{"products": %s, "next": %s}' % (self._page("items", number), after)
            case ["small", number]:
                version = self.day if self._changes(int(number)) else 0
                return HTML, f"<html><body><h1>Item {number}.{version}</h1><p>{'Text. ' * 150}</p>".encode()
            case ["v2", "proxy", "fetch", *_]:
                return JSON, self._through_api(json.loads(body)["url"])
            case ["_sandbox", "next-day"]:
                self.day += 1
                return JSON, b"{}"
            case ["_sandbox", name]:
                return JSON, json.dumps(getattr(self, name)).encode()
        raise LookupError(path)

    def _changes(self, number: int) -> bool:
        return number % 100 == 7

    def _lastmod(self, number: int) -> str:
        return f"2025-03-{1 + self.day * self._changes(number):02}T{number % 24:02}:{number % 59:02}:00+00:00"

    def _urls(self, origin: str, kind: str, start: int, count: int) -> bytes:
        entries = (
            f"<url><loc>{origin}/{kind}/{number}</loc><lastmod>{self._lastmod(number)}</lastmod></url>\n"
            for number in range(start, min(start + SITEMAP_URLS, count))
        )
        return f"<urlset {_NAMESPACE}>{''.join(entries)}</urlset>".encode()

    def _layout_of(self, kind: str, number: int) -> int:
        return number % (len(self._saved) if kind == "page" and self._saved else shop_pages.LAYOUTS)

    def _layout(self, kind: str, which: int) -> list[bytes]:
        if kind == "page":
            return self._saved[which] if self._saved else shop_pages.product_layout(which)
        return shop_pages.listing_layout(which) if kind == "listing" else shop_pages.items_layout(which)

    def _page(self, kind: str, number: int) -> bytes:
        return str(number).encode().join(self._layout(kind, self._layout_of(kind, number)))

    def _zipped(self, number: int) -> bytes:
        return gzip.compress(self._page("page", number), 3)

    def _as_json(self, which: int) -> list[bytes]:
        parts = self._layout("page", which)
        return [
            json.dumps(part.decode(errors="replace"), ensure_ascii=False)[1:-1].encode() for part in parts
        ]

    def _through_api(self, url: str) -> bytes:
        address = urlsplit(url)
        if address.path.startswith("/page/"):
            number = address.path.removeprefix("/page/")
            kind, text = (
                HTML,
                b'"%s"' % number.encode().join(self._as_json(self._layout_of("page", int(number)))),
            )
        else:
            kind, body = self.answer(address.port, address.path, b"")
            text = json.dumps(body.decode()).encode()
        about = json.dumps({"status": 200, "content_type": kind, "final_url": url, "region_used": "us-east"})
        return b'{"result": %s, %s' % (text, about[1:].encode())


class _Connection(asyncio.Protocol):
    def __init__(self, shop: Shop) -> None:
        self._shop, self._received = shop, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._port = transport, transport.get_extra_info("sockname")[1]

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, is_whole, body = self._received.partition(b"\r\n\r\n")
        length = head.lower().partition(b"\ncontent-length:")[2].split(b"\r")[0]
        if is_whole and len(body) >= int(length or 0):
            self._received = b""
            kind, reply = self._shop.answer(self._port, head.split()[1].decode(), body)
            start = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(reply)}\r\n\r\n"
            self._transport.writelines([start.encode(), reply])


async def _serve(shop: Shop) -> None:
    loop = asyncio.get_running_loop()
    servers = [
        await loop.create_server(lambda: _Connection(shop), "127.0.0.1") for _ in range(1 + shop.hosts)
    ]
    shop.ports = [server.sockets[0].getsockname()[1] for server in servers]
    print(json.dumps({"site_url": f"http://127.0.0.1:{shop.ports[0]}"}), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_000), most_files))
    uvloop.run(_serve(Shop(**json.loads(sys.argv[1]))))
