# ruff: noqa: RUF001
"""A number is read rightly or is null, however a country or a shop's markup writes it."""

import random
import re
from contextlib import suppress
from decimal import Decimal

import pytest
from babel import Locale
from babel.numbers import format_compact_decimal, format_currency, format_decimal, get_territory_currencies

from metered_fetch.parsing.numbers import read_number, read_price
from metered_fetch.parsing.reader import Problem
from metered_fetch.parsing.refusals import BadValue

LOCALES = [
    "en_US",
    "en_IN",
    "en_ZA",
    "de_DE",
    "de_CH",
    "de_AT",
    "fr_FR",
    "fr_CA",
    "fr_CH",
    "es_ES",
    "es_MX",
    "es_PE",
    "es_VE",
    "es_PA",
    "es_PY",
    "pt_BR",
    "pt_PT",
    "it_IT",
    "nl_NL",
    "sv_SE",
    "da_DK",
    "nb_NO",
    "fi_FI",
    "is_IS",
    "pl_PL",
    "cs_CZ",
    "sk_SK",
    "hu_HU",
    "ro_RO",
    "bg_BG",
    "ru_RU",
    "uk_UA",
    "sr_RS",
    "hr_HR",
    "sl_SI",
    "lt_LT",
    "lv_LV",
    "et_EE",
    "el_GR",
    "tr_TR",
    "he_IL",
    "ar_EG",
    "ar_AE",
    "ar_MA",
    "fa_IR",
    "ur_PK",
    "hi_IN",
    "bn_BD",
    "ta_IN",
    "te_IN",
    "ne_NP",
    "si_LK",
    "th_TH",
    "vi_VN",
    "id_ID",
    "ms_MY",
    "ja_JP",
    "ko_KR",
    "zh_CN",
    "zh_TW",
    "ka_GE",
    "hy_AM",
    "kk_KZ",
]


def cases(text):
    return [tuple(part.strip() for part in line.rsplit("=>", 1)) for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("html", "number"),
    cases("""
    S/.250 => 250
    S/. 1,250.50 => 1250.5
    B/.12.50 => 12.5
    Bs.45 => 45
    රු.750 => 750
    రూ.99 => 99
    د.إ.120 => 120
    руб.300 => 300
    No.5 => 5
    ,89 € => 0.89
    only .5 => 0.5
    Rs. 499/- => 499
    Fr. 12.– => 12
    199:- => 199
    ١٢٫٥٠٠ => 12.5
    １，２８０，０００円 => 1280000
    1.5e3 => 1500
    $49<sup>49</sup> => 49.49
    <sup>$</sup>1,299<sup>00</sup> => 1299
    1.299<sup>95</sup> € => 1299.95
    19,<sup>95</sup> zł => 19.95
    19€<sup>99</sup> => 19.99
    19 € 19 => 19.19
    €7⁴⁹ => 7.49
    <span>$</span><span>8</span><span class="price-cents">25</span> => 8.25
    <div>24</div><div>,90 €</div> => 24.9
    <del>249</del> <ins>199</ins> => 199
    <s>$30.00</s>$24.00 => 24
    <span style="text-decoration: line-through">249</span>&nbsp;<b>199</b> => 199
    <del>$20</del><i class="sr-only">Original price was: $20.</i><ins>$15</ins> => 15
    <del>$20</del> => 20
    1<span> </span>299 kr => 1299
    1<!-- -->2 => 12
    <b>$99</b> <b>$99</b> => 99
    <b>99 €</b><b>99 €</b> => 99
    85 m<sup>2</sup> => 85
    15 тыс. просмотров => 15000
    2,5 млн ₽ => 2500000
    3 mln => 3000000
    1,2 Mio. € => 1200000
    4 Millionen => 4000000
    $1.5 billion => 1500000000
    2 milhões => 2000000
    ₹45 Lakh => 4500000
    1.2 crore => 12000000
    3.5万円 => 35000
    2億 => 200000000
    1.2만 => 12000
    5 हज़ार => 5000
    89¢ => 0.89
    50 cents => 0.5
    99 коп. => 0.99
    5 min read => 5
    12 km away => 12
    5 m => 5
    3 miles => 3
    250 milliliters => 250
    10 mm => 10
    500 g => 500
    500 gr => 500
    5 T-shirts => 5
    Rs .850 => 850
    ₹.500 => 500
    2 tỷ => 2000000000
    5 千克 => 5
    7 in stock => 7
    3 bedrooms => 3
    $5 a month => 5
    20 KM => 20
    ▼ 2.5% => -2.5
    0.4% ↓ => -0.4
    ▲ 2.5% => 2.5
    ▼ -3.20 => -3.2
    –7 °C => -7
    minus 4 => -4
    -R$ 2,00 => -2
    -zł 5 => -5
    kr -6,50 => -6.5
    CHF-12.50 => -12.5
    <span>-</span><span>15</span>% => -15
    """),
)
def test_numbers_are_read(value, html, number):
    assert value(f"<main>{html}</main>", css="main", type="decimal") == Decimal(number)


