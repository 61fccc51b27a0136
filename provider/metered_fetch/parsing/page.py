"""A page or one of its items, parsed at most once for each language that asks about it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborHTMLParser, LexborNode

from metered_fetch.job.fields import Query
from metered_fetch.parsing import html
from metered_fetch.parsing.exact_json import parse_json, search
from metered_fetch.parsing.jsonld import Graph, parse_blocks
from metered_fetch.parsing.refusals import BadValue, Unreadable
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.urls import normalise

_JSONLD_SCRIPTS = 'script[type*="ld+json" i]'


@lru_cache(maxsize=4096)
def compile_xpath(expression: str) -> Any:
    namespaces = {"re": "http://exslt.org/regular-expressions"}
    return etree.XPath(expression, namespaces=namespaces, smart_strings=False)


class Scope(ABC):
    """What a selector looks in."""

    @property
    @abstractmethod
    def page(self) -> Page: ...

    @property
    @abstractmethod
    def text(self) -> str: ...

    @property
    @abstractmethod
    def element(self) -> Any:
        """A LexborNode or, on an XML page, an lxml element."""

    @property
    @abstractmethod
    def data(self) -> Any: ...

    @property
    @abstractmethod
    def graph(self) -> Graph: ...

    def find(self, engine: str, expression: str) -> Iterable[Any]:
        """Return the matching elements or values. A JMESPath result is one value, even a list."""
        if engine == "json":
            return [search(expression, self.data)]
        if engine == "jsonld":
            return self.graph.find(expression)
        if engine == "xpath":
            return self._by_xpath(expression)
        return html.select(self._html(), expression)

    def _html(self) -> LexborNode:
        if not isinstance(self.element, LexborNode):
            raise Unreadable("HTML", "not HTML; use xpath for XML, and json for JSON")
        return self.element

    def _by_xpath(self, expression: str) -> list[Any]:
        start = self.element if self.page.is_xml else self.page.mirror.copy_of(self._html())
        try:
            found = compile_xpath(expression)(start)
        except (etree.XPathError, TypeError) as error:
            raise BadValue(f"`xpath` cannot be evaluated: {error}") from None
        if isinstance(found, float):
            return [] if math.isnan(found) else [int(found) if found.is_integer() else found]
        return [self._from_lxml(match) for match in (found if isinstance(found, list) else [found])]

    def _from_lxml(self, match: Any) -> Any:
        if isinstance(match, str):
            return " ".join(match.split())
        return (
            self.page.mirror.original_of(match) if etree.iselement(match) and not self.page.is_xml else match
        )

    def _embedded_graph(self) -> Graph:
        return Graph(parse_blocks(script.text() for script in self._html().css(_JSONLD_SCRIPTS)))


class Page(Scope):
    def __init__(self, envelope: Envelope) -> None:
        self._envelope = envelope
        self._media_type = (envelope.content_type or "").partition(";")[0].strip().lower()
        self.is_xml = self._media_type.endswith("xml") and "xhtml" not in self._media_type
        self._is_json = self._media_type.endswith("json")

    @property
    def page(self) -> Page:
        return self

    @cached_property
    def text(self) -> str:
        return self._envelope.text

    @cached_property
    def element(self) -> Any:
        return _parse_xml(self.text) if self.is_xml else LexborHTMLParser(self.text).root

    @cached_property
    def mirror(self) -> html.Mirror:
        return html.Mirror(self.element)

    @cached_property
    def data(self) -> Any:
        return parse_json(self.text)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.data) if self._is_json else self._embedded_graph()

    @cached_property
    def base_url(self) -> str:
        url = self._envelope.final_url or self._envelope.url
        base = None if self.is_xml or self._is_json else self.element.css_first("base[href]")
        return (base and normalise(base.attributes["href"] or "", url)) or url

    def items(self, query: Query) -> list[Item]:
        found = list(self.find(query.engine or "", query.expression))
        if query.engine == "json" and isinstance(found[0], list):
            found = found[0]
        return [Item(self, match, query) for match in found if match is not None]


class Item(Scope):
    def __init__(self, page: Page, match: Any, query: Query) -> None:
        self._page = page
        self._match = match
        self._query = query
        if query.engine == "xpath" and not is_element(match):
            raise Unreadable("elements", "`xpath` selects text; end it at the element of each item")

    @property
    def page(self) -> Page:
        return self._page

    @property
    def element(self) -> Any:
        return self._match

    @cached_property
    def text(self) -> str:
        return text_of(self.element) if is_element(self.element) else str(self.element)

    @cached_property
    def data(self) -> Any:
        if isinstance(self.element, LexborNode):
            return parse_json(self.element.text())
        return parse_json(self.text) if is_element(self.element) else self.element

    @cached_property
    def graph(self) -> Graph:
        if is_element(self.element):
            return self._embedded_graph()
        return Graph(self.element, self.page.graph if self._query.engine == "jsonld" else None)


def visible_text(envelope: Envelope) -> str:
    page = Page(envelope)
    return text_of(page.element) if "html" in (envelope.content_type or "") else page.text


def is_element(match: object) -> bool:
    return isinstance(match, LexborNode) or etree.iselement(match)


def text_of(element: Any, *, split_digits: bool = False) -> str:
    if isinstance(element, LexborNode):
        return html.text_of(element, split_digits=split_digits)
    return html.join_text(element.itertext(), split_digits=split_digits)


def attribute_of(element: Any, name: str) -> str | None:
    if not isinstance(element, LexborNode):
        return element.get(name.rpartition(":")[2])  # type: ignore[no-any-return]
    attributes = element.attributes
    name = name if name in attributes else name.lower()
    return (attributes[name] or "") if name in attributes else None


def _parse_xml(text: str) -> Any:
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(text.lstrip("\ufeff \t\r\n").encode(), parser)
    except etree.XMLSyntaxError as error:
        raise Unreadable("XML", f"malformed XML: {error.msg}") from None
    # Expressions use bare names: a job has nowhere to declare prefixes.
    for element in root.iter(etree.Element):
        element.tag = etree.QName(element).localname
        for name in [name for name in element.attrib if name[0] == "{"]:
            element.attrib.update({etree.QName(name).localname: element.attrib.pop(name), **element.attrib})
    return root
