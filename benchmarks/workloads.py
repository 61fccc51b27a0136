"""The jobs that throughput is measured on. Every side reads the same pages with the same selectors."""

from __future__ import annotations

from typing import Any, NamedTuple

Fields = dict[str, dict[str, Any]]


class Workload(NamedTuple):
    title: str
    kind: str
    """What the server calls its pages."""
    fields: Fields
    least: float
    """The target, as Scrapy's CPU over ours."""
    items: dict[str, str] | None = None
    not_contains: tuple[str, ...] = ()
    through_api: bool = False
    is_rerun: bool = False
    """We have stored the pages before, each with another token."""


# These find something on most real pages too. The last of each set lies at the page's end.
CSS: Fields = {
    "name": {"css": "h1"},
    "image": {"css": 'meta[property="og:image"]', "attr": "content"},
    "canonical": {"css": 'link[rel="canonical"]', "attr": "href"},
    "price": {"css": ".price"},
    "last_link": {"css": "footer a", "attr": "href"},
}
XPATH: Fields = {
    "heading": {"xpath": "//h1"},
    "shared_as": {"xpath": '//meta[@property="og:title"]/@content'},
    "cell": {"xpath": "//th/following-sibling::td"},
    "footer_link": {"xpath": "//footer//a/@href"},
}
JSONLD: Fields = {
    "product": {"jsonld": "Product.name"},
    "sku": {"jsonld": "Product.sku"},
    "cost": {"jsonld": "Product.offers.price", "type": "decimal"},
}
MIXED: Fields = {
    **CSS,
    **XPATH,
    **JSONLD,
    "title": {"css": "title"},
    "summary": {"css": 'meta[name="description"]', "attr": "content"},
    "currency": {"regex": r'"priceCurrency": ?"(\w+)"'},
}
JSON_ITEM: Fields = {
    "id": {"json": "id", "type": "integer"},
    "sku": {"json": "sku"},
    "name": {"json": "name"},
    "price": {"json": "price", "type": "decimal"},
    "in_stock": {"json": "in_stock", "type": "boolean"},
    "brand": {"json": "brand.name"},
}
HTML_ITEM: Fields = {
    "sku": {"attr": "data-sku"},
    "name": {"css": "h3"},
    "brand": {"css": ".brand"},
    "price": {"css": ".cost", "type": "decimal"},
    "link": {"css": "a", "attr": "href", "type": "url"},
}
WALLS = "Pardon our interruption", "verify you are a human", "Request unsuccessful"

WORKLOADS = {
    "css": Workload("Product pages, CSS", "page", CSS, 2.5),
    "api": Workload("Product pages, CSS, through an API", "page", CSS, 2.5, through_api=True),
    "phrases": Workload("Product pages, CSS and 3 `not_contains`", "page", CSS, 2, not_contains=WALLS),
    "xpath": Workload("Product pages, XPath", "page", XPATH, 2),
    "jsonld": Workload("Product pages, JSON-LD", "page", JSONLD, 3),
    "mixed": Workload("Product pages, 15 mixed fields", "page", MIXED, 2),
    "gzip": Workload("Product pages, CSS, sent gzipped", "zipped", CSS, 2),
    "rerun": Workload("Product pages, CSS, a day later", "page", CSS, 2, is_rerun=True),
    "json-items": Workload("100 items a reply, JSON", "items", JSON_ITEM, 6, {"json": "products"}),
    "html-items": Workload("100 items a reply, HTML", "listing", HTML_ITEM, 6, {"css": "li.card"}),
    "small": Workload("Pages of 1 KB, one field", "small", {"name": {"css": "h1"}}, 2),
}
