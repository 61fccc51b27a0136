"""A page or one of its items, parsed at most once for each language that asks about it."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from lxml import etree
from selectolax.lexbor import LexborNode

from metered_fetch.parsing import html, jsonld, microdata, xml
from metered_fetch.parsing.exact_json import json_text, parse_json
from metered_fetch.parsing.graph import Graph, Subject
from metered_fetch.parsing.js_literal import parse_literal
from metered_fetch.parsing.refusals import Unreadable
from metered_fetch.parsing.xpath import evaluate
from metered_fetch.policy.byte_search import Pattern
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.urls import normalise

_starts_like_json = re.compile(r"[\s\ufeff]*[\[{]").match
_has_base = Pattern(rb"<(?i:base)[\s/]", b"<ba", b"<bA", b"<B").search
_asks_for_bare_title = re.compile(r"(?:^|,)\s*(?:html\s+)?title\s*(?:,|$)").search
_has_microdata = Pattern(
    rb"(?:item[sStT]|ITEM[ST])(?i:cope|ype)", b"itemsc", b"itemsC", b"itemS", b"itemt", b"itemT", b"ITEM"
).search
_ELEMENTS = LexborNode, etree._Element
_TITLE_PARTS = re.compile(r"\s+[|:\u00b7\u2013\u2014-]+\s+")


class Scope(ABC):
    """What a selector looks in."""

    page: Page
    """The reply."""
    record: dict[str, object] | None = None
    """The fields that have been read from it, where a later one is made from them."""
    document: Page
    """The reply, or the document within it, that this is a part of."""

    @property
    @abstractmethod
    def text(self) -> str: ...

    @property
    @abstractmethod
    def element(self) -> Any:
        """A LexborNode or, in XML, an lxml element."""

    @property
    @abstractmethod
    def data(self) -> Any: ...

    @property
    @abstractmethod
    def graph(self) -> Graph:
        """The JSON-LD."""

    @property
    @abstractmethod
    def schema(self) -> Graph:
        """The JSON-LD and the microdata."""

    @cached_property
    def within(self) -> dict[str, list[Page]]:
        """The documents that `within` selectors have found here, for the fields that share one."""
        return {}

    def css(self, selector: str) -> list[Any]:
        element = self.element
        if isinstance(element, LexborNode):
            return _without_icon_titles(html.select(element, selector), selector)
        matches = list(self.xpath(xml.css_as_xpath(selector)))
        return [match for match in matches if match is not element] or matches

    def css_lazily(self, selector: str) -> Iterator[Any]:
        """As `css`, but searches past the first match only if more are asked for."""
        element = self.element
        if not isinstance(element, LexborNode):
            yield from self.css(selector)
        elif (first := element.css_first(selector)) is not None:
            if is_sure := first.mem_id != element.mem_id and not html.is_icon_title(first):
                yield first
            yield from self.css(selector)[is_sure:]

    def xpath(self, expression: str) -> Iterator[Any]:
        element = self.element
        if not is_element(element):
            raise Unreadable("HTML", "data; use json")
        return evaluate(expression, element)


class Page(Scope):
    auto: Any = None
    """The product or article that `auto` has found in it, which each of its columns asks for."""

    def __init__(self, envelope: Envelope) -> None:
        self.envelope = envelope

    @property
    def page(self) -> Page:  # type: ignore[override]
        return self

    @property
    def document(self) -> Page:  # type: ignore[override]
        return self

    @cached_property
    def text(self) -> str:
        return self.envelope.text

    @cached_property
    def charset(self) -> str:
        return self.envelope.charset

    @property
    def _media_type(self) -> str:
        return (self.envelope.content_type or "").partition(";")[0].strip().lower()

    @cached_property
    def _utf8(self) -> bytes:
        return self.envelope.utf8

    @cached_property
    def kind(self) -> Literal["html", "xml", "json"]:
        """What the body is. Servers send JSON and XML as HTML, and the reverse."""
        opening = self._utf8[:4096].decode(errors="replace")
        root = xml.root_name(opening)
        if root == "html" or "xhtml" in self._media_type:
            return "html"
        if self._media_type.endswith("xml") and not _starts_like_json(opening):
            return "xml"
        with suppress(Unreadable):
            if root and not xml.is_html_tag(root) and "-" not in root and self._xml is not None:
                return "xml"
            if _starts_like_json(opening) and self.data is not None:
                return "json"
        return "html"

    @property
    def is_xml(self) -> bool:
        return self.kind == "xml"

    @cached_property
    def _xml(self) -> Any:
        return xml.parse(self.text)

    @cached_property
    def element(self) -> Any:
        return self._xml if self.is_xml else html.parse(self._utf8)

    @cached_property
    def data(self) -> Any:
        return parse_json(self.text)

    @cached_property
    def _blocks(self) -> Any:
        return self.data if self.kind == "json" else jsonld.blocks_in(self._utf8)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self._blocks, subject=lambda: self.subject)

    @cached_property
    def schema(self) -> Graph:
        if self.kind != "html":
            return self.graph
        # A tree is quicker to search than the source, but not worth building for that.
        is_parsed = "element" in self.__dict__
        if not (
            self.element.css_first("[itemscope], [itemtype]") if is_parsed else _has_microdata(self._utf8)
        ):
            return self.graph
        return Graph(self._blocks, microdata.items_in(self.element), subject=lambda: self.subject)

    @cached_property
    def subject(self) -> Subject:
        urls = [self.envelope.final_url or self.envelope.url]
        headings: list[str] = []
        for node in self.css('h1, title, link[rel="canonical" i]') if self.kind == "html" else ():
            if node.tag == "link":
                urls.append(node.attrs.get("href") or urls[0])
            else:
                text = html.text_of(node)
                headings += [text, *_TITLE_PARTS.split(text)] if node.tag == "title" else [text]
        return Subject(urls, list(filter(None, headings)))

    @cached_property
    def base_url(self) -> str:
        url = self.envelope.final_url or self.envelope.url
        base = self.element.css_first("base[href]") if self.kind == "html" and _has_base(self._utf8) else None
        return (base and normalise(base.attributes["href"] or "", url)) or url


class Embedded(Page):
    """A document that `within` has found: a text, or the element or data that stands for it."""

    def __init__(self, around: Page, content: Any, source: tuple[str, int] | None = None) -> None:
        """`source` is the text in which a regex found it, and where. A literal may go on past the match."""
        super().__init__(around.envelope)
        self._around, self._content, self._source = around, content, source

    @property
    def page(self) -> Page:  # type: ignore[override]
        return self._around

    @property
    def _media_type(self) -> str:
        return ""

    @cached_property
    def _utf8(self) -> bytes:
        return self.text.encode(errors="replace")

    @cached_property
    def text(self) -> str:
        return raw_text_of(self._content) if is_element(self._content) else as_source(self._content)

    @cached_property
    def element(self) -> Any:
        content = self._content
        if (
            isinstance(content, LexborNode)
            and content.tag not in ("pre", "code")
            and len(content.css("*")) > 1
        ):
            return html.parse(_with_table(content.html or ""))
        return self._xml if self.is_xml else html.parse(_with_table(self.text))

    @cached_property
    def data(self) -> Any:
        if isinstance(self._content, dict | list):
            return self._content
        try:
            return parse_literal(self.text)
        except Unreadable:
            if self._source is None:
                raise
            return parse_literal(*self._source)

    @property
    def base_url(self) -> str:
        return self._around.base_url


class Item(Scope):
    def __init__(self, document: Page, match: Any, graph: Graph | None = None) -> None:
        """`graph` is where the match was found, if it was by `jsonld` or `schema`."""
        self.page, self.document, self._match, self._graph = document.page, document, match, graph
        if not is_element(match):
            self.data = match

    @property
    def element(self) -> Any:
        return self._match

    @cached_property
    def text(self) -> str:
        return text_of(self._match) if is_element(self._match) else as_source(self._match)

    @cached_property
    def data(self) -> Any:
        return parse_literal(raw_text_of(self._match))

    @cached_property
    def _blocks(self) -> Any:
        return jsonld.blocks_in(markup_of(self._match).encode()) if is_element(self._match) else self._match

    @cached_property
    def graph(self) -> Graph:
        return Graph(self._blocks, around=self._graph)

    @cached_property
    def schema(self) -> Graph:
        if not isinstance(self._match, LexborNode):
            return self.graph
        return Graph(self._blocks, microdata.items_in(self._match))


def visible_text(envelope: Envelope) -> str:
    page = Page(envelope)
    return text_of(page.element) if "html" in (envelope.content_type or "") else page.text


def is_element(match: object) -> bool:
    return isinstance(match, _ELEMENTS)


def text_of(element: Any) -> str:
    if isinstance(element, LexborNode):
        return html.text_of(element)
    return " ".join(("".join(element.itertext()) if len(element) else element.text or "").split())


def raw_text_of(element: Any) -> str:
    """The text as it is written, which for a script or a template is its source."""
    if not isinstance(element, LexborNode):
        return "".join(element.itertext())
    if element.tag == "template":
        return (element.html or "").partition(">")[2].removesuffix("</template>")
    return element.text()


def markup_of(element: Any) -> str:
    if isinstance(element, LexborNode):
        return element.html or ""
    # Feeds carry HTML as an element's text.
    return str(
        etree.tostring(element, encoding="unicode", with_tail=False) if len(element) else element.text or ""
    )


def as_source(value: object) -> str:
    return value if isinstance(value, str) else json_text(value)


def attribute_of(element: Any, name: str) -> str | None:
    if not isinstance(element, LexborNode):
        return element.get(name.rpartition(":")[2])  # type: ignore[no-any-return]
    attributes = element.attributes
    name = name if name in attributes else name.lower()
    return (attributes[name] or "") if name in attributes else None


def _without_icon_titles(matches: list[LexborNode], selector: str) -> list[LexborNode]:
    """`title` means the page's, unless the selector asks for an SVG's by what is around it."""
    if not matches or "title" not in selector or not _asks_for_bare_title(selector):
        return matches
    return [match for match in matches if not html.is_icon_title(match)]


def _with_table(markup: str) -> str:
    """Outside a table, a browser would drop the tags of rows and cells."""
    return (
        f"<table>{markup}</table>"
        if xml.root_name(markup) in ("tr", "td", "th", "tbody", "thead")
        else markup
    )
