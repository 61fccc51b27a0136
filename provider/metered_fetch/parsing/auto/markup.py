"""What a page's JSON-LD, microdata and Open Graph tags say of its product."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from metered_fetch.parsing.auto.claims import Claims, Offer, amount, dicts, gtin, prose, words
from metered_fetch.parsing.auto.sheet import Sheet
from metered_fetch.parsing.auto.shown_prices import price_in
from metered_fetch.parsing.availability import read_availability
from metered_fetch.parsing.graph import Graph, Thing, plain_value
from metered_fetch.parsing.links import image_of
from metered_fetch.parsing.microdata import ElementText

_GTINS = "gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn", "ean"
_FORMER_PRICE_TYPES = "listprice", "strikethroughprice", "msrp", "srp", "regularprice"
_MOST_OFFERS = 1000


def schema_claims(sheet: Sheet) -> list[Claims]:
    graph = sheet.page.schema
    things, in_json = graph.main("Product")[:_MOST_OFFERS], sheet.page.graph.main("Product")
    layers = {
        "JSON-LD": [each for each in things if each in in_json],
        "microdata": [each for each in things if each not in in_json],
    }
    found = [_claims(graph, layer, source) for source, layer in layers.items() if layer]
    if found:
        is_its_own = any(sheet.is_called(claims.name or "") for claims in found)
        return found if is_its_own or not _features_products(sheet) else []
    # Some shops mark up the offer alone.
    if graph.find("Product", several=True) or graph.main("Event"):
        return []
    if len(offers := graph.find("Offer", several=True)) != 1:
        return []
    return [Claims("schema.org's Offer", offers=list(_offers(graph, {"offers": offers})))]


def _features_products(sheet: Sheet) -> bool:
    """Lists, articles and home pages mark up products that are not their subject."""
    kind, graph = (sheet.meta("og:type") or "").lower(), sheet.page.schema
    return not kind.endswith(("product", "product.item")) and (
        kind == "product.group"
        or urlsplit(sheet.urls[0])[2:4] == ("/", "")
        or len({_value(graph, each, "name") for each in graph.find("Product", several=True)} - {None}) > 1
        or any(graph.main(name) for name in ("Article", "CollectionPage", "SearchResultsPage"))
    )


def open_graph_claims(sheet: Sheet) -> Claims | None:
    def stated(*names: str) -> str | None:
        return sheet.meta(
            *(f"{prefix}:{name}" for name in names for prefix in ("product", "og", "og:product"))
        )

    currency = stated("price:currency", "sale_price:currency")
    price, sale = (amount(stated(f"{name}:amount"), currency) for name in ("price", "sale_price"))
    former = amount(stated("original_price:amount", "price:standard_amount"), currency)
    offer = Offer(
        sale or price, former or price, currency, in_stock=read_availability(stated("availability") or "")
    )
    if not (offer.price or (sheet.meta("og:type") or "").lower().endswith(("product", "product.item"))):
        return None
    return Claims(
        "Open Graph",
        gtin=gtin(stated("ean", "gtin", "upc", "isbn")),
        brand=prose(stated("brand")),
        product_id=stated("retailer_item_id", "retailer_part_no"),
        offers=[offer],
    )


def _claims(graph: Graph, things: list[Thing], source: str) -> Claims:
    """The things are one product: blocks that repeat it, or its variants."""
    variants, groups = (
        [each for thing in things for each in dicts(graph.follow(thing, name))]
        for name in ("hasVariant", "isVariantOf")
    )
    wholes = [thing for thing in things if thing not in variants]
    sellable = [*variants, *wholes][:_MOST_OFFERS]
    described = [*wholes, *groups, *variants[:1]]
    image = next(iter(graph.follow(described, "image")), None)
    if isinstance(image, ElementText):
        image = image_of(image.element)
    return Claims(
        source,
        name=prose(_value(graph, described, "name")),
        sku=_value(graph, wholes, "sku"),
        gtin=_gtin(graph, wholes),
        brand=prose(_value(graph, described, "brand", "manufacturer")),
        image=words(plain_value(image, as_url=True)),
        description=prose(_value(graph, described, "description")),
        product_id=_value(graph, described, "productID", "productGroupID"),
        offers=[offer for thing in sellable for offer in _offers(graph, thing)],
    )


def _offers(graph: Graph, product: Thing) -> Iterator[Offer]:
    # Microdata often leaves out the Offer, and puts its properties on the product.
    for outer in graph.follow(product, "offers")[:_MOST_OFFERS] or [product]:
        for offer in [*graph.follow(outer, "offers")[:_MOST_OFFERS], outer]:
            if not isinstance(offer, dict):
                continue
            owners = [offer, outer, *graph.follow(offer, "priceSpecification"), product]
            currency = _value(graph, owners, "priceCurrency")
            asked, former = _specified(graph, offer, currency)
            stock = _value(graph, [offer, outer], "availability")
            about = [offer, *graph.follow(offer, "itemOffered"), product]
            yield Offer(
                _price(graph, offer, currency, "price")
                or asked
                or _price(graph, offer, currency, "lowPrice"),
                former,
                currency,
                _value(graph, about, "sku"),
                _gtin(graph, about),
                read_availability(stock) if stock else None,
                _value(graph, [offer, product], "url"),
            )


def _specified(graph: Graph, offer: Thing, currency: str | None) -> tuple[Decimal | None, Decimal | None]:
    """Return the price that is asked and the former one. A unit's price, or a member's, is neither."""
    asked = former = None
    for spec in graph.follow(offer, "priceSpecification"):
        if _is_conditional(graph, spec):
            continue
        kind = (_value(graph, spec, "priceType") or "").rpartition("/")[2].lower()
        if kind in _FORMER_PRICE_TYPES:
            former = former or _price(graph, spec, currency, "price")
        elif kind in ("", "saleprice"):
            asked = asked or _price(graph, spec, currency, "price", "minPrice")
    return asked, former


def _is_conditional(graph: Graph, spec: Any) -> bool:
    names = "referenceQuantity", "validForMemberTier", "billingDuration", "appliesToDeliveryMethod"
    return any(graph.follow(spec, name) for name in names)


def _price(graph: Graph, thing: Any, currency: str | None, *names: str) -> Decimal | None:
    for value in (value for name in names for value in graph.follow(thing, name)):
        is_shown = isinstance(value, ElementText)
        if price := price_in(value.element, currency) if is_shown else amount(value, currency):
            return price
    return None


def _gtin(graph: Graph, things: list[Any]) -> str | None:
    return next(filter(None, (gtin(_value(graph, things, name)) for name in _GTINS)), None)


def _value(graph: Graph, things: Any, *names: str) -> str | None:
    values = (plain_value(value, as_url=False) for name in names for value in graph.follow(things, name))
    return next(filter(None, map(words, values)), None)
