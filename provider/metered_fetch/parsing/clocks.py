# ruff: noqa: RUF001
"""The time of day in a text, and the words that say which half of the day it is in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from metered_fetch.parsing import cldr
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import Phrases

CLOCK = "qqclock"
"""The word that stands in a text for its time of day."""

_HALF = r"[ap]\.?\ ?m(?![^\W\d])"
_AFTER_HOUR = rf"(?:{_HALF}|uhr\b|uur\b|o.?clock\b|h(?:rs?|s|oras?|eures?)?\b|noon\b|hod\b|बजे|น\.)"
_BEFORE_HOUR = r"(?:\b(?:at|um|om|klo|kl|ore|alle|las?|[aà]s?|godz|pukul|saat|ora|в|о|الساعة|בשעה)\.?\ )"
_OFFSET = r"""(?:\ ?(?P<sign>[+\u2212-])(?P<hours>\d\d?)(?P<colon>:)?(?P<minutes>\d\d)?(?![\d./-]))?"""
_CLOCKS = [
    re.compile(pattern, re.VERBOSE | re.IGNORECASE)
    for pattern in (
        # 18:30:15.250+01:00
        r"""(?:(?<=\d)(?P<iso>T)|(?<![\d+])(?<!\d:)(?<!GMT[-\u2212])(?<!UTC[-\u2212]))
        (?P<hour>\d\d?)\ ?:\ ?(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?(?!\d)"""
        + _OFFSET,
        # T183015+0100
        r"(?<=\d)(?P<iso>T)(?P<hour>\d\d)(?P<minute>\d\d)?(?P<second>\d\d)?(?:[.,](?P<fraction>\d+))?"
        + _OFFSET,
        # 18h30, 18時30分15秒, 6시 반
        r"""(?<![\d.:])(?P<hour>\d\d?)\ ?
        (?:[hu](?![^\W\d])|uhr\b|óra\b|gi[ờo]\b|ч(?:ас|аса|асов)?\b\.?|[時时点點시](?![間间간]))
        (?:\ ?(?P<minute>\d\d?(?![\d./-]\d)(?!\ [^\W\d]{3,}\.?\ \d{4})|[半반])\ ?(?:min\b|m\b|мин\w*|perc\b|phút|[分분])?
        (?:\ ?(?P<second>\d\d?)\ ?(?:s\b|[秒초]))?)?""",
        # 18.30, which is no part of 9.02.2026 or 9.02. 2026
        rf"""(?<![\d.:/+])(?P<hour>\d\d?)\.(?P<minute>\d\d)(?:\.(?P<second>\d\d))?
        (?![\d/]|\.\d|\.\ \d{{4}}){_OFFSET}""",
        rf"(?<![\d.:/])(?P<hour>\d\d?)(?P<minute>\d\d)??(?=\ ?{_AFTER_HOUR})",
        rf"{_BEFORE_HOUR}(?P<hour>\d\d?)(?![\d.:/-]|\ [^\W\d]+\.?,?\ (?:de\ )?\d{{4}}|\ de\ \w+\ de\ )",
        r"(?<![\d.:/-])(?P<hour>\d\d?)(?=\ (?:in\ the|at\ night))",
    )
]
_DOTTED = _CLOCKS[3]

# A period is its first hour and the hour that it ends before.
Period = tuple[int, int]
_FIXED: dict[str, Period] = {"am": (0, 12), "pm": (12, 24), "noon": (12, 13), "midnight": (24, 25)}
_USUAL = {"morning": (4, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (20, 5)}
_INFORMAL = {
    "tonight": (18, 24), "midday": (12, 13), "tarde": (12, 21), "noche": (19, 2), "noite": (18, 2), "sera": (17, 24),
    "今晚": (18, 24), "晚": (18, 24), "낮": (11, 17), "مساء": (12, 24), "صباحا": (0, 12), "ظهرا": (12, 16),
    "a": (0, 12), "p": (12, 24),
}  # fmt: skip


def find_clocks(text: str) -> tuple[str, list[re.Match[str]]]:
    """Return the text with CLOCK in place of each time of day, and those times."""
    found: list[re.Match[str]] = []
    for pattern in _CLOCKS:
        if found and pattern is not _DOTTED and len(re.findall(r"\d+", text)) < 4:
            break
        for clock in reversed(list(pattern.finditer(text))):
            rest = f"{text[: clock.start()]} {CLOCK} {text[clock.end() :]}"
            # Without a colon, it is a time only if a date is left.
            if pattern is _CLOCKS[0] or (re.search(r"(?<!\d)\d{4}|\d+\D+\d+\D+\d", rest) and _has_day(rest)):
                text = rest
                found.append(clock)
    return text, found


def _has_day(text: str) -> bool:
    return len(re.findall(r"\d+", text)) > 1 or bool(re.search(r"\d{8}", text))


def time_of(clock: re.Match[str]) -> timedelta:
    """The time since midnight, as the figures give it. 24:00 is the end of the day."""
    parts = clock.groupdict()
    hour, second = int(parts["hour"]), int(parts.get("second") or 0)
    minute = 30 if parts.get("minute") in ("半", "반") else int(parts.get("minute") or 0)
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second > 59:
        raise BadValue("is not a time of day; set `regex` or `date_format`")
    microseconds = int((parts.get("fraction") or "")[:6].ljust(6, "0"))
    return timedelta(hours=hour, minutes=minute, seconds=second, microseconds=microseconds)


def hour_in_period(
    hour: int, said: list[str], locales: cldr.Locales, *, is_stated: bool
) -> tuple[int, list[str]]:
    """Return the hour of 24 that the words around CLOCK make of it, and the words without those.

    `is_stated` says that the text's language is known, and not just among `locales`.
    """
    place = said.index(CLOCK)
    hours, left = set(), list(said)
    for start, end, periods in day_periods(locales).find(said):
        phrase = "".join(said[start:end])
        is_short = len(phrase) < 4 and phrase.isascii()
        # German's "am 9. Februar" comes before a date, and "a las 12" before a time.
        follows = place < start <= place + (1 if is_short and phrase not in ("am", "pm") else 2)
        precedes = place - (0 if is_short else 2) <= end <= place and phrase not in ("a", "p", "de")
        if not (follows or precedes or phrase == "pm") and len(phrase) < (4 if is_short else 2):
            continue
        if is_short or precedes or start == place + 1:
            left[start:end] = ["|"] * (end - start)
        # Many languages use one word for a half of the day and for a part of that half.
        periods = periods & {_FIXED["am"], _FIXED["pm"]} or periods - {_FIXED["midnight"]} or periods
        readings = {_hour_in(hour, period) for period in periods}
        is_foreign = is_short and not is_stated and phrase not in ("am", "pm", "a", "p")
        if readings != {hour} and (is_foreign or not (follows or precedes)):
            raise BadValue(f"ambiguous: {phrase!r} may name a half of the day; set `language` or `regex`")
        hours |= readings
    if len(hours) > 1 or None in hours:
        raise BadValue("ambiguous: the time may be in either half of the day, or of another day; set `regex`")
    return next(iter(hours), hour) or 0, left


def _hour_in(hour: int, period: Period) -> int | None:
    first, end = period
    if hour > 12 or (hour == 0 and first != 12):
        return hour
    span = [each % 24 for each in range(first, end if end > first else end + 24)]
    # Periods are loose at their edges: 5 in the evening is before CLDR's evening.
    distances = {
        candidate: min(min((candidate - each) % 24, (each - candidate) % 24) for each in span)
        for candidate in (hour % 12, hour % 12 + 12)
    }
    best, other = sorted(distances, key=distances.__getitem__)
    # Twelve at night is as often the end of the day as its start.
    if distances[best] > 3 or distances[best] == distances[other] or (best == 0 and first > 12):
        return None
    return best


@cache
def day_periods(locales: cldr.Locales) -> Phrases[Period]:
    entries = [entry for locale in locales for entry in _periods_of(locale)]
    named = {name for name, _ in entries}
    return Phrases([*entries, *(entry for entry in _INFORMAL.items() if entry[0] not in named)])


@cache
def _periods_of(locale: str) -> list[tuple[str, Period]]:
    return list(set(_read_periods(locale)))


def _read_periods(locale: str) -> Iterator[tuple[str, Period]]:
    data = cldr.data_of(locale)
    rules = (cldr.data_of(locale.partition("_")[0]) | data).get("day_period_rules", {}).get(None, {})
    for (_, width, key), name in cldr.leaves(data.get("day_periods")):
        if width == "narrow" and len(name) < 3 and name.isascii():
            continue
        if key in _FIXED:
            yield name, _FIXED[key]
        elif rule := rules.get(key):
            yield name, (rule[0]["from"] // 3600, rule[0]["before"] // 3600)
        else:
            yield name, _USUAL[key[:-1]]
