"""One host's pace, shared by four processes through PostgreSQL, measured at the server."""

import bisect
import subprocess
from collections.abc import Iterator

from benchmarks.harness import Figure, environment, metered_fetch, require, scratch, site, write_job
from tests.support.postgres import Postgres

RATE = 500
WINDOW = 5


def run() -> Iterator[Figure]:
    with Postgres() as postgres, site(pages=5000, page_bytes=1000) as shop, scratch() as folder:
        env = environment(folder, {"AIRFLOW__METERED_FETCH__STATE_URL": postgres.database("state")})
        jobs = [write_job(folder, shop, f"job{number}", fetch={"rate": f"{RATE}/s"}) for number in range(4)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes = [subprocess.Popen(metered_fetch("run", job), env=env, **quiet) for job in jobs]
        require([process.wait() for process in processes], [0] * 4, "Exit codes")
        times = sorted(visit["at"] for visit in shop.get("log"))
    # The middle, where all four are past their climb and none has begun to parse.
    steady = times[len(times) // 5 : -len(times) // 4]
    rate = len(steady) / (steady[-1] - steady[0])
    peak = max(bisect.bisect_left(times, at + WINDOW) - number for number, at in enumerate(times)) / WINDOW
    value = f"{rate:.0f} requests a second, {peak:.0f} in the busiest {WINDOW} s"
    yield Figure(f"rate: {RATE}/s", value, f"{RATE}, within 2%", rate >= 0.98 * RATE and peak <= 1.02 * RATE)
