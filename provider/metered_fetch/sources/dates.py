"""The dates that sitemaps and feeds carry."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone
from functools import lru_cache

from metered_fetch.policy.urls import trim

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
# Hours east of UTC: RFC 822's names, and others that have one meaning.
_ZONES = {
    "z": 0,
    "ut": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "edt": -4,
    "est": -5,
    "cdt": -5,
    "cst": -6,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
    "msk": 3,
    "hkt": 8,
    "sgt": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ?)?"
_TIME = (
    r"(?:(?:t|,? (?:at )?)(?P<hour>\d\d?)"
    r"(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?(?: ?(?P<half>[ap])m)?)?"
)
_ZONE = (
    r"(?: ?(?P<zone>[a-z]{1,4}))?(?: ?(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?"
    r"(?: [a-z]{3,4}| ?\([a-z ]+\)|\[[a-z_/]+\])??"
)
_SPELLINGS = [
    re.compile(spelling, re.ASCII).fullmatch
    for spelling in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _TIME + _ZONE,
        _WEEKDAY + r"(?P<day>\d\d?)[ -](?P<month>[a-z]+)\.?,?[ -](?P<year>\d{4}|\d\d)" + _TIME + _ZONE,
        _WEEKDAY + r"(?P<month>[a-z]+)\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})" + _TIME + _ZONE,
        _WEEKDAY + r"(?P<month>[a-z]+) (?P<day>\d\d?)" + _TIME + _ZONE + r" (?P<year>\d{4})",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)" + _TIME + _ZONE,
        r"(?P<year>\d{4})(?:-(?P<month>\d\d))?",
        r"(?P<either>\d\d?)[-/.](?P<other>\d\d?)[-/.](?P<year>\d{4})" + _TIME + _ZONE,
    )
]
_is_usual = re.compile(r"20\d\d-\d\d-\d\dT[0-2]\d:\d\d:\d\d(?:\.\d{3})?(?:Z|[+-][01]\d:[0-5]\d)").fullmatch
_is_unix_time = re.compile(r"1[0-9]{9}(?:[0-9]{3})?").fullmatch
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def read_date(text: str) -> datetime | None:
    """The instant in UTC, or None if the text is no date, a placeholder, or could mean two dates."""
    try:
        if _is_usual(text):
            return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc)
    except ValueError:
        pass  # Perhaps 24:00 or a leap second.
    return _read_any(text) if len(text) < 1000 else None


@lru_cache(maxsize=4096)
def _read_any(text: str) -> datetime | None:
    text = " ".join(trim(text).lower().split())
    if _is_unix_time(text):
        return _EPOCH + timedelta(seconds=int(text[:10]))
    match = next(filter(None, (spelling(text) for spelling in _SPELLINGS)), None)
    if match is None:
        return None
    parts = {name: value for name, value in match.groupdict().items() if value}
    try:
        instant = _day(parts) + _time(parts) - _offset(parts)
    except (ValueError, KeyError, OverflowError):
        return None
    # Year 1, year 9999 and the Unix epoch are how databases say "unknown".
    return instant if 1800 <= instant.year < 2200 and abs(instant - _EPOCH) >= timedelta(days=1) else None


def _day(parts: dict[str, str]) -> datetime:
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 50 else 1900
    if "either" in parts:
        month, day = sorted((int(parts["either"]), int(parts["other"])))
        if month != day <= 12:
            raise ValueError("either number could be the month")
    else:
        name = parts.get("month", "1")
        month, day = int(name) if name.isdigit() else _MONTHS[name], int(parts.get("day", 1))
    return datetime(year, month, day, tzinfo=timezone.utc)


def _time(parts: dict[str, str]) -> timedelta:
    hour, minute, second = (int(parts.get(name, 0)) for name in ("hour", "minute", "second"))
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 60:
        raise ValueError("no such time")
    if "half" in parts and hour <= 12:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    microseconds = int(parts.get("fraction", "")[:6].ljust(6, "0"))
    return timedelta(hours=hour, minutes=minute, seconds=second, microseconds=microseconds)


def _offset(parts: dict[str, str]) -> timedelta:
    if "sign" not in parts:
        return timedelta(hours=_ZONES[parts.get("zone", "utc")])
    offset = timedelta(hours=int(parts["hours"]), minutes=int(parts.get("minutes", 0)))
    return -offset if parts["sign"] == "-" else offset
