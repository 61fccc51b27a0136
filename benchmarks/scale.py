"""Memory and time as a job grows tenfold."""

from collections.abc import Iterator

import pyarrow.parquet as pq

from benchmarks.harness import (
    Figure,
    Usage,
    measure,
    metered_fetch,
    require,
    scratch,
    site,
    write_job,
)


def _run(pages: int) -> Usage:
    with site(pages=pages, page_bytes=1000, keep_log=False) as shop, scratch() as folder:
        usage = measure(metered_fetch("run", write_job(folder, shop, fields={"name": {"css": "h1"}})), folder)
        require(pq.read_metadata(next(folder.rglob("records/*/records.parquet"))).num_rows, pages, "Records")
        return usage


def run() -> Iterator[Figure]:
    small, large = _run(50_000), _run(500_000)
    yield Figure(
        "500,000 pages, peak memory over all stages", f"{large.peak_mb:.0f} MB", "500 MB", large.peak_mb < 500
    )
    ratio = large.seconds / (10 * small.seconds)
    value = f"{large.seconds / 500:.2f} ms, {ratio:.2f}x that of 50,000"
    yield Figure("500,000 pages, time per page", value, "at most 1.2x", ratio <= 1.2)
