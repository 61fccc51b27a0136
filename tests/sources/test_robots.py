import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.policy.urls import normalise
from metered_fetch.sources.robots import MAX_ROBOTS_CHARACTERS, Robots

SITE = "https://shop.example"
ALL = "User-agent: *\n"


def parse(body):
    return Robots.parse(
        body.encode() if isinstance(body, str) else body, f"{SITE}/robots.txt", "metered-fetch"
    )


@pytest.mark.parametrize(
    ("body", "refused", "allowed"),
    [
        (ALL + "Disallow: /", "/", "/robots.txt"),
        (ALL + "Disallow: /\nAllow: /d/index.html", "/d/", "/d/index.html"),
        (ALL + "Allow: /a?\nDisallow: /*bc", "/a?bc", "/a?b"),
        (ALL + "Disallow: /a\nAllow: /a\nDisallow: /B", "/B", "/a"),
        (ALL + "Disallow: /\u30c4", "/%e3%83%84", "/x"),
        (ALL + "Disallow: /%62az", "/b%61z", "/Baz"),
        (ALL + "Disallow: /a%2fb", "/a%2Fb", "/a/b"),
        (ALL + "Disallow: /a-%2A", "/a-*", "/a-b"),
        (ALL + "Disallow: /a%24", "/a$b", "/a"),
        (ALL + "Disallow: /?u=https://a", "/?u=https%3A%2F%2Fa", "/?u=b"),
        (ALL + "Disallow: /*?", "/a?", "/a%3F"),
        (ALL + "Disallow: /*q='", "/?q='", "/?q="),
        (ALL.encode() + b"Disallow: /th\xe9", "/th%E9", "/th%E8"),
        ((ALL + "Disallow: /a").encode("utf-16"), "/a", "/b"),
        ("user agent : *\rDISALLOW /a # x\x85Disallow: /b", "/a", "/b"),
        (ALL + "Crawl-delay: 1\nUser-agent: other\nDisallow: /a", "/a", "/b"),
        (ALL + "Disallow: /a\nUser-agent: other\nDisallow: /b", "/a", "/b"),
        (ALL + "Disallow: /b\nUser-agent: Metered-Fetch/1.0\nDisallow: /a", "/a", "/b"),
        ("User-agent: *bot\nDisallow: /b\n" + ALL + "Disallow: /a", "/a", "/b"),
        (ALL + "Disallow: /" + "*a" * 60 + "*b$", "/" + "a" * 60 + "b", "/" + "a" * 200 + "bc"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_rules_hold_also_when_reloaded(body, refused, allowed):
    first = parse(body)
    for robots in (first, Robots.from_text(first.text.encode().decode(), SITE + "/", "metered-fetch")):
        assert not robots.allows(normalise(refused, SITE))
        assert robots.allows(normalise(allowed, SITE))


def test_an_empty_group_of_our_own_allows_everything():
    assert parse(ALL + "Disallow: /\nUser-agent: metered-fetch\nDisallow:").allows(f"{SITE}/a")
    assert Robots.allow_all().allows(f"{SITE}/a")


@pytest.mark.parametrize(
    ("lines", "delay"),
    [
        ("Crawl-delay: 2.5", 2.5),
        ("Disallow: /a\nCrawl-delay: 10s\nCrawl-delay: 3", 10),
        ("Crawl-delay: 1\n\nUser-agent: slow\nCrawl-delay: 100", 1),
        ("User-agent: other\nCrawl-delay: 0,5", 0.5),
        ("Crawl-delay: 9\nUser-agent: metered-fetch\nAllow: /", None),
        *((f"Crawl-delay: {value}", None) for value in ["", "-1", "nan", "inf", "1e9", "soon", "99999999"]),
    ],
)
def test_crawl_delay(lines, delay):
    assert parse(ALL + lines).crawl_delay == delay


def test_sitemaps_are_absolute_and_listed_once():
    robots = parse(
        f"Sitemap: /a.xml\nSitemap:\nSitemap: {SITE}/a.xml\nSitemap: shop.example/b\nSitemap: ftp://x/"
    )
    assert robots.sitemaps == [f"{SITE}/a.xml", f"{SITE}/b"]


def test_a_huge_file_keeps_its_first_rules_and_every_sitemap():
    padding = "#" * (MAX_ROBOTS_CHARACTERS * 2 // 3) + "\n"
    robots = parse(f"{ALL}{padding}Disallow: /a\n{padding}Disallow: /b\nSitemap: /s.xml")
    assert (robots.allows(f"{SITE}/a"), robots.allows(f"{SITE}/b")) == (False, True)
    assert robots.sitemaps == [f"{SITE}/s.xml"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.text("ab*?", max_size=4), st.sampled_from(["", "$"]), st.booleans()), max_size=5),
    st.text("ab?", max_size=5),
)
def test_the_longest_matching_rule_decides(rules, path):
    lines = [f"{'Allow' if allow else 'Disallow'}: /{pattern}{end}" for pattern, end, allow in rules]
    matching = [
        (len(pattern + end), allow)
        for pattern, end, allow in rules
        if re.match(".*".join(map(re.escape, pattern.split("*"))) + end, path)
    ]
    assert parse(ALL + "\n".join(lines)).allows(f"{SITE}/{path}") is max(matching, default=(0, True))[1]
