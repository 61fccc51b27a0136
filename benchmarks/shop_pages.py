"""Made-up shop pages with the build of real ones: hundreds of KB, much script, deep menus, and values far down."""

from __future__ import annotations

import json
import random
from typing import Any

LAYOUTS = 24
ITEMS = 100
_NUMBER = "@number@"
_SYLLABLES = [
    start + vowel for start in (*"bdfgklmnprstvz", "st", "tr", "ch") for vowel in (*"aeiou", "én", "or")
]


class _Writer:
    """Draws from a vocabulary, so that a page compresses about as well as a real one."""

    def __init__(self, seed: int) -> None:
        self.draw = random.Random(seed)
        self._words = ["".join(self.draw.choices(_SYLLABLES, k=self.draw.randint(1, 4))) for _ in range(1500)]
        self._names = [word for word in self._words if word.isascii()][:250]

    def words(self, count: int) -> str:
        return " ".join(self.draw.choices(self._words, k=count))

    def name(self) -> str:
        return self.draw.choice(self._names)

    def boxed(self, markup: str, depth: int) -> str:
        for _ in range(depth):
            markup = f'\n    <div class="{self.name()} {self.name()}__{self.name()}">{markup}</div>'
        return markup

    def link(self) -> str:
        return (
            f'<a class="link {self.name()}" href="/c/{self.name()}/{self.name()}?ref=nav&amp;id='
            f'{self.draw.getrandbits(20)}" data-track="{{&quot;area&quot;:&quot;{self.name()}&quot;}}">'
            f"<span>{self.words(2)}</span></a>"
        )

    def icon(self) -> str:
        path = " ".join(f"l{self.draw.uniform(-9, 9):.2f} {self.draw.uniform(-9, 9):.2f}" for _ in range(14))
        return f'<svg viewBox="0 0 24 24" aria-hidden="true"><path d="M0 0 {path}z"/></svg>'

    def menu(self, *widths: int) -> str:
        entries = (
            f'\n      <li class="menu-item">{self.link()}{self.boxed(self.menu(*widths[1:]), 2) if widths[1:] else ""}</li>'
            for _ in range(widths[0])
        )
        return f'<ul class="menu" role="menu">{"".join(entries)}</ul>'

    def script(self, functions: int) -> str:
        code = (
            f'function {self.name()}(e,t){{var n=e.{self.name()}||"{self.name()}";if(t<{self.draw.getrandbits(9)}'
            f'&&n.length>0){{return window.{self.name()}.push({{event:n,html:"<b>"+t+"</b>"}})}}return null}}'
            for _ in range(functions)
        )
        return f"<script>{''.join(code)}</script>"

    def style(self, rules: int) -> str:
        code = (
            f".{self.name()}>.{self.name()}{{margin:{self.draw.getrandbits(5)}px;color:#{self.draw.getrandbits(24):06x}}}"
            for _ in range(rules)
        )
        return f"<style>{''.join(code)}</style>"

    def product(self, number: int) -> dict[str, Any]:
        return {
            "id": number,
            "sku": f"{self.name().upper()}-{number}",
            "name": self.words(4),
            "price": f"{self.draw.randint(100, 99_999) / 100:.2f}",
            "in_stock": self.draw.random() < 0.8,
            "url": f"https://shop.example/p/{self.name()}-{number}",
            "brand": {"name": self.name()},
            "summary": self.words(14),
        }

    def card(self, product: dict[str, Any]) -> str:
        inside = (
            f'<a href="{product["url"]}"><img loading="lazy" alt="" src="/i/{self.draw.getrandbits(48):x}.jpg"></a>'
            f'<h3>{product["name"]}</h3><span class="brand">{product["brand"]["name"]}</span>'
            f'<span class="cost">${product["price"]}</span>{self.icon()}'
        )
        return f'<li class="card" data-sku="{product["sku"]}">{self.boxed(inside, 2)}</li>'


def product_layout(seed: int) -> list[bytes]:
    """Return a page of 200 to 700 KB, in the parts between which its number goes."""
    write = _Writer(seed)
    scale = 2 + seed % 6
    name, price = f"{write.words(3)} {_NUMBER}", f"{write.draw.randint(10, 900)}.{write.draw.randint(10, 99)}"
    offer = {"@type": "Offer", "price": price, "priceCurrency": "USD", "availability": "InStock"}
    thing = {
        "@context": "https://schema.org",
        "@type": "Product",
        "name": name,
        "sku": f"S{_NUMBER}",
        "offers": offer,
    }
    trail = {"@context": "https://schema.org", "@type": "BreadcrumbList", "itemListElement": []}
    state = {"products": [write.product(number) for number in range(120 * scale)]}
    rows = "".join(f"<tr><th>{write.words(1)}</th><td>{write.words(3)}</td></tr>" for _ in range(20))
    reviews = "".join(write.boxed(f"{write.icon()}<p>{write.words(50)}</p>", 3) for _ in range(8 * scale))
    cards = "".join(write.card(each) for each in state["products"][: 10 * scale])
    main = (
        f'<h1 class="title">\n  {name}\n</h1><div class="buy"><span class="price"><span>$</span>{price}</span>'
        f'<button type="submit">Add to cart</button></div><h2>{write.words(3)}</h2><p>{write.words(120)}</p>'
        f"<table><tbody>{rows}</tbody></table>"
    )
    page = f"""<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">{write.script(40 * scale)}
<title>{name} | Shop</title><meta name="description" content="{write.words(20)}">
<meta property="og:title" content="{name}"><meta property="og:image" content="https://shop.example/i/{_NUMBER}.jpg">
<link rel="canonical" href="https://shop.example/p/{_NUMBER}">{write.style(250 * scale)}
<script type="application/ld+json">{json.dumps(trail)}</script>{write.script(60 * scale)}</head>
<body><!-- header --><header>{write.icon()}<nav>{write.boxed(write.menu(2 * scale, 6, 7), 5)}</nav></header>
<main>{write.boxed(main, 12)}<section>{reviews}</section><ul class="related">{cards}</ul></main>
<footer>{write.boxed(write.menu(5, 8), 4)}</footer>
<script type="application/ld+json">{json.dumps(thing)}</script>
<script id="state" type="application/json">{json.dumps(state)}</script>{write.script(50 * scale)}</body></html>"""
    return page.encode().split(_NUMBER.encode())


def listing_layout(seed: int) -> list[bytes]:
    write = _Writer(seed)
    cards = "".join(write.card(_numbered(write, place)) for place in range(ITEMS))
    page = f"""<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>{write.words(2)}</title>
{write.script(100)}</head><body><nav>{write.menu(6, 8)}</nav><h1>{write.words(2)}</h1>
{write.boxed(f"<ul>{cards}</ul>", 6)}<footer>{write.menu(12)}</footer></body></html>"""
    return page.encode().split(_NUMBER.encode())


def items_layout(seed: int) -> list[bytes]:
    """Return a JSON array of products."""
    write = _Writer(seed)
    return json.dumps([_numbered(write, place) for place in range(ITEMS)]).encode().split(_NUMBER.encode())


def _numbered(write: _Writer, place: int) -> dict[str, Any]:
    return write.product(place) | {"sku": f"{_NUMBER}-{place}"}
