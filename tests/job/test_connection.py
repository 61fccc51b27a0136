"""A connection's values, as people type them."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metered_fetch.job.connection import WrongConnection, read_connection

VENDORS = ["direct", "my_relay", "roamingproxy", "scraperapi", "scrapingbee", "zyte"]


def read(login="zyte", **extra):
    return read_connection("shop", None, login, "the-key", extra, lambda: VENDORS)


def problems(login="zyte", **extra):
    with pytest.raises(WrongConnection) as raised:
        read(login, **extra)
    assert "the-key" not in str(raised.value) and "should" not in str(raised.value)
    return raised.value.problems


@pytest.mark.parametrize(
    ("typed", "vendor"),
    [
        ("Roaming Proxy", "roamingproxy"),
        (" Zyte API ", "zyte"),
        ("Scraper-API", "scraperapi"),
        ("scrapingbee.com", "scrapingbee"),
        ("My Relay", "my_relay"),
    ],
)
def test_a_vendor_is_known_however_it_is_spelled(typed, vendor):
    assert read(typed).vendor == read(None, vendor=typed).vendor == vendor


def test_a_login_from_before_the_form_asked_for_the_vendor_there_is_ignored():
    assert read("ada@example.com", vendor="zyte").vendor == "zyte"


def test_a_vendor_is_never_guessed_and_a_key_in_its_place_is_not_quoted():
    assert "names no vendor" in problems(None)["vendor"]
    assert "did you mean 'scrapingbee'" in problems("scrapinbee")["vendor"]
    assert "one of direct" in problems("the-key")["vendor"]
    assert "the form says zyte and the extra says direct" in problems(vendor="direct")["vendor"]


@pytest.mark.parametrize(
    ("typed", "rate"),
    [("20", 20), (20, 20), ("0,5", 0.5), ("20 per second", 20), ("20 req/s", 20), ("120 RPM", 2),
     ("60/min", 1), ("5/10s", 0.5), ("3600 an hour", 1), ("Unlimited", float("inf"))],
)  # fmt: skip
def test_rates(typed, rate):
    assert read(rate=typed).rate == rate


@pytest.mark.parametrize(
    ("extra", "price", "currency"),
    [
        ({"price": "$0,002"}, "0.002", "USD"),
        ({"price": "0,002 €"}, "0.002", "EUR"),
        ({"price": "chf .5"}, "0.5", "CHF"),
        ({"price": "$1.50 per 1,000"}, "0.0015", "USD"),
        ({"price": "$2", "currency": "CAD"}, "2", "CAD"),
        ({"price": "1.500"}, "1.5", "USD"),
        ({"price": 2e-05, "currency": "credits"}, "0.00002", "credits"),
        ({"price": 0}, "0", "USD"),
    ],
)
def test_prices(extra, price, currency):
    account = read(**extra)
    assert (account.price, account.currency) == (Decimal(price), currency)


@pytest.mark.parametrize(
    ("extra", "name", "problem"),
    [
        ({"rate": "fast"}, "rate", "write it like 20/s"),
        ({"rate": "0"}, "rate", "is not a rate"),
        ({"rate": "20/month"}, "rate", "is not a rate"),
        ({"rate": "1,200/m"}, "rate", "could mean 1200 or 1.2"),
        ({"price": "$1,500"}, "price", "could mean 1500 or 1.5"),
        ({"price": "-1"}, "price", "is not a price"),
        ({"price": "2 cents"}, "price", "is not a price"),
        ({"price": "2 cts"}, "price", "is not a price"),
        ({"price": "€2", "currency": "USD"}, "price", "does not agree with the currency USD"),
        ({"concurrency": "many"}, "concurrency", "expected a whole number"),
        ({"concurrency": "0"}, "concurrency", "must be greater than 0"),
        ({"premium": "maybe"}, "premium", "expected true or false"),
        ({"prise": "1"}, "prise", "did you mean 'price'"),
        ({"budget": {"per_mont": 5}}, "budget.per_mont", "did you mean 'per_month'"),
        ({"budget": 5000}, "budget", '{"per_month": 5000}'),
    ],
)
def test_the_rest_is_named_plainly(extra, name, problem):
    assert problem in problems(**extra)[name]


def test_every_problem_is_told_at_once():
    assert list(problems("?", rate="x", price="y", concurrency="z")) == [
        "vendor",
        "rate",
        "price",
        "concurrency",
    ]


@given(st.sampled_from(["rate", "price"]), st.text("0123456789.,$€eE/sk -", max_size=8))
def test_any_text_is_taken_or_named(name, text):
    try:
        read(**{name: text})
    except WrongConnection as error:
        assert list(error.problems) == [name]
