# ruff: noqa: RUF001
"""A date or time is read rightly or is null, in any language, clock, zone and calendar."""

import random
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from babel.dates import format_date, format_datetime, format_time

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.dates import read_date, read_datetime
from metered_fetch.parsing.refusals import BadValue

LANGUAGES = [
    "en",
    "de",
    "de-AT",
    "fr",
    "fr-CA",
    "es",
    "es-MX",
    "pt",
    "it",
    "ca",
    "gl",
    "nl",
    "sv",
    "da",
    "nb",
    "fi",
    "is",
    "pl",
    "cs",
    "sk",
    "hu",
    "ro",
    "bg",
    "ru",
    "uk",
    "be",
    "sr",
    "hr",
    "sl",
    "lt",
    "lv",
    "et",
    "el",
    "tr",
    "az",
    "he",
    "ar",
    "ar-SY",
    "fa",
    "ur",
    "hi",
    "mr",
    "bn",
    "gu",
    "pa",
    "ta",
    "te",
    "kn",
    "ml",
    "th",
    "vi",
    "id",
    "ms",
    "fil",
    "sw",
    "ja",
    "ko",
    "zh",
    "zh-TW",
    "ka",
    "hy",
    "kk",
    "sq",
    "af",
]


def rows(text):
    return [tuple(part.strip() for part in line.split("|")) for line in text.strip().splitlines()]


def moment(text, language="", zone="UTC", **settings):
    spec = FieldSpec(type="datetime", language=language or None, timezone=zone, **settings)
    return read_datetime(text, spec).strftime("%Y-%m-%d %H:%M")


@pytest.mark.parametrize(
    ("text", "language"),
    rows("""
    9. Februar 2026 |
    9 февраля 2026 г. |
    lundi 9 févr. 2026 |
    9 FEVRIER 2026 | fr
    9 fév 2026 | fr
    lunes, 9 de febrero de 2026 | es
    9 ŞUBAT 2026 Pazartesi | tr
    9-го февраля 2026 года | ru
    9 ΦΕΒΡΟΥΑΡΙΟΥ 2026 | el
    9 לפברואר 2026 | he
    ٩ شباط ٢٠٢٦ | ar
    9 फरवरी 2026 | hi
    Thứ 2, ngày 9 tháng 2 năm 2026 | vi
    2026. február 9. | hu
    2026 m. vasario 9 d. | lt
    9 II 2026 |
    2026ko otsailaren 9a | eu
    09.02.2026 | de
    the 9th of February, 2026 |
    ２０２６年０２月０９日（月） |
    令和8年2月9日 |
    R08.02.09 |
    民國115年2月9日 |
    9 กุมภาพันธ์ 2569 |
    9 ก.พ. พ.ศ. 2569 | th
    9. Februar 2026, 18.30 Uhr | de
    9 février 2026 à 18h30 | fr
    9 Feb 2026 10:00 - 12:00 GMT+1 |
    """),
)
def test_days(text, language):
    assert read_date(text, FieldSpec(type="date", language=language or None)) == date(2026, 2, 9)


@pytest.mark.parametrize(
    ("text", "language"),
    rows("""
    0001-01-01T00:00:00 |
    0000-00-00 00:00:00 |
    -0001-11-30 |
    30.11.-0001 |
    January 1, 1970 |
    1899-12-30 |
    9999-12-31 |
    15 March 1044 BC |
    1404/11/20 |
    Published 1404/11/20 |
    1404-11-20 | fa
    ٢١/٠٨/١٤٤٧ هـ |
    20/02/2569 |
    20/02/69 | th
    115/02/20 | zh-TW
    २०८२-१०-२६ |
    2082-10-26 | ne
    22/05/2018 ዓ.ም | am
    9 listopada 2026 |
    02/09/2026 | es
    02/09/2026 | en
    9-12 February 2026 |
    """),
)
def test_placeholders_other_calendars_and_doubts_are_null(text, language):
    with pytest.raises(BadValue):
        read_date(text, FieldSpec(type="date", language=language or None))


