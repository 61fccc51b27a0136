"""CPU for the same work, beside Scrapy, Scrapy with frostwork, and dlt.

PAGES names a folder of saved pages to use in place of the made-up ones, ROWS the workloads to run, COUNT the replies
in each, and ROUNDS the runs to take the median of.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator
from decimal import Decimal
from statistics import geometric_mean, median
from typing import Any

import pyarrow.parquet as pq

from benchmarks.harness import (
    PEERS,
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
from benchmarks.workloads import JSON_ITEM, WORKLOADS, Fields, Workload

SAVED_PAGES = os.environ.get("PAGES")
COUNT = int(os.environ.get("COUNT", 3000))
ROUNDS = int(os.environ.get("ROUNDS", 3))
# On real pages the sides differ a little by design: we skip an empty match and the text of scripts, and read more JSON-LD.
SAME_ON_SAVED_PAGES = 0.9

Values = dict[tuple[str, str], Any]


def _values(rows: Iterable[dict[str, Any]], fields: Fields, key: str) -> Values:
    def plain(value: object, spec: dict[str, Any]) -> object:
        if value is None or value == "":
            return None
        return Decimal(str(value)) if spec.get("type") == "decimal" else "".join(str(value).split())

    return {(row[key], name): plain(row.get(name), spec) for row in rows for name, spec in fields.items()}


def _share_alike(ours: Values, theirs: Values) -> float:
    """Return the share of the peer's values that we have too."""
    require(len(ours), len(theirs), "Our cells")
    found = [cell for cell, value in theirs.items() if value is not None]
    return sum(ours.get(cell) == theirs[cell] for cell in found) / len(found)


def job_settings(shop: Site, workload: Workload, count: int) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "discover": {"sitemaps": [f"{shop.url}/sitemap/{workload.kind}/{count}"]},
        "fields": workload.fields,
    }
    if workload.items:
        settings["items"] = workload.items
    if workload.not_contains:
        settings["expect"] = {"not_contains": workload.not_contains}
    return settings | ({"connection": "api"} if workload.through_api else {})


def connection(shop: Site) -> dict[str, str]:
    api = {
        "conn_type": "metered_fetch",
        "host": shop.url,
        "password": "bench",
        "extra": {"vendor": "roamingproxy"},
    }
    return {"AIRFLOW_CONN_API": json.dumps(api)}


def _ours(shop: Site, settings: dict[str, Any], *, is_rerun: bool = False) -> tuple[float, Values]:
    with scratch() as folder:
        command = metered_fetch("run", write_job(folder, shop, **settings))
        if is_rerun:
            measure(command, folder)
            shop.post("next-day")
        cpu = measure(command, folder, connection(shop)).cpu
        return cpu, _values(records_in(folder), settings["fields"], "sku" if "items" in settings else "url")


def _scrapy(engine: str, sitemap: str, workload: Workload) -> tuple[float, Values]:
    with scratch() as folder:
        command = [
            sys.executable,
            str(PEERS / "scrapy_fields.py"),
            engine,
            sitemap,
            json.dumps(workload._asdict()),
        ]
        cpu = measure(command, folder).cpu
        with (folder / "items.jsonl").open() as lines:
            return cpu, _values(map(json.loads, lines), workload.fields, "sku" if workload.items else "url")


def _compare(shop: Site, workload: Workload) -> tuple[float, Figure]:
    count = COUNT * 5 if workload.kind == "small" else COUNT // 2 if workload.items else COUNT
    settings = job_settings(shop, workload, count)
    engines = ["parsel"] if workload.kind == "items" else ["parsel", "frostwork"]
    is_saved = bool(SAVED_PAGES) and workload.kind in ("page", "zipped")
    rounds, alike = [], 1.0
    # In turns, so that a change in the machine's load falls on all alike.
    for _ in range(ROUNDS):
        cpu, ours = _ours(shop, settings, is_rerun=workload.is_rerun)
        require(len(ours), count * (ITEMS if workload.items else 1) * len(workload.fields), "Our cells")
        peers = [_scrapy(engine, settings["discover"]["sitemaps"][0], workload) for engine in engines]
        alike = min(alike, *(_share_alike(ours, theirs) for _, theirs in peers))
        require(alike >= SAME_ON_SAVED_PAGES, True, f"{alike:.1%} of values alike is enough")
        require(is_saved or all(ours == theirs for _, theirs in peers), True, "All values alike")
        rounds.append([cpu, *(their_cpu / cpu for their_cpu, _ in peers)])
    cpu, ratio, *others = map(median, zip(*rounds, strict=True))
    value = f"{ratio:.2f}x Scrapy{''.join(f', {each:.1f}x with frostwork' for each in others)}"
    value += f"; {count / cpu:,.0f} replies a CPU second; {alike:.0%} of values alike"
    return ratio, Figure(workload.title, value, f"{workload.least}x", ratio >= workload.least)


def run() -> Iterator[Figure]:
    ratios = []
    with fast_site(pages=SAVED_PAGES) as shop:
        for name in os.environ.get("ROWS", "").split() or WORKLOADS:
            ratio, figure = _compare(shop, WORKLOADS[name])
            ratios += [ratio] * (WORKLOADS[name].kind == "page" and not WORKLOADS[name].is_rerun)
            yield figure
    if len(ratios) > 1:
        mean = geometric_mean(ratios)
        yield Figure(
            f"Product pages, geometric mean of {len(ratios)}", f"{mean:.2f}x Scrapy", "2.5x", mean >= 2.5
        )


def paginated() -> Iterator[Figure]:
    count, rounds = COUNT // 2, []
    with fast_site() as shop:
        url = f"{shop.url}/feed/{count}"
        paginate = {"cursor": {"json": "next"}, "max_pages": count + 1}
        step = {"url": url, "params": {"after": "{{ cursor }}"}, "paginate": paginate}
        for _ in range(ROUNDS):
            cpu, ours = _ours(
                shop, {"discover": {"steps": [step]}, "items": {"json": "products"}, "fields": JSON_ITEM}
            )
            require(len(ours), count * ITEMS * len(JSON_ITEM), "Our cells")
            with scratch() as folder:
                quiet = {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(folder)}
                their_cpu = measure([sys.executable, str(PEERS / "dlt_feed.py"), url], folder, quiet).cpu
                rows = pq.read_table(next(folder.glob("loaded/*/products"))).to_pylist()
            require(ours == _values(rows, JSON_ITEM, "sku"), True, "All values alike")
            rounds.append((cpu, their_cpu / cpu))
    cpu, ratio = map(median, zip(*rounds, strict=True))
    value = f"{ratio:.1f}x dlt; {count * ITEMS / cpu:,.0f} records a CPU second"
    yield Figure(f"A cursor through {count:,} replies of {ITEMS} items", value, "2x", ratio >= 2)
