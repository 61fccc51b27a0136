"""The amounts of money in a page's text, and how much each looks like the product's price."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, pairwise
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto import wordings
from metered_fetch.parsing.auto.claims import Offer
from metered_fetch.parsing.auto.layout import NEAR, Layout, Piece, lineage, names_of
from metered_fetch.parsing.currencies import SYMBOL, has_currency, read_currency
from metered_fetch.parsing.number_text import number_text
from metered_fetch.parsing.numbers import RAISED, read_price
from metered_fetch.parsing.refusals import BadValue

_AMOUNT = re.compile(
    rf"(?:\d{{1,3}}(?: \d{{3}})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,'\u2019]\d+)*)(?:[.,]? ?[{RAISED}]{{2}}|[.,:] ?[-\u2013\u2014])?"
    r"(?P<cents> ?\u20ac ?\d\d$)?"
)
_MARK_BEFORE = re.compile(
    rf"(?:[A-Z]{{0,3}} ?{SYMBOL}|S/\.?|(?<![^\W\d])[^\W\d]{{1,4}}(?:\.[^\W\d]{{1,2}})?\.?) ?$"
)
_MARK_AFTER = re.compile(rf" ?(?:{SYMBOL}|[\u5143\u5186\uc6d0]|[^\W\d]{{1,5}}(?:\.[^\W\d]{{1,2}})?\b)")
_NOT_MONEY = re.compile(r" ?(?:%|[x\xd7/:-] ?\d)|[a-z]")
_has_digit = re.compile(r"\d").search
# Scores: enough to be the price where nothing else gives one, and enough to overrule what does.
LIKELY, PLAIN = 0.0, 2.5
_is_no_amount = re.compile(r"\(\d+\)|-?\d+ ?%|\d+[/:x-]\d.*|[a-zA-Z]+\d\w*").fullmatch
_LONGEST = 100
_FARTHEST = 7
_MOST_AMOUNTS = 30

_PRICE_NAMES = re.compile(
    r"pric|preis|prix|precio|preco|prezzo|prijs|\b(pris|cena|fiyat|amount|money|cost)\b"
)
_ASKED_NAMES = re.compile(
    r"\b(sales?|special|final|current|now|new|our|actual|main|offer|promo|deal|selling|discounted|reduced"
    r"|pay)\b|pricenew|ourprice|saleprice"
)
_FORMER_NAMES = re.compile(
    r"\b(old|was|before|previous|prev|original|compare|list|rrp|msrp|uvp|mrp|retail|crossed|former"
    r"|non sale)\b|strike|line ?through|oldprice|priceold"
)
_REGULAR_NAMES = re.compile(r"(regular|normal|standard) price|price (item )?(regular|normal|standard)")
_OTHER_NAMES = re.compile(
    r"\b(sav(e|ed|ings?)|shipping|delivery|unit|per|instal+ments?|monthly|financ\w+|credit|tier|swatch"
    r"|coupon|warranty|fee|points|eco ?tax"
    r"|(ex|excl|excluding|without|no) ?(vat|tax)|subtotal|cart (total|price|summary)|header)\b"
)


@dataclass(slots=True)
class Shown:
    amount: Decimal
    mark: str
    """The currency as written."""
    piece: Piece
    score: float
    is_named: bool
    """Its element or its label calls it a price."""
    is_former: bool
    looks_former: bool
    """A reader can see that it is: it is struck out or labelled so."""
    is_regular: bool
    """It is called the regular price, as themes also do where there is no other."""
    is_bare: bool
    """No word or dash stands before it."""
    is_untaxed: bool
    is_other: bool
    """It is labelled as something else, such as a saving or the price of a kilogram."""

    @property
    def place(self) -> str:
        element = self.piece.element
        return f"the page's text, in {'.'.join([element.tag or '', *(element.attrs.get('class') or '').split()[:1]])}"


def shown_prices(layout: Layout, stated: list[Offer]) -> list[Shown]:
    """Return the amounts near the title that are not another product's, the likeliest price first."""
    pieces = [piece for piece in layout.around(NEAR) if _may_be_money(layout, piece)]
    currency = next((read_currency(offer.currency) for offer in stated if offer.currency), None)
    found, seen = list[Shown](), set()
    for piece in layout.nearest(pieces, _MOST_AMOUNTS):
        element, text = _whole_amount(layout, piece)
        if (key := (element.mem_id, text)) not in seen:
            seen.add(key)
            found += _amounts(layout, piece, text, currency)
    repeats = Counter(each.amount for each in found if not each.is_former and not each.is_other)
    for each in found:
        each.score += 0.3 * min(repeats[each.amount] - 1, 2)
    _unmark_taxed(found)
    _mark_former(found, {offer.price for offer in stated})
    return sorted(found, key=lambda each: -each.score)


