"""Memory and time as a job grows tenfold."""

from collections.abc import Iterator

import pyarrow.parquet as pq

from benchmarks.harness import (
    Figure,
    Usage,
    count_lines,
    measure,
    metered_fetch,
    require,
    scratch,
    site,
    write_job,
)


def _plan(urls: int) -> Usage:
    with site(pages=urls, keep_log=False) as shop, scratch() as folder:
        usage = measure(metered_fetch("plan", write_job(folder, shop), "--urls"), folder)
        require(count_lines(usage.output), urls, "URLs listed")
        return usage


def _run(pages: int) -> Usage:
    with site(pages=pages, page_bytes=1000, keep_log=False) as shop, scratch() as folder:
        usage = measure(metered_fetch("run", write_job(folder, shop, fields={"name": {"css": "h1"}})), folder)
        require(pq.read_metadata(next(folder.rglob("records/*/records.parquet"))).num_rows, pages, "Records")
        return usage


def plan() -> Iterator[Figure]:
    small, large = _plan(100_000), _plan(1_000_000)
    yield Figure(
        "1,000,000 URLs, peak memory", f"{large.peak_mb:.0f} MB", "under 500 MB", large.peak_mb < 500
    )
    value = f"{large.cpu:.1f} s, {large.cpu / small.cpu:.1f}x that of 100,000"
    yield Figure("1,000,000 URLs, CPU", value, "at most 12x", large.cpu <= 12 * small.cpu)


def run() -> Iterator[Figure]:
    small, large = _run(50_000), _run(500_000)
    yield Figure(
        "500,000 pages, peak memory over all stages", f"{large.peak_mb:.0f} MB", "500 MB", large.peak_mb < 500
    )
    ratio = large.seconds / (10 * small.seconds)
    value = f"{large.seconds / 500:.2f} ms, {ratio:.2f}x that of 50,000"
    yield Figure("500,000 pages, time per page", value, "at most 1.2x", ratio <= 1.2)
