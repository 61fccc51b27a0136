"""Numbers as pages write them.

price-parser drops signs and multipliers, takes the first of several numbers and guesses at `1.234`.
Here a text converts only if it has exactly one reading.
"""

from __future__ import annotations

import re
from decimal import Context, Decimal

from metered_fetch.parsing.currencies import SYMBOL, decimal_places, has_currency, is_currency
from metered_fetch.parsing.multipliers import power_of
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.words import plain

APART = "\t"
"""Stands between digits that are not one number, where a space would be a thousands separator."""
RAISED = "\u2070\xb9\xb2\xb3\u2074\u2075\u2076\u2077\u2078\u2079"
_LONGEST = 2000

_ORDINARY = re.compile(
    r"[$\xa3\u20ac]?(\d{1,30}(?:\.\d\d?)?|[1-9]\d{0,2}(?:,\d{3})+\.\d\d)", re.ASCII
).fullmatch
_PLAIN_MARKS = str.maketrans(
    "\u2019\u02bc\u2018\xb4\u066b\u066c\u060c\uff0e\uff0c\uff0d\ufe63\uff08\uff09\uff04\uff0b\uff2b\uff2d",
    "''''\u066b',.,--()$+KM",
)
_LOWERED = str.maketrans(RAISED, "0123456789")
_NUMBER = re.compile(
    r"(?:\d{1,3}(?:[ ']\d{3})+(?!\d)(?:[.,\u066b]\d+)?|\d+(?:[.,\u066b]\d+)*)(?:[eE][-+]?\d{1,3}(?!\w))?"
    rf"|(?:^|(?<=[\s(~<>=+\u2212-])|(?<={SYMBOL}))[.,]\d+"
)
# By decimal mark: no groups, groups of three, or India's groups of two and three.
_WELL_FORMED = {
    mark: re.compile(
        rf"(\d*|\d{{1,3}}([ ']\d{{3}})+|(?!0)\d{{1,3}}([{group}]\d{{3}})+"
        rf"|\d\d?([{group}]\d\d)+[{group}]\d{{3}})"
        rf"([{mark}]\d+)?"
    )
    for mark, group in (".,", ",.")
}
_RAISED_CENTS = re.compile(
    rf"(?<![\d.,])(\d{{1,3}}(?:[., ']\d{{3}})+|\d+)[.,]? ?([{RAISED}]{{2}})(?![{RAISED}])"
)
_SYMBOL_AS_MARK = re.compile(
    r"(?<![\d.,])(\d{1,3}(?:[. ]\d{3})+|\d+) ?([\u20ac$]) ?(\d\d)(?![\d.,]| ?[\u20ac$%])"
)
_FRACTION = re.compile(rf" ?[\xbc-\xbe\u2150-\u215e{RAISED}\u207b\u2080-\u2089]")
_DASH = r"[-\u2010-\u2015\u2212\u2796\u02d7\u207b]"
_MARK = rf"(?:[A-Za-z]{{0,3}}{SYMBOL}|[^{_DASH[1:-1]}\s\d()]{{1,5}})"
_DASH_BEFORE = re.compile(rf"(?P<lead>.*?)(?P<dash>{_DASH})(?P<gap> ?)(?P<mark>{_MARK}?) ?")
_DASH_AFTER = re.compile(rf"(?: ?(?:{SYMBOL}|%))?{_DASH}(?![^\W\d])|(?: ?{SYMBOL})? ?(?:{_DASH}|DR|Dr|CR)$")
_NO_CENTS = re.compile(rf"[.,:] ?{_DASH}+")
_FALLS = re.compile(
    "[\u2193\u2198\u2199\u21d3\u21e9\u23f7\u25bc-\u25bf\u2b07\u2b63\u2bc6\U0001f4c9\U0001f53b\U0001f53d]"
)
_MINUS_WORD = re.compile(
    r"(?:\b(?:minus|negative|moins|menos|meno|минус|мінус|eksi)|マイナス|零下|负|負|영하|마이너스) ?$",
    re.IGNORECASE,
)
_FALL_WORD = re.compile(
    r"(?:\b(?:down|fell|dropped|decreased?|declined?|loss)(?: by| of)?|下跌|下落|하락) ?\W?$"
    r"|^ ?%? ?(?:down$|lower\b|decrease\b|decline\b|drop\b|loss\b|below zero)",
    re.IGNORECASE,
)
_EXACT = Context(prec=2 * _LONGEST)


