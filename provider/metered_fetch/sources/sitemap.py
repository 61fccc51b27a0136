"""Sitemaps, sitemap indexes and feeds, told apart by what they hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import DiscoveryError
from metered_fetch.policy.urls import MAX_URL_LENGTH, normalise, trim
from metered_fetch.sources.dates import INSTANT, read_date, read_dates
from metered_fetch.sources.entry import Child, Entries, Entry, Invalid, locate
from metered_fetch.sources.markup import Element, Scanner, Usual, unescape
from metered_fetch.sources.unpacking import unpack_text
from metered_fetch.sources.url_columns import are_normalised, places_of

__all__ = ["MAX_SITEMAP_BYTES", "Child", "read_sitemap", "read_sitemap_in_bulk"]

MAX_SITEMAP_BYTES = 200 * 2**20
# Fewer entries are quicker one by one.
_WORTH_A_COLUMN = 40

_FEED_DATES = ("updated", "modified", "pubdate", "date", "published", "issued")
_ALTERNATE = ("alternate", "http://www.iana.org/assignments/relation/alternate")
_HTML_PAGE = "it is an HTML page, not a sitemap or feed"

_find_root = re.compile(r"<(?:[\w.-]{1,40}:)?(?:urlset|sitemapindex|rss|rdf|feed)[\s/>]", re.I).search
_find_html = re.compile(r"<(?:!doctype html|html|head|body|title|script|div|h1|p|br|b)[\s/>]", re.I).search
_is_listed_url = re.compile(r"https?://|/(?![*\s]|/\s)", re.I).match
_is_sitemap_name = re.compile(r"\.xml(?:\.gz)?\s*(?:\?|$)").search
_ESCAPED_AGAIN = re.compile(r"&(?:amp;|#0*38;|#x26;)+")
_LINE_END = re.compile(r"[\r\n\x85\u2028\u2029]+")
_NEXT_URL = re.compile(r"(?<=\s)(?=https?://)")
_COMMENT = re.compile(r"(?:^|\s)#.*")


def read_sitemap(
    body: bytes, url: str, *, content_type: str | None = None, encoding: str | None = None
) -> Iterator[Entry | Child | Invalid]:
    """Everything that the document lists, in its order. The list is whole only if no error ends it.

    :param url: Where the document came from, after redirects.
    :param encoding: Set if a vendor has decoded the text already, so that its own labels no longer hold.
    :raises DiscoveryError: With a clause that says what is wrong, such as "it is blank".
    """
    for item in read_sitemap_in_bulk(body, url, content_type=content_type, encoding=encoding):
        yield from item.each() if isinstance(item, Entries) else [item]


def read_sitemap_in_bulk(
    body: bytes, url: str, *, content_type: str | None = None, encoding: str | None = None
) -> Iterator[Entries | Entry | Child | Invalid]:
    """As `read_sitemap`, with long rows of entries as columns. What was invalid among those follows them."""
    pieces = unpack_text(body, MAX_SITEMAP_BYTES, content_type, encoding)
    head = next((piece for piece in pieces if not piece.isspace()), "")
    start = trim(head)
    if not start:
        raise DiscoveryError("it is blank")
    if re.match(r'\{\s*["}]|\[\s*[]["{]', start):
        raise DiscoveryError("it is JSON, not a sitemap or feed")
    if start.startswith("<") or _find_root(head):
        yield from _read_xml(chain([head], pieces), url, start)
    else:
        _check_is_list(start)
        yield from _read_text(chain([head], pieces), url)


def _check_is_list(start: str) -> None:
    """An error message may hold a URL too, so most lines must be one."""
    lines = [line for line in map(_uncommented, _LINE_END.split(start, 200)[:200]) if line]
    if not lines:
        raise DiscoveryError("it is blank but for comments")
    if 2 * sum(1 for line in lines if _is_listed_url(line)) < len(lines):
        raise _unreadable(start)


def _unreadable(start: str) -> DiscoveryError:
    if _find_html(start):
        return DiscoveryError(_HTML_PAGE)
    start = re.sub(r"^<\?xml[^>]*>\s*(?=\S)", "", start)
    return DiscoveryError(f"it is no sitemap, feed or list of URLs: it begins {start[:60]!r}")


def _uncommented(line: str) -> str:
    return trim(_COMMENT.sub("", line) if "#" in line else line)


def _read_text(pieces: Iterator[str], base: str) -> Iterator[Entries | Entry | Invalid]:
    rest = ""
    for piece in chain(pieces, ["\n"]):
        *lines, rest = _LINE_END.split(rest + piece)
        if len(rest) > 16 * MAX_URL_LENGTH:
            raise DiscoveryError("it has a line far longer than any URL")
        if not are_normalised(urls := pa.array(filter(None, lines), pa.string())).false_count:
            yield Entries(urls, pa.nulls(len(urls), INSTANT))
            continue
        for line in map(_uncommented, lines):
            for text in filter(None, _NEXT_URL.split(line) if " " in line or "\t" in line else [line]):
                location, _, date = text.partition("\t")
                url = normalise(location, base) if _is_listed_url(location) else None
                yield Entry(url, read_date(date) if date else None) if url else Invalid(text)


def _read_xml(pieces: Iterator[str], url: str, start: str) -> Iterator[Entries | Entry | Child | Invalid]:
    scanner = Scanner()
    entries = located = 0
    for entry in scanner.entries(pieces):
        entries += 1
        base = _rebased(url, scanner.root, scanner.channel)
        if isinstance(entry, Usual):
            located += 1
            yield from _usual_items(entry, base, scanner)
            continue
        locations, date = _sitemap_parts(entry, scanner) if _is_sitemap_entry(entry) else _feed_parts(entry)
        located += len(locations)
        for location in locations:
            item = _item(location.text, date, _rebased(base, entry, location), scanner)
            if location.has_markup:
                yield Invalid(trim(location.text))
            elif isinstance(item, Entry) and _names_a_sitemap(entry, item.url, scanner):
                yield Child(item.url)
            elif item:
                yield item
    if scanner.root is None or (scanner.inside_html and not located):
        raise _unreadable(start)
    if entries and not located:
        raise DiscoveryError("none of its entries has a <loc> or a link")
    if scanner.root.name == "rdf" and scanner.channel is None and not entries:
        raise _unreadable(start)


def _usual_items(usual: Usual, base: str, scanner: Scanner) -> Iterator[Entries | Entry | Invalid]:
    if len(usual.locs) < _WORTH_A_COLUMN:
        items = (
            _item(unescape(loc), date and unescape(date), base, scanner)
            for loc, date in zip(*usual, strict=True)
        )
        yield from filter(None, items)
        return
    urls, dates = (pc.ascii_trim_whitespace(pa.array(texts, pa.string())) for texts in usual)
    if "&" in "".join(usual.locs):
        urls = pc.replace_substring(urls, "&amp;", "&")
        # A location with any other reference is read by itself.
        urls = pc.if_else(pc.match_substring_regex(urls, "&.*;"), "", urls)
    is_doubtful = pc.invert(are_normalised(urls))
    doubtful = [_item(unescape(usual.locs[at]), None, base, scanner) for at in places_of(is_doubtful)]
    mended = [item.url if isinstance(item, Entry) else None for item in doubtful]
    if "&" in "".join(filter(None, usual.dates)):
        dates = pa.array([date and unescape(date) for date in usual.dates], pa.string())
    if mended:
        urls = pc.replace_with_mask(urls, is_doubtful, pa.array(mended, pa.string()))
        urls, dates = urls.drop_null(), dates.filter(urls.is_valid())
    yield Entries(urls, read_dates(dates))
    yield from (item for item in doubtful if isinstance(item, Invalid))


def _item(text: str, date: str | None, base: str, scanner: Scanner) -> Entry | Invalid | None:
    if "&" in text:
        if any(entity in text for entity in scanner.declared_entities):
            return Invalid(trim(text))
        text = _ESCAPED_AGAIN.sub("&", text)
    if url := locate(text, base):
        return Entry(url, read_date(date) if date else None)
    text = trim(text)
    return Invalid(text) if text else None


def _rebased(base: str, *elements: Element | None) -> str:
    for element in elements:
        if element and "xml:base" in element.attribute_text:
            base = normalise(element.attributes.get("xml:base", ""), base) or base
    return base


def _is_sitemap_entry(entry: Element) -> bool:
    return entry.name in ("url", "sitemap")


def _names_a_sitemap(entry: Element, url: str, scanner: Scanner) -> bool:
    """Some indexes put their children in `<url>`."""
    in_index = scanner.root is not None and scanner.root.name == "sitemapindex"
    return entry.name == "sitemap" or (in_index and _is_sitemap_name(url) is not None)


def _sitemap_parts(entry: Element, scanner: Scanner) -> tuple[list[Element], str | None]:
    """The entry's own loc and lastmod, as against an image's. A story with no lastmod has its news date."""

    def is_own(child: Element) -> bool:
        if child.prefix in ("", entry.prefix):
            return "/sitemap-" not in child.attribute_text
        scopes = filter(None, (child, entry, scanner.root))
        return any("sitemaps.org" in scope.attributes.get(f"xmlns:{child.prefix}", "") for scope in scopes)

    own = [child for child in entry.children if child.name in ("loc", "lastmod") and is_own(child)]
    dates = [child.text for child in own if child.name == "lastmod"]
    dates += (child.text for child in entry.children if child.name == "news")
    date = next(filter(trim, dates), None)
    return [child for child in own if child.name == "loc"], date


def _feed_parts(entry: Element) -> tuple[list[Element], str | None]:
    """The page of an RSS item or Atom entry, and the date of its latest change."""
    dates = (child.text for name in _FEED_DATES for child in entry.children if child.name == name)
    page = next((link for link in _feed_links(entry) if trim(link.text)), None)
    return [page] if page else [], next((date for date in dates if read_date(date)), None)


def _feed_links(entry: Element) -> Iterator[Element]:
    """What may be the entry's page, best first."""
    links = [(child, child.attributes) for child in entry.children if child.name == "link"]
    yield from (link for link, _ in links if link.prefix in ("", entry.prefix))
    alternates = [pair for pair in links if pair[1].get("rel", "alternate").strip().lower() in _ALTERNATE]
    for link, attributes in sorted(alternates, key=lambda pair: "html" not in pair[1].get("type", "html")):
        yield Element(link.prefix, link.name, link.attribute_text, attributes.get("href", ""))
    for guid in (child for child in entry.children if child.name == "guid"):
        is_permalink = guid.attributes.get("ispermalink", "true").lower() == "true"
        if is_permalink and _is_listed_url(trim(guid.text)):
            yield guid
    yield Element("", "link", "", entry.attributes.get("rdf:about", ""))
