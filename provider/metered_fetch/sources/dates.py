"""The dates that sitemaps and feeds carry."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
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
_USUAL = r"20\d\d-\d\d-\d\dT[0-2]\d:\d\d:\d\d(?:\.\d{3})?(?:Z|[+-][01]\d:[0-5]\d)"
_is_usual = re.compile(_USUAL).fullmatch
_is_unix_time = re.compile(r"1[0-9]{9}(?:[0-9]{3})?").fullmatch
_parse_iso: Callable[[str], datetime] = isoparser("T").isoparse
_INSTANT = pa.timestamp("us", "UTC")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_FILLERS = datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03")


def read_date(text: str) -> datetime | None:
    """The instant in UTC, or None if the text is no date, a placeholder, or could mean two dates."""
    try:
        if _is_usual(text):
            return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc)
    except ValueError:
        pass  # Perhaps 24:00.
    return _read_any(text) if len(text) < 1000 else None


def read_dates(texts: pa.Array) -> pa.Array:
    """As `read_date`, for a column."""
    is_usual = pc.match_substring_regex(texts, f"^{_USUAL}$")
    try:
        usual = pc.if_else(is_usual, texts, pa.scalar(None, pa.string())).cast(_INSTANT)
        texts = pc.if_else(is_usual, pa.scalar(None, pa.string()), texts)
    except pa.ArrowInvalid:
        usual = pa.nulls(len(texts), _INSTANT)  # One is no date after all, such as 30 February.
    others = texts.dictionary_encode()
    instants = pa.array(map(read_date, others.dictionary.to_pylist()), _INSTANT)
    return pc.coalesce(usual, instants.take(others.indices))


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
    # dateutil fills in what the text lacks, and guesses the order of day and month. So read it both ways.
    first: datetime = parse(text, default=_FILLERS[0], ignoretz=True)
    second = parse(text, default=_FILLERS[1], ignoretz=True, dayfirst=not text[:4].isdigit())
    if first != second or not re.search(r"\d{4}|[A-Z]{3}", text):
        raise ValueError("it could mean two dates")
    return first


def _offset(parts: re.Match[str]) -> timedelta:
    if not parts["sign"]:
        return timedelta(hours=_ZONES[parts["name"] or "UTC"])
    offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
    return -offset if parts["sign"] == "-" else offset