def price_in(element: LexborNode, currency: str | None) -> Decimal | None:
    """Read an element that is known to hold the price."""
    with suppress(BadValue):
        return max(read_price(number_text(element), currency=currency), Decimal(0)) or None
    return None


def _may_be_money(layout: Layout, piece: Piece) -> bool:
    text = piece.text
    if len(text) > _LONGEST or not _has_digit(text) or layout.remoteness(piece) > _FARTHEST:
        return False
    return has_currency(text) or (_letters(text) <= 4 and not _is_no_amount(text))


def _whole_amount(layout: Layout, piece: Piece) -> tuple[LexborNode, str]:
    """Widen a run of text to take in its currency and cents, which often have elements of their own."""
    element, text = piece.element, piece.text
    if _letters(text) > 6:
        return element, text
    for node in islice(layout.own_lineage(piece.element), 4):
        if (length := len(node.text(strip=True))) > len(piece.text) + 24:
            break
        if length == len(text):
            element = node
            continue
        wider = number_text(node)
        if len(_AMOUNT.findall(wider)) != 1 or _digits(piece.text) not in _digits(wider):
            break
        element, text = node, wider
    return element, text


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text.translate(str.maketrans(RAISED, "0123456789")))


def _amounts(layout: Layout, piece: Piece, text: str, currency: str | None) -> Iterator[Shown]:
    matches = list(_AMOUNT.finditer(text))
    edges = [0, *(edge for match in matches for edge in match.span()), len(text)]
    lead, tail = _beside(layout, piece, -1), _beside(layout, piece, 1)
    for place, match in enumerate(matches):
        before, after = text[edges[2 * place] : match.start()], text[match.end() : edges[2 * place + 3]]
        mark = _mark(before or lead, after or tail) or ("\u20ac" if match["cents"] else "")
        if not mark and (
            matches[1:] or _NOT_MONEY.match(after) or len(re.findall(r"\w", before + after)) > 4
        ):
            continue
        names = [names_of(node) for node in islice(layout.own_lineage(piece.element), 4)]
        if not mark and not _looks_like_money(match[0], names):
            continue
        try:
            amount = read_price(
                match[0] if match["cents"] else f"{match[0]} $", currency=currency or read_currency(mark)
            )
        except BadValue:
            continue
        has_own_label = place or re.search(r"[^\W\d]{2}", before.replace(mark, ""))
        label, rest = before if has_own_label else f"{lead} {before}", f"{after} {tail}"
        if mark:
            label, rest = label.replace(mark, " ", 1), rest.replace(mark, " ", 1)
        is_signed = not place and bool(re.search(r"(?:^|[ (])[-+\u2212] ?\S{0,3}$", before))
        if amount:
            setting = _Setting(
                label.lower()[-30:], rest.lower().replace("*", ""), names, is_signed, _letters(text) > 16
            )
            yield _judged(amount, mark, piece, setting, layout.remoteness(piece))


class _Setting(NamedTuple):
    """What surrounds an amount."""

    label: str
    rest: str
    names: list[str]
    """Those of its element, and then of each one around that."""
    is_signed: bool
    is_in_prose: bool


def _judged(amount: Decimal, mark: str, piece: Piece, setting: _Setting, remoteness: float) -> Shown:
    label, rest, names, is_signed, is_in_prose = setting
    is_named = any(map(_PRICE_NAMES.search, names))
    is_labelled = bool(wordings.PRICE_LABEL.search(label[-20:]))
    is_other = is_signed or bool(
        wordings.OTHER_AMOUNT.search(label)
        or wordings.OTHER_AMOUNT_AFTER.match(rest.lstrip())
        or wordings.PER_UNIT.match(rest)
    )
    looks_former = piece.struck or bool(wordings.FORMER_PRICE.search(label))
    is_former = looks_former or any(map(_names_a_former, names[:2]))
    is_untaxed = bool(wordings.WITHOUT_TAX.search(f"{label[-20:]} {rest[:20]}"))
    score = (
        5.5
        - remoteness
        + 1.5 * is_named
        + 0.7 * is_labelled
        + 0.7 * bool(_ASKED_NAMES.search(" ".join(names[:2])) or piece.element.tag == "ins")
        - 1.5 * (not mark)
        - 1.5 * is_in_prose
        - 2.5 * piece.hidden
        - 4 * is_other
        - 2.5 * bool(_OTHER_NAMES.search(" ".join(names[:3])))
        - 1.5 * is_untaxed
        - 1.5 * any(node.tag in ("a", "label", "h1") for node in islice(lineage(piece.element), 3))
    )
    is_regular = bool(wordings.REGULAR_PRICE.search(label) or _REGULAR_NAMES.search(" ".join(names[:2])))
    is_bare = not re.search(r"[^\W\d]|[-\u2013~]", label)
    return Shown(
        amount,
        mark,
        piece,
        score,
        is_named or is_labelled,
        is_former,
        looks_former,
        is_regular,
        is_bare,
        is_untaxed,
        is_other,
    )


