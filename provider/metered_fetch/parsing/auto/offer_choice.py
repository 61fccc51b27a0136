"""Which variant a page is about, and which of the prices that it states and shows is the one asked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from decimal import Decimal
from urllib.parse import parse_qsl

from metered_fetch.parsing.auto.claims import Claims, Clue, Doubt, Offer
from metered_fetch.parsing.auto.shown_prices import LIKELY, PLAIN, Shown
from metered_fetch.parsing.currencies import read_currency


class OfferChoice:
    def __init__(self, url: str, shown: list[Shown]) -> None:
        self.shown = shown
        self.asked = [each for each in shown if not (each.is_former or each.is_other)]
        self._scores = {each.amount: each.score for each in reversed(self.asked)}
        self._query = _query(url)

    def selected(self, claims: Claims) -> Offer | None:
        """Return the variant that the page's address names."""
        if len(claims.offers) < 2 or not self._query:
            return None
        named = [offer for offer in claims.offers if set() < _query(offer.address or "") <= self._query]
        return named[0] if 0 < len(named) < len(claims.offers) else None

    def offer(self, claims: Claims) -> Offer:
        """Return the selected variant, or else the one whose price is shown, or else the first to be had."""

        def rank(offer: Offer) -> tuple[bool, float, bool]:
            score = max(self._scores.get(offer.price or Decimal(0), LIKELY), LIKELY)
            return bool(offer.price), score, offer.in_stock is not False

        return self.selected(claims) or max(claims.offers, key=rank, default=Offer())

    def offers(self, claims: Iterable[Claims]) -> list[tuple[str, Offer]]:
        return [(each.source, self.offer(each)) for each in claims]

    def code(self, claims: Claims, name: str) -> str | None:
        """Return the selected variant's SKU or GTIN, or else the product's, or else that of the variant at hand."""
        owners = self.selected(claims), claims, self.offer(claims)
        return next(filter(None, (getattr(owner, name) for owner in owners if owner)), None)

    def stock(self, stated: Iterable[Claims]) -> Iterator[Clue]:
        """Unless the address selects a variant, a product is in stock while any of them is."""
        for claims in sorted(stated, key=lambda claims: self.selected(claims) is None):
            offers = [selected] if (selected := self.selected(claims)) else claims.offers
            if answers := {offer.in_stock for offer in offers} - {None}:
                yield Clue(True in answers, claims.source)

    def price(self, stated: list[Claims]) -> Clue | None:
        """Return the stated price, unless the page plainly shows another or leaves it in doubt."""
        # A page's text is often drawn before the variant in its address is applied.
        for claims in stated:
            if (offer := self.selected(claims)) and offer.price:
                return Clue(offer.price, f"{claims.source}, for the variant in the address")
        offers = [(source, offer.price, offer) for source, offer in self.offers(stated) if offer.price]
        if not offers:
            return None
        source, price, offer = max(offers, key=lambda each: self._scores.get(each[1], -100))
        if self.asked and self._overrules(best := self.asked[0], price, offer.currency):
            return Clue(best.amount, f"{best.place}, against {price} in {source}")
        if price not in self._scores and (rival := self._rival(price, offer, offers)):
            return _in_doubt(price, source, *rival)
        return Clue(price, f"{source}, and the page's text agrees" if price in self._scores else source)

    def shown_price(self) -> Clue | None:
        """Return the likeliest price in the text, unless one in another part of the page is as likely."""
        likely = [each for each in self.asked if each.score > LIKELY]
        if not likely:
            return None
        best = likely[0]
        for each in likely:
            # Side by side, two prices are a range, or one price with and without tax or in two currencies.
            is_apart = abs(each.piece.index - best.piece.index) > 3 and each.mark == best.mark
            if each.amount != best.amount and each.score > best.score - 0.3 and is_apart:
                return _in_doubt(best.amount, best.place, each.amount, each.place)
        return Clue(best.amount, best.place)

    def _rival(
        self, price: Decimal, offer: Offer, offers: list[tuple[str, Decimal, Offer]]
    ) -> tuple[Decimal, str] | None:
        """Return what speaks against a stated price that the text does not show."""
        for each in self.asked[:1]:
            if each.score > LIKELY + 1 and each.is_named and price / 2 < each.amount < price * 2:
                return each.amount, each.place
        for source, other, its in offers:
            is_former = other == offer.regular_price or price == its.regular_price
            if abs(other - price) > price / 100 and its.currency == offer.currency and not is_former:
                return other, source
        return None

    def _overrules(self, best: Shown, price: Decimal, currency: str | None) -> bool:
        if best.score <= LIKELY or self._scores.get(price, -100) > best.score - 3:
            return False
        if price not in self._scores:
            is_outdated = price > best.amount and any(
                each.is_former and each.amount == price for each in self.shown
            )
            if is_outdated or price in (best.amount * 100, best.amount / 1000):
                return True
        currencies = {read_currency(best.mark), read_currency(currency or "")}
        is_converted = None not in currencies and len(currencies) == 2
        # A far smaller or larger amount is rather that of an extra, beside a price that a script draws.
        return best.score > PLAIN and (is_converted or price / 2 < best.amount < price * 2)


def _in_doubt(price: Decimal, source: str, other: Decimal, other_source: str) -> Clue:
    return Clue(Doubt(str(price), f"ambiguous: the price is {other} in {other_source}"), source)


def _query(url: str) -> set[tuple[str, str]]:
    return set(parse_qsl(url.partition("#")[0].partition("?")[2]))
