# ruff: noqa: RUF001
"""The calendar day among a text's words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cache
from typing import NamedTuple

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing import cldr
from metered_fetch.parsing.clocks import CLOCK
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import Phrases, script_of, words

_FILLERS = ("st", "nd", "rd", "th", "of", "the", "day", "de", "del", "er", "o", "e", "го", "года", "號", "号")
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
# Babel has the Gregorian calendar only. These have its months, and count years from another start.
_ERA_STARTS = {"令和": 2018, "平成": 1988, "昭和": 1925, "大正": 1911, "民國": 1911, "民国": 1911}
_ERA_LETTERS = {"R": "令和", "H": "平成", "S": "昭和"}
_ERA_YEAR = re.compile(rf"({'|'.join(_ERA_STARTS)}) ?(\d{{1,3}}|元)(?!\d)")
_BUDDHIST_START = -543
# What Unix, SQL Server, Windows and spreadsheets show for a date that was never set.
_UNSET = frozenset(
    (date(1970, 1, 1), date(1900, 1, 1), date(1899, 12, 30), date(1753, 1, 1), date(1601, 1, 1))
)
_ENGLISH = ("en",)


class Day(NamedTuple):
    date: date
    start: int
    end: int
    """The words that state it."""


class _Part(NamedTuple):
    start: int
    end: int
    figures: str = ""
    months: frozenset[int] = frozenset()


class Names(NamedTuple):
    months: Phrases[int]
    weekdays: Phrases[int]
    fillers: Phrases[bool]
    before_common_era: Phrases[bool]


def with_common_years(text: str) -> str:
    """Japan's and Taiwan's era years as Gregorian ones."""
    text = re.sub(r"\b[RHS](?=\d\d?[./]\d\d?[./]\d)", lambda letter: _ERA_LETTERS[letter[0]], text)
    return _ERA_YEAR.sub(lambda era: str(_ERA_STARTS[era[1]] + int(era[2].replace("元", "1"))), text)


def find_day(text: str, said: list[str], spec: FieldSpec) -> Day:
    """`said` is the words of `text`, without its time of day."""
    if re.search(r"(?:^|\s)[-\u2212]\d{4}-\d\d-|[,\w] [-\u2212]0\d{3}", text):
        raise BadValue("is a placeholder for a date that is not set")
    days: dict[date, Day] = {}
    # English alone settles most dates, and spares loading every language that is written in Latin letters.
    for locales in _candidates(said, spec.language):
        known = names(locales)
        days = {day.date: day for day in _days(_parts(said, known, spec.language), text, spec)}
        if days:
            break
    if len(days) > 1:
        if any(
            word.isalpha() for day in days.values() for word in said[day.start : day.end] if len(word) > 3
        ):
            raise BadValue("ambiguous: the month's name differs between languages; set `language`")
        raise BadValue("ambiguous: day, month and year could be in several orders; set `date_order`")
    if not days:
        if sum(word.isdecimal() for word in said) > 3:
            raise BadValue("ambiguous: holds more numbers than one date has; set `regex` or `date_format`")
        raise BadValue("is not a whole date; check `date_order`, or set `language`, `regex` or `date_format`")
    (day,) = days.values()
    if known.before_common_era.at(said, day.end)[1]:
        raise BadValue("is before the year 1")
    return day


def _candidates(said: list[str], language: str | None) -> Iterator[cldr.Locales]:
    if language:
        yield cldr.family(language)
    yield _ENGLISH
    if not language:
        yield cldr.locales_for(None, said)


def gregorian_year(year: int, text: str, language: str | None) -> int:
    is_thai = (language or "")[:2] in ("th", "lo") or re.search(r"[\u0e00-\u0eff]|\bB\.?E\b", text)
    return year + _BUDDHIST_START if is_thai and 2400 <= year < 2700 else year


def checked(day: date, text: str = "", language: str | None = None) -> date:
    """Raises BadValue for a placeholder, or for a year that is likelier to belong to another calendar."""
    if 1971 <= day.year <= 2050 and language is None and text.isascii():
        return day
    if day in _UNSET or not 1000 <= day.year < 2400 or day == date(1111, 11, 11):
        raise BadValue("is a placeholder for a date that is not set, or a date in another calendar")
    scripts = {script_of(character) for character in text if character.isalnum()}
    code = (language or "").replace("_", "-").partition("-")[0]
    is_hijri = 1200 <= day.year < 1500 and (
        "ARABIC" in scripts or "LATIN" not in scripts or re.search(r"\d[./-] ?\d|\d ?A?H\b", text)
    )
    is_nepali = day.year > 2050 and (code == "ne" or "DEVANAGARI" in scripts)
    is_ethiopian = re.search(r"ዓ[./]", text) or (
        code in ("am", "ti") and "ETHIOPIC" not in scripts and "-" not in text
    )
    if is_hijri or is_nepali or is_ethiopian:
        raise BadValue(
            "ambiguous: may be in another calendar; select a Gregorian date, or set `type` to text"
        )
    return day


def _parts(said: list[str], known: Names, language: str | None) -> list[_Part]:
    parts: list[_Part] = []
    index = 0
    while index < len(said):
        word = said[index]
        end, months = known.months.at(said, index)
        if not months and language and len(word) > 2:
            end, months = _shortened(cldr.family(language)).at(said[: index + 1], index)
        weekday_end, _ = known.weekdays.at(said, index)
        filler_end, _ = known.fillers.at(said, index)
        if word == CLOCK:
            tail = said[index + 1 :]
            is_before_year = (
                parts and 0 < len(tail) < 5 and re.fullmatch(r"(?:[a-z]{1,5} )*\d{4}", " ".join(tail))
            )
            end = len(said) - 1 if is_before_year else index + 1
        elif months and end >= max(weekday_end, filler_end):
            parts.append(_Part(index, end, months=frozenset(months)))
        elif word.isdecimal():
            parts.append(_Part(index, end := index + 1, figures=word))
        elif filler_end > index and filler_end >= weekday_end:
            end = filler_end
        elif word in _ROMAN:
            parts.append(_Part(index, end := index + 1, months=frozenset([_ROMAN.index(word) + 1])))
        else:
            parts.append(_Part(index, end := max(weekday_end, index + 1)))
        index = end
    return parts


def _days(parts: list[_Part], text: str, spec: FieldSpec) -> Iterator[Day]:
    numbers = [index for index, part in enumerate(parts) if part.figures]
    if not numbers:
        return
    # Three parts in a row, with no number left outside them.
    for start in range(max(numbers[-1] - 2, 0), min(numbers[0], len(parts) - 3) + 1):
        triple = parts[start : start + 3]
        in_figures = all(part.figures for part in triple)
        for order in _orders(triple, text, spec):
            year, month, day = (triple[order.index(letter)] for letter in "ymd")
            if len(year.figures) == 4:
                number = gregorian_year(int(year.figures), text, spec.language)
            # "March 12, 10" is more likely a date without its year than one in 2010.
            elif len(year.figures) == 2 and _may_have_short_year(text, spec, in_figures=in_figures):
                number = int(year.figures) + (2000 if int(year.figures) < 69 else 1900)
            else:
                continue
            for each in month.months or ([int(month.figures)] if 0 < len(month.figures) < 3 else []):
                with suppress(ValueError, OverflowError):
                    yield Day(date(number, each, int(day.figures[:3])), triple[0].start, triple[2].end)


def _may_have_short_year(text: str, spec: FieldSpec, *, in_figures: bool) -> bool:
    if (spec.language or "")[:2] in ("th", "fa", "ne") or re.search("[\u0e00-\u0e7f]", text):
        return False
    return in_figures or bool(spec.date_order)


def _orders(triple: list[_Part], text: str, spec: FieldSpec) -> list[str]:
    if len(triple[0].figures) == 4:
        return ["ymd", "ydm"] if triple[2].months else ["ymd"]
    if not all(part.figures for part in triple):
        has_year = any(len(part.figures) == 4 for part in triple)
        return [spec.date_order] if spec.date_order and not has_year else ["dmy", "mdy"]
    if spec.date_order:
        return [spec.date_order]
    separator = re.search(r"\d ?([./-]) ?\d", text)
    may_be_day_first = len(triple[2].figures) == 4 and int(triple[1].figures[:3]) <= 12
    if spec.language and separator and may_be_day_first and _writes_day_first(spec.language, separator[1]):
        return ["dmy"]
    return ["dmy", "mdy", "ymd"]


@cache
def _writes_day_first(language: str, separator: str) -> bool:
    """Whether all who write the language, with this separator, put the day before the month."""
    patterns = [
        pattern
        for locale in cldr.family(language)
        for _, pattern in cldr.leaves(cldr.data_of(locale).get("date_formats"))
        if re.match(rf"(?:d+|M+)\W?{re.escape(separator)}", pattern)
    ]
    return language[:2] != "en" and bool(patterns) and all(pattern[0] == "d" for pattern in patterns)


@cache
def names(locales: cldr.Locales) -> Names:
    months, weekdays = [("sept", 9)], []
    fillers, eras = list(_FILLERS), ["bc", "bce"]
    for locale in locales:
        data = cldr.data_of(locale)
        own = _named(data.get("months"))
        patterns = [pattern for _, pattern in cldr.leaves(data.get("date_formats"))]
        # Hebrew joins its preposition to the month, and Basque a suffix.
        for pattern in patterns:
            if joined := re.search(r"([^\W\da-zA-Z]+)MMM", pattern):
                own += [(prefix + name, number) for name, number in own for prefix in (joined[1], "ל")]
                break
        for suffix in {each for pattern in patterns for each in re.findall(r"MMM'(\w+)'", pattern)}:
            own += [(name + suffix, number) for name, number in own]
        months += own
        weekdays += _named(data.get("days"))
        fillers += (each for pattern in patterns for each in literals(pattern))
        eras += (name for path, name in cldr.leaves(data.get("eras")) if path[-1] == 0 and len(name) > 3)
        if locale == "th":
            fillers += ("พ.ศ.", "ค.ศ.")
        if locale == "vi":
            weekdays += ((f"thứ {number + 2}", number) for number in range(6))
            fillers += ("ngày", "năm")
    return Names(
        Phrases(months),
        Phrases(weekdays),
        Phrases((word, True) for word in fillers),
        Phrases((word, True) for word in eras),
    )


def literals(pattern: str) -> list[str]:
    """The words of a CLDR pattern that stand for themselves."""
    return [quoted or bare for quoted, bare in re.findall(r"'([^']+)'|([^\x00-\x7f\s]+)", pattern)]


def _named(data: object) -> list[tuple[str, int]]:
    return [
        (name, path[-1])
        for path, name in cldr.leaves(data)
        if path[1] in ("wide", "abbreviated") and not name.strip(".").isdecimal()
    ]


@cache
def _shortened(locales: cldr.Locales) -> Phrases[int]:
    """Sites cut a month's name where they please."""
    whole = [(words(name), n) for locale in locales for name, n in _named(cldr.data_of(locale).get("months"))]
    return Phrases((name[0][:size], n) for name, n in whole if len(name) == 1 for size in (3, 4, 5))
