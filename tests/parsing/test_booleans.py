# ruff: noqa: RUF001
"""Stock is never reported wrongly because a shop words it in its own way."""

import pytest

from metered_fetch.parsing.availability import read_availability
from metered_fetch.parsing.reader import Problem

IN_STOCK = [
    "schema:InStock",
    "http://www.schema.org/InStock/",
    "//schema.org/LimitedAvailability",
    "IN_STOCK",
    "OnlineOnly",
    "In stock.\n",
    "In Stock (5 available)",
    "Only 3 left",
    "✓ Sofort lieferbar",
    "En stock",
    "Op voorraad",
    "В наличии",
    "在庫あり",
    "Almost sold out\n",
    "In stock. Order by 3pm",
]
NOT_IN_STOCK = [
    "https://schema.org/OutOfStock",
    "SoldOut",
    "PreOrder",
    "BackOrder",
    "Not in stock",
    "No longer available",
    "0 in stock\n",
    "In stock: 0",
    "Currently unavailable.",
    "Out of stock. Email me when available",
    "Available on backorder",
    "Nicht auf Lager\n",
    "Nicht mehr lieferbar",
    "Rupture de stock",
    "No disponible",
    "Нет в наличии",
    "Brak w magazynie",
    "Stokta yok",
    "在庫なし",
    "غير متوفر",
]
UNSAID = [
    "Call us",
    "Ships in 3 weeks",
    "Notify me when in stock",
    "Available from 3 May",
    "N/A",
    "Not sold out",
]


@pytest.mark.parametrize(
    ("text", "state"),
    [*((t, True) for t in IN_STOCK), *((t, False) for t in NOT_IN_STOCK), *((t, None) for t in UNSAID)],
)
def test_one_listed_wording_stands_for_the_others(value, text, state):
    assert read_availability(text) is state
    for setting, is_inverse in (
        ({"true_values": "InStock"}, False),
        ({"false_values": "Out of stock"}, False),
        ({"true_values": "Sold out"}, True),
    ):
        got = value(f"<p>{text}", css="p", type="boolean", **setting)
        assert isinstance(got, Problem) if state is None else got is (state != is_inverse)


@pytest.mark.parametrize(
    ("text", "listed", "expected"),
    [
        ("PreOrder", ["InStock", "PreOrder"], True),
        ("InStock", ["PreOrder"], False),
        ("InStock", ["LimitedAvailability"], False),
        ("FREE shipping!", ["Free shipping"], True),
        ("No free shipping", ["Free shipping"], False),
        ("Used", ["New"], False),
        ("✗", ["✓"], False),
        ("-1", ["1"], False),
        ("Free shipping over $50", ["Free shipping"], None),
        ("n/a", ["New"], None),
        ("true", ["yes"], None),
    ],
)
def test_other_lists(value, text, listed, expected):
    got = value(f"<p>{text}", css="p", type="boolean", true_values=listed)
    assert isinstance(got, Problem) if expected is None else got is expected


def test_microdata_states_stock_in_a_link(value):
    html = '<link itemprop="availability" href="https://schema.org/InStock">'
    assert value(html, css="link", type="boolean", true_values="InStock") is True
