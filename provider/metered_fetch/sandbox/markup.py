"""The shop's HTML. Every name in it is made up."""

from __future__ import annotations

import bisect
import functools
import itertools
import json
import random

_QUALITIES = ["Oak", "Linen", "Copper", "Slate", "Wool", "Amber", "Birch", "Enamel", "Cork", "Steel", "Clay"]
_THINGS = [
    "lamp",
    "kettle",
    "stool",
    "blanket",
    "tray",
    "clock",
    "vase",
    "shelf",
    "bowl",
    "mirror",
    "jug",
    "rug",
]
_PROSE = (
    "made to last with a finish that ages well and fits any room easy to clean light enough to carry sturdy "
    "base soft edges packed flat ships in two days natural grain each piece differs slightly keep dry"
)
_CARDS = 6000


def document(title: str, body: str, head: str = "") -> str:
    """The closing tags, which HTML makes optional, are left out so that padding can follow."""
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>{head}</head>\n'
        f"<body><main><h1>{title}</h1>\n{body}</main>\n"
    )


CHALLENGE = document("Checking your browser", "<p>One moment, please.</p>")


def product_name(number: int) -> str:
    return f"{_QUALITIES[number % len(_QUALITIES)]} {_THINGS[number % len(_THINGS)]} {number}"


def product_price(number: int, edition: int = 0) -> str:
    cents = 500 + number * 7919 % 19_500 + 100 * edition
    return f"{cents // 100}.{cents % 100:02}"


def product(number: int, edition: int, price_class: str) -> str:
    name, price = product_name(number), product_price(number, edition)
    linked_data = {
        "@context": "https://schema.org",
        "@type": "Product",
        "name": name,
        "sku": f"SKU-{number:06}",
        "offers": {"@type": "Offer", "price": price, "priceCurrency": "USD"},
    }
    return document(
        name,
        f'<p class="{price_class}">${price}</p><p class="stock">{number * 31 % 50} in stock</p>'
        "<button>Add to basket</button>",
        f'<script type="application/ld+json">{json.dumps(linked_data)}</script>',
    )


def padding(number: int, size: int) -> memoryview:
    """At most `size` bytes of "related products", another stretch of them for each page."""
    cards, starts = _cards()
    start = starts[number * 997 % (_CARDS // 2)]
    return cards[start : starts[bisect.bisect_right(starts, start + max(size, 0)) - 1]]


@functools.cache
def _cards() -> tuple[memoryview, list[int]]:
    # Varied, so that parsing and compressing a page cost about what a real one would.
    draw = random.Random(0)
    words = _PROSE.split()
    cards = [
        (
            f'<aside class="card card-{n % 7}" data-id="{draw.getrandbits(48):x}"><a href="/product/{n}">'
            f'<img src="/img/{draw.getrandbits(64):x}.jpg" alt="{product_name(n)}" loading="lazy"></a>'
            f'<h3 class="card-title">{product_name(n)}</h3><p>{" ".join(draw.choices(words, k=22))}</p>'
            f'<span class="card-cost">${product_price(n)}</span></aside>\n'
        ).encode()
        for n in range(1, _CARDS + 1)
    ]
    return memoryview(b"".join(cards)), list(itertools.accumulate(map(len, cards), initial=0))
