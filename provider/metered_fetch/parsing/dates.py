"""Dates and times as pages write them.

General parsers fill in what is missing from today's date and pick an order for `01/02/2026`.
Here a text converts only if it has exactly one reading.
"""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing import cldr, zones
from metered_fetch.parsing.clocks import CLOCK, day_periods, find_clocks, hour_in_period, time_of
from metered_fetch.parsing.date_formats import read_formatted
from metered_fetch.parsing.days import checked, find_day, names, with_common_years
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import plain, words

_LONGEST = 400
_is_ordinary = re.compile(
    r"20[0-4]\d-\d\d-\d\d(?:[T ](?:[01]\d|2[0-3]):\d\d"
    r"(?::\d\d(?:\.\d{3}|\.\d{6})?(?:Z|[+-](?:0\d|1[0-4]):\d\d)?)?)?",
    re.ASCII,
).fullmatch
_is_rfc_2822 = re.compile(
    r"[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} 20[0-4]\d \d\d:\d\d:\d\d (?:GMT|(?!-0000)[+-](?:0\d|1[0-4])[0-5]\d)",
    re.ASCII,
).fullmatch
# Spellings that are easier to rewrite than to read: compact ISO, XML's date with a zone, server logs, E.S.T.
_SPELLINGS = [
    (re.compile(pattern), usual)
    for pattern, usual in (
        (r"^(\d{4})(\d\d)(\d\d)(?=$|T\d| \d\d:)", r"\1-\2-\3"),
        (r"^(\d{4}-\d\d-\d\d)(?=\+\d\d:\d\d$)", r"\1T00:00:00"),
        (r"(/\d{4}):(?=\d\d:)", r"\1 "),
        (r"\b([A-Z])\.(?:([A-Z])\.)?([TC])\b\.?", r"\1\2\3"),
    )
]
_UNITS_A_SECOND = {"unix": 1, "unix_ms": 1000}
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# Words around a time that say nothing of its zone or half of the day, so that no language need be loaded.
_IDLE = frozenset((
    "at", "on", "t", "posted", "published", "updated", "last", "modified", "uhr", "uur", "h", "hrs", "hr", "hs",
    "o", "clock", "oclock", "hours", "horas", "heures",
))  # fmt: skip
_TIME_IN_WORDS = re.compile(
    r"\b(?:half|quarter|halb|viertel|demie?|quart|media|cuarto|meia|mezza|moins|menos|past|ago)\b"
)
_HOUR_IN_WORDS = re.compile(
    r"\b(?:o ?clock|uhr|heures?|at (?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve))\b|[点點時时시]"
)


def read_date(value: object, spec: FieldSpec) -> date:
    """Return the calendar date as it is written, whatever zone is beside it."""
    if isinstance(value, date):
        return checked(value.date() if isinstance(value, datetime) else value)
    raw = str(value)
    if spec.date_format in _UNITS_A_SECOND:
        return _timestamp(raw, spec).astimezone(ZoneInfo(spec.timezone or "UTC")).date()
    if not spec.date_format and (moment := _ordinary(raw)):
        return moment.date()
    text = _tidied(raw, spec)
    if spec.date_format:
        return checked(read_formatted(text, spec.date_format, spec.language)[0].date(), raw, spec.language)
    text = zones.take_zone(find_clocks(text)[0])[0]
    return checked(find_day(text, words(text), spec).date, raw, spec.language)


def read_datetime(value: object, spec: FieldSpec) -> datetime:
    """Return a moment in UTC."""
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time.min)
        checked(moment.date())
    elif spec.date_format in _UNITS_A_SECOND:
        return _timestamp(str(value), spec)
    elif spec.date_format:
        moment = _formatted(str(value), spec.date_format, spec)
    else:
        moment = _ordinary(str(value)) or _written(str(value), spec)
    moment = (moment if moment.tzinfo else zones.in_default_zone(moment, spec.timezone)).astimezone(
        timezone.utc
    )
    if moment == _EPOCH:
        raise BadValue("is a placeholder for a date that is not set")
    return moment


def _ordinary(text: str) -> datetime | None:
    if _is_ordinary(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text.replace("Z", "+00:00"))
    elif _is_rfc_2822(text):
        with suppress(ValueError):
            return parsedate_to_datetime(text)
    return None


def _timestamp(text: str, spec: FieldSpec) -> datetime:
    try:
        moment = _EPOCH + timedelta(seconds=float(Decimal(text) / _UNITS_A_SECOND[spec.date_format or ""]))
    except (ValueError, ArithmeticError):
        raise BadValue(f"does not match `date_format` {spec.date_format}") from None
    # 0 and -1 stand for "never", and seconds that are taken for milliseconds land in January 1970.
    if abs(moment - _EPOCH) < timedelta(days=50 if spec.date_format == "unix_ms" else 1):
        raise BadValue(f"is a placeholder, or not in the unit of `date_format` {spec.date_format}")
    checked(moment.date())
    return moment