@pytest.mark.parametrize(
    "text", ["14 October 1066", "June 15, 1215", "1789-07-14", "31.12.1969", "2099-12-31"]
)
def test_real_old_and_far_dates_stay(text):
    assert str(read_date(text, FieldSpec(type="date")).year) in text


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    rows("""
    9 février 2026 à 18h30 | fr | 18:30
    le 9 février 2026 à 18 h | fr | 18:00
    18 h 30, 9 février 2026 | fr | 18:30
    9.2.2026 klo 18.30 | fi | 18:30
    9.2.2026 klo 18 | fi | 18:00
    9. februar 2026 kl. 18.30.15 | da | 18:30
    9 februari 2026 om 18.30 uur | nl | 18:30
    9 februari 2026, 18u30 | nl | 18:30
    am 9. Februar 2026 um 12:30 | de | 12:30
    Mon Feb 9 18:30:00 UTC 2026 | | 18:30
    Feb 9 6:30 pm 2026 | | 18:30
    9. Februar 2026, 7 Uhr abends | de | 19:00
    9. Februar 2026, 18 Uhr 30 | de | 18:30
    9 de febrero de 2026 a las 12:30 | es | 12:30
    9 de febrero de 2026, 7:30 p. m. | es | 19:30
    9 de febrero de 2026, 7:30 de la tarde | | 19:30
    9 de fevereiro de 2026 às 8h da noite | pt | 20:00
    9 февраля 2026 в 7:30 вечера | | 19:30
    9 Φεβρουαρίου 2026, 7:30 μ.μ. | | 19:30
    ٩ فبراير ٢٠٢٦ ٧:٣٠ م | | 19:30
    9 फ़रवरी 2026, शाम 7:30 बजे | hi | 19:30
    2026/2/9 下午 04:20 | | 16:20
    2026年2月9日 晚上8点半 | zh | 20:30
    2026年2月9日 凌晨12:10 | zh | 00:10
    2026年2月9日(月) 午後0時5分 | ja | 12:05
    2026年2月9日 18時30分15秒 | | 18:30
    2026년 2월 9일 오후 4시 20분 | ko | 16:20
    2026-02-09 PM 4:20 | | 16:20
    09/02/2026 7:30 CH | vi | 19:30
    9 ก.พ. 2569 เวลา 18.30 น. | th | 18:30
    9 फ़रवरी 2026 शाम 5 बजे | hi | 17:00
    9 февраля 2026, 15 часов 05 минут | ru | 15:05
    Feb 9, 2026 7.30pm | | 19:30
    Feb 9, 2026 7:30p | | 19:30
    Feb 9, 2026 730pm | | 19:30
    Feb 9, 2026 at noon | | 12:00
    Feb 9, 2026 12 noon | | 12:00
    Feb 9, 2026, 8 in the evening | | 20:00
    Feb 9, 2026, 11:15 at night | | 23:15
    Feb 9, 2026 1830 hrs | | 18:30
    Posted by Alice Paris on Feb 9, 2026 at 7:30 am | | 07:30
    Start time: 9 FEB 2026 07:30 | | 07:30
    更新时间：2026-02-09 07:30 | | 07:30
    20260209T183000Z | | 18:30
    """),
)
def test_clocks(text, language, expected):
    assert moment(text, language) == f"2026-02-09 {expected}"


@pytest.mark.parametrize(
    ("text", "expected"),
    rows("""
    July 9, 2026 2:00 pm Pacific Time | 21:00
    July 9, 2026 2:00 pm Eastern | 18:00
    July 9, 2026 2pm ET | 18:00
    July 9, 2026 2 P.M. E.T. | 18:00
    July 9, 2026 2pm New York | 18:00
    09/Jul/2026:14:00:00 +0200 | 12:00
    2026-07-08T24:00:00Z | 00:00
    July 9, 2026 2pm pdt | 21:00
    July 9, 2026 14:00 Central European Summer Time | 12:00
    July 9, 2026 14:00 London time | 13:00
    July 9, 2026 14:00 (Berlin) | 12:00
    July 9, 2026 14:00 local time | 05:00
    July 9, 2026 14:00 AEST | 04:00
    14:00, 9 July 2026 (UTC) | 14:00
    14:00 9 July 2026 CEST | 12:00
    14:00, 9 July 2026 +0200 | 12:00
    UTC 2026-07-09 14:00 | 14:00
    2026-07-09 14:00 (GMT+05:30) | 08:30
    2026-07-09 14:00 UTC−3 | 17:00
    2026-07-09 2:00 PM -0500 | 19:00
    2026-07-09 14:00 America/Sao_Paulo | 17:00
    2026-07-09T14:00:00+02:00[Europe/Paris] | 12:00
    Thu Jul 09 2026 14:00:00 GMT+0200 (Central European Summer Time) | 12:00
    9 juillet 2026 à 14h00 (heure de Paris) | 12:00
    9. Juli 2026, 14:00 Uhr mitteleuropäische Sommerzeit | 12:00
    9 июля 2026, 14:00 МСК | 11:00
    9 Juli 2026 14.00 WIB | 07:00
    北京时间2026年7月9日 14:00 | 06:00
    """),
)
def test_a_stated_zone_overrules_the_fields(text, expected):
    assert moment(text, zone="Asia/Tokyo") == f"2026-07-09 {expected}"