@pytest.mark.parametrize(
    "html",
    """
    <span>249</span> <span>199</span>
    <span>249</span><span>199</span>
    <ul><li>12</li><li>340</li></ul>
    12<br>340
    <b>12</b>&nbsp;<b>340</b>
    <b>99</b><b>99</b>
    99 kr 99
    5 ft 5 in
    42<sup>1</sup>
    10⁶
    $3.49<sup>9</sup>
    1½
    1.2k
    £3m
    $3 m
    $2B
    4 bn
    3 mil
    R$ 5 mi
    2,5 mi de visualizações
    15 B görüntüleme
    12 rb
    3 jt
    2 Cr
    1,5 M€
    300 k€
    300 T€
    450 tkr
    5 hundred thousand
    2 dozen
    3 miljoonan
    1万2000
    75p
    2.5 m views
    79 ct
    99 gr
    US¢ 45
    RD$.250
    2 Mds €
    10w+
    99c
    0.99¢
    (1,200.00)
    ($45)
    45,00 € -
    12%-
    down 3%
    ▼ 12.40
    △500
    Price - 5
    """.strip().split("\n    "),
)
def test_a_number_in_doubt_is_null(value, html):
    assert isinstance(value(f"<main>{html}</main>", css="main", type="decimal"), Problem)


@pytest.mark.parametrize(
    ("text", "language", "number"), [("3 mil", "es", 3000), ("12 rb", "id", 12000), ("2 bin", "tr", 2000)]
)
def test_a_language_settles_a_short_multiplier(value, text, language, number):
    assert value(f"<p>{text}", css="p", type="integer", language=language) == number


def test_a_regex_sees_every_number_and_still_cannot_join_two(value):
    html = "<p>Was <del>249</del> <b>199</b>"
    assert value(html, css="p", type="integer", regex=r"Was (\d+)") == 249
    assert isinstance(value(html, css="p", type="integer", regex=r"\d[\d\s]+"), Problem)


def test_markup_does_not_overrule_a_stated_separator(value):
    comma = {"type": "decimal", "decimal_separator": ","}
    assert value('<b itemprop="price" content="12.990">$12.990</b>', css="b", **comma) == 12990
    assert value('<b itemprop="price" content="12.99">12,99 €</b>', css="b", **comma) == Decimal("12.99")
    assert value('<b itemprop="price" content="1.799">1,799 €</b>', css="b", **comma) == Decimal("1.799")
    assert value('<meta property="price" content="12.50">', css="meta", **comma) == Decimal("12.5")
    assert isinstance(value('<meta itemprop="price" content="12.990">', css="meta", **comma), Problem)
    assert isinstance(
        value('<b itemprop="price" content="1.299">1.299 €</b>', css="b", type="decimal"), Problem
    )
    for price in ('"12.990"', "12.990"):
        page = f'<script type="application/ld+json">{{"@type": "Offer", "price": {price}}}</script><b>$12.990</b>'
        assert value(page, jsonld="Offer.price", fallback={"css": "b"}, **comma) == 12990
        assert value(page, jsonld="Offer.price", type="decimal") == Decimal("12.99")


def test_a_price_has_no_third_place_unless_its_currency_does():
    assert read_price("1.299 €") == read_price("$1,299", currency="USD") == 1299
    with pytest.raises(BadValue):
        read_price("1.299", currency="KWD")


@pytest.mark.parametrize("locale", LOCALES)
def test_each_locales_amounts_are_right_or_null(locale):
    rng = random.Random(locale)
    currency = get_territory_currencies(locale[-2:])[0]
    for digits in range(3, 11):
        amount = Decimal(rng.randrange(10**digits)) / 100
        for system in ("latn", "default"):
            style = {"locale": locale, "numbering_system": system}
            assert read_number(format_currency(amount, currency, currency_digits=False, **style)) == amount
            for text in (
                format_currency(-amount, currency, currency_digits=False, **style),
                format_currency(-amount, currency, currency_digits=False, format_type="accounting", **style),
                format_decimal(-amount, **style),
            ):
                with suppress(BadValue):
                    assert read_number(text) == -amount, text


@pytest.mark.parametrize("locale", LOCALES)
def test_each_locales_multipliers_are_never_dropped(locale):
    for number in (size * 10**power for size in (2, 15, 340) for power in (3, 4, 6, 8, 9)):
        for width in ("short", "long"):
            try:
                text = format_compact_decimal(number, format_type=width, locale=locale, fraction_digits=2)
            except KeyError:
                continue  # Babel 2.17 cannot write some locales' long forms.
            # With no language, 2 t and 2 mi are a weight and a distance.
            may_be_unit = re.fullmatch(r"[\d.,]+\s?(\w\.?|mi|ma\.)", text)
            if locale == "en_IN" and text.endswith("L"):
                continue  # Lakhs, and far more often litres.
            for language in (Locale.parse(locale).language, None)[: 1 if may_be_unit else 2]:
                with suppress(BadValue):
                    assert read_number(text, None, language) == number, text


@pytest.mark.parametrize(
    ("text", "mark"), [("(1,234)", "."), ("1,2 mi", ","), ("20L+", "."), ("20L views", ".")]
)
def test_a_likely_sign_or_multiplier_is_not_dropped(text, mark):
    with pytest.raises(BadValue, match="ambiguous"):
        read_number(text, mark)


def test_counts_and_units_that_look_like_them_are_read():
    assert [read_number(text, ".") for text in ("(1,234 reviews)", "1.2 mi", "20L")] == [
        1234,
        Decimal("1.2"),
        20,
    ]
