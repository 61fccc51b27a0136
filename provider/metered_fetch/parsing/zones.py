"""The time zone that a text states, and a wall clock's time as a moment."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from metered_fetch.parsing import cldr
from metered_fetch.parsing.clocks import CLOCK
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import Phrases, words

# Read without a look in the tz database, which lacks the German ones and also has PST for Manila.
_HOURS = {
    "Z": 0, "ZULU": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2,
    "EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9,
}  # fmt: skip
# The tz database gives each of these one offset, and people use them for several.
_SHARED = ("BST", "AST", "SST", "GST")
_INFORMAL = {
    "Eastern": "America_Eastern", "Central": "America_Central", "Mountain": "America_Mountain",
    "Pacific": "America_Pacific", "北京时间": "China", "北京時間": "China", "Beijing": "China", "мск": "Moscow",
    "по московскому времени": "Moscow", "по Москве": "Moscow", "日本時間": "Japan", "한국시간": "Korea", "TSİ": "Turkey",
    "UK": "Europe/London",
}  # fmt: skip
_OFFSET = re.compile(
    rf"(?:\b(?:UTC|GMT|UT) ?|(?:(?<={CLOCK})|(?<=\d{{4}})|(?<=[ap]m)|(?<=[A-Z]{{3}})) +\(?(?=[+\u2212]|-\d\d:?[034][05]\b))"
    r"([+\u2212\u2013-]) ?(\d\d?)(?:[:.]?(\d\d))?(?!\d)",
    re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"\b[A-Z][A-Za-z]+(?:/[A-Z][A-Za-z_-]+)+(?:[+-]?\d+)?")
_LOCAL = re.compile(r"local|lokal|ortszeit|mestn|местн|当地|當地|現地|현지")
_TIME_WORD = re.compile(
    r"\b(?:time|\w*zeit|hora|horario|heure|ora|tijd|tid|czasu|времени|время|saati)\b|[时時] [间間]|시 간"
)

# A zone's or a metazone's name, and "standard", "daylight" "generic" or _PLACE.
_Named = tuple[str, str]
_PLACE = "place"


def is_usual(abbreviation: str) -> bool:
    return abbreviation.upper() in _HOURS


def offset(sign: str, hours: str, minutes: str | None) -> timezone:
    size = timedelta(hours=int(hours), minutes=int(minutes or 0))
    if size > timedelta(hours=15) or int(minutes or 0) > 59:
        raise BadValue("has an offset that no zone has; set `regex` or `date_format`")
    return timezone(size if sign == "+" else -size)


def take_zone(text: str) -> tuple[str, timezone | ZoneInfo | None]:
    """Return the text without its offset or tz database name, and that zone."""
    zones: list[timezone | ZoneInfo] = []
    if "/" in text and (name := _IDENTIFIER.search(text)) and name[0] in _all_zones():
        text = text.replace(name[0], " ")
        zones.append(ZoneInfo(name[0]))
    offsets = {offset(*found) for found in _OFFSET.findall(text)}
    if len(offsets) > 1:
        raise BadValue("ambiguous: states several zones; set `regex` to pick one")
    return _OFFSET.sub(" ", text), next(iter([*offsets, *zones]), None)


def in_zone(wall: datetime, zone: ZoneInfo) -> datetime:
    earlier, later = (wall.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if earlier.utcoffset() != later.utcoffset():
        raise BadValue(f"ambiguous: the clocks in {zone} repeat or skip this time; select one with an offset")
    return earlier


def in_default_zone(wall: datetime, default: str | None) -> datetime:
    if default is None:
        raise BadValue("ambiguous: states no time zone; set `timezone`")
    return in_zone(wall, ZoneInfo(default))


def in_stated_zone(
    wall: datetime, text: str, said: list[str], default: str | None, language: str | None
) -> datetime:
    """`said` is the words of `text` that are neither date nor time, with `|` or CLOCK in place of the others."""
    loose = [word for word in said if word not in ("|", CLOCK)]
    capitals = {
        "".join(words(word)) for word in re.findall(r"[^\W\d_]+", text) if word.isupper() and len(word) < 6
    }
    place = said.index(CLOCK) if CLOCK in said else len(said)
    after = [word for word in said[place + 1 :] if word != "|"]
    offsets: set[timedelta | None] = set()
    said = list(said)
    if not all(map(is_usual, loose)):
        for start, end, names in _zone_names(cldr.locales_for(language, loose, most=12)).find(said):
            if any(kind != _PLACE for _, kind in names) or _is_meant_as_zone(said, start, end, place, text):
                offsets |= _offsets_of(names, wall, default)
                said[start:end] = ["|"] * (end - start)
    for index, word in enumerate(said):
        is_next = after[:1] == [word] and index > place
        if word in ("utc", "gmt") or word in capitals or (is_next and len(after) == 1 and len(word) < 5):
            is_placed = is_next or index in (0, place - 1, len(said) - 1) or word in ("utc", "gmt")
            found = _abbreviated(word.upper(), wall, default, language)
            if found is None and is_next and word in capitals and len(word) > 1 and not offsets:
                found = set()
            if found is not None and (len(found) != 1 or not is_placed):
                raise BadValue(_unknown(word.upper(), default))
            offsets |= found or set()
    if len(offsets) > 1:
        raise BadValue("ambiguous: the zone that it names has several offsets; set `timezone` or `regex`")
    if offsets:
        return wall.replace(tzinfo=timezone(offsets.pop() or timedelta()))
    rest = " ".join(after)
    is_named = len(after) > (0 if "zeit" in rest else 1) and _TIME_WORD.search(rest)
    if is_named and not _LOCAL.search(rest.replace(" ", "")):
        raise BadValue("ambiguous: names a time zone that is not known; set `regex` to drop it")
    return in_default_zone(wall, default)


def _unknown(name: str, default: str | None) -> str:
    if default:
        return f"{name} is not the time in `timezone` {default} then; correct it, or set `regex`"
    return f"ambiguous: {name} names no one zone; set `timezone`"


def _is_meant_as_zone(said: list[str], start: int, end: int, place: int, text: str) -> bool:
    """A place may be an author's name. `Berlin time`, `(Berlin)` and `3pm Berlin` are zones."""
    if place < start and set(said[place + 1 : start] + said[end:]) <= {"|", "in"}:
        return True
    around = " ".join(said[max(start - 2, 0) : end + 2])
    if _TIME_WORD.search(around) or "".join(said[start:end]) in _informal_keys():
        is_lone = end - start == 1 and said[start].isascii() and not _TIME_WORD.search(around)
        return not is_lone or (start > place and end == len(said))
    return any(words(inner) == said[start:end] for inner in re.findall(r"\(([^()]*)\)", text))


