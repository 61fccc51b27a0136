"""Whatever is worked out for a whole column equals what is worked out for each of its values."""

import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from metered_fetch.policy.urls import normalise
from metered_fetch.sources.entry import Entry
from metered_fetch.sources.robots import Robots
from metered_fetch.sources.sitemap import read_sitemap

ORIGINS = [
    "https://shop.example", "http://127.0.0.1:8000", "https://shop.example:443", "https://SHOP.example",
    "http://127.1", "https://me@shop.example", "https://xn--a.example", "ftp://shop.example", "", " ", "null",
]  # fmt: skip
PIECES = [
    *"///ab.?=*$'^|\\#\xe9 \n",
    "..",
    "%2e",
    "%2F",
    "%41",
    "%",
    "&amp;",
    "&amp;amp;",
    "&#97;",
    "https://",
]
DATES = [
    "2025-03-01T10:20:30Z", "2025-03-01T10:20:30.123+05:30", "2025-03-01T00:00:00-00:30", "2025-03-01",
    "2025-03-01T10:20:30&#43;01:00", " 2025-03-01T10:20:30Z", "Sat, 01 Mar 2025 10:20:30 GMT", "soon", "",
]  # fmt: skip
NO_DATES = ["2025-02-30T10:20:30Z", "2025-03-01T24:00:00Z", "2025-03-01T25:00:00Z", "2025-03-01T23:59:60Z"]


def path(draw):
    return "/" + "".join(draw.choices(PIECES, k=draw.randint(0, 4)))


def read(*entries):
    return list(
        read_sitemap(f"<urlset>{''.join(entries)}</urlset>".encode(), "https://shop.example/maps/a.xml")
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_long_sitemap_gives_what_its_entries_give_one_by_one(seed):
    draw = random.Random(seed)
    origins, dates = ORIGINS[: 1 + seed], DATES + NO_DATES[seed : seed + 1]
    entries = [
        f"<url><loc>{draw.choice(origins)}{path(draw) * bool(draw.randrange(9))}</loc>"
        f"<lastmod>{draw.choice(dates)}</lastmod></url>"
        for _ in range(300)
    ]
    apart = [item for entry in entries for item in read(entry)]
    assert read(*entries) == sorted(apart, key=lambda item: not isinstance(item, Entry))


def test_every_disallowed_url_is_among_those_that_may_be():
    draw, disallowed = random.Random(0), 0
    for _ in range(150):
        rules = "".join(f"{draw.choice(['Allow', 'Disallow'])}: {path(draw)}\n" for _ in range(3))
        robots = Robots.from_text(f"User-agent: *\n{rules}", "https://shop.example/robots.txt", "us")
        urls = [normalise(f"https://shop.example{path(draw)}") for _ in range(60)]
        turned_down = pa.array([url for url in urls if not robots.allows(url)], pa.string())
        disallowed += len(turned_down)
        assert pc.match_substring_regex(turned_down, robots.may_disallow).false_count == 0, rules
    assert disallowed > 1000
