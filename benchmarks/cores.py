"""The cores that the command keeps busy with `workers: 2`. It needs two that nothing else is using."""

from collections.abc import Iterator

from benchmarks.harness import (
    Figure,
    fast_site,
    measure,
    metered_fetch,
    records_in,
    require,
    scratch,
    write_job,
)
from benchmarks.throughput import COUNT, job_settings
from benchmarks.workloads import WORKLOADS

LEAST = 1.6


def run() -> Iterator[Figure]:
    count = 2 * COUNT
    with fast_site() as shop, scratch() as folder:
        job = write_job(folder, shop, **job_settings(shop, WORKLOADS["mixed"], count), fetch={"workers": 2})
        for command in ("run", "reparse"):
            usage = measure(metered_fetch(command, job), folder)
            require(len(records_in(folder)), count, "Records")
            cores = usage.cpu / usage.seconds
            value = f"{cores:.2f} cores for {usage.seconds:.0f} s"
            yield Figure(f"`{command}`, {count:,} pages", value, str(LEAST), cores >= LEAST)
