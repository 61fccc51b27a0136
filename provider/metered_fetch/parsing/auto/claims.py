"""What one part of a page says about its product."""

from __future__ import annotations

import html
import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from metered_fetch.parsing.convert import as_text
from metered_fetch.parsing.currencies import decimal_places, read_currency
from metered_fetch.parsing.html import parse, text_of
from metered_fetch.parsing.numbers import read_price
from metered_fetch.parsing.refusals import BadValue

_PLACEHOLDERS = frozenset(("n/a", "na", "n.d.", "none", "null", "undefined", "unknown", "-", "0"))
_TEMPLATE = re.compile(r"\{\{|\$\{|<%")
_LARGEST_PRICE = Decimal(10) ** 15


@dataclass(frozen=True, slots=True)
class Clue:
    value: Any
    source: str
    """Where it stands, in words for `try`."""


@dataclass(frozen=True, slots=True)
class Doubt:
    """In place of a clue's value: the page says something that has several readings."""

    raw: str
    why: str


@dataclass(slots=True)
class Offer:
    """The product as one of its variants or sellers has it."""

    price: Decimal | None = None
    regular_price: Decimal | None = None
    currency: str | None = None
    sku: str | None = None
    gtin: str | None = None
    in_stock: bool | None = None
    address: str | None = None
    """The URL or query that selects it."""


@dataclass(slots=True)
class Claims:
    source: str
    name: str | None = None
    sku: str | None = None
    gtin: str | None = None
    brand: str | None = None
    image: str | None = None
    description: str | None = None
    product_id: str | None = None
    offers: list[Offer] = field(default_factory=list)


def words(value: object) -> str | None:
    """Return a single value as text on one line, or None for a placeholder."""
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
        return None
    text = " ".join(as_text(value).split())
    return text if text and text.lower() not in _PLACEHOLDERS and not _TEMPLATE.search(text) else None


def prose(value: object) -> str | None:
    """As `words`, for text that may hold HTML or its entities."""
    text = words(value) or ""
    if re.search(r"</\w+>|<br\b", text) and (body := parse(text).css_first("body")):
        return text_of(body) or None
    return " ".join(html.unescape(text).split()) or None


def amount(value: object, currency: str | None = None) -> Decimal | None:
    """Return a price that was written for machines. Shops write 0 where they have none."""
    if (text := words(value)) is None:
        return None
    currency = currency and read_currency(currency)
    # A dot is the decimal mark here, except that no one pays 12.990 of a currency with no cents.
    is_plain = re.fullmatch(r"\d+(\.\d+)?", text) and not (
        currency and has_no_cents(currency) and text[-4:-3] == "."
    )
    try:
        price = Decimal(text) if is_plain else read_price(text, currency=currency)
    except BadValue:
        return None
    if price.as_tuple().exponent < -6:  # type: ignore[operator]
        price = Decimal(f"{price:.6f}".rstrip("0"))  # A float's noise, as in 19.990000000000002.
    return price if 0 < price < _LARGEST_PRICE else None


def has_no_cents(currency: str) -> bool:
    # CLDR gives these two places, but shops use none.
    return decimal_places(currency) == 0 or currency in ("IDR", "COP", "HUF")


def gtin(value: object) -> str | None:
    """Return the digits if their length and check digit are a GTIN's."""
    digits = re.sub(r"[ -]", "", words(value) or "")
    if not re.fullmatch(r"[0-9]{8}|[0-9]{12,14}", digits) or not digits.strip("0"):
        return None
    total = sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(reversed(digits)))
    return digits if total % 10 == 0 else None


def at(data: Any, *path: str) -> Any:
    """Follow keys through dicts, and give None where one is missing."""
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def dicts(value: object) -> list[dict[str, Any]]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
