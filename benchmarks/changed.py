"""A run of `select: changed` on a large site of which 1% has changed. URLS lists the sizes to take."""

import json
import multiprocessing
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import (
    PEERS,
    Figure,
    Site,
    Usage,
    fast_site,
    measure,
    metered_fetch,
    records_in,
    require,
    scratch,
    write_job,
)
from benchmarks.throughput import ROUNDS
from metered_fetch.policy.keys import fingerprint
from metered_fetch.runs.view.timeline import VIEW_FILE
from metered_fetch.store.files.folder import BATCH_ROWS
from metered_fetch.store.files.layout import CHANGES, RECORDS
from metered_fetch.store.files.tables import ENTRIES_FILE, HISTORY_FILE

MOST_MB = 700


def _sizes(usual: str) -> list[int]:
    return list(map(int, os.environ.get("URLS", usual).split()))


def _job(folder: Path, shop: Site, urls: int, **extract: object) -> Path:
    return write_job(
        folder,
        shop,
        discover={"sitemaps": [f"{shop.url}/sitemap/small/{urls}"]},
        extract={"select": "changed", **extract},
        fields={"name": {"css": "h1"}},
        budget={"per_run": 2 * urls},
    )


def _fill_history(folder: Path) -> None:
    """Give every listed URL rows like those of the few that were fetched, as fetching millions takes hours."""
    entries = pq.read_table(next(folder.rglob(ENTRIES_FILE)))
    orders = [[fingerprint(url.encode()) for url in part.to_pylist()] for part in entries["url"].chunks]
    entries = entries.append_column("order", pa.chunked_array(orders, pa.int64())).sort_by("order")
    order, row = entries["order"], pa.array(range(len(entries)))
    listed = {name: entries[name] for name in entries.column_names}
    _fill(next(folder.rglob(f"history/{HISTORY_FILE}")), pa.table(listed | {"content": order}))
    _fill(next(folder.rglob(f"records/*/{RECORDS}")), entries.select(["url"]))
    _fill(next(folder.rglob(VIEW_FILE)), pa.table({"id": order, "page": order, "digest": order, "row": row}))


def _fill(path: Path, own: pa.Table) -> None:
    """Rewrite a file with these columns. Its others repeat what they have."""
    fetched = pq.read_table(path)
    with pq.ParquetWriter(path, fetched.schema, compression="zstd") as writer:
        for part in own.to_batches(4 * BATCH_ROWS):
            alike = fetched.take(pa.array([row % len(fetched) for row in range(len(part))]))
            columns = [(part if name in own.column_names else alike)[name] for name in alike.column_names]
            writer.write_table(pa.table(columns, schema=alike.schema))


def prepare(folder: Path, shop: Site, urls: int) -> Path:
    measure(metered_fetch("run", _job(folder, shop, urls, limit=200)), folder)
    # Apart, as a command's peak memory starts from that of the process that started it.
    filler = multiprocessing.get_context("spawn").Process(target=_fill_history, args=(folder,))
    filler.start()
    filler.join()
    require(filler.exitcode, 0, "The exit code of filling the history")
    return _job(folder, shop, urls)


def _ours(folder: Path, job: Path, urls: int) -> tuple[Usage, dict[str, str]]:
    usage = measure(metered_fetch("run", job), folder)
    names = {row["url"]: row["name"] for row in records_in(folder)}
    require(len(names), urls // 100, "Records")
    require(
        set(pq.read_table(max(folder.rglob(CHANGES)))["change"].to_pylist()), {"changed"}, "Kinds of change"
    )
    require(
        pq.read_metadata(next(folder.rglob(f"history/{HISTORY_FILE}"))).num_rows, urls, "URLs in the history"
    )
    return usage, names


def run() -> Iterator[Figure]:
    for urls in _sizes("100000 1000000"):
        with fast_site() as shop, scratch() as folder:
            job = prepare(folder, shop, urls)
            peer = [sys.executable, str(PEERS / "scrapy_changed.py"), f"{shop.url}/sitemap/small/{urls}"]
            measure([*peer, "--only-note"], folder)
            days = []
            for _ in range(ROUNDS):
                shop.post("next-day")
                (ours, names), theirs = _ours(folder, job, urls), measure(peer, folder)
                items = map(json.loads, (folder / "items.jsonl").read_text().splitlines())
                require({item["url"]: item["name"] for item in items} == names, True, "Values alike")
                days.append((theirs.cpu / ours.cpu, ours.cpu, ours.peak_mb, theirs.peak_mb))
        ratio, cpu, our_mb, their_mb = map(median, zip(*days, strict=True))
        value = f"{ratio:.2f}x Scrapy; {cpu:.1f} s of CPU; {our_mb:.0f} MB to its {their_mb:.0f}"
        yield Figure(f"1% of {urls:,} URLs", value, "3x", ratio >= 3)


def at_scale() -> Iterator[Figure]:
    first: dict[str, float] = {}
    for urls in _sizes("1000000 10000000"):
        with fast_site() as shop, scratch() as folder:
            planning = measure(metered_fetch("plan", _job(folder, shop, urls), "--json"), folder)
            require(json.loads(planning.output.read_text())["planned"], urls, "URLs planned")
            job = prepare(folder, shop, urls)
            shop.post("next-day")
            running = _ours(folder, job, urls)[0]
        for name, usage in (("`plan`, all new", planning), ("`run`, 1% changed", running)):
            growth = usage.cpu / urls / first.setdefault(name, usage.cpu / urls)
            value = f"{usage.peak_mb:.0f} MB; {usage.cpu:.0f} s of CPU, {growth:.2f}x the first size's for each URL"
            holds = usage.peak_mb <= MOST_MB and growth <= 1.2
            yield Figure(f"{urls:,} URLs: {name}", value, f"{MOST_MB} MB, 1.2x", holds)
