"""What a run adds to the output, and its CPU, when a folder of saved pages is collected again and again."""

import gzip
import os
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Site, measure, metered_fetch, require, scratch, write_job
from metered_fetch import Dataset
from metered_fetch.sandbox import Sandbox

NONCES = 30
RUNS = ("first", "the same bytes", "new nonces", "new nonces again", "new nonces a third time")


def _with_nonces(page: bytes, edition: int) -> bytes:
    """The places are the same in every edition."""
    places, values, edited = random.Random(len(page)), random.Random(edition), bytearray(page)
    for at in sorted(places.sample(range(len(page)), NONCES), reverse=True):
        edited[at:at] = values.randbytes(values.randint(4, 8)).hex().encode()
    return bytes(edited)


def run() -> Iterator[Figure]:
    if not (given := os.environ.get("PAGES")):
        yield Figure("storage", "skipped: give PAGES=a folder of *.html.gz")
        return
    pages = [gzip.decompress(path.read_bytes()) for path in sorted(Path(given).rglob("*.html.gz"))]
    with Sandbox(keep_log=False) as box, scratch() as folder:
        box.route("/sitemap.xml", "\n".join(f"{box.site_url}/{number}" for number in range(len(pages))))
        job, before = write_job(folder, Site(box.site_url), output=str(folder / "output")), 0
        for number, name in enumerate(RUNS):
            served = [_with_nonces(page, max(number, 1)) for page in pages]
            for path, page in enumerate(served):
                box.route(f"/{path}", page)
            usage = measure(metered_fetch("run", job), folder)
            data = Dataset(folder / "output", "shop")
            records = data.records(data.runs()[number].logical_date).to_pylist()
            require(
                sorted(data.page(each).body for each in records) == sorted(served), True, "the same bytes"
            )
            size = sum(path.stat().st_size for path in (folder / "output").rglob("*") if path.is_file())
            added, before = (size - before) / len(pages), size
            target = ("6,000 bytes", added <= 6000) if number else ()
            yield Figure(name, f"{added:,.0f} bytes a page, {usage.cpu:.2f} s of CPU", *target)
