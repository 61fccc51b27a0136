"""The sample sites, through the readers alone."""

import gzip
import json
from datetime import datetime
from pathlib import Path

import pytest

from metered_fetch.errors import DiscoveryError
from metered_fetch.policy.urls import normalise
from metered_fetch.sources.robots import Robots
from metered_fetch.sources.sitemap import Child, read_sitemap

ORIGIN = "https://shop.example"
# Redirect loops are no business of a reader.
CASES = [
    p
    for p in sorted(Path(__file__).with_name("sitemap_cases").glob("*.json"))
    if "redirect-loop" not in p.name
]


def get(routes, url):
    route = routes.get(url.removeprefix(ORIGIN), {"text": "", "headers": {}})
    if "Location" in route["headers"]:
        return get(routes, normalise(route["headers"]["Location"], url))
    body = route["text"].encode(route.get("encoding", "utf-8"))
    for _ in range(route.get("gzip", 0)):
        body = gzip.compress(body)
    return body[: len(body) - route.get("truncate", 0)], url, route["headers"].get("Content-Type")


def discover(case):
    body, url, _ = get(case["routes"], f"{ORIGIN}/robots.txt")
    robots = Robots.parse(body, url, "metered-fetch")
    queue = [ORIGIN + case["start"]] if case["start"] != "/" else robots.sitemaps or [f"{ORIGIN}/sitemap.xml"]
    found = {}
    for sitemap in queue:
        body, url, content_type = get(case["routes"], sitemap)
        try:
            items = list(read_sitemap(body, url, content_type=content_type))
        except DiscoveryError:
            return {"error": sitemap.removeprefix(ORIGIN)}, {}
        queue += [item.url for item in items if isinstance(item, Child) and item.url not in queue]
        found |= {item.url: item.lastmod for item in items if not isinstance(item, Child)}
    return {"urls": sorted(filter(robots.allows, found))}, found


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_sample_site(path):
    case = json.loads(path.read_text(encoding="utf-8").replace("{origin}", ORIGIN))
    case["expect"].get("urls", []).sort()
    result, lastmods = discover(case)
    assert result == case["expect"]
    for url, instant in case.get("lastmod", {}).items():
        assert lastmods[url] == (instant and datetime.fromisoformat(instant.replace("Z", "+00:00")))
