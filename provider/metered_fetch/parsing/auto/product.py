"""`auto: product`: weighs what the parts of a page say against what it shows."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from urllib.parse import parse_qsl

from metered_fetch.parsing.auto import shown_codes
from metered_fetch.parsing.auto.app_state import state_claims
from metered_fetch.parsing.auto.buttons import buy_buttons
from metered_fetch.parsing.auto.claims import Claims, Clue, Doubt, Offer, words
from metered_fetch.parsing.auto.markup import open_graph_claims, schema_claims
from metered_fetch.parsing.auto.platforms import platform_claims
from metered_fetch.parsing.auto.sheet import Sheet
from metered_fetch.parsing.auto.shown_prices import Shown, shown_prices
from metered_fetch.parsing.auto.shown_stock import shown_stock
from metered_fetch.parsing.auto.title import likeness, without_site
from metered_fetch.parsing.currencies import read_currency
from metered_fetch.parsing.html import text_of
from metered_fetch.parsing.links import image_of
from metered_fetch.parsing.page import Page

# Scores of a shown amount: enough to be the price where nothing else gives one, and to overrule what does.
_LIKELY, _PLAIN = 0.0, 2.5
_DESCRIPTIONS = (
    "#description, #tab-description, #productDescription, #product-description, #product_description, "
    ".product-description, .product__description, .product_description, .description, [class*=short-description]"
)


class Product:
    """Each column's method yields its clues, the best first, and does no work for those that are not asked for."""

    def __init__(self, page: Page) -> None:
        self._sheet = sheet = Sheet(page)
        schema = schema_claims(sheet)
        sheet.stated_name = next((claims.name for claims in schema if claims.name), None)
        self._stated = [*schema, *platform_claims(sheet), *filter(None, [open_graph_claims(sheet)])]
        self._layout = layout = sheet.layout
        self._buttons = buy_buttons(layout) if layout else []
        if layout and 0 < len(self._buttons) < 5:
            layout.buy_button = self._buttons[0].piece

    @cached_property
    def is_present(self) -> bool:
        """Whether the page is about one product, rather than a list of them or something else."""
        if any(
            offer.price or offer.in_stock is not None for claims in self._stated for offer in claims.offers
        ):
            return True
        if any(
            claims.name and likeness(claims.name, self._sheet.title_text or "") > 0.7
            for claims in self._stated
        ):
            return True
        if self._layout is None:
            return False
        likely = [each for each in self._asked if each.score > _LIKELY and not each.is_other]
        has_code = bool(self._labelled_sku or shown_codes.product_id(self._sheet))
        signs = (
            bool(likely),
            bool(likely) and likely[0].is_named,
            bool(likely)
            and (
                likely[0].score > _PLAIN
                or any(each.is_former and each.score > _LIKELY for each in self._shown)
            ),
            2 * bool(self._layout.buy_button),
            bool(self._stock) + has_code + bool(self._stock and has_code),
            bool(self._stated),
            -2 * bool(self._sheet.page.schema.main("Article") or self._sheet.meta("og:type") == "article"),
            # A table of plans or of products, with no links to tell its rows by.
            -3 * (len({each.amount for each in likely}) > 2 and len(self._buttons) != 1 and not has_code),
        )
        return sum(signs) >= 3 or bool(self._state and (self._state.sku or self._offer_of(self._state).price))

    def name(self) -> Iterator[Clue]:
        sheet = self._sheet
        yield from (Clue(claims.name, claims.source) for claims in self._stated)
        yield Clue(sheet.title_text, "the page's heading")
        yield from (
            Clue(without_site(clue.value, sheet.site), clue.source) for clue in sheet.meta_clues("og:title")
        )

    def price(self) -> Iterator[Clue]:
        yield self._price

    def regular_price(self) -> Iterator[Clue]:
        if not isinstance(price := self._price.value, Decimal):
            return
        offers = list(self._offers(self._stated))
        clues = [Clue(offer.regular_price, source) for source, offer in offers if offer.price == price]
        places = [each.piece.index for each in self._asked if each.amount == price and not each.piece.hidden]
        clues += (
            Clue(each.amount, each.place)
            for each in self._shown
            if each.is_former and not (each.is_other or each.piece.hidden)
            if any(abs(each.piece.index - index) <= 8 for index in places)
        )
        if self._price.source == getattr(self.__dict__.get("_state"), "source", None):
            clues += (Clue(offer.regular_price, source) for source, offer in self._offers([self._state]))
        yield from (clue for clue in clues if clue.value and clue.value > price)

    def currency(self) -> Iterator[Clue]:
        price, territory = self._price.value, self._sheet.territory
        if not isinstance(price, Decimal):
            return
        shown = [each for each in self._shown if each.amount == price and each.mark]
        offers = sorted(self._offers(self._stated), key=lambda pair: pair[1].price != price)
        stated = [
            Clue(read_currency(offer.currency, territory), source)
            for source, offer in offers
            if offer.currency
        ]
        # The markup may be in the shop's own currency while the text is in the visitor's.
        if not any(offer.price == price for _, offer in offers):
            yield from (Clue(read_currency(each.mark), each.place) for each in shown)
        yield from stated
        yield from (Clue(read_currency(each.mark), each.place) for each in shown)
        yield from (
            Clue(read_currency(offer.currency or ""), source) for source, offer in self._offers([self._state])
        )
        yield from (
            Clue(read_currency(each.mark, territory), f"{each.place}, and the site's country")
            for each in shown
        )
        if shown:
            yield Clue(Doubt(shown[0].mark, "ambiguous: several currencies have this mark"), shown[0].place)

    def sku(self) -> Iterator[Clue]:
        for claims in self._stated:
            yield Clue(shown_codes.without_label(self._code(claims, "sku") or ""), claims.source)
        yield from filter(None, [self._labelled_sku])
        yield from filter(None, [shown_codes.named_sku(self._sheet)])
        if self._state:
            yield Clue(self._code(self._state, "sku"), self._state.source)
        for claims in self._stated:
            yield Clue(
                (claims.product_id or "").removeprefix("sku:"), f"{claims.source}, as the product's id"
            )
        yield from filter(None, [shown_codes.product_id(self._sheet)])
        if (
            self._state
            and (code := self._state.product_id)
            and len(code) > 3
            and any(code in url for url in self._sheet.urls)
        ):
            yield Clue(code, f"the page's address and {self._state.source}")

    def gtin(self) -> Iterator[Clue]:
        yield from (Clue(self._code(claims, "gtin"), claims.source) for claims in self._stated)
        yield from filter(None, [self._layout and shown_codes.labelled_gtin(self._layout)])
        yield from self._from_state("gtin")

    def brand(self) -> Iterator[Clue]:
        stated = [Clue(claims.brand, claims.source) for claims in self._stated if claims.brand]
        yield from sorted(
            stated, key=lambda clue: clue.value.lower() not in (self._sheet.title_text or "").lower()
        )
        yield from filter(None, [self._layout and shown_codes.labelled_brand(self._layout)])
        yield from self._from_state("brand")

    def in_stock(self) -> Iterator[Clue]:
        stated = next(self._stated_stock(self._stated), None)
        wording = self._stock
        button = next((each for each in self._buttons if each.is_enabled), None)
        # Themes often write InStock whatever the stock, so plain words to the contrary win.
        if wording and not wording.value and not button:
            yield wording
        if stated:
            yield stated
        if wording and (wording.value or not button):
            yield wording
        yield from self._stated_stock([self._state])
        if wording and not wording.value:
            yield Clue(
                Doubt(wording.source, "ambiguous: the page also has a button that buys it"), wording.source
            )
        # A disabled button is no evidence: it may only be waiting for a size to be chosen.
        elif button:
            yield Clue(True, f"the button {button.label!r}" if button.label else "the button that buys it")

    def image(self) -> Iterator[Clue]:
        yield from (Clue(claims.image, claims.source) for claims in self._stated)
        yield from self._sheet.meta_clues("og:image", "og:image:secure_url", "twitter:image")
        for node in self._sheet.body.css("img")[:200] if self._layout else ():
            is_named = likeness(node.attrs.get("alt") or "", self._sheet.title_text or "") > 0.8
            if is_named and self._layout and not self._layout.is_elsewhere(node):
                yield Clue(image_of(node), "the image that has the product's name")

    def description(self) -> Iterator[Clue]:
        yield from (Clue(claims.description, claims.source) for claims in self._stated)
        for node in self._sheet.body.css(_DESCRIPTIONS)[:10]:
            if self._layout and not self._layout.is_elsewhere(node) and not node.css_first("h1"):
                yield Clue(words(text_of(node)), "the page's text, in an element named as the description")
        yield from self._from_state("description")
        yield from self._sheet.meta_clues("og:description", "description")

    @cached_property
    def _shown(self) -> list[Shown]:
        codes = (
            read_currency(offer.currency or "") for claims in self._stated for offer in claims.offers[:1]
        )
        return shown_prices(self._layout, next(filter(None, codes), None)) if self._layout else []

    @cached_property
    def _asked(self) -> list[Shown]:
        return [each for each in self._shown if not each.is_former]

    @cached_property
    def _stock(self) -> Clue | None:
        return shown_stock(self._layout) if self._layout else None

    @cached_property
    def _labelled_sku(self) -> Clue | None:
        return shown_codes.labelled_sku(self._sheet)

    @cached_property
    def _state(self) -> Claims | None:
        return state_claims(self._sheet, {each.amount for each in self._shown})

    def _from_state(self, name: str) -> Iterator[Clue]:
        if self._state:
            yield Clue(getattr(self._state, name), self._state.source)

    @cached_property
    def _price(self) -> Clue:
        offers = list(self._offers(self._stated))
        stated = [Clue(offer.price, source) for source, offer in offers if offer.price]
        best = self._asked[0] if self._asked else None
        # The page's text is rendered before a variant in the query is applied.
        for claims in self._stated:
            if (offer := self._selected(claims)) and offer.price:
                return Clue(offer.price, f"{claims.source}, for the variant in the address")
        scores = {each.amount: each.score for each in reversed(self._asked) if not each.is_other}
        agreed = [clue for clue in stated if clue.value in scores]
        if agreed and best:
            clue = max(agreed, key=lambda clue: scores[clue.value])
            if scores[clue.value] > best.score - 3 or best.score <= _PLAIN:
                return Clue(clue.value, f"{clue.source}, and the page's text agrees")
        if best and best.score > _LIKELY:
            is_outdated = any(
                each.is_former and each.amount == clue.value > best.amount
                for each in self._shown
                for clue in stated[:1]
            )
            is_misscaled = any(clue.value in (best.amount * 100, best.amount / 1000) for clue in stated)
            if is_outdated or is_misscaled or (stated and best.score > _PLAIN and not best.is_other):
                return Clue(best.amount, f"{best.place}, against {stated[0].value} in {stated[0].source}")
        if stated:
            return stated[0]
        if best and best.score > _PLAIN:
            return Clue(best.amount, best.place)
        for source, offer in self._offers([self._state]):
            if offer.price:
                return Clue(offer.price, source)
        if best and best.score > _LIKELY and not best.is_other:
            return Clue(best.amount, best.place)
        return Clue(None, "")

    def _offers(self, claims: list[Claims] | list[Claims | None]) -> Iterator[tuple[str, Offer]]:
        return ((each.source, self._offer_of(each)) for each in claims if each)

    def _offer_of(self, claims: Claims) -> Offer:
        """The variant that the address selects, or else whose price is shown, or else the first to be had."""
        if len(claims.offers) < 2:
            return claims.offers[0] if claims.offers else Offer()
        scores = {each.amount: each.score for each in reversed(self._asked) if each.score > _LIKELY}
        return self._selected(claims) or max(
            claims.offers,
            key=lambda offer: (
                bool(offer.price),
                scores.get(offer.price or Decimal(0), _LIKELY),
                offer.in_stock is not False,
            ),
        )

    def _selected(self, claims: Claims) -> Offer | None:
        if len(claims.offers) < 2 or not (query := _query(self._sheet.urls[0])):
            return None
        chosen = [offer for offer in claims.offers if (own := _query(offer.address or "")) and own <= query]
        return chosen[0] if 0 < len(chosen) < len(claims.offers) else None

    def _code(self, claims: Claims, name: str) -> str | None:
        selected = self._selected(claims)
        code: str | None = (selected and getattr(selected, name)) or getattr(claims, name)
        return code or getattr(self._offer_of(claims), name)

    def _stated_stock(self, stated: list[Claims] | list[Claims | None]) -> Iterator[Clue]:
        """Unless the address selects a variant, a product is in stock while any of them is."""
        known = [claims for claims in stated if claims]
        for claims in sorted(known, key=lambda claims: self._selected(claims) is None):
            offers = [selected] if (selected := self._selected(claims)) else claims.offers
            if answers := {offer.in_stock for offer in offers} - {None}:
                yield Clue(True in answers, claims.source)


def _query(url: str) -> set[tuple[str, str]]:
    return set(parse_qsl(url.partition("#")[0].partition("?")[2]))
