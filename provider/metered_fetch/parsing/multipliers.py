# ruff: noqa: RUF001
"""Words beside a number that change its size: thousands and millions, and cents."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from metered_fetch.parsing import cldr
from metered_fetch.parsing.currencies import has_currency, is_currency
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import Phrases, words

_UNCLEAR = 0
# Marks a word that comes before its number, as in Swahili.
_LEADS = "qqleads"
# In everyday use and not in CLDR, by power of ten.
_INFORMAL = {
    "lakh": 5, "lakhs": 5, "lac": 5, "lacs": 5, "crore": 7, "crores": 7, "tsd": 3, "hundred": 2, "百": 2,
    "百万": 6, "百萬": 6, "千": 3, "千万": 7, "千萬": 7, "백": 2, "백만": 6, "천만": 7, "ngàn": 3, "tỉ": 9,
    "millions": 6, "milyon": 6, "тыщ": 3, "آلاف": 3, "ملايين": 6,
} | dict.fromkeys((
    "cr", "grand", "dozen", "dozens", "doz", "dutzend", "hundreds", "thousands", "billions", "mill", "mm",
    "tkr", "mkr", "mdkr", "mnkr", "teur", "keur", "meur", "msek", "mnok", "ksek", "musd", "mdd", "mdp", "mds",
    "and a half", "et demi", "y medio", "半",
), _UNCLEAR)  # fmt: skip
# Multipliers somewhere, and units or common words far more often.
_USUALLY_NOT = frozenset(("a", "g", "km", "m", "ma", "mano", "mi", "mile", "min", "mm", "p", "м"))
_SHORT_AND_SURE = ("mln", "mld", "mrd", "mio", "tys", "tsd", "lakh", "lacs", "juta", "ribu")
_ENGLISH_LETTER = re.compile(r"(?:[mbB]| ?[kKM]|[wW](?=\+))(?![^\W_]|[/\xb2\xb3]|-\w)")
_LAKHS = re.compile(
    r" ?L(?:\+| (?i:views|likes|followers|subscribers|downloads|users|ratings|reviews|p\.?a)\b)| ?LPA\b"
)
_INFLECTED = re.compile(
    r"(?:[mb]ill?[ij]?(?:on|oen|ard|oon)|trill?ion|тысяч|тисяч|мил+и[оа]|tysi[ae]c|tisic)"
)
_CENTS = re.compile(
    r" ?(?:[\xa2\uffe0]|(?:cents?|cts?|centimes?|centavos?|c[eé]ntimos?|centesimi|eurocents?|pence|penny"
    r"|[øö]re|groszy|grosze|gr|коп\w*|kuru[şs]|paise|paisa|rappen|rp|sen|bani|fils|satang|agorot|filler|stotinki|hal[eé][řr]\w*)(?![\w]))"
    r"| ?(?:[pc](?![\w.-])|[pc]\.?$|[角銭]|สตางค์|पैसे|فلس|قرش|هللة)",
    re.IGNORECASE,
)
_SURELY_CENTS = re.compile(
    r"[\xa2\uffe0]|cent[saei]|cénti|cent$|pence|penny|[øö]re|grosz|коп|kuru|pais|rappen"
)
# Also grams and rupiahs, which come in hundreds where cents do not.
_OTHER_UNITS = ("gr", "rp")


def power_of(before: str, digits: str, after: str, language: str | None) -> int:
    """Return the power of ten that the words around a number multiply it by. Raises BadValue in doubt."""
    if cents := _CENTS.match(after):
        if _SURELY_CENTS.search(cents[0].lower()) and not has_currency(before):
            return -2
        unit = cents[0].strip()
        if not (unit in ("C", "P") or (unit.lower() in _OTHER_UNITS and len(digits) > 2)):
            raise BadValue("ambiguous: may be in cents or pence; set `regex` to pick the number")
    if before.rstrip().endswith("\xa2") and len(digits) < 3:
        raise BadValue("ambiguous: may be in cents, or in colones or cedis; set `regex` to pick the number")
    lead = words(before)[-1:] if language or not before.isascii() else []
    if lead and _multipliers(cldr.locales_for(language, lead)).at([_LEADS, *lead], 0)[0] == 2:
        raise _unclear()
    rest = after.lstrip(" +")
    if _ENGLISH_LETTER.match(after) and not is_currency(rest.split()[0]):
        raise _unclear()
    # Miles are not written with a decimal comma, and litres are not counted with a plus or in views.
    if _LAKHS.match(after) or (re.match(r"mi\b", rest) and re.search(r",\d\d?$", digits)):
        raise _unclear()
    if not rest[:1].isalpha() or (is_currency(rest.split()[0].rstrip(".")) and rest[:2] != "Tr"):
        return 0
    if not (text := words(rest)):
        return 0
    end, powers = _multipliers(cldr.locales_for(language, text[:1])).at(text, 0)
    word = "".join(text[:end])
    if not powers:
        if _INFLECTED.match(text[0]):
            raise _unclear()
        return 0
    own_end, own = _multipliers(cldr.family(language)).at(text, 0) if language else (0, set())
    if _is_another_word(word, rest, before):
        if own_end == end and word.isalpha() and language != "en" and word not in ("km", "m"):
            raise _unclear()
        return 0
    if own_end == end and len(word) > 1:
        powers = own
    elif rest[: len(word)].isascii() and len(word) < 5 and word not in _SHORT_AND_SURE:
        raise _unclear()
    if word == "billion" and not language:
        powers = {9}
    stacked = end < len(text) and _multipliers(cldr.locales_for(language, text[:1])).at(text, end)[1]
    if len(powers) > 1 or _UNCLEAR in powers or (stacked and (len(text[end]) > 2 or not word.isascii())):
        raise _unclear()
    return next(iter(powers))


def _is_another_word(word: str, rest: str, before: str) -> bool:
    if re.match("千[克米瓦卡焦帕]|百分|천[연]|만[족료]|조[각]|兆[字赫瓦]|พัน[ธ]", rest):
        return True
    if re.match(r"[A-Za-z]-[A-Za-z]|tr/m", rest):
        return True
    if word in _USUALLY_NOT or (word == "e" and rest[0] == "e"):
        is_money = word in ("m", "mm", "mi") and has_currency(before + rest)
        is_count = re.match(r"mi? \w{3,}s\b", rest)
        return not (is_money or is_count or rest.startswith(("mi de ", "MM", "mM", "m.", "М")))
    # Alone, a letter is a unit: 5 t, 12 N.
    return len(word) == 1 and word.isascii() and len(rest) == 1 and word != "b" and not has_currency(before)


def _unclear() -> BadValue:
    return BadValue("ambiguous: a multiplier may follow the number; set `language`, or `regex` to drop it")


@cache
def _multipliers(locales: cldr.Locales) -> Phrases[int]:
    return Phrases([*_INFORMAL.items(), *(entry for locale in locales for entry in _compact_forms(locale))])


@cache
def _compact_forms(locale: str) -> list[tuple[str, int]]:
    return list(set(_read_compact_forms(locale)))


def _read_compact_forms(locale: str) -> Iterator[tuple[str, int]]:
    for (*_, size), patterns in cldr.leaves(cldr.data_of(locale).get("compact_decimal_formats")):
        pattern = patterns.partition(";")[0]
        if "0" in pattern:
            yield pattern.rpartition("0")[2], len(size) - pattern.count("0")
            if words(lead := pattern.partition("0")[0]):
                yield f"{_LEADS} {lead}", _UNCLEAR
