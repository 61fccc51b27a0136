"""A URL field holds an address that the page gives: never words, or a stand-in for an image."""

import json

import pytest

from metered_fetch.parsing.reader import Problem

SITE = "https://shop.example"


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("/a b", f"{SITE}/a%20b"),
        ("../a", f"{SITE}/a"),
        ("shops/quay", f"{SITE}/shop/shops/quay"),
        ("front view.JPG", None),
        ("front.JPG?w=2", f"{SITE}/shop/front.JPG?w=2"),
        ("?page=2", f"{SITE}/shop/item?page=2"),
        ("//cdn.example/a", "https://cdn.example/a"),
        ("HTTP://Other.example", "http://other.example/"),
        *(
            (words, None)
            for words in (
                "Coming soon", "none", "-", "n/a", "k.A.", "TBD", "なし", "www.other.example", "other.example/shop",
                "info@other.example", "https://", "http://null", "#", "/p/{{ id }}", "/img/spacer.gif", "12/03/2026",
                "https://a.example/x https://b.example/y",
            )
        ),
    ],
)  # fmt: skip
def test_text_must_look_like_an_address(value, text, url):
    got = value(json.dumps({"u": text}), "application/json", json="u", type="url")
    assert got == url if url else isinstance(got, Problem)


def test_a_link_is_relative_whatever_it_looks_like(value):
    assert value('<a href="next">x</a>', css="a", type="url") == f"{SITE}/shop/next"
    assert value('<a href="next">x</a>', xpath="//a/@href", type="url") == f"{SITE}/shop/next"
    assert value('<b data-href="next">x</b>', css="b", attr="data-href", type="url") == f"{SITE}/shop/next"
    assert isinstance(value("<p>Website</p>", css="p", type="url"), Problem)


@pytest.mark.parametrize(
    "html",
    [
        '<img src="/x/7f3a.gif" data-src="/pixel-7.jpg">',
        '<img src="data:image/gif;base64,R0lGOD" data-lazy-src="/pixel-7.jpg">',
        '<img src="/grey.png" data-original="/pixel-7.jpg">',
        '<img data-srcset="/small.jpg 300w, /pixel-7.jpg 900w">',
        '<img class="lazyload" src="/blurred.jpg" data-srcset="/small.jpg, /pixel-7.jpg 2x">',
        '<img src="/img/placeholder-300x300.png" srcset="/pixel-7.jpg">',
        '<picture><source data-srcset="/pixel-7.jpg"><img src="/1x1.gif"></picture>',
        '<img src="/lazy.svg"> <noscript><img src="/pixel-7.jpg"></noscript>',
        '<img src="/pixel-7.jpg" data-src="/pixel-7_{width}x.jpg">',
        '<img src="/pixel-7.jpg" srcset="/large.jpg 2x" loading="lazy">',
    ],
)
@pytest.mark.parametrize("attr", [None, "src"])
def test_a_lazy_image_gives_the_real_one(value, html, attr):
    assert value(f"<p>{html}", css="img", attr=attr, type="url") == f"{SITE}/pixel-7.jpg"


@pytest.mark.parametrize(
    ("charset", "word", "query"),
    [("windows-1251", "дом", "%E4%EE%EC"), ("shift_jis", "表", "%95%5C"), ("utf-8", "é", "%C3%A9")],
)
def test_a_links_query_is_in_its_pages_charset(value, charset, word, query):
    page = f'<meta charset="{charset}"><a href="/p?q={word}&amp;n=1">x</a>'.encode(charset)
    assert value(page, "text/html", css="a", type="url") == f"{SITE}/p?q={query}&n=1"
