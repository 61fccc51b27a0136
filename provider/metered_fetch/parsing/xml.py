"""XML documents, whatever they are sent as."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from lxml import etree
from lxml.html.defs import tags as _HTML_TAGS

from metered_fetch.parsing.refusals import BadValue, Unreadable

_first_tag = re.compile(
    r"(?:[\s\ufeff]|<\?[^>]*>|<!--.*?-->)*<(?:!doctype\s+)?([\w:.-]+)", re.IGNORECASE | re.DOTALL
).match
_NEWER_HTML_TAGS = ("main", "picture", "template", "svg", "dialog", "details", "noscript", "turbo-stream")


def root_name(text: str) -> str | None:
    """Return the name of the first element, if the text starts with one."""
    return found[1].lower() if (found := _first_tag(text[:4096])) else None


def is_html_tag(name: str) -> bool:
    return name in _HTML_TAGS or name in _NEWER_HTML_TAGS


def parse(text: str) -> Any:
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(text.lstrip("\ufeff \t\r\n").encode(errors="replace"), parser)
    except etree.XMLSyntaxError as error:
        raise Unreadable("XML", f"malformed XML: {error.msg}") from None
    # Expressions use bare names: a job has nowhere to declare prefixes.
    for element in root.iter(etree.Element):
        if (tag := element.tag)[0] == "{":
            element.tag = tag.rpartition("}")[2]
        for name in [name for name in element.keys() if name[0] == "{"]:  # noqa: SIM118
            element.attrib.update({etree.QName(name).localname: element.attrib.pop(name), **element.attrib})
    return root


@lru_cache(maxsize=4096)
def css_as_xpath(css: str) -> str:
    from cssselect import GenericTranslator, SelectorError

    try:
        return GenericTranslator().css_to_xpath(css)
    except SelectorError as error:
        raise BadValue(f"`css` cannot be used on XML ({error}); use xpath") from None