def _letters(text: str) -> int:
    return len(re.findall(r"[^\W\d]", text))


def _beside(layout: Layout, piece: Piece, step: int) -> str:
    """The neighbouring words, if they are close enough in the markup to be this amount's label."""
    other = layout.beside(piece, step)
    if other is None or len(other.text) > 40 or other.hidden != piece.hidden:
        return ""
    if step > 0 and other.text.endswith(":"):
        return ""  # It labels the next amount.
    if _has_digit(other.text) and not (step > 0 and wordings.PER_UNIT.match(other.text.lower())):
        return ""
    near = {node.mem_id for node in islice(lineage(piece.element), 3)}
    shared = next((node for node in islice(lineage(other.element), 3) if node.mem_id in near), None)
    is_close = shared is not None and len(shared.text(strip=True)) <= len(other.text) + len(piece.text) + 30
    return other.text if is_close or (step < 0 and other.text.endswith(":")) else ""


def _mark(before: str, after: str) -> str:
    found = (_MARK_BEFORE.search(before[-12:]), _MARK_AFTER.match(after))
    marks = [mark for match in found if match and has_currency(mark := match[0].strip())]
    # In `$5 AUD` the code settles the symbol.
    return (
        marks[-1]
        if marks[1:] and marks[-1].isupper() and read_currency(" ".join(marks))
        else next(iter(marks), "")
    )


def _looks_like_money(digits: str, names: list[str]) -> bool:
    """Without a currency, a number needs an element that is named as a price, or cents and such a parent."""
    has_cents = re.search(r"[.,]\d\d$|-$", digits)
    return any(map(_PRICE_NAMES.search, names[: 2 if has_cents else 1]))


def _names_a_former(names: str) -> bool:
    is_about_price = _PRICE_NAMES.search(names) or len(names.split()) <= 2
    return bool(
        is_about_price
        and _FORMER_NAMES.search(names)
        and not _ASKED_NAMES.search(names.replace("non sale", ""))
    )


def _unmark_taxed(found: list[Shown]) -> None:
    """A price that only its class calls old is the one to pay, if all that follows it is the price without tax."""
    for taxed, untaxed in pairwise(sorted(found, key=lambda each: each.piece.index)):
        if (
            untaxed.is_untaxed
            and not (taxed.is_untaxed or taxed.looks_former)
            and untaxed.amount < taxed.amount
        ):
            taxed.is_former &= any(
                not (each.is_former or each.is_other or each.is_untaxed)
                and abs(each.piece.index - taxed.piece.index) <= 3
                for each in found
            )


def _mark_former(found: list[Shown], stated: set[Decimal | None]) -> None:
    """Of two prices side by side, the higher is the former one if it is called regular or the lower a sale.

    So it is if neither has a label: a style sheet strikes one out.
    """
    asked = [each for each in found if not (each.is_former or each.is_other or each.piece.hidden)]
    for pair in pairwise(sorted(asked, key=lambda each: each.piece.index)):
        low, high = sorted(pair, key=lambda each: each.amount)
        if low.amount < high.amount and abs(low.piece.index - high.piece.index) <= 5:
            low_names, high_names = (
                " ".join(map(names_of, islice(lineage(each.piece.element), 2))) for each in (low, high)
            )
            is_sale = _ASKED_NAMES.search(low_names) and not _ASKED_NAMES.search(high_names)
            is_pair = (
                pair[1].is_bare and pair[1].piece.index - pair[0].piece.index <= 2 and low.mark == high.mark
            )
            is_struck = (
                is_pair
                and low.amount * 4 > high.amount
                and high.amount not in stated
                and low.is_untaxed == high.is_untaxed
                and low.score > high.score - 1.4
            )
            high.is_former |= bool(is_sale or is_struck or high.is_regular) and not _OTHER_NAMES.search(
                low_names
            )
