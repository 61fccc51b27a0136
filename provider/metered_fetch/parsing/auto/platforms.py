"""The product data that shop platforms put in their pages."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from metered_fetch.parsing.auto.claims import Claims, Offer, amount, at, dicts, gtin, prose, words
from metered_fetch.parsing.auto.sheet import Sheet
from metered_fetch.parsing.js_literal import parse_literal
from metered_fetch.parsing.refusals import Unreadable
from metered_fetch.policy.byte_search import holds

_SHOPIFY_META = re.compile(r"var meta\s*=\s*(?=\{\s*\"product\")")
_SHOPIFY_CURRENCY = re.compile(r"Shopify\.currency\s*=\s*(?=\{)")
_BIGCOMMERCE = re.compile(r"var BCData\s*=\s*(?=\{)")


def platform_claims(sheet: Sheet) -> Iterator[Claims]:
    """Try only the platforms that the page has a sign of, which is far cheaper to look for."""
    signs = (b"Shopify", _shopify), (b"BCData", _bigcommerce)
    readers = [read for sign, read in signs if holds(sheet.page.envelope.body, sign)]
    if sheet.body.css_first(
        "[data-product_variations], #product-details, .product-info-main, #product_addtocart_form"
    ):
        readers += (_woocommerce, _prestashop, _magento)
    return filter(None, (read(sheet) for read in readers))


def _literal(text: str | None, start: int = 0) -> Any:
    with suppress(Unreadable):
        return parse_literal(text or "", start)


def _assigned(sheet: Sheet, pattern: re.Pattern[str]) -> Any:
    for script in sheet.scripts:
        if match := pattern.search(script):
            return _literal(script, match.end())
    return None


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _shopify(sheet: Sheet) -> Claims | None:
    """The analytics object says which product the page is about. A theme's own copy adds stock and sale prices."""
    tracked = at(_assigned(sheet, _SHOPIFY_META), "product")
    copies = (
        each
        for script in sheet.scripts
        if '"compare_at_price"' in script and script.lstrip().startswith("{")
        for data in dicts(_literal(script))
        for each in dicts(data.get("product", data))
        if "handle" in each and "variants" in each
    )
    handles = {url.partition("?")[0].rstrip("/").rpartition("/")[2] for url in sheet.urls}
    own = (
        each for each in copies if words(each["handle"]) in handles or each.get("id", 0) == at(tracked, "id")
    )
    if not isinstance(product := next(own, tracked), dict):
        return None
    currency = words(at(_assigned(sheet, _SHOPIFY_CURRENCY), "active"))
    offers = [
        Offer(
            _hundredths(variant.get("price")),
            _hundredths(variant.get("compare_at_price")),
            currency,
            words(variant.get("sku")),
            gtin(variant.get("barcode")),
            _flag(variant.get("available")),
            f"?variant={variant.get('id')}",
        )
        for variant in dicts(product.get("variants"))
    ]
    return Claims(
        "Shopify's data",
        name=words(product.get("title")),
        brand=words(product.get("vendor")),
        image=words(product.get("featured_image")),
        description=prose(product.get("description")),
        offers=offers,
    )


def _hundredths(value: object) -> Decimal | None:
    """Shopify's whole numbers are hundredths in every currency, even the yen. Its texts are whole units."""
    price = amount(value)
    return price.scaleb(-2) if price and isinstance(value, int) else price


def _woocommerce(sheet: Sheet) -> Claims | None:
    variations = _literal(sheet.own_attribute("form[data-product_variations]", "data-product_variations"))
    offers = [
        Offer(
            amount(variation.get("display_price")),
            amount(variation.get("display_regular_price")),
            sku=words(variation.get("sku")),
            in_stock=_flag(variation.get("is_in_stock")),
            address="?"
            + "&".join(f"{k}={v}" for each in dicts(variation.get("attributes")) for k, v in each.items()),
        )
        for variation in dicts(variations)
    ]
    return Claims("WooCommerce's data", offers=offers) if offers else None


def _prestashop(sheet: Sheet) -> Claims | None:
    product = _literal(sheet.own_attribute("#product-details[data-product]", "data-product"))
    if not isinstance(product, dict):
        return None
    # Its `availability` also says "available" of what can only be back-ordered, so the count decides.
    quantity = words(product.get("quantity")) or "0"
    offer = Offer(
        amount(product.get("price_amount")),
        amount(product.get("price_without_reduction")) if product.get("has_discount") else None,
    )
    if quantity.isdigit() and quantity != "0":
        offer.in_stock = True
    elif product.get("availability") == "unavailable":
        offer.in_stock = False
    return Claims(
        "PrestaShop's data",
        name=words(product.get("name")),
        sku=words(product.get("reference_to_display")) or words(product.get("reference")),
        gtin=gtin(product.get("ean13")),
        brand=words(product.get("manufacturer_name")),
        description=prose(product.get("description_short")) or prose(product.get("description")),
        offers=[offer],
    )


def _bigcommerce(sheet: Sheet) -> Claims | None:
    product = at(_assigned(sheet, _BIGCOMMERCE), "product_attributes")
    if not isinstance(product, dict):
        return None
    prices = product.get("price")
    tax = "with_tax" if at(prices, "with_tax") else "without_tax"
    offer = Offer(
        amount(at(prices, tax, "value")),
        amount(at(prices, f"non_sale_price_{tax}", "value")) or amount(at(prices, f"rrp_{tax}", "value")),
        words(at(prices, tax, "currency")),
        in_stock=_flag(product.get("instock")),
    )
    code = gtin(product.get("gtin")) or gtin(product.get("upc"))
    return Claims("BigCommerce's data", sku=words(product.get("sku")), gtin=code, offers=[offer])


def _magento(sheet: Sheet) -> Claims | None:
    price, old = (
        amount(sheet.own_attribute(f".product-info-main [data-price-type={kind}]", "data-price-amount"))
        for kind in ("finalPrice", "oldPrice")
    )
    sku = words(sheet.own_attribute("form#product_addtocart_form", "data-product-sku"))
    return Claims("Magento's data", sku=sku, offers=[Offer(price, old)]) if price or sku else None
