"""Documents within documents, headers, and bodies that are not what they are sent as."""

import json
import random
from decimal import Decimal

import pytest

from metered_fetch.errors import JobError
from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.exact_json import parse_json
from metered_fetch.parsing.js_literal import parse_literal
from metered_fetch.parsing.page import Page
from metered_fetch.parsing.records import RecordReader
from metered_fetch.parsing.refusals import Unreadable
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.headers import Headers

NAME = {"name": {"json": "name"}}
BOTH = [{"name": "Quay; 1"}, {"name": "Pier"}]
SHOPS = json.dumps(BOTH)


@pytest.mark.parametrize(
    ("page", "items"),
    [
        (f'<script id=d>{{"a": {SHOPS}}}</script>', {"within": {"css": "#d"}, "json": "a"}),
        (
            f"<script>track()</script><script>window.S = {{a: {SHOPS}}};go()</script>",
            {"within": {"css": "script"}, "json": "a"},
        ),
        (
            f"<script>var shops = {SHOPS}; var b = [1];</script>",
            {"within": {"regex": "var shops = (.*)"}, "json": "@"},
        ),
        (f"<script>var shops = {SHOPS};</script>", {"within": {"regex": "var shops = (.*?);"}, "json": "@"}),
        (
            "<script>var shops = [ // all\n {name: 'Quay; 1', open: !0},\n {name: `Pier`, at: new L(1, 2),},\n];</script>",
            {"within": {"regex": "var shops = (.*)"}, "json": "@"},
        ),
        (
            f"<script>s = JSON.parse({json.dumps(SHOPS)});</script>",
            {"within": {"regex": "s = (.*)"}, "json": "@"},
        ),
        (
            f"<script>s = JSON.parse({json.dumps(SHOPS)});</script>",
            {"within": {"regex": r'parse\("(.*)"\)'}, "json": "@"},
        ),
        (
            "<script>pin({name: 'Quay; 1'});\npin({name: 'Pier'});</script>",
            {"within": {"regex": r"pin\((.*)"}, "json": "@"},
        ),
        (f"<div data-s='{SHOPS}'></div>", {"within": {"css": "div", "attr": "data-s"}, "json": "@"}),
        (f"callback({SHOPS});", {"within": {"regex": "(?s).+"}, "json": "@"}),
        (json.dumps({"d": SHOPS}), {"within": {"json": "d"}, "json": "@"}),
        (f"<?xml version='1.0'?><string>{SHOPS}</string>", {"within": {"xpath": "/string"}, "json": "@"}),
    ],
    ids=range(12),
)
def test_items_within_a_page(read, page, items):
    assert read(page, NAME, items=items).rows == BOTH


@pytest.mark.parametrize(
    ("page", "within"),
    [
        (json.dumps({"html": "<tr><td><a href=a>A</a><tr><td><a href=/b>B</a>"}), {"json": "html"}),
        (
            "<script type=text/html><tr><td><a href=a>A</a><tr><td><a href=/b>B</a></script>",
            {"css": "script"},
        ),
        ("<template><tr><td><a href=a>A</a><tr><td><a href=/b>B</a></template>", {"css": "template"}),
        (
            "<table id=t><tr><td><a href=a>A</a><tr><td><a href=/b>B</a></table><table><tr><td>C",
            {"css": "#t"},
        ),
        (
            '<script>s = {h: "<tr><td><a href=a>A<\\/a><tr><td><a href=/b>B<\\/a>"}</script>',
            {"within": {"css": "script"}, "json": "h"},
        ),
    ],
    ids=range(5),
)
def test_html_within_a_page(read, page, within):
    fields = {"name": {"xpath": "td"}, "link": {"css": "a", "type": "url"}}
    assert read(page, fields, items={"within": within, "css": "tr"}).rows == [
        {"name": "A", "link": "https://shop.example/shop/a"},
        {"name": "B", "link": "https://shop.example/b"},
    ]


def test_a_field_looks_within_its_item_or_its_page(read):
    page = json.dumps({"top": "<h1>Tea</h1>", "rows": [{"card": "<b>1</b>"}, {"card": None}]})
    fields = {
        "n": {"within": {"json": "card"}, "css": "b"},
        "kind": {"within": {"json": "top"}, "css": "h1", "page": True},
    }
    assert read(page, fields, items={"json": "rows"}).rows == [
        {"n": "1", "kind": "Tea"},
        {"n": None, "kind": "Tea"},
    ]


def test_what_is_cut_off_is_never_read_as_whole(read, value):
    page = "<script>var shops = [{name: 'Quay'}, {name: 'Pi"
    within = {"regex": "var shops = (.*)"}
    assert read(page, NAME, items={"within": within, "json": "@"}).failure[:2] == ("items", "JSON")
    assert "not JSON" in value(page, within=within, json="[0].name").why
    assert value("<p>", within=within, json="name") is None


