"""A value is read rightly, or is null with the setting that resolves it."""

from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from email.utils import format_datetime

import pytest
from babel.dates import format_date
from babel.numbers import format_currency, get_decimal_symbol
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.convert import convert
from metered_fetch.parsing.dates import read_date, read_datetime
from metered_fetch.parsing.numbers import read_number
from metered_fetch.parsing.refusals import BadValue

quick = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$1,299.00", "1299"),
        ("1.299,00 €", "1299"),
        ("1\u202f299,5\xa0zł", "1299.5"),
        ("CHF 1\u2019299.50", "1299.5"),
        ("Rs. 1,29,999", "129999"),
        ("Rs.499", "499"),
        ("1,234,567", "1234567"),
        ("0.125 kg", "0.125"),
        ("$.99", "0.99"),
        ("12,- €", "12"),
        ("12€34", "12.34"),
        ("T-shirt $5", "5"),
        ("5-star", "5"),
        ("(12)", "12"),
        ("-$5.00", "-5"),
        ("$-5", "-5"),
        ("- 5,00 €", "-5"),
        ("Change: \u22120.5%", "-0.5"),
        ("<b>$19.99</b><b>$19.99</b>", "19.99"),
        ("<b>12</b><b>.</b><b>99</b>", "12.99"),
    ],
)
def test_numbers(value, text, number):
    assert value(f"<p>{text}", css="p", type="decimal") == Decimal(number)


@pytest.mark.parametrize(
    ("text", "kind", "setting", "expected"),
    [
        ("1.234", "decimal", {"decimal_separator": "."}, Decimal("1.234")),
        ("1.234", "decimal", {"decimal_separator": ","}, 1234),
        ("1,299", "integer", {"decimal_separator": "."}, 1299),
        ("Was $20, now $15", "decimal", {"regex": "now (.*)"}, 15),
        ("12<sup>99</sup>", "integer", {"regex": r"^\d+"}, 12),
        ("1.2k", "decimal", {"regex": r"[\d.]+"}, Decimal("1.2")),
        ("($5.00)", "decimal", {"regex": r"[\d.]+"}, 5),
        ("5.00-", "decimal", {"regex": r"[\d.]+"}, 5),
        ("SKU-12", "integer", {"regex": r"\d+"}, 12),
        ("0.1234567891", "decimal", {"scale": 10}, Decimal("0.1234567891")),
        ("4.5", "integer", {"type": "decimal"}, Decimal("4.5")),
        ("9" * 20, "integer", {"type": "decimal"}, 10**20 - 1),
        ("01/02/2026", "date", {"date_order": "dmy"}, date(2026, 2, 1)),
        ("01/02/03", "date", {"date_order": "mdy"}, date(2003, 1, 2)),
        ("4 listopada 2026", "date", {"language": "pl"}, date(2026, 11, 4)),
        ("2026-063", "date", {"date_format": "%Y-%j"}, date(2026, 3, 4)),
        ("2026-03-04 15:05", "datetime", {"timezone": "Europe/Berlin"}, "2026-03-04T14:05"),
        ("2026-03-04", "datetime", {"timezone": "Europe/Berlin"}, "2026-03-03T23:00"),
        ("4 Mar 2026 9:00 CST", "datetime", {"timezone": "America/Chicago"}, "2026-03-04T15:00"),
        ("July 4, 2026 at 9 a.m. BST", "datetime", {"timezone": "Europe/London"}, "2026-07-04T08:00"),
        ("1772636700000", "datetime", {"date_format": "unix_ms"}, "2026-03-04T15:05"),
        ("In stock", "boolean", {"true_values": "in stock"}, True),
        ("Sold out", "boolean", {"true_values": "in stock"}, False),
    ],
)
def test_the_named_setting_resolves_it(value, text, kind, setting, expected):
    spec = {"css": "p", "type": kind}
    assert f"`{next(iter(setting))}`" in value(f"<p>{text}", **spec).why
    if isinstance(expected, str):
        expected = datetime.fromisoformat(f"{expected}+00:00")
    assert value(f"<p>{text}", **spec | setting) == expected


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("Call us", {"type": "decimal"}),
        ("1.2.3", {"type": "decimal"}),
        ("19.99", {"type": "decimal", "decimal_separator": ","}),
        ("$10 - $20", {"type": "decimal"}),
        ("March 2026", {"type": "date"}),
        ("March 4", {"type": "date"}),
        ("3 days ago, in May 2026", {"type": "date"}),
        ("30 February 2026", {"type": "date"}),
        ("13/01/2026", {"type": "date", "date_order": "mdy"}),
        ("2026-03-04 10:00-12:00", {"type": "datetime"}),
        ("2026-03-04 10:00 AM - 11:00 AM", {"type": "datetime", "timezone": "UTC"}),
        ("2026-10-25 02:30", {"type": "datetime", "timezone": "Europe/Berlin"}),
        ("2026-03-04 10:00 IST", {"type": "datetime", "timezone": "Europe/Berlin"}),
        ("javascript:void(0)", {"type": "url"}),
    ],
)
def test_nothing_is_made_up(value, text, spec):
    assert value(f"<p>{text}", css="p", **spec).raw == text


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-24T23:30:00-05:00",
        "20260324",
        "24.03.2026",
        "3/24/2026",
        "Posted Tuesday, March 24th, 2026 at 5pm",
        "24-Mar-2026",
        "2026年3月24日",
    ],
)
def test_dates(value, text):
    assert value(f"<p>{text}", css="p", type="date") == date(2026, 3, 24)


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-24T20:05Z",
        "2026-03-24 22:05:00.000 +02",
        "Mar 24, 2026 3:05 pm EST",
        "24 March 2026, 22:05 GMT+2",
        "24.03.2026, 21:05 Uhr MEZ",
        "20:05 UTC, 24 March 2026",
        "Tue Mar 24 20:05:00 +0000 2026",
    ],
)
def test_times(value, text):
    assert value(f"<p>{text}", css="p", type="datetime") == datetime(2026, 3, 24, 20, 5, tzinfo=timezone.utc)


@quick
@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(
        ["en_US", "de_DE", "fr_FR", "en_IN", "pt_BR", "nl_NL", "sv_SE", "de_AT", "ja_JP", "es_ES"]
    ),
)
def test_prices_read_as_each_locale_writes_them(amount, locale):
    text = format_currency(amount, "EUR", locale=locale)
    assert read_number(text, None) == read_number(text, get_decimal_symbol(locale)) == amount


@quick
@given(
    st.dates(date(1970, 1, 2), date(2068, 1, 1)), st.sampled_from(["en", "de", "fr", "es", "pl", "ru", "pt"])
)
def test_dates_read_as_each_language_writes_them(day, language):
    assert read_date(format_date(day, "full", language), FieldSpec(type="date", language=language)) == day


@quick
@given(st.integers(2**18, 2**32), st.integers(-48, 56))
def test_standard_timestamps_keep_their_moment(seconds, quarters):
    moment = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarters)))
    for text in (moment.isoformat(), format_datetime(moment)):
        assert read_datetime(text, FieldSpec(type="datetime")) == moment


@quick
@given(st.lists(st.sampled_from([*"0139 .,:-+/TZ€²٣", "2026", "May", "pm", "99"]), max_size=14).map("".join))
def test_no_text_crashes_a_conversion(text):
    for kind in ("integer", "decimal", "date", "datetime", "url"):
        with suppress(BadValue):
            assert convert(text, FieldSpec(type=kind), lambda: "https://a.example/") is not None
