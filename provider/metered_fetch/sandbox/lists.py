"""The shop's lists of many pages: a JSON API, GraphQL, categories, a store finder and a calendar."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from metered_fetch.sandbox import markup
from metered_fetch.sandbox.logins import Logins, arguments
from metered_fetch.sandbox.messages import Hit, Page, error_page, json_page
from metered_fetch.sandbox.settings import Settings

STORES = 12


class _Part(NamedTuple):
    numbers: Sequence[int]
    total: int
    next_offset: int | None
    fault: Page | None


class Lists:
    def __init__(
        self, settings: Settings, products: Callable[[], Sequence[int]], price: Callable[[int], str]
    ) -> None:
        self._settings, self._products, self._price = settings, products, price
        self._logins = Logins(settings)

    def views(self) -> dict[str, Callable[..., Page]]:
        return {
            r"/login": self._logins.log_in,
            r"/api/products": self._api,
            r"/graphql": self._graphql,
            r"/api/stores": self._stores,
            r"/categories": self._categories,
            r"/category/(\d{1,9})": self._category,
            r"/calendar/(\d{1,9})": self._calendar,
        }

    def _part(self, offset: int, category: int | None = None) -> _Part:
        settings, size = self._settings, self._settings.listing_size
        numbers = self._products()
        if category is not None:
            numbers = [number for number in numbers if self._category_of(number) == category]
        fault = settings.list_fault if offset // size + 1 == settings.list_fault_page else None
        following = offset + size if offset + size < len(numbers) and fault != "short" else None
        return _Part(
            numbers[offset : offset + size],
            len(numbers),
            size if fault == "loop" else following,
            _WALLS.get(fault),
        )

    def _category_of(self, number: int) -> int:
        return (number - 1) % self._settings.categories + 1

    def _item(self, number: int) -> dict[str, object]:
        return {
            "id": number,
            "name": markup.product_name(number),
            "price": self._price(number),
            "category": self._category_of(number),
            "url": f"/product/{number}",
        }

    def _api(self, hit: Hit) -> Page:
        if refusal := self._logins.refusal(hit):
            return refusal
        asked = arguments(hit)
        try:
            by_page = (int(asked.get("page", 1)) - 1) * self._settings.listing_size
            offset = _offset(asked.get("after")) or int(asked.get("offset", by_page))
            part = self._part(offset, int(asked["category"]) if "category" in asked else None)
        except (ValueError, TypeError):
            return json_page({"error": "page, offset, after or category is not valid"}, 400)
        cursor = _cursor(part.next_offset)
        onward = cursor and f"{hit.origin}{hit.path}?{urlencode(hit.query | {'after': cursor})}"
        headers = {"x-total-count": str(part.total)} | ({"link": f'<{onward}>; rel="next"'} if onward else {})
        meta = {"count": part.total, "cursor": cursor, "next": onward}
        return part.fault or json_page(
            {"items": list(map(self._item, part.numbers)), "meta": meta}, 200, headers
        )

    def _graphql(self, hit: Hit) -> Page:
        if refusal := self._logins.refusal(hit):
            return refusal
        asked = arguments(hit)
        if "products" not in str(asked.get("query")):
            return json_page({"data": None, "errors": [{"message": "ask for products"}]})
        offset = _offset(asked.get("variables", {}).get("after"))
        part = self._part(offset)
        end = _cursor(part.next_offset or offset + len(part.numbers)) if part.numbers else None
        products = {
            "totalCount": part.total,
            "nodes": list(map(self._item, part.numbers)),
            "pageInfo": {"hasNextPage": part.next_offset is not None, "endCursor": end},
        }
        return part.fault or json_page({"data": {"products": products}})

    def _stores(self, hit: Hit) -> Page:
        """Store n is on the diagonal, a quarter of a degree after the one before."""
        asked = arguments(hit)
        try:
            here = float(asked["lat"]), float(asked["lon"])
        except (KeyError, ValueError, TypeError):
            return json_page({"error": "give lat and lon"}, 400)
        places = {number: (50 + number / 4, 8 + number / 4) for number in range(1, STORES + 1)}
        stores = [
            {"id": number, "name": f"Store {number}", "lat": place[0], "lon": place[1]}
            for number, place in places.items()
            if math.dist(here, place) <= 0.8
        ]
        return json_page({"stores": stores})

    def _categories(self, hit: Hit) -> Page:
        links = "".join(
            f'<li class="category"><a href="/category/{n}">Category {n}</a></li>\n'
            for n in range(1, self._settings.categories + 1)
        )
        return Page(markup.document("Categories", f"<ul>{links}</ul>"))

    def _category(self, hit: Hit, digits: str) -> Page:
        asked, size = hit.query.get("page", "1"), self._settings.listing_size
        if not (asked.isdecimal() and int(asked) and 1 <= int(digits) <= self._settings.categories):
            return error_page(404)
        part = self._part((int(asked) - 1) * size, int(digits))
        products = "".join(
            f'<li class="product"><a href="/product/{n}">{markup.product_name(n)}</a> '
            f'<span class="price">${self._price(n)}</span></li>\n'
            for n in part.numbers
        )
        html = f'<p class="count">{part.total} products</p><ul class="products">{products}</ul>'
        if part.next_offset:
            html += f'<a rel="next" href="?page={part.next_offset // size + 1}">Next</a>'
        return part.fault or Page(markup.document(f"Category {digits}, page {asked}", html))

    def _calendar(self, hit: Hit, digits: str) -> Page:
        link = f'<a href="/calendar/{int(digits) + 1}">Next week</a>'
        return Page(markup.document(f"Week {digits}", f"<p>Nothing is planned for week {digits}.</p>{link}"))


_WALLS: dict[str | None, Page] = {
    "challenge": Page(markup.CHALLENGE),
    "login": Page(markup.document("Sign in", '<form><input name="user"><input type="password"></form>')),
    "error": json_page({"error": "Try again later"}),
}


def _cursor(offset: int | None) -> str | None:
    # With characters that need encoding in a URL, as real cursors have.
    return None if offset is None else base64.b64encode(f">>>{offset}".encode()).decode()


def _offset(cursor: str | None) -> int:
    return int(base64.b64decode(cursor, validate=True)[3:]) if cursor else 0