@pytest.mark.parametrize(
    "text",
    """
    Feb 9, 2026 at midnight
    Feb 9, 2026 12:30 at night
    Feb 9, 2026, in the evening
    Feb 9, 2026 at seven
    Feb 9, 2026, half past 7 pm
    Feb 9, 2026 7-9pm
    Feb 9, 2026 7:00-9:00 pm
    Feb 9, 2026 14:00 CST
    Feb 9, 2026 14:00 XYZT
    Feb 9, 2026 14:00 Smallville time
    Feb 9, 2026 14:00 US time
    Feb 9, 2026 2pm ET / 11am PT
    14:00, 9 Feb 2026 (IST)
    1970-01-01T01:00:00+01:00
    1969-12-31 19:00:00 EST
    """.strip().split("\n    "),
)
def test_a_time_in_doubt_is_null(text):
    with pytest.raises(BadValue):
        moment(text, zone="Asia/Tokyo")


@pytest.mark.parametrize(
    ("text", "date_format", "language", "expected"),
    rows("""
    lundi 9 février 2026 18h30 | %A %d %B %Y %Hh%M | fr | 09:30
    9 февраля 2026, 18:30 | %d %B %Y, %H:%M | ru | 09:30
    2026/02/09 午後 06:30 | %Y/%m/%d %p %I:%M | ja | 09:30
    09.02.2026 06:30 PM | %d.%m.%Y %H:%M %p | | 09:30
    09/02/2569 18:30 | %d/%m/%Y %H:%M | th | 09:30
    09 Feb 2026 18:30 CET | %d %b %Y %H:%M %Z | | 17:30
    09 Feb 2026 18:30 UTC | %d %b %Y %H:%M UTC | | 18:30
    2026-02-09T18:30:00Z | %Y-%m-%dT%H:%M:%SZ | | 18:30
    202602091830+0100 | %Y%m%d%H%M%z | | 17:30
    """),
)
def test_a_format_keeps_the_language_half_and_zone(text, date_format, language, expected):
    assert moment(text, language, "Asia/Tokyo", date_format=date_format) == f"2026-02-09 {expected}"


@pytest.mark.parametrize(("text", "unit"), [("0", "unix"), ("-1", "unix"), ("1770661800", "unix_ms")])
def test_an_unset_timestamp_or_one_in_another_unit_is_null(text, unit):
    with pytest.raises(BadValue):
        moment(text, date_format=unit)


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_languages_dates_are_read(language):
    rng, locale = random.Random(language), language.replace("-", "_")
    for month in range(1, 13):
        day = date(rng.randrange(1990, 2040), month, rng.randrange(1, 29))
        for width in ("full", "long", "medium", "short"):
            text = format_date(day, width, locale)
            if width in ("full", "long"):
                assert read_date(text, FieldSpec(type="date", language=language)) == day, text
            for stated in (language, None):
                with suppress(BadValue):
                    assert read_date(text, FieldSpec(type="date", language=stated)) == day, text


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_languages_times_are_right_or_null(language):
    rng, locale = random.Random(language), language.replace("-", "_")
    for hour in range(0, 24, 2):
        start = datetime(2026, 1, 1, hour + rng.randrange(2), rng.randrange(1, 60), tzinfo=timezone.utc)
        when = start + timedelta(days=rng.randrange(365))
        day = format_date(when, "long", locale)
        zone = ZoneInfo(
            rng.choice(["Europe/Paris", "America/Los_Angeles", "Asia/Kolkata", "Australia/Sydney"])
        )
        expected = when.strftime("%Y-%m-%d %H:%M")
        usual = f"{day} {format_time(when, 'short', locale=locale)}"
        if not (when.hour == 0 and language == "zh-TW"):
            assert moment(usual, language) == expected, usual
        for text in (
            *(
                f"{day} {format_time(when, each, locale=locale)}"
                for each in ("h:mm a", "a h:mm", "h:mm B", "B h:mm")
            ),
            *(format_datetime(when, width, zone, locale) for width in ("long", "full")),
        ):
            with suppress(BadValue):
                assert moment(text, language) == expected, text
