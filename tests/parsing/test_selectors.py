"""Each language finds what its users expect."""

import json
from datetime import date
from decimal import Decimal

import pytest

PAGE = """<base href="/en/"><meta property="og:title" content="Kettle">
<h1> Blue\n <b>ket</b>tle<script>track()</script><!-- x --></h1><p class="none"></p>
<p class="about">One<br>two</p><ul @click="x"><li class="a">A</li><li>B\x0c\x01</li></ul>
<a href="next?a=1&amp;b=2#top" data-ID="7">Next</a><img src="//cdn.example/a b.png"><input checked>
<table><tr><th>SKU</th><td>K-1</td></tr></table><time datetime="2026-03-04">yesterday</time>
<span itemprop="price" content="1.299">1,30 €</span>"""


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"css": "h1"}, "Blue kettle"),
        ({"css": "p"}, "One two"),
        ({"css": "h2"}, None),
        ({"css": "h2", "all": True}, None),
        ({"css": ".a, li:first-child", "all": True}, ["A"]),
        ({"css": "a", "attr": "data-ID", "type": "integer"}, 7),
        ({"css": "meta"}, "Kettle"),
        ({"css": "input", "attr": "checked", "type": "boolean"}, True),
        ({"css": "time", "type": "date"}, date(2026, 3, 4)),
        ({"css": "[itemprop=price]", "type": "decimal"}, Decimal("1.299")),
        ({"css": "a", "type": "url"}, "https://shop.example/en/next?a=1&b=2#top"),
        ({"css": "img", "type": "url"}, "https://cdn.example/a%20b.png"),
        ({"css": 'th:lexbor-contains("SKU") + td'}, "K-1"),
        ({"css": "h1", "regex": r"\w+", "all": True}, ["Blue", "kettle"]),
        ({"regex": r"(\w+)\(\)"}, "track"),
        ({"xpath": "//h1"}, "Blue kettle"),
        ({"xpath": "/html/body/table/tbody/tr[th='SKU']/td/text()"}, "K-1"),
        ({"xpath": "//a/@href", "type": "url"}, "https://shop.example/en/next?a=1&b=2#top"),
        ({"xpath": "count(//li)", "type": "integer"}, 2),
        ({"xpath": "boolean(//form)", "type": "boolean"}, False),
        ({"css": "h2", "fallback": [{"json": "a"}, {"xpath": "//td"}, {"css": "h1"}]}, "K-1"),
        ({"css": "h1", "type": "integer", "fallback": {"css": "a", "attr": "data-id"}}, 7),
    ],
)
def test_html(value, spec, expected):
    assert value(PAGE, **spec) == expected


def test_urls_are_relative_to_the_final_url(value):
    assert value("<a href=b>", css="a", type="url") == "https://shop.example/shop/b"


def test_deep_and_empty_pages(value):
    assert value("<b>" * 3000 + "deep", css="b") == value("<b>" * 3000 + "deep", xpath="//b") == "deep"
    assert value("", css="b") is value("", xpath="//b") is None


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("<p>€ é".encode(), "text/html"),
        ("<p>€ é".encode("cp1252"), "text/html; charset=ISO-8859-1"),
        ("<meta charset=iso-8859-15><p>€ é".encode("iso-8859-15"), "text/html"),
        ("<meta charset=koi8-r><p>€ é".encode(), "text/html; charset=utf-8"),
        ("<p>€ é".encode("utf-16"), "text/html; charset=utf-8"),
    ],
)
def test_pages_decode_as_in_a_browser(value, body, content_type):
    assert value(body, content_type, css="p") == "€ é"


def test_xml_keeps_its_case_and_loses_its_prefixes(value):
    feed = """<?xml version="1.0" encoding="iso-8859-1"?><rss xmlns:g="urn:g"><item><link>/é</link>
    <pubDate><![CDATA[4 March 2026]]></pubDate><g:price g:in="EUR">5</g:price></item></rss>""".encode(
        "latin-1"
    )
    assert value(feed, "text/xml", xpath="//link") == "/é"
    assert value(feed, "text/xml", xpath="//pubDate", type="date") == date(2026, 3, 4)
    assert value(feed, "text/xml", xpath="//price", attr="g:in") == "EUR"


