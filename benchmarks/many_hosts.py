"""1,000 hosts, each at one request a second, judged by the server's log."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.harness import Figure, fast_site, measure, metered_fetch, require, scratch, write_job
from tests.support.postgres import Postgres

HOSTS = 1000
PAGES = 20
# A host starts at 60% of its rate, and has climbed to it after this many requests.
CLIMB = 5
WINDOW = 5


def _run(name: str, settings: dict[str, str]) -> Iterator[Figure]:
    with fast_site(hosts=HOSTS) as shop, scratch() as folder:
        ports = shop.get("ports")[1:]
        urls = (
            f"http://127.0.0.1:{port}/small/{port * PAGES + page}\n"
            for port in ports
            for page in range(PAGES)
        )
        (folder / "urls.txt").write_text("".join(urls))
        job = write_job(
            folder, shop, discover={"file": "urls.txt"}, fetch={"rate": "1/s", "concurrency": 200}
        )
        usage = measure(metered_fetch("run", job), folder, settings)
        visits = defaultdict(list)
        for port, at in shop.get("visits"):
            visits[port].append(at)
    require(sum(map(len, visits.values())), HOSTS * (PAGES + 1), "Requests, with those for robots.txt")
    # From when the last host has climbed until the first has ended, so that all 1,000 are at work.
    start, end = max(times[CLIMB] for times in visits.values()), min(times[-1] for times in visits.values())
    require(end - start > WINDOW, True, "All hosts at work together")
    share = sum(start <= at < end for times in visits.values() for at in times) / (end - start) / HOSTS
    closest = min(later - at for times in visits.values() for at, later in itertools.pairwise(times))
    busiest = min(
        later - at for times in visits.values() for at, later in zip(times, times[WINDOW:], strict=False)
    )
    cost = f"{usage.cpu / HOSTS / PAGES * 1000:.2f} ms of CPU a page"
    yield Figure(f"{name}: share of the rate used", f"{share:.1%}; {cost}", "95%", share >= 0.95)
    value = f"{WINDOW / busiest:.3f} a second; no two closer than {closest:.3f} s"
    yield Figure(
        f"{name}: the busiest host, over {WINDOW} requests", value, "1, within 1%", busiest >= 0.99 * WINDOW
    )


def run() -> Iterator[Figure]:
    yield from _run("SQLite", {})
    with Postgres() as postgres:
        yield from _run("PostgreSQL", {"AIRFLOW__METERED_FETCH__STATE_URL": postgres.database("state")})
