"""A small site whose every page and fault a test decides, and which remembers what it has really shown."""

import itertools
from collections import defaultdict
from datetime import datetime, timedelta, timezone

from metered_fetch import Dataset
from metered_fetch.sandbox.messages import Page

FIELDS = {"name": {"css": ".name"}, "price": {"css": ".price"}}
ITEMS = {"items": {"css": "li"}, "fields": {"name": {"css": "b"}, "price": {"css": "i"}}}
_START = datetime(2026, 1, 1, 0, 0, 1, tzinfo=timezone.utc)


class Site:
    """Page `n` is `/p/n`, and is listed by the child sitemap `n % children`."""

    def __init__(self, project, pages, *, children=2, items=4, padding=0):
        self.project, self.box, self.children, self.padding = project, project.box, children, padding
        self.versions, self.lastmods, self.items = {}, {}, defaultdict(lambda: items)
        self.shown = defaultdict(set)
        self.walled, self.missing, self.broken = set(), set(), set()
        self.empty_children, self.broken_children, self.unlisted, self.more_children = set(), set(), set(), []
        # In words that give nothing away.
        self.wall = "<h1>Kestrel Gate</h1><p>Reference {}</p>"
        self._ticks = itertools.count()
        self.box.route("/sitemap.xml", self._index)
        for child in range(children):
            self.box.route(f"/sitemap-{child}.xml", lambda hit, child=child: self._child(child))
        self.edit(range(pages))

    def edit(self, numbers, lastmod=None):
        for number in numbers:
            tick = next(self._ticks)
            self.versions[number] = tick
            self.lastmods[number] = lastmod or (_START + timedelta(seconds=tick)).isoformat()
            self.box.route(f"/p/{number}", lambda hit, number=number: self._page(number, hit))

    def delete(self, numbers):
        for number in numbers:
            del self.versions[number]

    def heal(self):
        for fault in (self.walled, self.missing, self.broken, self.empty_children, self.broken_children):
            fault.clear()

    def price(self, number, currency="EUR"):
        return f"{self.versions[number]} {currency}"

    def truth(self, currency="EUR"):
        return {number: self.price(number, currency) for number in self.versions.keys() - self.unlisted}

    def current(self, column="price", job="shop"):
        rows = Dataset(self.project.output, job).current().to_pylist()
        return {number_of(row["url"]): row[column] for row in rows}

    def bought(self):
        """The pages paid for since this was last asked, by the server's books."""
        bill = self.box.bill().by_url
        self.box.reset_books()
        return sorted(number_of(url) for url, units in bill.items() if "/p/" in url for _ in range(units))

    def _index(self, hit):
        names = [*(f"/sitemap-{child}.xml" for child in range(self.children)), *self.more_children]
        return f"<sitemapindex>{''.join(f'<sitemap><loc>{name}</loc></sitemap>' for name in names)}</sitemapindex>"

    def _child(self, child):
        if child in self.broken_children:
            return Page("No", 403)
        listed = () if child in self.empty_children else self.versions.keys() - self.unlisted
        entries = (
            f"<url><loc>/p/{number}</loc><lastmod>{self.lastmods[number]}</lastmod></url>"
            for number in listed
            if number % self.children == child
        )
        return f"<urlset>{''.join(entries)}</urlset>"

    def _page(self, number, hit):
        if number not in self.versions or number in self.missing:
            return Page("Not found", 404)
        if number in self.broken:
            return Page("Forbidden", 403)
        if number in self.walled:
            return self.wall.format(next(self._ticks))
        price = self.price(number, hit.query.get("currency", "EUR"))
        self.shown[number].add(price)
        items = "".join(
            f"<li><b>{number}.{item}</b><i>{price}</i></li>" for item in range(self.items[number])
        )
        head = f"<h1 class=name>Page {number}</h1><p class=price>{price}</p><p class=sku>S{number}</p>"
        return f"{head}<ul>{items}</ul>{' ' * (600 + self.padding)}"


def number_of(url):
    return int(url.partition("?")[0].rpartition("/")[2])
