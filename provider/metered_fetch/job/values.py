"""The small value types of job files: durations, rates, shares, patterns."""

from __future__ import annotations

import math
import re
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    TypeAdapter,
    WithJsonSchema,
    model_validator,
)

from metered_fetch.job.spelling import did_you_mean

T = TypeVar("T")

HOUR = 3600.0
DAY = 24 * HOUR
UNLIMITED = math.inf

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": HOUR, "d": DAY}
_NUMBER = r"(\d+(?:\.\d+)?)"
_DURATION = rf"{_NUMBER}\s*(ms|s|m|h|d)"
_RATE = rf"{_NUMBER}\s*/\s*{_NUMBER}?\s*(s|m|h|d)"
_SHARE = rf"{_NUMBER}\s*%"
_DATE = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([Tt ]\d.*)?"
_DATETIME = TypeAdapter(datetime)


class Section(BaseModel):
    """A block of settings that refuses unknown keys. The text under each is its meaning: see `schema.meanings`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unstated(cls, value: object) -> object:
        if not isinstance(value, dict) or None not in value.values():
            return {} if value is None else value
        not_nullable = {name for name, info in cls.model_fields.items() if info.default is not None}
        return {key: item for key, item in value.items() if item is not None or key not in not_nullable}


def parse_duration(value: object) -> float:
    """Return seconds. A bare number other than 0 is refused: its unit would be a guess."""
    text = str(value).strip()
    if text == "0":
        return 0.0
    if not (match := re.fullmatch(_DURATION, text)):
        raise ValueError(f"{value!r} is not a duration; write it like 500ms, 30s, 15m, 2h or 1d")
    return float(match[1]) * _SECONDS[match[2]]


def parse_rate(value: object) -> float:
    """Return requests a second."""
    text = str(value).strip()
    if text == "unlimited":
        return UNLIMITED
    match = re.fullmatch(_RATE, text)
    if not match or not float(match[1]) or not float(match[2] or 1):
        raise ValueError(f"{value!r} is not a rate; write it like 5/s, 100/m, 10000/h or unlimited")
    return float(match[1]) / (float(match[2] or 1) * _SECONDS[match[3]])


def parse_share(value: object) -> float:
    """Return a fraction of 1."""
    match = re.fullmatch(_SHARE, str(value).strip())
    if not match or float(match[1]) > 100:
        raise ValueError(f"{value!r} is not a percentage; write it like 95%, from 0% to 100%")
    return float(match[1]) / 100


def parse_date(value: object) -> date:
    """Return a date, or a datetime if a time is given. The year comes first, so nothing is guessed."""
    if isinstance(value, date):
        return value
    if not (match := re.fullmatch(_DATE, str(value).strip())):
        raise ValueError(f"{value!r} is not a date; write it year first, like 2026-12-01 or 2026-12-01T02:00")
    try:
        day = date(int(match[1]), int(match[2]), int(match[3]))
        if not 1900 <= day.year < 9999:
            raise ValueError
        return _DATETIME.validate_python(f"{day}{match[4]}") if match[4] else day
    except ValueError:
        raise ValueError(
            f"there is no such date or time as {value!r}; write it like 2026-12-01T02:00"
        ) from None


def format_duration(seconds: float) -> str:
    """Spell a duration for people, rounded, in the largest unit that suits it."""
    for unit, at_least in (("d", 2 * DAY), ("h", 2 * HOUR), ("m", 120), ("s", 1)):
        if seconds >= at_least:
            return f"{round(seconds / _SECONDS[unit], 1):g}{unit}"
    return f"{round(seconds * 1000)}ms" if seconds else "0s"


def format_rate(rate: float) -> str:
    if rate == UNLIMITED:
        return "unlimited"
    unit = next((unit for unit in "smh" if rate * _SECONDS[unit] >= 1), "d")
    return f"{round(rate * _SECONDS[unit], 2):g}/{unit}"


def _duration_text(seconds: float) -> str:
    """Rounded only if that loses nothing: what is dumped may be loaded again."""
    rounded = format_duration(seconds)
    is_exact = re.fullmatch(_DURATION, rounded) and parse_duration(rounded) == seconds
    return rounded if is_exact else f"{Decimal(str(seconds)):f}s"


def _rate_text(rate: float) -> str:
    rounded = format_rate(rate)
    with suppress(ValueError):
        if parse_rate(rounded) == rate:
            return rounded
    return f"{Decimal(str(rate)):f}/s"


def _checked_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def _checked_zone(name: str) -> str:
    if name.upper() == "UTC":
        return "UTC"
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        zones = sorted(zoneinfo.available_timezones())
        city = next((zone for zone in zones if zone.lower().endswith(f"/{name.lower()}")), name)
        hint = did_you_mean(city, zones) or "; write it like Europe/Berlin"
        raise ValueError(f"{name!r} is not a time zone{hint}") from None
    return name


def _checked_import_path(path: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+)*[.:]\w+", path):
        raise ValueError(f"{path!r} is not an import path; write it like my_package.module.name")
    return path


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


class _OneOrManySchema:
    @staticmethod
    def __get_pydantic_json_schema__(schema: Any, handler: Callable[[Any], Any]) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many, many["items"]]}


def _spelled(kind: str, pattern: str, **more: object) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "$comment": kind, "pattern": f"^({pattern})$", **more})


Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    PlainSerializer(_duration_text, when_used="json"),
    _spelled("duration", f"{_DURATION}|0", type=["string", "integer"], minimum=0, maximum=0),
]
Rate = Annotated[
    float,
    BeforeValidator(parse_rate),
    PlainSerializer(_rate_text, when_used="json"),
    _spelled("rate", f"{_RATE}|unlimited"),
]
Share = Annotated[
    float,
    BeforeValidator(parse_share),
    PlainSerializer(lambda share: f"{share * 100:g}%", when_used="json"),
    _spelled("percentage", _SHARE),
]
Moment = Annotated[datetime | date, BeforeValidator(parse_date), _spelled("date or time", _DATE)]
Zone = Annotated[str, AfterValidator(_checked_zone)]
Pattern = Annotated[str, AfterValidator(_checked_pattern)]
ImportPath = Annotated[str, AfterValidator(_checked_import_path)]
OneOrMany = Annotated[list[T], BeforeValidator(_as_list), _OneOrManySchema]
