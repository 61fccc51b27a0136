from datetime import datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.sources.dates import read_date

SPELLINGS = {
    "2026-03-01T10:00:00": [
        "2026-03-01T10:00:00.000Z",
        "2026-03-01T11:00+01:00",
        "2026-03-01 10:00:00",
        "2026-03-01t10:00:00z",
        "2026-03-01T11:00:00+0100",
        "2026-03-01T05:00:00-05",
        "2026-03-01 11:00:00 +0100 CET",
        "20260301T100000Z",
        "\n 2026-03-01T10:00:00 UTC\xa0",
        "2026/3/1 10:00",
        "Sun, 01 Mar 2026 05:00:00 EST",
        "1 Mar 26 10:00 UT",
        "Sunday, 01-Mar-26 10:00:00 GMT",
        "Sun Mar  1 10:00:00 2026",
        "March 1st, 2026 at 10:00 AM",
        "1772359200",
        "Sun Mar 01 2026 11:00:00 GMT+0100 (Central European Standard Time)",
        "Sun Mar 01 11:00:00 CET 2026",
        "2026-03-01T11:00:00+01:00[Europe/Paris]",
    ],
    "2026-03-01T10:00:00.123456": ["2026-03-01T10:00:00.1234567Z", "2026-03-01T10:00:00,123456+00:00"],
    "2026-03-01T00:00:00": ["2026-03-01", "2026-03", "20260301", "2026-03-01Z", "2026-02-28T24:00:00Z"],
    "2026-02-28T23:00:00": ["2026-03-01+01:00"],
    "2026-01-01T00:00:00": ["2026", "01/01/2026"],
    "2026-03-25T00:00:00": ["25.03.2026", "3/25/2026"],
}
UNUSABLE = [
    "",
    "0000-00-00",
    "0001-01-01T00:00:00",
    "1970-01-01T01:00:00+01:00",
    "9999-12-31T23:59:59-05:00",
    "0",
    "today",
    "-0001-11-30T00:00:00+00:00",
    "03/04/2026",
    "2026-13-01",
    "2026-03-01T25:00:00Z",
    "1 Mar 2026 10:00 IST",
    "2026-03-01T10:00:00+99:00",
    "2026-03-01T10:00:00 01:00",
]


@pytest.mark.parametrize(
    ("text", "instant"), [(text, key) for key, texts in SPELLINGS.items() for text in texts]
)
def test_spellings(text, instant):
    assert read_date(text).isoformat() == f"{instant}+00:00"


@pytest.mark.parametrize("text", UNUSABLE)
def test_placeholders_and_ambiguous_dates_are_unknown(text):
    assert read_date(text) is None


@settings(derandomize=True, deadline=None)
@given(st.integers(10**8, 4 * 10**9), st.integers(-48, 56))
def test_any_instant_survives_iso_8601_and_rfc_822(seconds, quarters):
    instant = datetime.fromtimestamp(seconds, timezone(timedelta(minutes=15 * quarters)))
    for text in (instant.isoformat(), str(instant), format_datetime(instant)):
        assert read_date(text) == instant
