"""Rows, failures and columns."""

import re
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest
import yaml

from metered_fetch.errors import JobError
from metered_fetch.job.loader import job_from_mapping, load_job
from metered_fetch.parsing import check_selectors
from metered_fetch.parsing.columns import field_columns

BASE = {"id": "a", "discover": {"site": "https://shop.example"}}
LIST = """<h1>Tea</h1><table><tr data-sku="1"><td>Green</td><td>1,299</td></tr>
<tr data-sku="2"><td>Black</td><td>$4.50</td></tr></table>"""


@pytest.fixture
def parser(monkeypatch):
    def parser(function):
        monkeypatch.setitem(sys.modules, "own_parsers", SimpleNamespace(read=function))
        return "own_parsers.read"

    return parser


def test_no_fields_is_one_empty_row(read):
    assert read(b"\xff\x00", {}).rows == [{}]


@pytest.mark.parametrize("items", [{"css": "tr"}, {"xpath": "//tr"}])
def test_items_in_either_language_are_read_in_both(read, items):
    fields = {
        "sku": {"attr": "data-sku"},
        "name": {"css": "td"},
        "price": {"xpath": "td[2]", "type": "decimal"},
        "kind": {"css": "h1", "page": True},
        "outside": {"css": "h1"},
    }
    reading = read(LIST, fields, items=items)
    assert [list(row.values()) for row in reading.rows] == [
        ["1", "Green", None, "Tea", None],
        ["2", "Black", Decimal("4.5"), "Tea", None],
    ]
    assert [(problem.field, problem.raw) for problem in reading.problems] == [("price", "1,299")]


def test_an_item_is_its_own_match_only_when_nothing_inside_is(read):
    page = "<div class=i>x<div>inner</div></div><div class=i>alone</div>"
    assert read(page, {"a": {"css": "div"}}, items={"css": ".i"}).rows == [{"a": "inner"}, {"a": "alone"}]


def test_items_of_data(read):
    fields = {"n": {"json": "n", "type": "integer"}}
    assert read('{"a": [{"n": 1}, {"n": 2}]}', fields, items={"json": "a"}).rows == [{"n": 1}, {"n": 2}]
    assert read('<script id=d>{"n": 3}</script>', fields, items={"css": "#d"}).rows == [{"n": 3}]
    page = '<script type="application/ld+json">{"@type": "Product", "offers": [{"n": 4}, {"n": 5}]}</script>'
    offers = read(page, {"n": {"jsonld": "n"}}, items={"jsonld": "Product.offers"})
    assert offers.rows == [{"n": "4"}, {"n": "5"}]


def test_no_items_is_no_rows(read):
    reading = read('{"a": []}', {"n": {"json": "n", "required": True}}, items={"json": "a"})
    assert (reading.rows, reading.failure) == ([], None)


def test_a_list_keeps_the_place_of_a_bad_value(read):
    reading = read("<i>1</i><i>x</i><i>3</i>", {"n": {"css": "i", "type": "integer", "all": True}})
    assert (reading.rows, len(reading.problems)) == ([{"n": [1, None, 3]}], 1)


def test_failures_name_their_check(read):
    assert read(LIST, {"a": {"css": "h2", "required": True}}).failure == ("a", "a value", "nothing")
    price = {"price": {"css": "td + td", "type": "decimal", "required": True}}
    assert re.search("decimal_separator.* in item 1", read(LIST, price, items={"css": "tr"}).failure[2])
    assert read(LIST, {"a": {"json": "a"}}).failure[:2] == ("a", "JSON")
    assert read(LIST, {"a": {"json": "a"}}, items={"json": "a"}).failure[:2] == ("items", "JSON")
    assert read("<a><b>", {"a": {"xpath": "//b"}}, "text/xml").failure[:2] == ("a", "XML")


def test_a_host_has_its_own_selectors_and_every_column(read):
    hosts = {"b.example": {"fields": {"a": {"css": "td"}, "b": {"css": "h1"}}}}
    assert read(LIST, {"a": {"css": "h1"}}, hosts=hosts).rows == [{"a": "Tea", "b": None}]
    assert read(LIST, {"a": {"css": "h1"}}, hosts=hosts, host="b.example").rows == [
        {"a": "Green", "b": "Tea"}
    ]


def test_a_parser_fills_the_fields_without_selectors(read, parser):
    fields = {"kind": {"css": "h1"}, "n": {"type": "decimal"}}
    reading = read(
        LIST, fields, parser=parser(lambda page: [{"n": page.status}, {"n": 1.234}, {"n": "1.234"}])
    )
    assert reading.rows == [{"kind": "Tea", "n": n} for n in (200, Decimal("1.234"), None)]
    assert len(reading.problems) == 1


@pytest.mark.parametrize(
    ("function", "actual"),
    [(lambda _: {}["n"], "KeyError: 'n'"), (lambda _: None, "a NoneType"), (lambda _: {"m": 1}, "m")],
)
def test_a_parser_that_goes_wrong_fails_the_page(read, parser, function, actual):
    assert read(LIST, {"n": {}}, parser=parser(function)).failure[::2] == ("parser", actual)


def test_columns_come_from_the_job_alone():
    fields = {"a": {"css": "a", "type": "decimal", "scale": 2}, "b": {"css": "a", "type": "url", "all": True}}
    hosts = {"b.example": {"fields": {"c": {"css": "a", "type": "datetime"}}}}
    assert field_columns(job_from_mapping(BASE | {"fields": fields, "hosts": hosts})) == {
        "a": pa.decimal128(38, 2),
        "b": pa.list_(pa.string()),
        "c": pa.timestamp("us", tz="UTC"),
    }


def test_wrong_selectors_are_all_found_with_their_lines(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text("""\
id: a
discover: {listing: {url: https://shop.example, links: "a[["}}
parser: no_such_module.read
fields:
  a: {css: "a:contains(x)"}
  b: {xpath: "//a["}
  c: {xpath: "//a[ends-with(., 'x')]"}
  d: {json: $.a}
  e: {css: a, fallback: {json: "nope(a)"}}
  f: {css: a, type: date, language: xx}
  g: {css: a, type: date, date_format: DD.MM.YYYY}
  h: {xpath: "//a[text() and (contains(., 'f(x)') or not(@b))]"}
  i:
""")
    with pytest.raises(JobError) as raised:
        check_selectors(load_job(path))
    assert re.findall(r"a\.yaml:(\d+):", str(raised.value)) == ["2", "3", "5", "6", "7", "8", "9", "10", "11"]


def test_the_manuals_selectors_are_valid():
    manual = (Path(__file__).parents[2] / "docs/reference/fields.md").read_text(encoding="utf-8")
    blocks = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)]
    assert blocks
    for block in blocks:
        check_selectors(job_from_mapping(BASE | block).model_copy(update={"parser": None}))
