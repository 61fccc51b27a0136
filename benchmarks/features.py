"""What each feature costs through the command, the hook and `Dataset`: at the least, and for each further reply."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import (
    Figure,
    Site,
    fast_site,
    measure,
    metered_fetch,
    records_in,
    require,
    scratch,
    write_job,
)
from benchmarks.shop_pages import ITEMS
from benchmarks.throughput import COUNT, SAVED_PAGES, job_settings
from benchmarks.workloads import CSS, WORKLOADS

FEW, MANY = 5, COUNT // 3
HOOK = """
from metered_fetch import MeteredFetchHook
hook = MeteredFetchHook(job_id="hook", fetch={{"rate": "unlimited", "concurrency": 64}})
urls = [f"{site}/small/{{number}}" for number in range({count})]
assert len({call}) == len(urls)
"""
DATASET = "from metered_fetch import Dataset; assert len(Dataset.of({job!r}).{call}) == {rows}"
PAGES = """
from metered_fetch import Dataset
data = Dataset.of({job!r})
assert all(data.page(row).body for row in sorted(data.current().to_pylist(), key=lambda row: hash(row["url"])))
"""
SQL = """
from sqlalchemy import create_engine
from metered_fetch import Dataset
assert Dataset.of({job!r}).to_sql(create_engine("sqlite://"), "records") == {rows}
"""


def _python(code: str, folder: Path) -> float:
    return measure([sys.executable, "-c", code], folder).cpu


def _run(folder: Path, job: Path, records: int) -> float:
    cpu = measure(metered_fetch("run", job), folder).cpu
    require(len(records_in(folder)), records, "Records")
    return cpu


def _costs(shop: Site, count: int) -> Iterator[tuple[str, float]]:
    pages = job_settings(shop, WORKLOADS["css"], count)
    with scratch() as folder:
        job = write_job(folder, shop, **pages)
        yield "`run`, product pages", _run(folder, job, count)
        yield "The same again, with nothing changed", _run(folder, job, count)
        yield "`Dataset.page()` of those, in no order", _python(PAGES.format(job=str(job)), folder)
    with scratch() as folder:
        job = write_job(folder, shop, discover=pages["discover"], fields={"name": {"schema": "Product.name"}})
        yield "`run`, product pages by `schema`", _run(folder, job, count)
    with scratch() as folder:
        crawl = {"start": f"{shop.url}/linked/{count}/0", "follow": [r"/linked/\d+/\d+$"]}
        job = write_job(folder, shop, discover={"crawl": crawl}, fields=CSS)
        yield "`run`, product pages by a crawl", _run(folder, job, count)
    with scratch() as folder:
        steps = [pages["discover"], {"url": "{{ row.url }}"}]
        job = write_job(folder, shop, discover={"steps": steps}, fields=CSS)
        yield "`run`, product pages by two steps", _run(folder, job, count)
    with scratch() as folder:
        job = write_job(folder, shop, discover=pages["discover"], auto="product")
        yield "`run`, product pages by `auto`", _run(folder, job, count)
    with scratch() as folder:
        job, rows = (
            write_job(folder, shop, **job_settings(shop, WORKLOADS["json-items"], count), key="sku"),
            count * ITEMS,
        )
        yield f"`run`, {ITEMS} items a reply with a key", _run(folder, job, rows)
        yield (
            "`Dataset.changes()` of those",
            _python(DATASET.format(job=str(job), call="changes()", rows=rows), folder),
        )
        yield "The same run again, which compares them", _run(folder, job, rows)
        yield (
            "`Dataset.current()` of those",
            _python(DATASET.format(job=str(job), call="current()", rows=rows), folder),
        )
        yield "`Dataset.to_sql()` of those, into SQLite", _python(SQL.format(job=str(job), rows=rows), folder)
        yield "`export` of those", measure(metered_fetch("export", job), folder).cpu
    with scratch() as folder:
        yield (
            "The hook's `fetch_many`, 1 KB pages",
            _python(HOOK.format(site=shop.url, count=count, call="hook.fetch_many(urls)"), folder),
        )
    with scratch() as folder:
        yield (
            "The hook's `fetch`, one at a time",
            _python(HOOK.format(site=shop.url, count=count, call="list(map(hook.fetch, urls))"), folder),
        )


def run() -> Iterator[Figure]:
    with fast_site(pages=SAVED_PAGES) as shop:
        for (name, few), (_, many) in zip(_costs(shop, FEW), _costs(shop, MANY), strict=True):
            yield Figure(
                name,
                f"{few:.1f} s of CPU for {FEW} replies, and {(many - few) / (MANY - FEW) * 1000:.1f} ms for each more",
            )
