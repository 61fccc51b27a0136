"""Numbers as pages write them.

price-parser alone drops signs, takes the first of several numbers and guesses at `1.234`,
so those questions are settled here and it gets only what has one reading.
"""

from __future__ import annotations

import re
from decimal import Decimal

from price_parser.parser import parse_number

from metered_fetch.parsing.refusals import BadValue

_PLAIN_MARKS = str.maketrans(
    "\u2019\u02bc\u066b\u066c\uff0e\uff0c\uff0d", "''.'.,-", "\u200e\u200f\u061c\u200b"
)
_NUMBER = re.compile(r"\d{1,3}(?:[ ']\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|(?<![\w.,])[.,]\d+")
# By decimal mark: no groups, groups of three, or India's groups of two and three.
_WELL_FORMED = {
    mark: re.compile(
        rf"(\d*|\d{{1,3}}([ ']\d{{3}})+|(?!0)\d{{1,3}}([{group}]\d{{3}})+"
        rf"|\d\d?([{group}]\d\d)+[{group}]\d{{3}})"
        rf"([{mark}]\d+)?"
    )
    for mark, group in (".,", ",.")
}
_DASH = r"[-\u2010-\u2015\u2212]"
_SYMBOL = r"[$\xa2-\xa5\u0e3f\u20a0-\u20c0\uffe5]"
_CURRENCY = rf"(?:(?:[A-Z]{{0,3}}{_SYMBOL}|[A-Z]{{3}}|(?:kr|Rs|Fr|Rp|R)\.?) ?)?"
_MINUS = re.compile(rf"(?:(?:^|[ :(=]|{_SYMBOL}){_DASH}|^{_CURRENCY}{_DASH} |\u2212 ?){_CURRENCY}$")
_DASH_BEFORE = re.compile(rf"{_DASH} ?{_CURRENCY}$")
_DASH_AFTER = re.compile(rf"{_DASH}(?![^\W\d])")
_MULTIPLIER = re.compile(
    r"(?:[mbB]| ?(?:[kKM]|[bm]n|Mio|Mrd|Tsd|mil|(?i:thousand|[mb]illi\w+|trillion|lakhs?|crores?)))\b"
    r"| ?[\xbc-\xbe\u2150-\u215e\u4e07\u842c\u5104\u4ebf\u5343\ub9cc]"
)


def read_number(text: str, mark: str | None) -> Decimal:
    """Return the one number in a text, given the site's decimal mark if it is known."""
    text = " ".join(text.translate(_PLAIN_MARKS).split())
    if cents := re.fullmatch(r"(\d+)\u20ac ?(\d\d)", text):
        return Decimal(f"{cents[1]}.{cents[2]}")
    matches = _NUMBER.finditer(text)
    if (first := next(matches, None)) is None:
        raise BadValue("holds no number; check the selector")
    # Shops often repeat a price for screen readers.
    if any(other[0] != first[0] for other in matches):
        raise BadValue("ambiguous: holds several numbers; set `regex` to pick one")
    before, after = text[: first.start()][-20:], text[first.end() :]
    if _MULTIPLIER.match(after):
        raise BadValue("ambiguous: a multiplier or fraction follows the number; set `regex` to drop it")
    amount = _amount(first[0], mark)
    if _MINUS.search(before):
        return amount.copy_negate()
    in_brackets = (
        "." in str(amount) and re.fullmatch(rf"{_CURRENCY}\({_CURRENCY}", before) and text[-1] == ")"
    )
    if in_brackets or _DASH_BEFORE.search(before) or _DASH_AFTER.match(after):
        raise BadValue("ambiguous: the dash or brackets may mean minus; set `regex` to pick the number")
    return amount


def _amount(digits: str, mark: str | None) -> Decimal:
    readings = {
        parse_number(digits.replace("'", ""), decimal_separator=candidate)
        for candidate in mark or ".,"
        if _WELL_FORMED[candidate].fullmatch(digits)
    }
    if len(readings) > 1:
        raise BadValue(
            'ambiguous: the mark may be decimal or thousands; set `decimal_separator` to "." or ","'
        )
    if not readings or (amount := readings.pop()) is None:
        raise BadValue("is not a well-formed number; check `decimal_separator`, or set `regex`")
    return amount
