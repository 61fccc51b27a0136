"""Dates and times as pages write them.

General parsers fill in what is missing from today's date and pick an order for `01/02/2026`.
Here a text converts only if it has exactly one reading.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing.refusals import BadValue

_TIME = re.compile(
    r"""(?:(?<=\d)(?P<iso>T)|(?<![\d:+]))
    (?P<hour>\d\d?)(?=:\d\d|\ ?[ap]\.?m\b)
    (?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?
    (?:\ ?(?P<half>[ap])\.?m\b\.?)?
    (?:\ Uhr)?
    (?:\ ?\(?(?P<name>(?-i:Z|[A-Z]{2,5})|utc|gmt)(?![a-z]))?
    (?:\ ?(?P<sign>[+\u2212-])(?P<hours>\d\d?)(?P<colon>:)?(?P<minutes>\d\d)?(?![\d./-]))?""",
    re.VERBOSE | re.IGNORECASE,
)
# Only abbreviations that name one offset the world over: not CST, IST or BST.
_ZONE_HOURS = {
    "Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2,
    "EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9,
}  # fmt: skip
_FILLERS = {"st", "nd", "rd", "th", "of", "de", "del", "er", "\xba", *"\u5e74\u6708\u65e5\ub144\uc6d4\uc77c"}
_UNITS_A_SECOND = {"unix": 1, "unix_ms": 1000}
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def read_date(value: object, spec: FieldSpec) -> date:
    """Return the calendar date as it is written, whatever zone is beside it."""
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    if spec.date_format:
        return _formatted(str(value), spec.date_format, spec).date()
    return _day(_TIME.sub(" ", str(value)), spec)


def read_datetime(value: object, spec: FieldSpec) -> datetime:
    """Return a moment in UTC."""
    name = None
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time.min)
    elif spec.date_format:
        moment = _formatted(str(value), spec.date_format, spec)
    else:
        text = " ".join(str(value).split())
        clock = _TIME.search(text)
        day = _day(_TIME.sub(" ", text, count=1), spec)
        moment = datetime.combine(day, _time(clock) if clock else time.min)
        name = clock and clock["name"]
    try:
        return (moment if moment.tzinfo else _in_zone(moment, spec.timezone, name)).astimezone(timezone.utc)
    except OverflowError:
        raise BadValue("is beyond the years 1 to 9999") from None


@cache
def month_names(language: str | None) -> dict[str, int]:
    """Raises babel's UnknownLocaleError or ValueError for a language that it does not know."""
    from babel import Locale  # Slow to import, and few jobs need it.

    locales = [Locale.parse(name.replace("-", "_")) for name in ("en", language) if name]
    return {"sept": 9} | {
        name.casefold().rstrip(".").split()[-1]: number
        for locale in locales
        for context in ("format", "stand-alone")
        for width in ("abbreviated", "wide")
        for number, name in locale.months[context][width].items()
        if not re.search(r"\d", name)
    }


def _formatted(text: str, date_format: str, spec: FieldSpec) -> datetime:
    try:
        if units := _UNITS_A_SECOND.get(date_format):
            seconds = float(Decimal(text) / units)
            return (_EPOCH + timedelta(seconds=seconds)).astimezone(ZoneInfo(spec.timezone or "UTC"))
        return datetime.strptime(text, date_format)  # noqa: DTZ007  The caller adds the field's zone.
    except (ValueError, ArithmeticError):
        raise BadValue(f"does not match `date_format` {date_format}") from None


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] in "pP" else 0)
    microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    try:
        return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0), microsecond, _offset(clock))
    except ValueError:
        raise BadValue("is not a time of day; set `regex` or `date_format`") from None


def _offset(clock: re.Match[str]) -> tzinfo | None:
    hours = _ZONE_HOURS.get((clock["name"] or "").upper())
    if not clock["sign"]:
        return None if hours is None else timezone(timedelta(hours=hours))
    is_offset = clock["iso"] or clock["second"] or hours == 0 or (clock["minutes"] and not clock["colon"])
    if clock["sign"] != "+" and not is_offset:
        raise BadValue("ambiguous: may be a range of times; set `regex` to pick one")
    size = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
    return timezone(size if clock["sign"] == "+" else -size)


def _in_zone(wall: datetime, zone: str | None, name: str | None) -> datetime:
    if zone is None:
        stated = f"{name} names no one zone" if name else "states no time zone"
        raise BadValue(f"ambiguous: {stated}; set `timezone`")
    readings = [wall.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1)]
    # ET and its like stand for both standard and summer time.
    readings = [r for r in readings if name in (None, r.tzname(), re.sub("[SD]T$", "T", r.tzname() or ""))]
    if not readings:
        raise BadValue(f"{name} is not the time in `timezone` {zone} then; correct it, or set `regex`")
    if len({reading.utcoffset() for reading in readings}) > 1:
        raise BadValue(f"ambiguous: the clocks in {zone} repeat or skip this time; select one with an offset")
    return readings[0]


def _day(text: str, spec: FieldSpec) -> date:
    text = re.sub(r"^\s*(\d{4})(\d\d)(\d\d)\s*$", r"\1-\2-\3", text)
    tokens = [token for token in re.findall(r"\d+|[^\W\d]+", text.casefold()) if token not in _FILLERS]
    numbers = [index for index, token in enumerate(tokens) if token.isdecimal()]
    if len(numbers) > 3:
        raise BadValue("ambiguous: holds more numbers than one date has; set `regex` or `date_format`")
    # Three tokens in a row, with no number left outside them.
    starts = range(max(numbers[-1] - 2, 0), min(numbers[0], len(tokens) - 3) + 1) if numbers else ()
    triples = [tokens[start : start + 3] for start in starts]
    days = {day for triple in triples for day in _readings(triple, spec)}
    if len(days) > 1:
        raise BadValue("ambiguous: day, month and year could be in several orders; set `date_order`")
    if not days:
        raise BadValue("is not a whole date; check `date_order`, or set `language`, `regex` or `date_format`")
    return days.pop()


def _readings(tokens: list[str], spec: FieldSpec) -> Iterator[date]:
    year_first = len(tokens[0]) == 4 and tokens[0].isdecimal()
    in_figures = all(token.isdecimal() for token in tokens)
    stated = spec.date_order if in_figures or not any(re.fullmatch(r"\d{4}", t) for t in tokens) else None
    for order in ["ymd"] if year_first else [stated] if stated else ["dmy", "mdy", "ymd"]:
        year, month, day = (tokens[order.index(part)] for part in "ymd")
        # "March 12, 10" is more likely a date without its year than one in 2010.
        if len(year) == 4 or (len(year) == 2 and (in_figures or stated)):
            with suppress(ValueError, KeyError, OverflowError):
                number = int(month) if month.isdecimal() else month_names(spec.language)[month]
                century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
                yield date(century + int(year), number, int(day))
