"""A page's opening gives the answer that the whole page gives, or none."""

import random

import pytest

from metered_fetch.job.loader import job_from_mapping
from metered_fetch.parsing.opening import NeedsWholePage, Opening
from metered_fetch.parsing.page import Page, text_of
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.envelope import Envelope

TAGS = [
    "a", "b", "div", "p", "h1", "span", "table", "tr", "td", "caption", "li", "select", "option", "form", "template",
    "title", "svg", "nobr", "button", "textarea", "script",
]  # fmt: skip
OTHERS = [
    "<!--",
    "-->",
    "</body>",
    "</html>",
    "</head>",
    "<body class=x>",
    "<br>",
    "&amp;",
    "<meta class=x>",
    "<",
    " ",
]
SELECTORS = [
    ".x",
    "h1",
    "div > p",
    "a p",
    "p + span",
    "title",
    "td, li",
    "body.x span",
    "div",
    "b .x",
    "p:last-child",
]


def soup(dice, length):
    def piece(number):
        tag = dice.choice(TAGS[: dice.choice((6, 10, len(TAGS)))])
        kinds = [
            f"<{tag}>",
            f"<{tag} class=x>",
            f"</{tag}>",
            f"<{tag}>{number}</{tag}>",
            f"t{number}",
            dice.choice(OTHERS),
        ]
        return dice.choice(kinds)

    return "".join(map(piece, range(length)))


def envelope(text):
    return Envelope("https://shop.example/", 200, content_type="text/html; charset=utf-8", body=text.encode())


def matches(page, selector):
    found = []
    try:
        found.extend((match.html, text_of(match)) for match in page.find("css", selector))
    except NeedsWholePage:
        return found
    return found


@pytest.mark.parametrize("seed", range(3))
def test_in_tag_soup_cut_anywhere_the_opening_never_disagrees(seed):
    dice, answered = random.Random(seed), 0
    for _ in range(1500):
        page = envelope(soup(dice, 40))
        whole = Page(page)
        try:
            opening = Opening(page, whole, dice.randrange(page.bytes))
        except NeedsWholePage:
            continue
        for selector in SELECTORS:
            early = matches(opening, selector)
            assert early == matches(whole, selector)[: len(early)], (page.body, selector)
            answered += bool(early)
    assert answered > 300


def test_fields_beyond_the_opening_lists_and_fallbacks_read_the_whole_page():
    fields = {
        "name": {"css": "h1"},
        "price": {"css": ".sale", "fallback": {"css": ".price"}},
        "tags": {"css": "em", "all": True},
        "link": {"css": "a", "type": "url"},
    }
    top = "<h1>Kettle</h1><p class=price>10</p><em>red</em><a href=k>k</a>"
    page = envelope(f"{top}{'<p>filler</p>' * 3000}<p class=sale>8</p><em>steel</em><base href='/shop/'>")
    wanted = {"name": "Kettle", "price": "8", "tags": ["red", "steel"], "link": "https://shop.example/shop/k"}
    for name, spec in fields.items():
        reader = PageReader(
            job_from_mapping({"id": "a", "discover": {"site": page.url}, "fields": {name: spec}})
        )
        assert [reader.read(page, None).rows for _ in range(8)] == [[{name: wanted[name]}]] * 8