def test_xml_reads_no_file(value, tmp_path):
    (tmp_path / "private").write_text("private")
    body = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "private").as_uri()}">]><a>x&e;</a>'
    assert "private" not in value(body, "text/xml", xpath="//a")


def script(data):
    text = data if isinstance(data, str) else json.dumps(data)
    return f'<script type="application/ld+json">{text}</script>'


PRODUCT = {"@type": "Product", "offers": {"price": "1.299"}}
RELATED = {"@type": "ItemList", "itemListElement": [{"@type": "Product", "offers": {"price": 5}}]}


@pytest.mark.parametrize(
    "page",
    [
        script(PRODUCT),
        script([{"@type": "WebSite"}, PRODUCT]),
        script(RELATED) + script({"@graph": [PRODUCT]}),
        script("{broken") + script("") + script(PRODUCT),
        script(f"//<![CDATA[\n{json.dumps(PRODUCT)};\n//]]>"),
        script({"mainEntity": PRODUCT | {"@type": ["Thing", "https://schema.org/Product"]}}),
        script(PRODUCT | {"offers": [{"url": "/a"}, {"price": 1.299}, {"price": 2}]}),
        script([PRODUCT | {"offers": {"@id": "#o"}}, {"@id": "#o", "price": {"@value": "1.299"}}]),
    ],
    ids=range(8),
)
def test_jsonld_shapes(value, page):
    assert value(page, jsonld="Product.offers.price", type="decimal") == Decimal("1.299")


def test_jsonld_values(value):
    page = script(
        {
            "@type": "Product",
            "brand": {"name": "A &amp; B"},
            "image": ["/a?b&copy=1", {"url": "/c"}],
            "availability": "http://schema.org/InStock",
        }
    )
    assert value(page, jsonld="Product.brand") == "A & B"
    assert value(page, jsonld="Product.image", type="url") == "https://shop.example/a?b&copy=1"
    assert value(page, jsonld="Product.image[1]", type="url") == "https://shop.example/c"
    assert value(page, jsonld="Product.availability", type="boolean", true_values="InStock") is True


REPLY = """\ufeff{"big": 12345678901234567.89, "v": 1.10, "no": false, "zero": 0, "huge": 1e999999,
"nan": NaN, "odd": "\\ud83d", "text": "1.234", "rows": [{"p": 0.1, "n": "a"}, {"p": 0.2, "n": "b"}]}"""


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"json": "big", "type": "decimal"}, Decimal("12345678901234567.89")),
        ({"json": "v"}, "1.10"),
        ({"json": "v", "type": "decimal", "decimal_separator": ","}, Decimal("1.1")),
        ({"json": "no", "type": "boolean", "required": True}, False),
        ({"json": "zero", "type": "integer", "required": True}, 0),
        ({"json": "nan", "type": "decimal"}, None),
        ({"json": "odd"}, "\ufffd"),
        ({"json": "abs(sum(rows[].p))", "type": "decimal"}, Decimal("0.3")),
        ({"json": "rows[?p == `0.1`].n"}, "a"),
        ({"json": "max_by(rows, &p).n"}, "b"),
        ({"json": "rows[].n", "all": True}, ["a", "b"]),
        ({"json": "length(absent)"}, None),
    ],
)
def test_json(value, spec, expected):
    assert value(REPLY, "application/json", **spec) == expected


@pytest.mark.parametrize(
    ("spec", "setting"),
    [
        ({"json": "rows[].n"}, "all: true"),
        ({"json": "rows[0]"}, "select a part"),
        ({"json": "text", "type": "decimal"}, "decimal_separator"),
        ({"json": "huge", "type": "decimal"}, "scale"),
        ({"json": "sum(text)"}, "`json`"),
    ],
)
def test_json_problems(value, spec, setting):
    assert setting in value(REPLY, "application/json", **spec).why


def test_json_is_utf8_whatever_it_quotes(value):
    assert value('{"html": "<meta charset=latin1>", "a": "é"}', "application/json", json="a") == "é"
