"""The product in the state that a JavaScript shop is started with, as in Next.js, Nuxt or Redux."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

from metered_fetch.parsing.auto.claims import Claims, Offer, amount, at, dicts, gtin, prose, words
from metered_fetch.parsing.auto.sheet import Sheet
from metered_fetch.parsing.auto.title import likeness, without_site
from metered_fetch.parsing.availability import read_availability
from metered_fetch.parsing.js_literal import parse_literal
from metered_fetch.parsing.refusals import Unreadable

_START = re.compile(
    r"\A\s*(?=[{\[])|(?:__\w+|State|STATE|[pP]roduct\w{0,12})[\"']?\]?\s*=\s*(?=\{)|dataLayer(?:\.push\("
    r"|\s*=\s*)(?=[{\[])"
)
_MOST_LITERALS = 12
_NAMES = "name", "title", "productname", "displayname", "itemname", "producttitle"
_SKUS = "sku", "skucode", "productsku", "articlenumber", "productnumber", "productcode"
_PRICES = (
    "saleprice", "specialprice", "finalprice", "currentprice", "sellingprice", "offerprice", "price", "pricecents",
    "priceincents", "prices", "pricerange",
)  # fmt: skip
_FORMER = "regularprice", "listprice", "originalprice", "compareatprice", "oldprice", "wasprice"
# Within a price that is an object.
_AMOUNTS = (
    "centamount", "sales", "sale", "current", "final", "now", "minvariantprice", "minimumprice", *_PRICES, "value",
    "amount", "gross", "formatted",
)  # fmt: skip
_STOCK = "instock", "isinstock", "availableforsale", "available", "isavailable", "availability", "stockstatus"
_SOLD_OUT = "soldout", "issoldout", "outofstock", "isoutofstock"


def state_claims(sheet: Sheet, shown: Collection[Decimal]) -> Claims | None:
    """Find the object that has the page's title as its name. `shown` are the prices in the page's text."""
    title = sheet.title_text or without_site(sheet.meta("og:title") or sheet.window_title or "", sheet.site)
    if not title:
        return None
    for thing in _named_like(sheet, title):
        variants = [_keyed(each) for each in dicts(thing.get("variants"))]
        offers = [
            _offer(each, shown) for each in ([thing] if _first(thing, _PRICES) else variants) or [thing]
        ]
        claims = Claims(
            "the page's embedded state",
            name=words(_first(thing, _NAMES)),
            sku=words(_first(thing, _SKUS)),
            gtin=gtin(_first(thing, ("gtin", "gtin13", "ean", "upc", "barcode"))),
            brand=words(brand := _first(thing, ("brand", "brandname", "vendor"))) or words(at(brand, "name")),
            description=prose(thing.get("description")),
            product_id=words(_first(thing, ("productid", "itemid", "id"))),
            offers=offers,
        )
        if claims.sku or any(offer.price or offer.in_stock is not None for offer in offers):
            return claims
    return None


def _named_like(sheet: Sheet, title: str) -> Iterator[dict[str, Any]]:
    # The name's longest word in ASCII is there as it stands, however the rest is escaped.
    telling = max(re.findall(r"[a-z]+|[0-9]+", title), key=len, default="")
    starts = (
        (script, match.end())
        for script in sheet.scripts
        if "rice" in script and telling in script
        for match in _START.finditer(script)
    )
    for script, start in islice(starts, _MOST_LITERALS):
        with suppress(Unreadable):
            data = parse_literal(script, start)
            for thing in _objects(_hydrated(data) if _is_flattened(data) else data):
                names = (
                    words(value) for key, value in thing.items() if key.lower().replace("_", "") in _NAMES
                )
                if any(
                    name and 0.6 < len(name) / len(title) < 1.6 and likeness(name, title) > 0.9
                    for name in names
                ):
                    yield _keyed(thing)


def _objects(data: Any) -> Iterator[dict[str, Any]]:
    pending, seen = deque([data]), set()
    while pending:
        if isinstance(value := pending.popleft(), dict | list) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, dict):
                yield value
            pending.extend(value.values() if isinstance(value, dict) else value)


def _is_flattened(data: Any) -> bool:
    return isinstance(data, list) and data[:1] in ([["Reactive", 1]], [["ShallowReactive", 1]])


def _hydrated(table: list[Any]) -> list[Any]:
    """Nuxt 3 lists every value once, and its objects and arrays hold positions in that list."""
    for value in table:
        for key in (
            list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        ):
            if type(position := value[key]) is int:
                value[key] = table[position] if 0 <= position < len(table) else None
    return table


def _keyed(thing: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("_", ""): value for key, value in thing.items()}


def _first(thing: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((thing[key] for key in keys if thing.get(key) not in (None, "")), None)


def _offer(thing: dict[str, Any], shown: Collection[Decimal]) -> Offer:
    price, currency = _money(thing, _PRICES, shown)
    former, _ = _money(thing, _FORMER, shown)
    stock, sold_out = _first(thing, _STOCK), _first(thing, _SOLD_OUT)
    in_stock = (
        read_availability(stock) if isinstance(stock, str) else stock if isinstance(stock, bool) else None
    )
    if isinstance(sold_out, bool):
        in_stock = not sold_out
    return Offer(price, former, currency, words(thing.get("sku")), in_stock=in_stock)


def _money(
    thing: dict[str, Any], keys: tuple[str, ...], shown: Collection[Decimal]
) -> tuple[Decimal | None, str | None]:
    currency = None
    for _ in range(5):
        currency = words(_first(thing, ("currency", "currencycode", "currencyiso"))) or currency
        key = next((key for key in keys if thing.get(key)), "")
        if not isinstance(value := thing.get(key), dict):
            break
        thing, keys = _keyed(value), _AMOUNTS
    if (price := amount(value, currency)) is None or not str(value).isdigit():
        return price, currency
    places = _first(thing, ("fractiondigits", "currencyminorunit"))
    if places in (0, 1, 2, 3):
        return price.scaleb(-int(places)), currency
    if "cent" in key:
        return price.scaleb(-2), currency
    # A bare whole number may count units or cents, so the page's text must say which.
    return next((reading for reading in (price, price.scaleb(-2)) if reading in shown), None), currency
