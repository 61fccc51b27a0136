"""Times the pages of a job's data, with few records, with a million, and with a year of runs."""

from __future__ import annotations

import json
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any

from benchmarks.harness import Figure, Site, require, scratch, write_job
from benchmarks.pages import Admin
from metered_fetch.actions.run import Pipeline
from metered_fetch.job.account import Account
from metered_fetch.job.loader import load_job
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import now
from metered_fetch.sandbox import Sandbox
from metered_fetch.store.files.folder import Folder
from metered_fetch.web.pages import respond
from metered_fetch.web.visit import Visit

SIZES = ((1000, 2), (1_000_000, 2), (1000, 365))
ITEMS = 5000
PAGES = {
    "records": ("records", {}),
    "search": ("records", {"q": "number 77"}),
    "sort": ("records", {"sort": "price"}),
    "columns": ("columns", {}),
    "changes": ("runs/{last}/changes", {}),
    "history": ("record", {"key.sku": "SKU-000000100"}),
    "CSV": ("records.csv", {}),
    "Parquet": ("records.parquet", {}),
}


def run() -> Iterator[Figure]:
    for records, runs in SIZES:
        with scratch() as folder:
            _apart(fill, folder, records, runs)
            for name in PAGES:
                yield Figure(f"{name}, {records:,} records, {runs} runs", _apart(time_page, folder, name))


def _apart(action: Callable[..., Any], *arguments: Any) -> Any:
    """Each in a process of its own, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(action, *arguments).result()


def _deployment(folder: Path) -> Deployment:
    return Deployment(
        f"sqlite:///{folder}/state.db", str(folder), lambda _: Account(), lambda url, _: Folder.local(url)
    )


def fill(folder: Path, records: int, runs: int) -> None:
    """One record in a hundred has a new price in every run."""
    deployment, start = _deployment(folder), now()

    def items(first: int, day: int) -> str:
        return json.dumps(
            [
                {"sku": f"SKU-{n:09}", "name": f"Product number {n}", "price": n % 997 + day * (n % 100 == 0)}
                for n in range(first, min(first + ITEMS, records))
            ]
        )

    fields = {"sku": {"json": "sku"}, "name": {"json": "name"}, "price": {"json": "price", "type": "decimal"}}
    with Sandbox() as box:
        for day in range(runs):
            urls = [
                box.route(f"/list/{first}", lambda hit, first=first, day=day: items(first, day))
                for first in range(0, records, ITEMS)
            ]
            settings = {"discover": {"urls": urls}, "items": {"json": "@"}, "fields": fields, "key": "sku"}
            job = load_job(write_job(folder, Site(box.site_url), fetch={"concurrency": 2}, **settings))
            summary = Pipeline(deployment.run(job, start + timedelta(days=day)), deployment).run_all()
            require(summary.records, records, "Records")


def time_page(folder: Path, name: str) -> str:
    deployment, (path, fields) = _deployment(folder), PAGES[name]
    path = path.format(last=max((folder / "shop/runs").iterdir()).name)
    respond(Visit(Admin(), "GET", "nothing", ""), deployment, "secret")
    started, before = time.process_time(), _peak_mb()
    answer = respond(Visit(Admin(), "GET", f"jobs/shop/{path}", "", fields), deployment, "secret")
    require(answer.status, 200, f"The status of {name}")
    size = len(answer.body) if isinstance(answer.body, str) else sum(map(len, answer.body))
    return f"{time.process_time() - started:.2f} s of CPU, {_peak_mb() - before:.0f} MB more, for {size // 1000:,} kB"


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
