"""`auto: product`: each column from the best of what the page states and shows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto import shown_codes
from metered_fetch.parsing.auto.app_state import state_claims
from metered_fetch.parsing.auto.buttons import buy_buttons
from metered_fetch.parsing.auto.claims import Claims, Clue, Doubt, words
from metered_fetch.parsing.auto.markup import open_graph_claims, schema_claims
from metered_fetch.parsing.auto.offer_choice import OfferChoice
from metered_fetch.parsing.auto.platforms import platform_claims
from metered_fetch.parsing.auto.sheet import Sheet
from metered_fetch.parsing.auto.shown_prices import LIKELY, PLAIN, shown_prices
from metered_fetch.parsing.auto.shown_stock import shown_stock
from metered_fetch.parsing.auto.title import likeness, without_site
from metered_fetch.parsing.currencies import read_currency
from metered_fetch.parsing.html import text_of
from metered_fetch.parsing.links import image_of
from metered_fetch.parsing.page import Page

_DESCRIPTIONS = (
    "#description, #tab-description, #productDescription, #product-description, #product_description, "
    ".product-description, .product__description, .product_description, .description, [class*=short-description]"
)
# More than this many are a list's.
_MOST_OWN_BUTTONS = 4


class Product:
    """Each column's method yields its clues, the best first, and does no work for those that are not asked for."""

    def __init__(self, page: Page) -> None:
        self._sheet = sheet = Sheet(page)
        schema = schema_claims(sheet)
        sheet.stated_name = next((claims.name for claims in schema if claims.name), None)
        self._stated = [*schema, *platform_claims(sheet), *filter(None, [open_graph_claims(sheet)])]
        self._layout = layout = sheet.layout
        offers = [offer for claims in self._stated for offer in claims.offers]
        is_stated = any(offer.price and offer.in_stock is not None for offer in offers)
        self._buttons = buy_buttons(layout, anywhere=not is_stated) if layout else []
        if layout and 0 < len(self._buttons) <= _MOST_OWN_BUTTONS:
            layout.buy_button = self._buttons[0].piece
        self._choice = OfferChoice(sheet.urls[0], shown_prices(layout, offers) if layout else [])

    @cached_property
    def is_present(self) -> bool:
        """Whether the page is about one product, rather than a list of them or something else."""
        for claims in self._stated:
            is_offered = any(offer.price or offer.in_stock is not None for offer in claims.offers)
            if is_offered or self._sheet.is_called(claims.name or ""):
                return True
        if self._signs_in_text() >= 3:
            return True
        return any(claims.sku or self._choice.offer(claims).price for claims in self._state)

    def name(self) -> Iterator[Clue]:
        sheet = self._sheet
        yield from _clues(self._stated, "name")
        yield Clue(sheet.title_text, "the page's heading")
        yield from _clues(self._state, "name")
        yield from (
            Clue(without_site(clue.value, sheet.site), clue.source) for clue in sheet.meta_clues("og:title")
        )

    def price(self) -> Iterator[Clue]:
        yield from filter(None, [self._price])

    def regular_price(self) -> Iterator[Clue]:
        if self._price is None or isinstance(self._price.value, Doubt):
            return
        price, choice = self._price.value, self._choice
        clues = [
            Clue(offer.regular_price, source)
            for source, offer in choice.offers(self._priced_by)
            if offer.price == price
        ]
        places = [each.piece.index for each in choice.asked if each.amount == price and not each.piece.hidden]
        clues += (
            Clue(each.amount, each.place)
            for each in choice.shown
            if each.is_former and not (each.is_other or each.piece.hidden)
            if any(abs(each.piece.index - index) <= 8 for index in places)
        )
        yield from (clue for clue in clues if clue.value and clue.value > price)

    def currency(self) -> Iterator[Clue]:
        if self._price is None:
            return
        price, territory, choice = self._price.value, self._sheet.territory, self._choice
        shown = [each for each in choice.shown if each.amount == price and each.mark]
        offers = [(source, offer) for source, offer in choice.offers(self._stated) if offer.currency]
        # What is stated of another price may be in the shop's currency, while the text is in the visitor's.
        yield from (
            Clue(read_currency(offer.currency or "", territory), source)
            for source, offer in offers
            if offer.price == price
        )
        yield from (Clue(read_currency(each.mark), each.place) for each in shown)
        yield from (Clue(read_currency(offer.currency or "", territory), source) for source, offer in offers)
        yield from (
            Clue(read_currency(offer.currency or ""), source) for source, offer in choice.offers(self._state)
        )
        yield from (
            Clue(read_currency(each.mark, territory), f"{each.place}, and the site's country")
            for each in shown
        )
        if shown:
            yield Clue(Doubt(shown[0].mark, "ambiguous: several currencies have this mark"), shown[0].place)

    def sku(self) -> Iterator[Clue]:
        for claims in self._stated:
            yield Clue(shown_codes.without_label(self._choice.code(claims, "sku") or ""), claims.source)
        yield from filter(None, [self._labelled_sku])
        yield from filter(None, [shown_codes.named_sku(self._sheet)])
        yield from (Clue(self._choice.code(claims, "sku"), claims.source) for claims in self._state)
        for claims in self._stated:
            yield Clue(
                (claims.product_id or "").removeprefix("sku:"), f"{claims.source}, as the product's id"
            )
        yield from filter(None, [shown_codes.product_id(self._sheet)])
        for claims in self._state:
            if claims.product_id in shown_codes.address_parts(self._sheet) and any(
                map(str.isdigit, claims.product_id)
            ):
                yield Clue(claims.product_id, f"the page's address and {claims.source}")

    def gtin(self) -> Iterator[Clue]:
        yield from (Clue(self._choice.code(claims, "gtin"), claims.source) for claims in self._stated)
        # The far end of a page is read only where its markup has no codes.
        has_codes = any(self._choice.code(claims, "sku") for claims in self._stated)
        yield from filter(
            None, [self._layout and shown_codes.labelled_gtin(self._layout, anywhere=not has_codes)]
        )
        yield from _clues(self._priced_by, "gtin")

    def brand(self) -> Iterator[Clue]:
        title = (self._sheet.title_text or "").lower()
        yield from sorted(_clues(self._stated, "brand"), key=lambda clue: clue.value.lower() not in title)
        yield from filter(None, [self._layout and shown_codes.labelled_brand(self._layout)])
        yield from _clues(self._priced_by, "brand")

    def in_stock(self) -> Iterator[Clue]:
        button = next((each for each in self._buttons if each.is_enabled), None)
        # Themes often state InStock whatever the stock, so plain words to the contrary win.
        if not button and self._wording and not self._wording.value:
            yield self._wording
        yield from self._choice.stock(self._stated)
        if (wording := self._wording) and wording.value:
            yield wording
        yield from self._choice.stock(self._state)
        if wording:
            yield Clue(
                Doubt(wording.source, "ambiguous: the page also has a button that buys it"), wording.source
            )
        # A disabled button is no evidence: it may only be waiting for a size to be chosen.
        elif button:
            yield Clue(True, f"the button {button.label!r}" if button.label else "the button that buys it")

    def image(self) -> Iterator[Clue]:
        yield from _clues(self._stated, "image")
        yield from self._sheet.meta_clues("og:image", "og:image:secure_url", "twitter:image")
        for node in self._sheet.body.css("img")[:200]:
            is_named = likeness(node.attrs.get("alt") or "", self._sheet.title_text or "") > 0.8
            if is_named and self._layout and not self._layout.is_elsewhere(node):
                yield Clue(image_of(node), "the image that has the product's name")

    def description(self) -> Iterator[Clue]:
        yield from _clues(self._stated, "description")
        for node in self._sheet.body.css(_DESCRIPTIONS)[:10]:
            if self._layout and not self._layout.is_elsewhere(node) and not node.css_first("h1"):
                yield Clue(_without_heading(node), "the page's text, in an element named as the description")
        yield from _clues(self._priced_by, "description")
        yield from self._sheet.meta_clues("og:description", "description")

    def _signs_in_text(self) -> int:
        if (layout := self._layout) is None:
            return 0
        likely = [each for each in self._choice.asked if each.score > LIKELY]
        is_reduced = any(each.is_former and each.score > LIKELY for each in self._choice.shown)
        has_code = bool(self._labelled_sku or shown_codes.product_id(self._sheet))
        has_one_button = len(self._buttons) == 1
        is_article = bool(self._sheet.page.schema.main("Article")) or self._sheet.meta("og:type") == "article"
        signs = (
            1 + likely[0].is_named + (likely[0].score > PLAIN or is_reduced) if likely else 0,
            2 + (has_one_button and layout.remoteness(layout.buy_button) < 3.4) if layout.buy_button else 0,
            bool(self._wording) + has_code + bool(self._wording and has_code),
            bool(self._stated),
            -2 * is_article,
            # A table of plans or of products, with no links to tell its rows by.
            -3 * (len({each.amount for each in likely}) > 2 and not has_one_button and not has_code),
        )
        return sum(signs)

    @cached_property
    def _price(self) -> Clue | None:
        if stated := self._choice.price(self._stated):
            return stated
        best = next((each for each in self._choice.asked if each.score > LIKELY), None)
        if (best is None or best.score <= PLAIN) and (embedded := self._choice.price(self._state)):
            return embedded
        return self._choice.shown_price()

    @property
    def _priced_by(self) -> list[Claims]:
        """A page that states its price has stated the details that it has, so its state is not read for them."""
        return self._stated if self._choice.price(self._stated) else self._state

    @cached_property
    def _wording(self) -> Clue | None:
        return shown_stock(self._layout) if self._layout else None

    @cached_property
    def _labelled_sku(self) -> Clue | None:
        return shown_codes.labelled_sku(self._sheet)

    @cached_property
    def _state(self) -> list[Claims]:
        """It is the dearest to read, so it is asked last."""
        return list(filter(None, [state_claims(self._sheet, {each.amount for each in self._choice.shown})]))


def _without_heading(node: LexborNode) -> str | None:
    """The text of an element, less its heading. If that is all, the paragraph after it is meant."""
    heading = node.css_first("h2, h3, h4")
    text = text_of(node).removeprefix(text_of(heading) if heading else "")
    after = node.next if node.next is None or node.next.is_element_node else node.next.next
    return words(text) or (words(text_of(after)) if heading and after and after.tag == "p" else None)


def _clues(stated: list[Claims], name: str) -> Iterator[Clue]:
    return (Clue(value, claims.source) for claims in stated if (value := getattr(claims, name)))