@cache
def _informal_keys() -> frozenset[str]:
    return frozenset("".join(words(name)) for name in _INFORMAL)


def _abbreviated(
    name: str, wall: datetime, default: str | None, language: str | None
) -> set[timedelta | None] | None:
    """The offsets that an abbreviation may stand for, or None if it is not one."""
    if default:
        readings = [wall.replace(tzinfo=ZoneInfo(default), fold=fold) for fold in (0, 1)]
        # ET and its like stand for both standard and summer time.
        own = {
            r.utcoffset() for r in readings if name in (r.tzname(), re.sub("[SD]T$", "T", r.tzname() or ""))
        }
        if own:
            return own
    if name in _HOURS:
        return {timedelta(hours=_HOURS[name])}
    if name in _SHARED:
        return set()
    if len(name) < 2 or not name.isascii():
        return None
    if name in _abbreviations():
        return _abbreviations()[name]
    short = _short_names(cldr.locales_for(language, ["a"], most=12)).get(name)
    return _offsets_of(short, wall, default) if short else None


def _offsets_of(names: set[_Named], wall: datetime, default: str | None) -> set[timedelta | None]:
    offsets: set[timedelta | None] = set()
    for name, kind in names:
        zones, is_generic = _zones_of(name), kind in ("generic", _PLACE)
        usual = [zone for zone in zones if zone in _usual_zones()] or zones
        # Panama keeps Eastern time all year, and is not what "Eastern time" means in July.
        shifting = [zone for zone in usual if len(set(_seasons(zone, wall.year))) > 1] or usual
        for zone in [default] if default and default in zones and is_generic else shifting:
            winter, summer = _seasons(zone, wall.year)
            if is_generic:
                offsets.add(in_zone(wall, ZoneInfo(zone)).utcoffset())
            else:
                offsets.add(winter if kind == "standard" else max(summer, winter + timedelta(minutes=30)))
                if kind == "daylight" and summer == winter:
                    offsets.add(None)
    return offsets or {None, timedelta()}


def _seasons(zone: str, year: int) -> list[timedelta]:
    return sorted(
        datetime(year, month, 15, tzinfo=ZoneInfo(zone)).utcoffset() or timedelta() for month in (1, 7)
    )


@cache
def _zones_of(name: str) -> list[str]:
    members = [zone for zone, metazone in cldr.table("meta_zones").items() if metazone == name]
    members = members or cldr.table("territory_zones").get(name) or [name]
    return [zone for zone in members if zone in _all_zones()]


@cache
def _usual_zones() -> frozenset[str]:
    return frozenset(cldr.table("windows_zone_mapping").values())


@cache
def _all_zones() -> frozenset[str]:
    return frozenset(available_timezones())


@cache
def _abbreviations() -> dict[str, set[timedelta | None]]:
    found: dict[str, set[timedelta | None]] = {}
    for zone in _all_zones():
        for month in (1, 7):
            moment = datetime(2025, month, 15, tzinfo=ZoneInfo(zone))
            found.setdefault((moment.tzname() or "").upper(), set()).add(moment.utcoffset())
    return found


@cache
def _short_names(locales: cldr.Locales) -> dict[str, set[_Named]]:
    found: dict[str, set[_Named]] = {}
    for locale in locales:
        for (zone, width, kind), name in cldr.leaves(cldr.data_of(locale).get("meta_zones")):
            if width == "short":
                found.setdefault("".join(words(name)).upper(), set()).add((zone, kind))
    return found


@cache
def _zone_names(locales: cldr.Locales) -> Phrases[_Named]:
    entries = {entry for locale in locales for entry in _names_in(locale)}
    entries |= {(zone.rpartition("/")[2], (zone, _PLACE)) for zone in cldr.table("zone_territories")}
    return Phrases([*entries, *((name, (zone, _PLACE)) for name, zone in _INFORMAL.items())])


def _names_in(locale: str) -> Iterator[tuple[str, _Named]]:
    data = cldr.data_of(locale)
    for (zone, *keys), name in (*cldr.leaves(data.get("meta_zones")), *cldr.leaves(data.get("time_zones"))):
        if keys[0] != "short" and len(name) > 1:
            yield name, (zone, _PLACE if keys[0] == "city" else keys[1])
    for territory, name in data.get("territories", {}).items():
        if territory.isalpha():
            yield name, (territory, _PLACE)
