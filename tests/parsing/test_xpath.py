"""An expression gives on a part of the tree what it gives on the whole."""

import random

import pytest

from metered_fetch.parsing.page import Item, Page
from metered_fetch.parsing.xpath import reach_of
from metered_fetch.policy.envelope import Envelope

TAGS = ["div", "p", "a", "b", "li", "td", "table", "svg", "x-y"]
TESTS = [
    "", "", "[1]", "[2]", "[last()]", "[@id]", "[@class='k l']", "[@class='']", "[contains(@class, 'l')]",
    "[contains(@class, '')]", "[starts-with(@id, 'k') and @class]", "[@id='k' or @class]", "[not(@id)]", "[.='x']",
    "[contains(concat(' ', normalize-space(@class), ' '), ' k ')]", "[b]", "[../@id]", "[//a]", "[count(.//b) > 1]",
    "[@class!='k']", "[following-sibling::p]", "[b[@id] and .=/html/body/a]", "[@class='] /']", "[@id][2]", "[2][@id]",
]  # fmt: skip
AXES = [
    "/",
    "//",
    "//",
    "/following-sibling::",
    "/preceding-sibling::",
    "/../",
    "/following::",
    "/ancestor::",
    "/parent::",
]
ENDS = ["", "", "/text()", "//text()", "/@id", "/..", "/node()"]
FORMS = ["{}", "{}", "({})[2]", "({})[1]/b", "count({})", "string({})", "{} | {}", "concat({}, '/', {})", "{} = {}",
         "({})[last()]/..", "concat({}, .)", "count({}) * count({})", "concat({}, body)", "{} and {}"]  # fmt: skip


def markup(draw):
    def piece():
        tag = draw.choice(TAGS)
        attribute = draw.choice(["", " id=k", " class='k l'", " class=l id=kk", " class", " @a=1"])
        return draw.choice([f"<{tag}{attribute}>", f"<{tag}{attribute}>", f"</{tag}>", "x", " y"])

    return "".join(piece() for _ in range(90))


def expression(draw, starts):
    def path():
        steps = [draw.choice(starts), *draw.choices(AXES, [9, 9, 9, 2, 2, 2, 1, 1, 1], k=draw.randrange(3))]
        return "".join(axis + draw.choice([*TAGS, "*"]) + draw.choice(TESTS) for axis in steps) + draw.choice(
            ENDS
        )

    return draw.choice(FORMS).format(path(), path())


def identities(matches):
    return [getattr(match, "mem_id", match) for match in matches]


@pytest.mark.parametrize("seed", range(4))
def test_a_part_of_the_tree_answers_as_the_whole(seed):
    draw, narrowed = random.Random(seed), 0
    for _ in range(25):
        page = Page(Envelope("https://a.example/", 200, body=f"<html>{markup(draw)}".encode()))
        whole = page.whole_mirror
        del page.whole_mirror
        for _ in range(40):
            asked = expression(draw, ["//", "//", ".//", "/html/body/", "body//"])
            found = identities(page.xpath(asked))
            assert found == identities(whole.find(asked, page.element)), asked
            narrowed += page.__dict__.pop("whole_mirror", None) is None and found not in (
                [],
                [""],
                [0],
                [False],
            )
            item, asked = draw.choice(page.css("body *")), expression(draw, ["", ".//", "./", "//", "../"])
            assert identities(Item(page, item).xpath(asked)) == identities(whole.find(asked, item)), asked
            page.__dict__.pop("whole_mirror", None)
    assert narrowed > 50


@pytest.mark.parametrize(
    ("asked", "anchors"),
    [
        ("normalize-space(//h1)", "h1"),
        ("(//meta[@property='og:title']/@content)[1]", 'meta[property*="title"]'),
        ('//*[@id="main"]//span[contains(@class, "price")]/text()', '*[id*="main"] span[class*="price"]'),
        ("//th[.='SKU']/following-sibling::td", "th"),
    ],
)
def test_usual_expressions_need_only_a_part(asked, anchors):
    assert reach_of(asked).anchors == anchors
