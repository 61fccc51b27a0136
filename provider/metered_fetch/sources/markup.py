"""The entries of a sitemap or feed, from XML as sites really write it.

A strict parser refuses a bare ampersand, and a recovering one drops text without a word. This scanner
forgives whatever leaves the list in no doubt, and fails on the rest. It expands no declared entity.
"""

from __future__ import annotations

import html
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import cache
from html.entities import html5
from itertools import chain
from typing import Any, NamedTuple

from metered_fetch.errors import DiscoveryError
from metered_fetch.policy.urls import trim

MAX_DEPTH = 100
MAX_CHILDREN = 100_000
_LONGEST_TEXT = 2**16
# Work on a column takes a while to set up, so the usual entries of several pieces are given together.
_PIECES_AT_ONCE = 4

_ENTRIES_OF = {
    "urlset": ("url", "sitemap"),
    "sitemapindex": ("url", "sitemap"),
    "rss": ("item",),
    "rdf": ("item",),
    "feed": ("entry",),
}
_HTML_VOID = {"br", "hr", "img", "meta", "input", "wbr"}
_HTML_RAW = {"script", "style", "textarea"}
_ENDS = {"<!--": "-->", "<![CDATA[": "]]>"}

_find_token = re.compile(
    r"<(?:(?P<slash>/?)(?:(?P<prefix>[A-Za-z_][\w.-]*):)?(?P<name>[A-Za-z_][\w.-]*)"
    r"""(?P<attributes>(?:[\s/][^<>"']*(?:(?:"[^"<]*"|'[^'<]*')[^<>"']*)*|\s[^<>]*)?)>"""
    r"""|!--|!\[CDATA\[|!ENTITY\s+(?P<entity>[\w.:-]+)\s+(?:"[^"]{0,4096}"|'[^']{0,4096}')?)"""
).search
# The usual sitemap entry in one step, which is many times faster than tag by tag.
_CDATA = r"!\[CDATA\[[^]]*\]\]>"
_VALUE = rf"[^<]*|\s*<{_CDATA}\s*"
_IMAGE, _VIDEO, _NEWS = (
    rf"{kind}:{kind}>[^<]*(?:<(?:{kind}:|/{kind}:(?!{kind}>)|{_CDATA})[^<]*)*</{kind}:{kind}>"
    for kind in ("image", "video", "news")
)
_find_news_date = re.compile(rf"<news:publication_date>({_VALUE})</").search
_ATTRIBUTE = re.compile(r"""(?<![^\s"'])([\w.:-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_REFERENCE = re.compile(r"&(#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|[A-Za-z][A-Za-z0-9]{0,31});")


@dataclass(slots=True)
class Element:
    """A root, an entry, or an entry's direct child. Names are in lower case."""

    prefix: str
    name: str
    attribute_text: str
    text: str = ""
    has_markup: bool = False
    children: list[Element] = field(default_factory=list)

    @property
    def attributes(self) -> dict[str, str]:
        found = _ATTRIBUTE.findall(self.attribute_text)
        return {name.lower(): unescape("".join(value)) for name, *value in found}


class Usual(NamedTuple):
    """`<url>` entries of the usual form, in a row. Their texts are still escaped."""

    locs: list[str]
    dates: list[str | None]


def unescape(text: str) -> str:
    """Decode XML's and HTML's references. One needs its semicolon, so `&copy=1` stays as it is."""
    return _REFERENCE.sub(_referenced, text) if ";" in text else text


def _referenced(match: re.Match[str]) -> str:
    return html.unescape(match[0]) if match[1][0] == "#" else html5.get(f"{match[1]};", match[0])


@cache
def _usual_or_rest(has_prefix: bool) -> re.Pattern[str]:
    """Its groups are a usual entry's prefix, loc, lastmod and story, or else all the rest of the text."""
    prefix, own = (r"|[a-z]\w*:", r"\1") if has_prefix else ("", "")
    # `(?(2)(?!))` fails once group 2 has matched: an entry with a second loc, lastmod or story is not usual.
    children = (
        rf"{own}loc>(?(2)(?!))({_VALUE})</{own}loc>",
        rf"{own}lastmod>(?(3)(?!))({_VALUE})</{own}lastmod>",
        *(rf"{own}{name}>(?:{_VALUE})</{own}{name}>" for name in ("changefreq", "priority")),
        r"xhtml:link [^<]*(?:/>|></xhtml:link>)",
        _IMAGE,
        _VIDEO,
        rf"(?(4)(?!))({_NEWS})",
        r"mobile:mobile ?/>",
    )
    entry = rf"<({prefix})url>\s*(?:<(?:{'|'.join(children)})\s*)*</{own}url>(?(2)|(?!))"
    return re.compile(rf"{entry}\s*(?:<!--.*?-->\s*(?:<!--.*?-->\s*)*|)|(.+)", re.S)


def _take_usual(pattern: re.Pattern[str], text: str, at: int, usual: Usual) -> int:
    """Add the usual entries that follow each other from `at`, and return where they end."""
    if not (first := pattern.match(text, at)) or first[2] is None:
        return at
    # Splitting gives the groups of every match in one flat list, with no step in Python for each.
    parts, step = pattern.split(text[at:]), 1 + pattern.groups
    rest = parts[-2] or ""
    locs, dates, stories = (parts[group : -step if rest else None : step] for group in (2, 3, 4))
    dates = _without_cdata(dates)
    if any(stories):
        news = _without_cdata([(found := _find_news_date(each or "")) and found[1] for each in stories])
        dates = [
            date if date and trim(unescape(date)) else own for date, own in zip(dates, news, strict=True)
        ]
    usual.locs.extend(_without_cdata(locs))
    usual.dates.extend(dates)
    return len(text) - len(rest)


def _without_cdata(texts: list[Any]) -> list[Any]:
    if "<" not in "".join(filter(None, texts)):
        return texts
    return [text.strip()[9:-3].replace("&", "&amp;") if text and "<" in text else text for text in texts]


class Scanner:
    """One pass over one document."""

    def __init__(self) -> None:
        self.root: Element | None = None
        self.channel: Element | None = None
        self.declared_entities: set[str] = set()
        self.inside_html = False
        self._open_roots = 0
        self._entry: Element | None = None
        self._open: list[str] = []
        self._text: list[str] = []
        self._text_length = 0
        self._awaited: str | None = None
        self._usual = Usual([], [])

    def entries(self, pieces: Iterator[str]) -> Iterator[Element | Usual]:
        """Each entry, but those of the usual form come many at a time."""
        rest = ""
        for number, piece in enumerate(chain(pieces, [None]), 1):
            text = rest + (piece or "")
            # The last entry or tag may be unfinished, so it waits for the next piece.
            end = -1 if piece is None else text.rfind("<url>", -_LONGEST_TEXT)
            if piece is not None and end < 0:
                end = text.rfind("<", -_LONGEST_TEXT)
            done = yield from self._scan(text, len(text) if end < 0 else end)
            rest = text[done:]
            if self._usual.locs and (piece is None or number % _PIECES_AT_ONCE == 0):
                yield self._usual_so_far()
        if self.root and (self._open_roots or self._entry):
            unclosed = self._entry or self.root
            raise DiscoveryError(f"it is truncated: it ends before </{unclosed.name}>")

    def _scan(self, text: str, end: int) -> Generator[Element | Usual, None, int]:
        at = 0
        while at < end:
            if self._awaited:
                at = self._pass_section(self._awaited, text, at)
                if self._awaited:
                    return at
            token = _find_token(text, at, end)
            if token and self._entry is None and self.root and self.root.name == "urlset":
                at = _take_usual(_usual_or_rest(bool(self.root.prefix)), text, token.start(), self._usual)
                if at > token.start():
                    continue
            if self._open:
                self._keep(text[at : token.start() if token else end])
            if token is None:
                return max(at, end)
            at = token.end()
            if token["name"]:
                if self._usual.locs:
                    yield self._usual_so_far()
                if entry := self._take_tag(token):
                    yield entry
            elif not token["entity"]:
                self._awaited = _ENDS[token[0]]
            elif len(self.declared_entities) < 1000:
                self.declared_entities.add(f"&{token['entity']};")
        return at

    def _usual_so_far(self) -> Usual:
        usual, self._usual = self._usual, Usual([], [])
        return usual

    def _pass_section(self, awaited: str, text: str, at: int) -> int:
        """Move through a comment, CDATA section or script, as far as this piece allows."""
        found = re.compile(re.escape(awaited), re.I).search(text, at)
        stop = found.start() if found else max(at, len(text) - len(awaited))
        if awaited == "]]>" and self._open:
            self._keep(text[at:stop].replace("&", "&amp;"))
        if found is None:
            return stop
        self._awaited = None
        return found.end()

    def _keep(self, text: str) -> None:
        # A story's date is all that is wanted of <news:news>, so it stands as that element's text.
        is_wanted = len(self._open) == 1 or self._open[-1].endswith(":publication_date")
        if is_wanted and self._text_length < _LONGEST_TEXT:
            self._text.append(text)
            self._text_length += len(text)

    def _take_tag(self, token: re.Match[str]) -> Element | None:
        """Returns the entry that this tag completes, if any."""
        prefix, name, attributes = (token["prefix"] or "").lower(), token["name"].lower(), token["attributes"]
        if token["slash"]:
            return self._close(prefix, name)
        is_empty = attributes.endswith("/")
        element = Element(prefix, name, attributes.removesuffix("/"))
        if self._entry is None:
            self._open_outside(element, is_empty)
            return None
        return self._open_inside(self._entry, element, is_empty)

    def _open_outside(self, element: Element, is_empty: bool) -> None:
        name = element.name
        if name in _ENTRIES_OF and (self.root is None or _ENTRIES_OF[name] == _ENTRIES_OF[self.root.name]):
            self.root = element
            self._open_roots += not is_empty
        elif is_empty:
            pass
        elif name in _HTML_RAW:
            self._awaited = None if element.prefix else f"</{name}"
        elif self.root is None:
            self.inside_html |= name in ("html", "body")
        elif name in _ENTRIES_OF[self.root.name]:
            self._entry = element
        elif name == "channel":
            self.channel = element
        elif name == "loc" and self._open_roots and element.prefix in ("", self.root.prefix):
            raise DiscoveryError("it has a <loc> outside any <url> or <sitemap>")

    def _open_inside(self, entry: Element, element: Element, is_empty: bool) -> Element | None:
        if self._open:
            entry.children[-1].has_markup = True
        elif (element.prefix, element.name) == (entry.prefix, entry.name):
            self._entry = None if is_empty else element  # The entry before it has lost its end tag.
            return entry
        elif len(entry.children) >= MAX_CHILDREN:
            raise DiscoveryError(f"one <{entry.name}> holds more than {MAX_CHILDREN:,} elements")
        else:
            entry.children.append(element)
            self._text, self._text_length = [], 0
        is_void = element.name in _HTML_VOID or (element.name == "link" and "href" in element.attribute_text)
        if not (is_empty or is_void):
            self._open.append(f"{element.prefix}:{element.name}")
            if len(self._open) > MAX_DEPTH:
                raise DiscoveryError(f"its elements are nested more than {MAX_DEPTH} deep")
        return None

    def _close(self, prefix: str, name: str) -> Element | None:
        entry = self._entry
        if entry is None:
            if self._open_roots and self.root and _ENTRIES_OF.get(name) == _ENTRIES_OF[self.root.name]:
                self._open_roots -= 1
        elif (tag := f"{prefix}:{name}") in self._open:
            while self._open.pop() != tag:
                pass
            if not self._open:
                entry.children[-1].text = unescape("".join(self._text))
        elif (prefix, name) == (entry.prefix, entry.name):
            if self._open:
                raise DiscoveryError(f"it is malformed: <{self._open[0].lstrip(':')}> is never closed")
            self._entry = None
            return entry
        return None
