# ruff: noqa: RUF001
"""Currency marks: finding them in a text, and the ISO 4217 code that they stand for."""

from __future__ import annotations

import re
from functools import cache

from metered_fetch.parsing import cldr

SYMBOL = r"[$\xa3-\xa5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c1\ufdfc\uffe1\uffe5\uffe6]"
# Shops use these, and CLDR does not list them.
_INFORMAL = {
    "руб": "RUB", "грн": "UAH", "円": "JPY", "원": "KRW", "元": "CNY", "RMB": "CNY", "TL": "TRY", "lei": "RON",
    "đ": "VND", "บาท": "THB", "S/": "PEN", "Rs": "INR", "euro": "EUR", "euros": "EUR", "SFr": "CHF",
    "S$": "SGD", "C$": "CAD", "AU$": "AUD", "ש\"ח": "ILS", "дин": "RSD", "лв": "BGN",
}  # fmt: skip
_ALSO = {"Rs": {"PKR", "LKR", "NPR", "MUR"}, "元": {"TWD", "HKD"}, "руб": {"BYN"}, "lei": {"MDL"}}
_WORD = re.compile(rf"[A-Za-z]{{0,3}}{SYMBOL}|[SB]/|[^\W\d_]+(?:[.\"][^\W\d_]+)?")
_has_symbol = re.compile(SYMBOL).search


def has_currency(text: str) -> bool:
    return bool(_has_symbol(text)) or any(word in _marks() for word in _WORD.findall(text))


def is_currency(word: str) -> bool:
    return word in _marks()


def read_currency(text: str, territory: str | None = None) -> str | None:
    """The one currency that a text names. `territory`, such as US, settles marks like `$` and `kr`."""
    text = text.strip()
    if text.isascii() and text.upper() in _current():
        return text.upper()
    codes: set[str] | None = None
    for word in _WORD.findall(text.replace("\uffe5", "\xa5").replace("\uffe1", "\xa3")):
        if word in _current():
            found = {word}
        elif not (found := _codes().get(word) or _codes().get(word[-1] if _has_symbol(word) else "", set())):
            continue
        codes = found if codes is None else codes & found
    if codes and len(codes) > 1:
        codes = codes & _used_in(territory.upper()) if territory else {"GBP"} & codes
    return next(iter(codes)) if codes and len(codes) == 1 else None


def decimal_places(code: str) -> int:
    fractions = cldr.table("currency_fractions")
    return int(fractions.get(code, fractions["DEFAULT"])[0])


@cache
def _marks() -> frozenset[str]:
    """A quick list of what may be a currency, without which one."""
    from price_parser.parser import OTHER_CURRENCY_SYMBOLS, SAFE_CURRENCY_SYMBOLS

    marks = {mark.strip(" .\u200f") for mark in (*SAFE_CURRENCY_SYMBOLS, *OTHER_CURRENCY_SYMBOLS)}
    return frozenset({*marks, *_INFORMAL, "R", "Kr", "Euro"} - {"man", "Le"})


def _used_in(territory: str) -> set[str]:
    history = cldr.table("territory_currencies").get(territory, ())
    return {code for code, _, end, is_tender in history if is_tender and not end}


@cache
def _current() -> frozenset[str]:
    # Pages outlive a currency, so those that ended lately count.
    histories = cldr.table("territory_currencies").values()
    return frozenset(
        code for each in histories for code, _, end, tender in each if tender and (not end or end[0] >= 2020)
    )


@cache
def _codes() -> dict[str, set[str]]:
    """Each mark's currencies: as English writes them, and as each territory writes its own."""
    from babel.localedata import exists

    marks = list(cldr.data_of("en")["currency_symbols"].items())
    marks += cldr.data_of("root")["currency_symbols"].items()

    @cache
    def symbols(locale: str) -> dict[str, str]:
        return dict(cldr.data_of(locale).get("currency_symbols", {})) if exists(locale) else {}

    for territory, languages in cldr.table("territory_languages").items():
        for language in (name for name, facts in languages.items() if facts["official_status"]):
            known = symbols(language) | symbols(f"{language}_{territory}")
            marks += ((code, known[code]) for code in _used_in(territory) if code in known)
    codes = {mark: {code, *_ALSO.get(mark, ())} for mark, code in _INFORMAL.items()}
    for code, mark in marks:
        mark = mark.strip(" .\u200f").replace("\uffe5", "\xa5")
        # One Latin letter is far more often a size or a unit.
        if code in _current() and not (len(mark) == 1 and mark.isascii() and mark.isalpha()):
            codes.setdefault(mark, set()).add(code)
    return codes
