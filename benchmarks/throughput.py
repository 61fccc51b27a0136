"""Pages per CPU second, beside Scrapy and Crawlee."""

import sys
from collections.abc import Iterator
from statistics import median

import pyarrow.parquet as pq

from benchmarks.harness import (
    PEERS,
    Figure,
    Site,
    count_lines,
    measure,
    metered_fetch,
    require,
    scratch,
    site,
    write_job,
)

PAGES = 10_000
FIELDS = {"name": {"css": "h1"}, "price": {"css": ".price"}, "stock": {"css": ".stock"}}


def _our_cpu(shop: Site, fields: dict[str, dict[str, str]]) -> float:
    with scratch() as folder:
        cpu = measure(metered_fetch("run", write_job(folder, shop, fields=fields)), folder).cpu
        records = pq.read_table(next(folder.rglob("records/*/records.parquet")), columns=list(fields))
        require(records.drop_null().num_rows, PAGES, "Full records")
        return cpu


def _peer_cpu(shop: Site, script: str, *arguments: str) -> float:
    with scratch() as folder:
        cpu = measure([sys.executable, str(PEERS / script), shop.url, *arguments], folder).cpu
        require(count_lines(folder / "items.jsonl"), PAGES, f"The items of {script}")
        return cpu


def run() -> Iterator[Figure]:
    with site(pages=PAGES, page_bytes=47_000, keep_log=False) as shop:
        # In turns, so that a change in the machine's load falls on all alike.
        rounds = [
            (
                _our_cpu(shop, FIELDS),
                _our_cpu(shop, FIELDS | {"stock": {"css": "aside:last-of-type h3"}}),
                _peer_cpu(shop, "scrapy_sitemap.py", "{}"),
                _peer_cpu(shop, "crawlee_sitemap.py"),
            )
            for _ in range(3)
        ]
    ours, whole, scrapy, crawlee = map(median, zip(*rounds, strict=True))

    def speed(cpu: float) -> str:
        return f"{PAGES / cpu:,.0f} pages per CPU second, {scrapy / cpu:.1f}x Scrapy"

    yield Figure("metered-fetch", speed(ours), "4x", scrapy >= 4 * ours)
    yield Figure("metered-fetch, a field at the page's end", speed(whole))
    yield Figure("Scrapy", speed(scrapy))
    yield Figure("Crawlee", speed(crawlee))
