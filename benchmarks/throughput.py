"""Pages per CPU second, beside Scrapy and Crawlee."""

import sys
from collections.abc import Iterator
from statistics import median

import pyarrow.parquet as pq

from benchmarks.harness import (
    PEERS,
    Figure,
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


def run() -> Iterator[Figure]:
    with site(pages=PAGES, page_bytes=47_000, keep_log=False) as shop:
        ours = []
        for _ in range(3):
            with scratch() as folder:
                ours.append(measure(metered_fetch("run", write_job(folder, shop, fields=FIELDS)), folder).cpu)
                records = pq.read_table(next(folder.rglob("records/*/records.parquet")), columns=list(FIELDS))
                require(records.drop_null().num_rows, PAGES, "Full records")
        yield Figure("metered-fetch", f"{PAGES / median(ours):,.0f} pages per CPU second")
        for name, arguments in (("Scrapy", ["{}"]), ("Crawlee", [])):
            with scratch() as folder:
                script = PEERS / f"{name.lower()}_sitemap.py"
                cpu = measure([sys.executable, str(script), shop.url, *arguments], folder).cpu
                require(count_lines(folder / "items.jsonl"), PAGES, f"{name}'s items")
            value = f"{PAGES / cpu:,.0f} pages per CPU second; ours is {cpu / median(ours):.1f}x"
            yield (
                Figure(name, value, "4x", cpu >= 4 * median(ours))
                if name == "Scrapy"
                else Figure(name, value)
            )