def read_number(text: str, mark: str | None = None, language: str | None = None) -> Decimal:
    """Return the one number in a text, given the site's decimal mark and language if they are known."""
    if (ordinary := _ORDINARY(text)) and (mark != "," or "." not in text):
        return Decimal(ordinary[1].replace(",", ""))
    return _read(text, mark, language, may_have_three_places=True)


def read_price(text: str, *, currency: str | None = None) -> Decimal:
    """As `read_number`, but `1.299` is in thousands unless the currency has three decimal places."""
    return _read(text, None, None, may_have_three_places=bool(currency and decimal_places(currency) > 2))


def _read(text: str, mark: str | None, language: str | None, *, may_have_three_places: bool) -> Decimal:
    text = _tidied(text)
    if len(text) > _LONGEST:
        raise BadValue("is a long text, not a number; check the selector, or set `regex`")
    text = _with_cents_joined(text, mark)
    matches = list(_NUMBER.finditer(text))
    if not matches:
        raise BadValue("holds no number; check the selector")
    if not _is_repeated(text, matches):
        raise BadValue("ambiguous: holds several numbers; set `regex` to pick one")
    first = matches[0]
    before, after = text[: first.start()][-30:], text[first.end() :][:60]
    digits = first[0]
    if digits[0] == "." and (lead := before.split()[-1:]) and has_currency(lead[0]):
        digits = _after_currency_dot(digits, lead[0])
    if _FRACTION.match(after) or re.search(rf"[{RAISED}] ?$", before):
        raise BadValue("ambiguous: raised digits or a fraction stand beside the number; set `regex`")
    power = power_of(before, digits, after, language)
    amount = _amount(digits, mark, may_have_three_places=may_have_three_places or power != 0)
    if power < 0 and amount < 1 and amount:
        raise BadValue("ambiguous: may be cents or a fraction of one; set `regex` to pick the number")
    if power:
        amount = _EXACT.multiply(amount, Decimal(10) ** power)
    # A bare `(12)` is a count of reviews far more often than a loss, but `(1,234)` is as often either.
    if before.strip() == "(" and after.strip() == ")" and not digits.isdigit():
        raise BadValue("ambiguous: brackets may mean minus; set `regex` to pick the number")
    return amount.copy_negate() if _is_negative(before, after, amount) else amount


def _after_currency_dot(digits: str, currency: str) -> str:
    """`$.99` is cents, and the dot of `Rs .850` ends the currency."""
    if currency[-1] in "$\xa3\u20ac-+(" or (currency.isupper() and currency.isalpha()):
        if len(digits) > 3:
            raise BadValue("ambiguous: the dot may belong to the currency; set `regex` to pick the number")
        return digits
    return digits[1:]


def _tidied(text: str) -> str:
    if not text.isascii():
        text = plain(text.translate(_PLAIN_MARKS))
    text = re.sub(r"(?<=\d)(?:\s{2,}|[\t\n\r])(?=\d)", "\0", text)
    return " ".join(text.split()).replace("\0", APART)


def _with_cents_joined(text: str, mark: str | None) -> str:
    """`$19⁹⁵` and `19€95` with a decimal mark."""

    def joined(whole: str, cents: str) -> str:
        return re.sub(r"\D", "", whole) + (mark or ".") + cents.translate(_LOWERED)

    if _RAISED_CENTS.search(text) and has_currency(re.sub(f"[{RAISED}]", " ", text)):
        text = _RAISED_CENTS.sub(lambda found: joined(found[1], found[2]), text)
    if found := _SYMBOL_AS_MARK.search(text):
        is_alone = len(re.findall(SYMBOL, text)) == 1 and not re.match(r" ?[a-z]{4}", text[found.end() :])
        if is_alone and (found[2] != "$" or " " not in found[0]):
            text = f"{text[: found.start()]}{joined(found[1], found[3])}{found[2]}{text[found.end() :]}"
    return text


