# ruff: noqa: RUF001
import pytest

from metered_fetch.parsing.currencies import read_currency


@pytest.mark.parametrize(
    ("text", "territory", "code"),
    [
        ("eur", None, "EUR"),
        ("19,99 €", None, "EUR"),
        ("£5", None, "GBP"),
        ("$5", None, None),
        ("$5", "CA", "CAD"),
        ("$5", "DE", None),
        ("$5 AUD", "US", "AUD"),
        ("US$5", "CA", "USD"),
        ("R$ 5", None, "BRL"),
        ("199 kr.", None, None),
        ("199 kr.", "dk", "DKK"),
        ("49 zł", None, "PLN"),
        ("500 руб.", "RU", "RUB"),
        ("￥500", "JP", "JPY"),
        ("S/.250", None, "PEN"),
        ("€5 or £4", None, None),
        ("Size L", None, None),
    ],
)
def test_a_mark_gives_one_currency_or_none(text, territory, code):
    assert read_currency(text, territory) == code