def test_an_expression_is_null_and_numbers_keep_their_digits():
    literal = """{a: undefined, b: !1, c: 1.10, d: f(1, "}"), e: 'x' + y, f: 2 * 3, g: function () { return {} },
        'h': "\\x41\\u00e9\\ud83d\\ude00\\'", i: -.5, j: `${k}`, 7: [1,], m() {}, ...n, o: 010}"""
    nothing = dict.fromkeys("adefgjo")
    assert parse_literal(literal) == nothing | {
        "b": False, "c": Decimal("1.10"), "h": "Aé\U0001f600'", "i": Decimal("-0.5"), "7": [1],
    }  # fmt: skip


def test_any_data_reads_the_same_as_a_literal_and_any_damage_ends():
    draw = random.Random(4)

    def data(depth):
        kind = draw.randrange(5 if depth else 3)
        if kind < 3:
            return ["".join(draw.choices("a\"'\\,:{}[]/* \né", k=4)), draw.randrange(-99, 99) / 4, None][kind]
        members = [data(depth - 1) for _ in range(draw.randrange(4))]
        return members if kind == 3 else {f"k{n}": each for n, each in enumerate(members)}

    for _ in range(500):
        text = json.dumps(data(3), indent=draw.choice([None, 1]))
        assert parse_literal(f"{{/* c */ a: {text},}} + 1") == {"a": parse_json(text)}
        cut = draw.randrange(len(text))
        with pytest.raises(Unreadable):
            parse_literal(f"{{a: [{text[:cut]}")


def test_headers():
    headers = [
        ("X-Total", "57"),
        ("Link", '<https://a.example/?p=1,2>; rel="prev"'),
        ("Link", '</list?p=3>; title="a, b"; rel="last next", </list?p=9>; rel=next-archive'),
    ]
    fields = {
        "total": FieldSpec(header="x-total", type="integer"),
        "next": FieldSpec(header="Link", type="url", all=True),
        "absent": FieldSpec(header="ETag"),
    }
    page = Page(Envelope("https://a.example/list", 200, body=b"[]", headers=Headers(headers)))
    assert RecordReader(fields).read_page(page).rows == [
        {"total": 57, "next": ["https://a.example/list?p=3"], "absent": None}
    ]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"within": {"css": "a"}}, "say what to read"),
        ({"within": {}, "json": "a"}, "within needs"),
        ({"within": {"within": {"css": "a[["}, "json": "a"}, "css": "a"}, "not a CSS selector"),
        ({"within": {"within": {"cs": "a"}, "json": "a"}, "css": "a"}, "did you mean"),
        ({"header": "X Total"}, "not a header's name"),
        ({"schema": "offers.price"}, "starts with a type"),
    ],
)
def test_mistakes_are_named(read, spec, message):
    with pytest.raises(JobError, match=f"(?i){message}"):
        read("", {"a": spec})


@pytest.mark.parametrize("content_type", ["text/html", "text/plain", "application/xml", None])
@pytest.mark.parametrize("opening", ["", '<?xml version="1.0"?>\n<!-- feed -->'])
def test_xml_is_xml_whatever_it_is_sent_as(value, content_type, opening):
    feed = f"{opening}<rss><item><title><![CDATA[A & B]]></title><link>/a</link><pubDate>May</pubDate></item></rss>"
    assert value(feed, content_type, xpath="//pubDate") == "May"
    assert value(feed, content_type, css="item > title") == "A & B"
    assert value(feed, content_type, css="link") == "/a"


def test_html_and_json_are_what_they_are_too(value):
    assert value("<!DOCTYPE html><p>One<br>two", "text/xml", css="p") == "One two"
    assert value('<?xml version="1.0"?><html><table><tr><td>1</table>', css="tbody td") == "1"
    reply = '{"a": "<meta charset=koi8-r><base href=/x/>", "@type": "Product", "name": "é", "to": "b.jpg"}'
    assert value(reply, "text/html", json="name") == value(reply, "text/html", jsonld="Product.name") == "é"
    assert value(reply, "text/html", json="to", type="url") == "https://shop.example/shop/b.jpg"


def test_an_icons_title_is_not_the_pages(value):
    icon = "<svg><g><title>Basket</title></g></svg>"
    for spec in (
        {"css": "title"},
        {"css": "h1, title"},
        {"xpath": "//title/text()"},
        {"xpath": "string(//title)"},
    ):
        assert value(f"<title></title>{icon}", **spec) is None
        assert value(f"<p>{icon}<title>Shop</title>", **spec) == "Shop"
    assert value(icon, css="svg title") == value(icon, xpath="//svg//title") == "Basket"
    assert value(f"<h1>{icon} Oak stool</h1>", css="h1") == "Oak stool"
