"""A field's `date_format`: strptime, with names in the field's language."""

from __future__ import annotations

import re
from datetime import datetime
from functools import lru_cache

from metered_fetch.parsing import cldr
from metered_fetch.parsing.clocks import CLOCK
from metered_fetch.parsing.days import gregorian_year, names
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import words

# strptime knows these in the process's language only, ignores %p beside %H, and drops what %Z matches.
_NAMES = {"%b": r"\D+?\d*?", "%B": r"\D+?\d*?", "%a": r"\D+?", "%A": r"\D+?", "%p": r"\D+?", "%Z": r"\D.*?"}
_FIGURES = {
    "%Y": r"\d{4}",
    "%z": r"Z|[+-][\d:]+",
    "%f": r"\d{1,6}",
    "%j": r"\d{1,3}",
    "%G": r"\d{4}",
    "%%": "%",
}
_COMPOUNDS = {"%c": "%a %b %d %H:%M:%S %Y", "%x": "%m/%d/%y", "%X": "%H:%M:%S"}


def read_formatted(text: str, date_format: str, language: str | None) -> tuple[datetime, str]:
    """Return the time that the figures give, and the words around them, which may name a zone or a half-day."""
    pieces, layout = _layout(date_format)
    try:
        if not (match := layout.fullmatch(text)):
            raise ValueError
        figures, rest = {}, []
        for piece, value in zip(pieces, match.groups(), strict=True):
            if piece in ("%b", "%B"):
                figures["%m"] = str(_month(value, language))
            elif piece == "%Y":
                figures[piece] = f"{gregorian_year(int(value), text, language):04}"
            elif piece[0] == "%" and piece not in _NAMES:
                figures[piece.replace("%I", "%H")] = value.strip()
            elif piece in ("%a", "%A"):
                said = words(value)
                if weekdays := names(cldr.locales_for(language, said)).weekdays.at(said, 0)[1]:
                    figures["%u"] = str(min(weekdays) + 1)
            is_word = piece[0] != "%" or piece in ("%p", "%Z")
            rest.append(value if is_word else f" {CLOCK} " if piece in ("%H", "%I") else " ")
        moment = datetime.strptime("|".join(figures.values()), "|".join(figures))  # noqa: DTZ007
    except ValueError:
        raise BadValue(f"does not match `date_format` {date_format}") from None
    return moment, "".join(rest)


@lru_cache(maxsize=256)
def _layout(date_format: str) -> tuple[list[str], re.Pattern[str]]:
    expanded = re.sub("%.", lambda found: _COMPOUNDS.get(found[0], found[0]), date_format)
    pieces = re.findall("%.|[^%]+", expanded)
    patterns = (
        _NAMES.get(piece) or _FIGURES.get(piece, r" ?\d\d?")
        if piece[0] == "%"
        else r"\s+".join(map(re.escape, re.split(r"\s+", piece)))
        for piece in pieces
    )
    return pieces, re.compile("".join(f"({pattern})" for pattern in patterns), re.IGNORECASE)


def _month(name: str, language: str | None) -> int:
    said = words(name)
    for locales in (cldr.family(language or "en"), cldr.locales_for(language, said)):
        end, months = names(locales).months.at(said, 0)
        if len(months) == 1 and end == len(said):
            return min(months)
    raise ValueError
