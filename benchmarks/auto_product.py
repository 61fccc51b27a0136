"""The CPU that `auto: product` takes on a folder of saved pages, beside Scrapy's selectors with extruct."""

import gzip
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Figure, require
from metered_fetch.job.loader import job_from_mapping
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.envelope import Envelope

URL = "https://shop.example/item"
CONTENT_TYPE = "text/html; charset=utf-8"
ROUNDS = 5


def _ours() -> Callable[[bytes], None]:
    reader = PageReader(job_from_mapping({"id": "shop", "discover": {"urls": URL}, "auto": "product"}))

    def read(body: bytes) -> None:
        reading = reader.read(Envelope(URL, 200, final_url=URL, content_type=CONTENT_TYPE, body=body), None)
        require(reading.failure, None, "a page's failure")

    return read


def _peer(syntaxes: list[str]) -> Callable[[bytes], None]:
    import extruct
    from scrapy.http import HtmlResponse

    def read(body: bytes) -> None:
        response = HtmlResponse(URL, body=body, headers={"Content-Type": CONTENT_TYPE})
        for selector in ("h1 ::text", ".price ::text", ".sku ::text"):
            response.css(selector).get()
        extruct.extract(response.text, base_url=URL, syntaxes=syntaxes, errors="ignore")

    return read


def _cpu() -> float:
    """Ours reads pages in a child process."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def run() -> Iterator[Figure]:
    if not (folder := os.environ.get("PAGES")):
        yield Figure("auto: product", "skipped: PAGES names no folder of saved product pages")
        return
    files = sorted(path for path in Path(folder).iterdir() if path.name.endswith((".html", ".html.gz")))
    pages = [
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in files
    ]
    require(bool(pages), True, f"{folder} holds .html or .html.gz files")
    readers = _ours(), _peer(["json-ld", "microdata", "opengraph"])
    costs: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for read, rounds in zip(readers, costs, strict=True):
            started = _cpu()
            for body in pages:
                read(body)
            rounds.append((_cpu() - started) / len(pages) * 1000)
    ours, peer = map(statistics.median, costs)
    yield Figure(f"Scrapy with extruct, {len(pages)} pages", f"{peer:.1f} ms a page")
    yield Figure(
        "auto: product", f"{ours:.1f} ms a page, {ours / peer:.2f} of the peer's", "at most 1", ours <= peer
    )