def _is_repeated(text: str, matches: list[re.Match[str]]) -> bool:
    """Shops often repeat a price for screen readers. `5 ft 5 in` and `99 kr 99` are no repeats."""
    first, last = matches[0], matches[-1]
    if first is last:
        return True
    if len({re.sub("[., ']", "", each[0]) + "/" * _places(each[0]) for each in matches}) > 1:
        return False
    gap = text[first.end() : matches[1].start()].strip()
    if _places(first[0]) or gap in ("/", "out of", "of"):
        return True
    head, tail = text[: first.start()].strip(), text[last.end() :].strip()
    marks = [re.findall(SYMBOL, part) or part.split()[-1:] for part in (head, gap, tail)]
    return bool(marks[1]) and marks[1] in (marks[0], marks[2], marks[0] + marks[2])


def _places(digits: str) -> int:
    fraction = re.search(r"[.,](\d\d?)$", digits)
    return len(fraction[1]) if fraction else 0


def _is_negative(before: str, after: str, amount: Decimal) -> bool:
    if not before and not after:
        return False
    if _MINUS_WORD.search(before):
        return True
    if _FALLS.search(before + after) and not re.search(_DASH, before):
        if "%" not in after:
            # It may mark the new price, as well as the size of the fall.
            raise BadValue("ambiguous: the arrow may mean minus; set `regex` to pick the number")
        return True
    dash = _DASH_BEFORE.fullmatch(before)
    if dash and dash["mark"] and not (dash["mark"] == "%" or _may_be_currency(dash["mark"], dash["lead"])):
        dash = None
    if dash:
        lead = dash["lead"].strip()
        begins = not lead or not dash["lead"][-1].isalnum() or is_currency(lead)
        is_first = not lead or is_currency(lead) or re.fullmatch(SYMBOL, lead) or _FALLS.match(lead)
        is_sign = dash["dash"] == "\u2212" or (begins and (is_first or not dash["gap"]))
        if is_sign and not lead.endswith(("/", "+", "-")):
            return True
    bracket = re.fullmatch(rf"(?:{_MARK} ?)?\((?:{_MARK} ?)?", before) and re.match(r"[^(]{0,6}\)", after)
    in_brackets = bracket and ("." in str(amount) or has_currency(before + after))
    # Japanese accounts mark a loss with an upward triangle, and tickers mark a rise with one.
    is_triangle = before.rstrip().endswith("\u25b3") or (
        "\u25b2" in before and re.search("[\u3040-\u30ff\u5186\u5104]", before + after)
    )
    is_whole_price = _NO_CENTS.match(after) or after.startswith("/-")
    trails = _DASH_AFTER.match(after) and not is_whole_price
    if dash or in_brackets or is_triangle or trails or _FALL_WORD.search(before) or _FALL_WORD.match(after):
        raise BadValue("ambiguous: a dash, brackets or a word may mean minus; set `regex` to pick the number")
    return False


def _may_be_currency(mark: str, lead: str) -> bool:
    return not lead.strip() or has_currency(mark)


def _amount(digits: str, mark: str | None, *, may_have_three_places: bool) -> Decimal:
    digits, _, exponent = digits.lower().partition("e")
    if "\u066b" in digits:
        digits, mark = digits.replace("\u066b", "."), "."
    readings = {
        Decimal(re.sub(rf"[^\d{candidate}]", "", digits).replace(",", ".") + f"e{exponent or 0}")
        for candidate in mark or ".,"
        if _WELL_FORMED[candidate].fullmatch(digits)
    }
    if len(readings) > 1 and may_have_three_places:
        raise BadValue(
            'ambiguous: the mark may be decimal or thousands; set `decimal_separator` to "." or ","'
        )
    if not readings:
        raise BadValue("is not a well-formed number; check `decimal_separator`, or set `regex`")
    return max(readings)
