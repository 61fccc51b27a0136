"""Phrases in pages, and patterns in URLs."""

import html
import random
import time

from metered_fetch.policy.patterns import url_matcher
from metered_fetch.policy.phrases import found_in

PIECES = [
    "a", "b", "a", " ", "\n ", "&nbsp;", "&#160;", "\xa0", "&amp;", "&amp ", "& ", "é", "&eacute;", "&#233;", "&#xE9;",
    "&#97;", "&#x62;", "'", "&#039;", "\u2019", "&rsquo;", "&#146;", "<", "&lt;", ".", "(",
]  # fmt: skip


def test_a_phrase_is_found_wherever_the_unescaped_page_has_it():
    draw, hits = random.Random(1), 0
    phrases = ["a b", "é", "b  & a", "a'", "\u2019a", "<a", "ab.", "(é", "&amp;", "ba"]
    for _ in range(2000):
        text = "".join(draw.choices(PIECES, k=25))
        shown = " ".join(html.unescape(text).split())
        expected = [phrase in text or " ".join(phrase.split()) in shown for phrase in phrases]
        assert list(found_in(text.encode(), phrases)) == expected, text
        hits += sum(expected)
    assert hits > 2000


def test_a_pattern_that_backtracks_does_not_match_and_ends():
    matches, before = url_matcher(r"/(?:(\w|\w\w)+-?)+\.html$"), time.process_time()
    assert matches("https://a.example/oak-stool.html")
    assert not matches("https://a.example/" + "a" * 60 + ".html?")
    assert time.process_time() - before < 3


def test_patterns_keep_pythons_syntax():
    matches = url_matcher(r"(?i)/(?P<a>\w+)(/\d+)*/(?P=a)(?!\.pdf)(?<!x)\Z")
    assert [bool(matches(f"https://a.example/p/1/2/{end}")) for end in ("P", "q")] == [True, False]
