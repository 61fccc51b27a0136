"""Finding a limit that a site does not announce, beside Scrapy's AutoThrottle."""

import json
import sys
from collections.abc import Iterator

from benchmarks.harness import PEERS, Figure, Site, measure, metered_fetch, scratch, site, write_job

LIMIT = 40
SETTINGS = {"pages": 2000, "rate_limit": LIMIT, "latency": 0.03, "latency_per_request": 0.01}


def _lane_log(shop: Site) -> tuple[float, float, str]:
    visits = [visit for visit in shop.get("log") if "/product/" in visit["path"]]
    served = {visit["path"] for visit in visits if visit["status"] == 200}
    share = len(served) / (visits[-1]["at"] - visits[0]["at"]) / LIMIT
    refused = sum(visit["status"] == 429 for visit in visits) / len(visits)
    lost = len({visit["path"] for visit in visits} - served)
    return share, refused, f"{share:.0%} of the limit, {refused:.1%} 429s, {lost} pages lost"


def run() -> Iterator[Figure]:
    with site(**SETTINGS) as shop, scratch() as folder:
        measure(
            metered_fetch("run", write_job(folder, shop, fetch={"rate": "100/s", "concurrency": 16})), folder
        )
        share, refused, text = _lane_log(shop)
    yield Figure("metered-fetch, rate 100/s", text, "80%, under 2%", share >= 0.8 and refused < 0.02)
    for concurrency in (1, 4):
        throttle = {
            "AUTOTHROTTLE_ENABLED": True,
            "AUTOTHROTTLE_TARGET_CONCURRENCY": concurrency,
            "DOWNLOAD_DELAY": 0.01,
        }
        with site(**SETTINGS) as shop, scratch() as folder:
            measure(
                [sys.executable, str(PEERS / "scrapy_sitemap.py"), shop.url, json.dumps(throttle)], folder
            )
            yield Figure(f"Scrapy AutoThrottle, target concurrency {concurrency}", _lane_log(shop)[2])
