"""`value` and `where`."""

import json
from decimal import Decimal

import pytest

from metered_fetch.errors import JobError

SHOPS = [
    {"id": 7, "kind": "shop", "street": "Mill Lane", "cents": 1299, "name": "{{ 7*7 }}"},
    {"id": 8, "kind": "dealer", "cents": "soon"},
    {"id": 9, "kind": "shop", "name": "Depot"},
]


@pytest.fixture
def shops(read):
    return lambda **fields: read(json.dumps(SHOPS), fields, "application/json", items={"json": "@"})


def test_a_value_is_a_constant_or_is_made_from_the_url_and_the_fields_above(shops):
    reading = shops(
        id={"json": "id"},
        name={"json": "name"},
        cents={"json": "cents", "type": "integer"},
        brand={"value": "Acme"},
        floors={"value": 1, "type": "integer"},
        page={"value": "/shops/{{ record.id }}", "type": "url"},
        label={"value": "Acme {{ record.name }}"},
        price={"value": "{{ record.cents and record.cents / 100 }}", "type": "decimal"},
        slug={"value": "{{ url }}", "regex": r"/(\w+)$"},
        street={"json": "street", "fallback": {"value": "unknown"}},
    )
    assert list(reading.rows[0].values())[3:] == [
        "Acme", 1, "https://shop.example/shops/7", "Acme {{ 7*7 }}", Decimal("12.99"), "item", "Mill Lane",
    ]  # fmt: skip
    assert [reading.rows[1][name] for name in ("label", "price", "street")] == [None, None, "unknown"]
    assert [problem.raw for problem in reading.problems] == ["soon"]


def test_a_value_that_cannot_be_computed_is_null_and_counted(shops):
    reading = shops(id={"json": "id", "type": "integer"}, share={"value": "{{ 10 // (record.id - 7) }}"})
    assert [row["share"] for row in reading.rows] == [None, "10", "5"]
    assert "ZeroDivisionError" in reading.problems[0].why


@pytest.mark.parametrize("where", ["value == 'shop'", "{{ record.id != 8 }}"])
def test_a_record_that_is_left_out_neither_fails_its_page_nor_has_problems(shops, where):
    reading = shops(
        id={"json": "id", "type": "integer"},
        name={"json": "name", "required": True},
        cents={"json": "cents", "type": "integer"},
        kind={"json": "kind", "where": where},
    )
    assert ([row["id"] for row in reading.rows], reading.failure, reading.problems) == ([7, 9], None, [])


def test_a_whole_page_may_be_left_out(read):
    reading = read("<h1>TEST shop</h1>", {"name": {"css": "h1", "where": "'TEST' not in value"}})
    assert (reading.rows, reading.failure) == ([], None)


def test_a_condition_that_cannot_be_decided_fails_the_page(shops):
    reading = shops(cents={"json": "cents", "type": "integer", "where": "value > 5"})
    assert reading.failure[0] == "cents" and "value and" in reading.failure[1]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"value": "{{ record.nmae }}"}, "called 'nmae'.*name"),
        ({"value": "{{ record.later }}"}, "no field above"),
        ({"value": "{{ row.name }}"}, "not defined"),
        ({"json": "id", "value": "x"}, "in place of a selector"),
        ({"json": "id", "where": "value = 1"}, "syntax"),
        ({"json": "id", "where": "{{ value }} == 1"}, "one expression"),
    ],
)
def test_check_finds_mistakes(shops, spec, message):
    with pytest.raises(JobError, match=message):
        shops(name={"json": "name"}, made=spec, later={"json": "id"})
