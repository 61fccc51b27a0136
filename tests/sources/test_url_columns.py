"""Whatever is worked out for a whole column equals what is worked out for each of its values."""

import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from metered_fetch.policy.urls import normalise, origin_of
from metered_fetch.sources.dates import read_date, read_dates
from metered_fetch.sources.entry import Entry
from metered_fetch.sources.robots import Robots
from metered_fetch.sources.sitemap import read_sitemap
from metered_fetch.sources.url_columns import origins_of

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
    "%c3%a9",
    "%20",
    "%",
    "&amp;",
    "&amp;amp;",
    "&#97;",
    ";",
    "https://",
]
DATES = [
    "2025-03-01T10:20:30Z", "2025-03-01T10:20:30.123+05:30", "2025-03-01T00:00:00-00:30", "2025-03-01",
    "2025-03-01T10:20:30&#43;01:00", " 2025-03-01T10:20:30Z", "Sat, 01 Mar 2025 10:20:30 GMT", "soon", "",
]  # fmt: skip
NO_DATES = ["2025-02-30T10:20:30Z", "2025-03-01T24:00:00Z", "2025-03-01T25:00:00Z", "2025-03-01T23:59:60Z"]


def path(draw):
    return "/" + "".join(draw.choices(PIECES, k=draw.randint(0, 4)))


def read(*entries, root="urlset"):
    return list(
        read_sitemap(f"<{root}>{''.join(entries)}</{root}>".encode(), "https://shop.example/maps/a.xml")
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


CHILDREN = [
    "<_loc>{url}</_loc>", "<_loc>\n <![CDATA[{url}]]> </_loc>", "<_loc/>", "<_lastmod>{date}</_lastmod>",
    "<_lastmod> <![CDATA[{date}]]></_lastmod>", "<_lastmod>&#32;</_lastmod>", "<_priority>1</_priority>",
    "<image:image><image:loc>{url}</image:loc><image:title><![CDATA[</url>]]></image:title></image:image>",
    "<news:news><news:publication_date>{date}</news:publication_date></news:news>", "<mobile:mobile/>",
    '<xhtml:link rel="alternate" href="/de"/>', '<xhtml:link href="/de"></xhtml:link>', "<!-- <loc>/c</loc> -->",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(4))
def test_the_usual_entries_give_what_they_give_tag_by_tag(seed):
    draw, entries, prefix = random.Random(seed), [], "s:" * (seed % 2)
    for _ in range(300):
        children = [draw.choice(CHILDREN[:2]), *draw.choices(CHILDREN, k=draw.randint(0, 3))]
        draw.shuffle(children)
        inner = "\n".join(
            each.format(url=ORIGINS[0] + path(draw), date=draw.choice(DATES)) for each in children
        )
        entry = f"<_url>{inner}</_url>{draw.choice(['', ' <!-- <url><loc>/d</loc></url> -->'])}"
        entries.append(entry.replace("<_", f"<{prefix}").replace("</_", f"</{prefix}"))
    usual = read(*entries, root=f"{prefix}urlset")
    by_tag = read(*(entry.replace("url>", "url >", 1) for entry in entries))
    assert len(usual) >= 300
    assert usual == by_tag


def test_a_list_in_text_gives_what_its_lines_give_one_by_one():
    draw = random.Random(0)
    lines = [f"{draw.choice(ORIGINS[:2])}{path(draw)}".replace("\n", "") for _ in range(200)]
    for line in lines:
        alone = list(read_sitemap(line.encode(), ORIGINS[0]))
        assert alone == list(read_sitemap(f"# pages\n{line}".encode(), ORIGINS[0]))


@pytest.mark.parametrize("days", [["2024-02-29", "2099-12-31", "1970-01-01"], ["2025-02-28", "2025-02-30"]])
def test_a_column_of_dates_is_read_as_each_is(days):
    times = [
        "",
        "T23:59",
        " 00:00:59",
        "T24:00:00",
        "T10:20:30.5",
        " 10:20:30.1234567",
        "T10:20:30.999999999",
    ]
    zones = ["", "Z", "+0530", "-00:30", "+19:59", "+01", " UTC"]
    texts = [day + time + zone for day in days for time in times for zone in zones]
    assert read_dates(pa.array([*texts, None])).to_pylist() == [*map(read_date, texts), None]


def test_a_column_of_dates_has_every_day_that_there_is_and_no_other():
    texts = [f"{year}-02-{day}" for year in range(2000, 2100) for day in (28, 29, 30)]
    texts += [f"2025-{month:02}-{day:02}" for month in range(14) for day in range(33)]
    days = [instant and instant.date().isoformat() for instant in read_dates(pa.array(texts)).to_pylist()]
    assert all(day in (text, None) for text, day in zip(texts, days, strict=True))
    assert sum(map(bool, days)) == 100 + 25 + 365


def test_a_column_of_urls_has_the_origins_of_each():
    urls = [origin + tail for origin in ORIGINS for tail in ("", "/", "/a/b", "?a=/")]
    assert origins_of(pa.array(urls)).to_pylist() == list(map(origin_of, urls))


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
