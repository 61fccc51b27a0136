"""What a selector finds, before it has a type."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from metered_fetch.job.fields import SCHEMA_ENGINES, Items, Query, Selector
from metered_fetch.parsing.exact_json import searcher
from metered_fetch.parsing.graph import Graph, plain_value
from metered_fetch.parsing.page import (
    Embedded,
    Item,
    Page,
    Scope,
    as_source,
    attribute_of,
    is_element,
    raw_text_of,
)
from metered_fetch.parsing.refusals import Unreadable
from metered_fetch.parsing.text_search import Regex

_LINK = re.compile(r'<([^>]*)>((?:[^,"]|"[^"]*")*)')
_is_next = re.compile(r"""rel\s*=\s*(?:["'](?:[^"']*\s)?)?next(?![\w-])""", re.IGNORECASE).search


class Finder:
    """A query, ready to be run on many pages."""

    def __init__(self, query: Query, *, several: bool) -> None:
        self.engine, self.expression, self._several = query.engine, query.expression, several
        self.within = _Within(query.within) if query.within else None

    def matches(self, scope: Scope) -> Iterable[Any]:
        """As `find`, for a caller that may stop at the first."""
        if self.engine == "css" and not self._several:
            return scope.css_lazily(self.expression)
        return scope.xpath(self.expression) if self.engine == "xpath" else self.find(scope)

    def find(self, scope: Scope) -> list[Any]:
        """Return the matching elements or values. A JMESPath result is one value, even a list."""
        if self.engine == "json":
            return [searcher(self.expression)(scope.data)]
        if self.engine == "css":
            return scope.css(self.expression)
        if self.engine == "xpath":
            return list(scope.xpath(self.expression))
        if self.engine == "header":
            return scope.page.envelope.headers.get(self.expression, "").splitlines()
        return self.graph(scope).find(self.expression, several=self._several)

    def graph(self, scope: Scope) -> Graph:
        return scope.graph if self.engine == "jsonld" else scope.schema


class ItemFinder(Finder):
    def __init__(self, items: Items) -> None:
        super().__init__(items, several=True)

    def items(self, page: Page) -> list[Item]:
        """Raises Unreadable if no document can be read. Of several scripts, only some may hold data."""
        documents = self.within.documents(page) if self.within else [page]
        items, unreadable = [], []
        for document in documents:
            try:
                items += self._items_in(document)
            except Unreadable as error:
                unreadable.append(error)
        if unreadable and len(unreadable) == len(documents):
            raise unreadable[0]
        return items

    def _items_in(self, document: Page) -> list[Item]:
        found = self.find(document)
        if self.engine == "json" and isinstance(found[0], list):
            found = found[0]
        if self.engine == "xpath" and not all(map(is_element, found)):
            raise Unreadable("elements", "`xpath` selects text; end it at the element of each item")
        graph = self.graph(document) if self.engine in SCHEMA_ENGINES else None
        return [Item(document, match, graph) for match in found if match is not None]


class _Within:
    def __init__(self, selector: Selector) -> None:
        self._selector, self._key = selector, selector.model_dump_json()
        self._finder = Finder(selector, several=False)
        self._regex = Regex(selector.regex) if selector.regex else None

    def documents(self, scope: Scope) -> list[Page]:
        scope = scope.page if self._selector.page else scope
        if self._key not in scope.within:
            outer = self._finder.within.documents(scope) if self._finder.within else [scope]
            scope.within[self._key] = [document for each in outer for document in self._documents_in(each)]
        return scope.within[self._key]

    def _documents_in(self, scope: Scope) -> Iterator[Page]:
        for content in self._contents(scope):
            if content is None or content == "":
                continue
            if self._regex is None:
                yield Embedded(scope.page, content)
                continue
            text = raw_text_of(content) if is_element(content) else as_source(content)
            for match in self._regex.finditer(text):
                group = kept_group(match)
                yield Embedded(scope.page, match[group] or "", (text, max(match.start(group), 0)))

    def _contents(self, scope: Scope) -> list[Any]:
        engine, attr = self._finder.engine, self._selector.attr
        if engine is None:
            found = [scope.element if attr or isinstance(scope, Item) else scope.text]
        else:
            found = self._finder.find(scope)
        if (
            engine == "json"
            and isinstance(found[0], list)
            and all(isinstance(each, str) for each in found[0])
        ):
            return found[0]
        if engine in SCHEMA_ENGINES:
            return [plain_value(each, as_url=False) if isinstance(each, str) else each for each in found]
        return [attribute_of(each, attr) for each in found if is_element(each)] if attr else found


def kept_group(match: re.Match[str]) -> int:
    """The first group that took part, or the whole match of a regex that has none."""
    groups = match.groups()
    return next((number for number, group in enumerate(groups, 1) if group is not None), int(bool(groups)))


def next_links(header: str) -> list[str]:
    """Return the targets with rel="next" in a Link header."""
    return [target for target, parameters in _LINK.findall(header) if _is_next(parameters)]
