"""Publishing a million records with a key, of which 1% have changed."""

import json
import sys
from collections.abc import Iterator

from benchmarks.harness import Figure, Site, measure, metered_fetch, require, scratch, write_job
from metered_fetch.sandbox import Sandbox

LISTS, ITEMS = 200, 5000
_PUBLISH = """
import sys
from metered_fetch.actions.run import Pipeline
from metered_fetch.airflow.deployment import current_deployment
from metered_fetch.job.loader import load_job
from metered_fetch.store.files.layout import moment_of

job, deployment = load_job(sys.argv[1]), current_deployment()
run = deployment.run(job, moment_of(deployment.files(job).run_stamps()[-1]))
print(Pipeline(run, deployment).publish().changes["changed"])
"""


def _list(number: int, rise: int) -> str:
    ids = range(number * ITEMS, (number + 1) * ITEMS)
    return json.dumps(
        [
            {"sku": f"SKU-{n:09}", "name": f"Product number {n}", "price": n % 997 + rise * (n % 100 == 0)}
            for n in ids
        ]
    )


def run() -> Iterator[Figure]:
    with Sandbox() as box, scratch() as folder:
        fields = {
            "sku": {"json": "sku"},
            "name": {"json": "name"},
            "price": {"json": "price", "type": "decimal"},
        }
        for rise in (0, 1):
            urls = [
                box.route(f"/api/v2/catalogue/lists/{n}", lambda hit, n=n, rise=rise: _list(n, rise))
                for n in range(LISTS)
            ]
            job = write_job(
                folder,
                Site(box.site_url),
                discover={"urls": urls},
                fetch={"concurrency": 2},
                items={"json": "@"},
                fields=fields,
                key="sku",
            )
            measure(metered_fetch("run", job), folder)
        usage = measure([sys.executable, "-c", _PUBLISH, str(job)], folder)
        require(int(usage.output.read_text().split()[-1]), LISTS * ITEMS // 100, "Changed records")
    value = f"{usage.cpu:.1f} s of CPU, {usage.peak_mb:.0f} MB"
    yield Figure("Publishing 1,000,000 records, 1% changed", value, "500 MB", usage.peak_mb < 500)
