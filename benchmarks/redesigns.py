"""Seeded shops, and seeded redesigns of any page."""

from __future__ import annotations

import copy
import hashlib
import json
import random
import string
from dataclasses import dataclass
from decimal import Decimal

from lxml import html

MARK = "x-field"
"""Names the field that an element shows. No page leaves here with it."""

_WORDS = (
    "Oak Linen Copper Nordic Compact Folding Travel Garden Studio Classic Alpine Coastal",
    "Lamp Kettle Chair Blanket Speaker Backpack Planter Mirror Skillet Notebook Stool Clock",
)
_BRANDS = "Halden", "Morrow & Finch", "Tessel", "Okapi", "Brightwater", "Lumo"
_NEW_NAMES = "pdp-{}", "{}-block", "c-{}", "shop__{}", "{}Section"
_OTHER_TAGS = {"p": "div", "span": "strong", "div": "section", "h1": "h2", "b": "span"}


def product(rng: random.Random) -> dict[str, object]:
    name = " ".join(rng.choice(words.split()) for words in _WORDS)
    return {
        "name": f"{name} {rng.choice(string.ascii_uppercase)}{rng.randrange(10, 999)}",
        "price": Decimal(rng.randrange(5, 400)) + Decimal(rng.choice(("0.99", "0.95", "0.50", "0.00"))),
        "sku": f"{rng.choice(('KT', 'LM', 'CH'))}-{rng.randrange(10**4, 10**6)}",
        "brand": rng.choice(_BRANDS),
        "reviews": rng.randrange(1, 300) if rng.random() < 0.7 else None,
        "in_stock": rng.random() < 0.75,
    }


def changed(values: dict[str, object], rng: random.Random) -> dict[str, object]:
    """Each value has one chance in ten of having changed. A product keeps its SKU and brand."""
    other = product(rng) | {
        "in_stock": not values["in_stock"],
        "sku": values["sku"],
        "brand": values["brand"],
    }
    return {
        name: other[name] if value is not None and rng.random() < 0.1 else value
        for name, value in values.items()
    }


def linked_data(values: dict[str, object]) -> str:
    stock = "InStock" if values["in_stock"] else "OutOfStock"
    data = {
        "@type": "Product", "name": values["name"], "sku": values["sku"],
        "brand": {"@type": "Brand", "name": values["brand"]},
        "offers": {"@type": "Offer", "price": str(values["price"]), "availability": f"https://schema.org/{stock}"},
        "aggregateRating": values["reviews"] and {"@type": "AggregateRating", "reviewCount": values["reviews"]},
    }  # fmt: skip
    return f'<script type="application/ld+json">{json.dumps(data)}</script>'


class Shop:
    """A product page's template, and the fields that read it."""

    def __init__(self, rng: random.Random) -> None:
        self._has_data, self._specs = rng.random() < 0.4, rng.choice(("table", "dl", "inline"))
        self._money = rng.choice(("${}", "{} EUR", "£{}"))
        self.fields = {
            "name": {"css": "h1.title"},
            "price": {"jsonld": "Product.offers.price"} if self._has_data else {"css": ".price"},
            "sku": {"css": ".sku"},
            "brand": {"css": ".brand"},
            "reviews": {"css": ".reviews", "type": "integer"},
            "in_stock": {
                "css": "#stock",
                "type": "boolean",
                "true_values": "In stock",
                "false_values": "Sold out",
            },
        }
        self.fields["price"]["type"] = "decimal"

    def page(self, values: dict[str, object]) -> str:
        row, box = {
            "table": ("<tr><th>{}</th><td class={} x-field={}>{}</td></tr>", "table"),
            "dl": ("<dt>{}</dt><dd class={} x-field={}>{}</dd>", "dl"),
            "inline": ("<li>{}: <span class={} x-field={}>{}</span></li>", "ul"),
        }[self._specs]
        specs = "".join(
            row.format(label, key, key, values[key]) for label, key in (("Item", "sku"), ("Maker", "brand"))
        )
        reviews = values["reviews"] and f"<a class=reviews x-field=reviews>{values['reviews']} reviews</a>"
        menu = "".join(f"<li class=entry><a href=/b>{each}</a></li>" for each in _BRANDS)
        return (
            f"<html><head><title>Shop</title>{linked_data(values) * self._has_data}</head><body>"
            f"<nav class=menu><ul>{menu}</ul></nav><p class=banner>Free delivery from {self._money.format('49.99')}</p>"
            f"<div class=details><h1 class=title x-field=name>{values['name']}</h1>{reviews or ''}"
            f"<div class=buy><span class=price x-field=price>{self._money.format(values['price'])}</span>"
            f"<p id=stock class=stock x-field=in_stock>{'In stock' if values['in_stock'] else 'Sold out'}</p></div>"
            f"<{box} class=specs>{specs}</{box}></div><footer class=foot>30 days to return</footer></body></html>"
        )