def _tidied(text: str, spec: FieldSpec) -> str:
    text = " ".join(plain(text).split())
    if len(text) > _LONGEST:
        raise BadValue("is a long text, not a date; check the selector, or set `regex`")
    if spec.date_format:
        return text
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\u2236", ":")
    text = with_common_years(text)
    for pattern, usual in _SPELLINGS:
        text = pattern.sub(usual, text)
    return text


def _formatted(raw: str, date_format: str, spec: FieldSpec) -> datetime:
    wall, rest = read_formatted(_tidied(raw, spec), date_format, spec.language)
    checked(wall.date(), raw, spec.language)
    rest, zone = zones.take_zone(rest)
    return _placed(wall.replace(tzinfo=None), wall.tzinfo or zone, rest, words(rest), spec)


def _written(raw: str, spec: FieldSpec) -> datetime:
    text, clocks = find_clocks(_tidied(raw, spec))
    text, zone = zones.take_zone(text)
    said = words(text)
    day = find_day(text, said, spec)
    checked(day.date, raw, spec.language)
    # In "Feb 9 18:30 UTC 2026", the time and its zone are inside the date.
    kept = range(said.index(CLOCK), day.end - 1) if CLOCK in said[day.start : day.end] else ()
    said = ["|" if day.start <= i < day.end and i not in kept else word for i, word in enumerate(said)]
    if len(clocks) > 1:
        raise BadValue("ambiguous: holds several times; set `regex` to pick one")
    if _TIME_IN_WORDS.search(" ".join(said)):
        raise BadValue("ambiguous: a part of the time is in words; set `regex` or `date_format`")
    if clocks:
        wall = datetime.combine(day.date, time.min) + time_of(clocks[0])
        return _placed(wall, _offset(clocks[0], text) or zone, text, said, spec)
    return _placed(datetime.combine(day.date, _time_in_words(said, spec)), zone, text, said, spec)


def _time_in_words(said: list[str], spec: FieldSpec) -> time:
    """Noon, or the start of a day that has no time."""
    if not (loose := _loose(said)) and not _HOUR_IN_WORDS.search(" ".join(said)):
        return time.min
    found = day_periods(cldr.locales_for(spec.language, loose)).find(said)
    phrases = [("".join(said[start:end]), periods) for start, end, periods in found]
    periods = {
        period for phrase, each in phrases if len(phrase) > (3 if phrase.isascii() else 1) for period in each
    }
    if periods == {(12, 13)} and phrases[-1][0] in ("noon", "midday", "midi", "正午", "mezzogiorno", "정오"):
        return time(12)
    if periods or _HOUR_IN_WORDS.search(" ".join(said)):
        raise BadValue("ambiguous: gives the time in words; set `regex`, or `type` to date")
    return time.min


def _offset(clock: re.Match[str], text: str) -> tzinfo | None:
    parts = clock.groupdict()
    if not parts.get("sign"):
        return None
    is_offset = parts.get("iso") or parts["second"] or (parts["minutes"] and not parts["colon"])
    if parts["sign"] == "-" and (
        not is_offset or re.search(rf"{CLOCK} +(?::|[ap]\.?m)", text, re.IGNORECASE)
    ):
        raise BadValue("ambiguous: may be a range of times; set `regex` to pick one")
    return zones.offset(parts["sign"], parts["hours"], parts["minutes"])


def _loose(said: list[str]) -> list[str]:
    return [word for word in said if not _is_idle(word)]


@lru_cache(maxsize=1024)
def _is_idle(word: str) -> bool:
    return word in _IDLE or word in ("|", CLOCK) or bool(names(("en",)).weekdays.at([word], 0)[1])


def _placed(wall: datetime, zone: tzinfo | None, text: str, said: list[str], spec: FieldSpec) -> datetime:
    """Apply what the words around the figures say of the half of the day, and of the zone."""
    if CLOCK in said and (loose := _loose(said)):
        foreign = [
            word for word in loose if word not in ("am", "pm", "a", "p", "m") and not zones.is_usual(word)
        ]
        is_stated = bool(spec.language)
        locales = cldr.locales_for(spec.language, foreign)
        hour, said = hour_in_period(wall.hour, _without_weekdays(said, locales), locales, is_stated=is_stated)
        wall = wall.replace(hour=hour)
    if isinstance(zone, ZoneInfo):
        return zones.in_zone(wall, zone)
    if zone:
        return wall.replace(tzinfo=zone)
    if not (loose := _loose(said)):
        return zones.in_default_zone(wall, spec.timezone)
    said = [word if word in loose or word == CLOCK else "|" for word in said]
    return zones.in_stated_zone(wall, text, said, spec.timezone, spec.language)


def _without_weekdays(said: list[str], locales: cldr.Locales) -> list[str]:
    """A weekday may hold a half-day's name, as Thai's and Chinese's do. Short ones may be a zone's."""
    said = list(said)
    for start, end, _ in names(locales).weekdays.find(said):
        if end - start > 2:
            said[start:end] = ["|"] * (end - start)
    return said
