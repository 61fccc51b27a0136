"""HTML elements: finding them, their text, and a copy of the tree for XPath."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

_TEXT = "-text"
_UNSEEN = frozenset(("script", "style", "template", "noscript"))
_BLOCKS = frozenset((
    "address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dl", "dt",
    "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li",
    "main", "nav", "ol", "option", "p", "pre", "section", "summary", "table", "td", "th", "tr", "ul",
))  # fmt: skip
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def select(scope: LexborNode, css: str) -> list[LexborNode]:
    """Return the matches below `scope`, or else `scope` if it matches."""
    matches = scope.css(css)
    if len(matches) < 2:
        return matches
    # Lexbor reports an element once for each selector of a list that it matches.
    below = {node.mem_id: node for node in matches}
    below.pop(scope.mem_id, None)
    return list(below.values()) or [scope]


def text_of(element: LexborNode, *, split_digits: bool = False) -> str:
    """The text that a reader sees, on one line. `split_digits` keeps `12<sup>99</sup>` from being 1299."""
    child = element.first_child
    if child is not None and child.next is None and child.tag == _TEXT:
        return " ".join((child.text_content or "").split())
    return join_text(_pieces(element), split_digits=split_digits)


def join_text(pieces: Iterable[str], *, split_digits: bool) -> str:
    if not split_digits:
        return " ".join("".join(pieces).split())
    return " ".join(re.sub(r"(?<=\d)\0+(?=\d)", " ", "\0".join(pieces)).replace("\0", "").split())


def _pieces(element: LexborNode) -> Iterator[str]:
    pending: list[LexborNode | str | None] = [element.first_child]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            yield node
        elif node is not None:
            pending.append(node.next)
            if (tag := node.tag) == _TEXT:
                yield node.text_content or ""
            elif tag in _BLOCKS:
                pending += (" ", node.first_child, " ")
            elif tag not in _UNSEEN:
                pending.append(node.first_child)


class Mirror:
    """The browser's tree, copied for lxml.

    lxml's own HTML parser builds a different tree (no tbody, for one). With a copy, CSS and XPath
    agree, and either can look inside an item that the other has found.
    """

    def __init__(self, root: LexborNode) -> None:
        self._copies: dict[int, Any] = {}
        self._originals: dict[Any, LexborNode] = {}
        pending = [(root, self._copy(root, None))]
        while pending:
            node, copy = pending.pop()
            last = None
            for child in node.iter(include_text=True):
                tag = child.tag or "-"
                if tag == _TEXT:
                    text = _NOT_IN_XML.sub(" ", child.text_content or "")
                    if last is None:
                        copy.text = (copy.text or "") + text
                    else:
                        last.tail = (last.tail or "") + text
                elif tag[0].isalpha():
                    last = self._copy(child, copy)
                    pending.append((child, last))

    def _copy(self, node: LexborNode, parent: Any) -> Any:
        tag = re.sub(r"[^A-Za-z0-9:_.-]", "_", node.tag or "_")
        # An element made by the HTML parser takes names that XML would not, and so do its children.
        copy = etree.HTMLParser().makeelement(tag) if parent is None else etree.SubElement(parent, tag)
        for name, value in node.attributes.items():
            with suppress(ValueError):
                copy.set(name, _NOT_IN_XML.sub(" ", value or ""))
        self._copies[node.mem_id] = copy
        self._originals[copy] = node
        return copy

    def copy_of(self, node: LexborNode) -> Any:
        return self._copies[node.mem_id]

    def original_of(self, copy: Any) -> LexborNode:
        return self._originals[copy]
