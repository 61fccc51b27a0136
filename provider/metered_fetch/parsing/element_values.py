"""What an element gives a field: its text, or the attribute that holds the value for machines."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.job.fields import FieldSpec, Selector
from metered_fetch.parsing.convert import SchemaText, may_be_grouped
from metered_fetch.parsing.currencies import has_currency
from metered_fetch.parsing.links import Link, image_of
from metered_fetch.parsing.number_text import join_numbers, number_text
from metered_fetch.parsing.page import Page, attribute_of, text_of
from metered_fetch.policy.urls import with_query_in

_VALUE_ATTRIBUTES = {"url": ("href", "src"), "date": ("datetime",), "datetime": ("datetime",)}
_NUMBERS = ("integer", "decimal")
_holds_link = lru_cache(maxsize=1024)(re.compile("href|src|url|link|action|poster", re.IGNORECASE).search)


def selects_links(selector: Selector) -> bool:
    """Whether a selector that gives text, not elements, takes it from where a page keeps its links."""
    named = (selector.xpath or "").rpartition("/")[2].partition("@")[2], selector.regex, selector.attr
    return selector.engine == "header" or (
        selector.engine != "json" and any(map(_holds_link, filter(None, named)))
    )


def as_link(text: str, page: Page) -> Link:
    is_plain = text.isascii() or page.kind != "html"
    return Link(text if is_plain else with_query_in(text, page.charset))


def value_of(element: Any, selector: Selector, spec: FieldSpec, page: Page) -> object:
    is_html = isinstance(element, LexborNode)
    if spec.type == "url" and is_html and element.tag in ("img", "iframe") and selector.attr in (None, "src"):
        source = image_of(element) or attribute_of(element, "content")
        return source and _attribute_value(element, "src", source, spec, page)
    if attr := selector.attr:
        value = attribute_of(element, attr)
        if spec.type == "boolean" and value in ("", attr):
            return True  # As in <input checked>.
        return value and _attribute_value(element, attr, value, spec, page)
    names = _VALUE_ATTRIBUTES.get(spec.type, ())
    if spec.type != "text" and attribute_of(element, "itemprop"):
        names = (*names, "content", "href") if spec.type == "boolean" else (*names, "content")
    elif element.tag == "meta":
        names = (*names, "content")
    for name in names:
        if value := attribute_of(element, name):
            return _attribute_value(element, name, value, spec, page)
    if spec.type == "url" and element.tag == "a":
        return None  # Its label is no address.
    if spec.type not in _NUMBERS:
        return text_of(element)
    return (
        number_text(element, as_shown=bool(selector.regex)) if is_html else join_numbers(element.itertext())
    )


def _attribute_value(element: Any, name: str, value: str, spec: FieldSpec, page: Page) -> str:
    value = value.strip()
    if spec.type == "url" and _holds_link(name):
        return as_link(value, page)
    if name != "content" or not (element.tag == "meta" or attribute_of(element, "itemprop")):
        return value
    if spec.type in _NUMBERS and may_be_grouped(value) and isinstance(element, LexborNode):
        # Templates copy the price as it is shown into `content`, thousands separator and all.
        shown = number_text(element)
        if spec.decimal_separator and value.replace(".", ",") in shown:
            return shown
        if value in shown and (spec.decimal_separator or has_currency(shown)):
            return shown
        if not attribute_of(element, "itemprop"):
            return value
    return SchemaText(value)
