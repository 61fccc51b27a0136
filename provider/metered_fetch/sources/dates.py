"""The dates that sitemaps and feeds carry."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, time, timedelta, timezone
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
from dateutil.parser import isoparser, parse

from metered_fetch.policy.urls import trim

# Hours east of UTC: RFC 822's names, and others that have one meaning.
_ZONES = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "MSK": 3,
    "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip
# The zone is taken off first: dateutil reverses the sign of GMT+0100, and ignores a name that it does not know.
_split_zone = re.compile(
    r"(?P<local>\d{4}-\d\d-\d\d|[^:]*\d:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?|[^:]*)"
    r" ?(?P<name>[A-Z]{1,4})? ?((?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?"
    r"( [A-Z]{3,4}| ?\([A-Z ]+\)|\[[A-Z_/]+\])?(?P<year> \d{4})?"
).fullmatch
# Only days that there are, as one that is not would fail its whole column.
_DAY = (
    r"20(?:\d\d-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    r"|(?:[02468][048]|[13579][26])-02-29)"
)
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_TIME = rf"[T ]{_CLOCK}(?::[0-5]\d(?:\.\d{{1,9}})?)?"
# The spellings that Arrow reads, which wants to be told whether they have a zone.
_ISO = {rf"^{_DAY}{_TIME}(?:Z|[+-][01]\d:?[0-5]\d)$": "UTC", rf"^{_DAY}(?:{_TIME})?$": None}
_is_usual = re.compile(rf"{_DAY}T{_CLOCK}:[0-5]\d(?:\.\d{{3}})?(?:Z|[+-][01]\d:[0-5]\d)", re.ASCII).fullmatch
_split_clock = re.compile(rf"([^:]* )({_CLOCK}:[0-5]\d)( \d{{4}}|)", re.ASCII).fullmatch
_is_unix_time = re.compile(r"1[0-9]{9}(?:[0-9]{3})?").fullmatch
_parse_iso: Callable[[str], datetime] = isoparser("T").isoparse
INSTANT = pa.timestamp("us", "UTC")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_FILLERS = datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03")


def read_date(text: str) -> datetime | None:
    """The instant in UTC, or None if the text is no date, a placeholder, or could mean two dates."""
    if _is_usual(text):
        return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc)
    return _read_any(text) if len(text) < 1000 else None


def read_dates(texts: pa.Array) -> pa.Array:
    """As `read_date`, for a column."""
    encoded, nothing = texts.dictionary_encode(), pa.scalar(None, pa.string())
    texts, readings = encoded.dictionary, []
    for pattern, zone in _ISO.items():
        is_iso = pc.match_substring_regex(texts, pattern)
        iso, texts = pc.if_else(is_iso, texts, nothing), pc.if_else(is_iso, nothing, texts)
        readings.append(iso.cast(pa.timestamp("ns", zone)).cast(INSTANT, safe=False))
        if not is_iso.false_count:
            break
    else:
        readings.append(pa.array([read_date(text) if text else None for text in texts.to_pylist()], INSTANT))
    return pc.coalesce(*readings).take(encoded.indices)


@lru_cache(maxsize=4096)
def _read_any(text: str) -> datetime | None:
    text = " ".join(trim(text).upper().split())
    if _is_unix_time(text):
        return _EPOCH + timedelta(seconds=int(text[:10]))
    if not (parts := _split_zone(text)):
        return None
    try:
        local = _read_local(parts["local"] + (parts["year"] or ""))
        instant = local.replace(tzinfo=local.tzinfo or timezone(_offset(parts))).astimezone(timezone.utc)
    except (ValueError, KeyError, ArithmeticError):
        return None
    # Year 1, year 9999 and the Unix epoch are how databases say "unknown".
    return instant if 1800 <= instant.year < 2200 and abs(instant - _EPOCH) >= timedelta(days=1) else None


def _read_local(text: str) -> datetime:
    with suppress(ValueError):
        return _parse_iso(text.replace(" ", "T", 1))
    # dateutil is slow, and a sitemap has far fewer days than instants.
    if (parts := _split_clock(text)) and (day := _read_words(f"{parts[1]}12:00:00{parts[3]}")):
        return datetime.combine(day, time.fromisoformat(parts[2]))
    if parts or not (local := _read_words(text)):
        raise ValueError("it is no date, or could mean two")
    return local


@lru_cache(maxsize=8192)
def _read_words(text: str) -> datetime | None:
    # dateutil fills in what the text lacks, and guesses the order of day and month. So read it both ways.
    try:
        first: datetime = parse(text, default=_FILLERS[0], ignoretz=True)
        second = parse(text, default=_FILLERS[1], ignoretz=True, dayfirst=not text[:4].isdigit())
    except ValueError:
        return None
    return first if first == second and re.search(r"\d{4}|[A-Z]{3}", text) else None


def _offset(parts: re.Match[str]) -> timedelta:
    if not parts["sign"]:
        return timedelta(hours=_ZONES[parts["name"] or "UTC"])
    offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
    return -offset if parts["sign"] == "-" else offset