def unmarked(root: html.HtmlElement) -> str:
    for element in root.xpath(f"//*[@{MARK}]"):
        del element.attrib[MARK]
    return html.tostring(root, encoding="unicode")


@dataclass
class Redesign:
    seed: int
    classes: str
    test_ids: bool
    wrappers: bool
    tags: bool
    data: str
    struck: str | None
    related: bool
    echo: bool
    removed: str | None
    """A field that the new pages do not have at all, for which any proposal is wrong."""

    @classmethod
    def drawn(cls, rng: random.Random, fields: list[str]) -> Redesign:
        classes = rng.choice(("renamed", "renamed", "modules", "hashed"))
        removed = (
            rng.choice([name for name in fields if name != "name"] or [None]) if rng.random() < 0.2 else None
        )
        return cls(
            rng.getrandbits(32), classes, rng.random() < (0.7 if classes == "hashed" else 0.2), rng.random() < 0.6,
            rng.random() < 0.5, rng.choice(("dropped", "dropped", "added", "only")),
            rng.choice((None, "del", "s", "class")), rng.random() < 0.6, rng.random() < 0.5, removed,
        )  # fmt: skip

    def page(
        self, markup: str, values: dict[str, object], before: dict[str, object], rng: random.Random
    ) -> str:
        root = html.document_fromstring(markup)
        shown = {each.get(MARK): each for each in root.xpath(f"//*[@{MARK}]")}
        for script in root.xpath("//script[contains(@type, 'ld+json')]"):
            script.drop_tree()
        if self.data != "dropped" and not self.removed:
            root.body.append(html.fragment_fromstring(linked_data(values)))
        if "price" in shown:
            self._add_decoys(root, shown["price"], values, before, rng)
        for name, element in shown.items():
            if name == self.removed or (name == "price" and self.data == "only" and not self.removed):
                element.drop_tree()
                continue
            if self.test_ids:
                element.set("data-testid", f"pdp-{name.replace('_', '-')}")
            if self.tags and self._pick(name, 2):
                element.tag = _OTHER_TAGS.get(element.tag, element.tag)
            if self.wrappers and element.tag not in ("td", "dd") and self._pick(f"wrap {name}", 2):
                wrapper = html.Element("div", {"class": "wrap"})
                element.addprevious(wrapper)
                wrapper.tail, element.tail = element.tail, None
                wrapper.append(element)
        for element in root.xpath("//*[@class or @id]"):
            element.attrib.pop("id", None)
            element.set("class", " ".join(map(self._renamed, element.get("class", "").split())))
        return unmarked(root)

    def _add_decoys(self, root, price, values, before, rng) -> None:
        def like(amount: object) -> html.HtmlElement:
            element = html.Element("span", {"class": price.get("class", "")})
            element.text = f"${amount}"
            return element

        if self.struck and (before["price"] != values["price"] or rng.random() < 0.2):
            # Where the price has changed, the struck one is the very value that is looked for.
            former = like(before["price"] if before["price"] != values["price"] else values["price"] + 10)
            if self.struck == "class":
                former.set("class", f"{former.get('class')} was")
            else:
                former.tag = self.struck
            price.addprevious(former)
        if self.related:
            box = html.Element("aside", {"class": "more"})
            for _ in range(4):
                other, card = product(rng), html.Element("div", {"class": "card"})
                card.append(html.fragment_fromstring(f"<h3 class=title>{other['name']}</h3>"))
                card.append(like(values["price"] if rng.random() < 0.1 else other["price"]))
                box.append(card)
            root.body.insert(0 if self._pick("related", 2) else len(root.body), box)
        if self.echo:
            # The same number on most pages: a member's price, which is lower on the rest.
            member = like(values["price"] - (rng.random() < 0.45))
            member.set("class", "member")
            root.body.insert(0, copy.copy(member))

    def _pick(self, what: str, among: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {what}".encode()).digest()[:8], "big") % among

    def _renamed(self, name: str) -> str:
        code = "".join(
            random.Random(self._pick(name, 2**32)).choices(string.ascii_letters + string.digits, k=6)
        )
        if self.classes == "renamed":
            return _NEW_NAMES[self._pick("names", len(_NEW_NAMES))].format(name)
        return f"Page_{name}__{code}" if self.classes == "modules" else f"css-{code.lower()}"
