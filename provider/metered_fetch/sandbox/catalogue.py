"""What a healthy shop serves at each path. Pages are made when asked for, so their number costs nothing."""

from __future__ import annotations

import gzip
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta, timezone
from email.utils import format_datetime
from html import escape

from metered_fetch.sandbox import markup
from metered_fetch.sandbox.lists import Lists
from metered_fetch.sandbox.messages import Hit, Page, error_page, json_page
from metered_fetch.sandbox.settings import Settings

_XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
_SITEMAP_NS = 'xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"'
_FIRST_NEWS = datetime(2026, 1, 1, tzinfo=timezone.utc)
_ITEMS_A_DAY = 5


class Catalogue:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.editions: Counter[int] = Counter()
        self.lastmods: dict[int, str] = {}
        self.removed: set[int] = set()
        views: dict[str, Callable[..., Page]] = {
            r"/product/(\d{1,9})": self._product,
            r"/robots\.txt": self._robots,
            r"/sitemap(?:-(\d{1,9}))?\.xml(\.gz)?": self._sitemap,
            r"/feed\.xml": self._feed,
            r"/news/(\d{1,9})": self._news,
            r"/archive/([\d-]+)": self._archive,
            r"/daily": self._daily,
            r"/listing(\.json)?": self._listing,
            r"/(|consent|private(?:/.*)?)": self._plain,
            **Lists(settings, self._on_sale, lambda n: markup.product_price(n, self.editions[n])).views(),
        }
        self._views = [(re.compile(pattern), view) for pattern, view in views.items()]

    def page(self, hit: Hit) -> Page:
        path = hit.path
        for pattern, view in self._views:
            if match := pattern.fullmatch(path):
                return view(hit, *match.groups())
        return error_page(404)

    def _on_sale(self) -> Sequence[int]:
        numbers = range(1, self._settings.pages + 1)
        return [n for n in numbers if n not in self.removed] if self.removed else numbers

    def _product(self, hit: Hit, digits: str) -> Page:
        settings, number = self._settings, int(digits)
        if not 1 <= number <= settings.pages or number in self.removed:
            return error_page(404)
        if settings.consent_wall:
            return Page(status=302, headers={"location": "/consent"})
        if settings.challenge:
            return Page(markup.CHALLENGE)
        html = markup.product(number, self.editions[number], "amount" if settings.price_moved else "price")
        size = settings.page_bytes // (2 if settings.halved else 1)
        return Page(html, padding=markup.padding(number, size - len(html)))

    def _robots(self, hit: Hit) -> Page:
        delay = self._settings.crawl_delay
        lines = [
            "User-agent: *",
            "Disallow: /private",
            *([] if delay is None else [f"Crawl-delay: {delay:g}"]),
            f"Sitemap: {hit.origin}/sitemap.xml{'.gz' if self._settings.sitemap_gzip else ''}",
        ]
        return Page("\n".join(lines) + "\n", headers={"content-type": "text/plain"})

    def _sitemap(self, hit: Hit, child: str | None, gz: str | None) -> Page:
        size, origin = self._settings.sitemap_size, escape(hit.origin)
        children = self._parts(size)
        if child and not 1 <= int(child) <= children:
            return error_page(404)
        if not child and (children > 1 or self._settings.sitemap_index):
            root = "sitemapindex"
            entries = [
                f"<sitemap><loc>{origin}/sitemap-{n}.xml{gz or ''}</loc></sitemap>\n"
                for n in range(1, children + 1)
            ]
        else:
            root = "urlset"
            entries = [self._sitemap_entry(origin, n) for n in self._part(int(child or 1), size)]
        xml = f"{_XML}<{root} {_SITEMAP_NS}>\n{''.join(entries)}</{root}>\n".encode()
        if gz:
            return Page(gzip.compress(xml, 1, mtime=0), headers={"content-type": "application/gzip"})
        return Page(xml, headers={"content-type": "application/xml"})

    def _sitemap_entry(self, origin: str, number: int) -> str:
        lastmod = self.lastmods.get(number, self._settings.lastmod)
        dated = f"<lastmod>{lastmod}</lastmod>" if lastmod else ""
        return f"<url><loc>{origin}/product/{number}</loc>{dated}</url>\n"

    def _listing(self, hit: Hit, as_json: str | None) -> Page:
        asked, size = hit.query.get("page", "1"), self._settings.listing_size
        if not asked.isdecimal() or not 1 <= (part := int(asked)) <= self._parts(size):
            return error_page(404)
        links = [f"/product/{number}" for number in self._part(part, size)]
        following = f"{hit.path}?page={part + 1}" if part < self._parts(size) else None
        if as_json:
            return json_page({"items": [{"url": link} for link in links], "next": following})
        html = "".join(f'<a class="product" href="{link}">{link}</a>\n' for link in links)
        if following:
            html += f'<a class="next" rel="next" href="{following}">Next</a>'
        return Page(markup.document(f"Products, page {part}", html))

    def _parts(self, size: int) -> int:
        return max(1, math.ceil(self._settings.pages / size))

    def _part(self, part: int, size: int) -> list[int]:
        last = min(part * size, self._settings.pages)
        return [n for n in range((part - 1) * size + 1, last + 1) if n not in self.removed]

    def _feed(self, hit: Hit) -> Page:
        origin = escape(hit.origin)
        items = "".join(
            f"<item><title>Story {n}</title><link>{origin}/news/{n}</link>"
            f"<pubDate>{format_datetime(_published(n))}</pubDate></item>\n"
            for n in range(self._settings.news, 0, -1)
        )
        channel = f"<title>Shop news</title><link>{origin}/</link><description>News</description>\n{items}"
        rss = f'{_XML}<rss version="2.0"><channel>{channel}</channel></rss>\n'
        return Page(rss, headers={"content-type": "application/rss+xml"})

    def _news(self, hit: Hit, digits: str) -> Page:
        if not 1 <= (number := int(digits)) <= self._settings.news:
            return error_page(404)
        at = _published(number)
        story = (
            f'<article><time datetime="{at.isoformat()}">{at:%d %B %Y}</time>'
            f"<p>The {markup.product_name(number)} is back in stock.</p></article>"
        )
        return Page(markup.document(f"Story {number}", story))

    def _archive(self, hit: Hit, text: str) -> Page:
        if not (day := _day(text)):
            return error_page(404)
        items = [
            {
                "id": f"{day}-{n}",
                "date": str(day),
                "name": markup.product_name(n),
                "price": markup.product_price(n, day.toordinal() % 30),
            }
            for n in range(1, _ITEMS_A_DAY + 1)
        ]
        return json_page({"date": str(day), "items": items})

    def _daily(self, hit: Hit) -> Page:
        asked = None if self._settings.ignore_date else hit.query.get("date")
        if not (day := _day(asked) if asked else datetime.now(timezone.utc).date()):
            return error_page(404)
        offer = f'<time>{day}</time><p class="price">${markup.product_price(day.toordinal())}</p>'
        return Page(markup.document(f"Offer of {day}", offer))

    def _plain(self, hit: Hit, name: str) -> Page:
        return Page(markup.document(escape(name or "shop").title(), '<a href="/listing">Products</a>'))


def _published(story: int) -> datetime:
    return _FIRST_NEWS + timedelta(hours=story)


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None
