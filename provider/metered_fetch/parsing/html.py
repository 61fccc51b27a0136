"""HTML elements: finding them, and their text."""

from __future__ import annotations

from collections.abc import Iterator

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

_TEXT = "-text"
_UNSEEN = frozenset(("script", "style", "template", "noscript"))
_BLOCKS = frozenset((
    "address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dl", "dt",
    "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li",
    "main", "nav", "ol", "option", "p", "pre", "section", "summary", "table", "td", "th", "tr", "ul",
))  # fmt: skip


def parse(markup: str | bytes) -> LexborNode:
    """Return the root of the tree that a browser builds. Bytes must be UTF-8."""
    # With events, the time for a <select> grows with the square of its options.
    root = LexborHTMLParser(markup, options=LexborDocumentOptions.WO_EVENTS).root
    assert root is not None
    return root


def is_icon_title(element: LexborNode) -> bool:
    if element.tag != "title":
        return False
    around = element.parent
    while around is not None and around.tag != "svg":
        around = around.parent
    return around is not None


def select(scope: LexborNode, css: str) -> list[LexborNode]:
    """Return the matches below `scope`, or else `scope` if it matches."""
    matches = scope.css(css)
    if len(matches) < 2:
        return matches
    # Lexbor reports an element once for each selector of a list that it matches.
    below = {node.mem_id: node for node in matches}
    below.pop(scope.mem_id, None)
    return list(below.values()) or [scope]


def matches_lazily(scope: LexborNode, css: str) -> Iterator[LexborNode]:
    """Yield the matches of one selector, `scope` among them. The search goes past the first only if asked to."""
    if (first := scope.css_first(css)) is not None:
        yield first
        yield from scope.css(css)[1:]


def text_of(element: LexborNode) -> str:
    """The text that a reader sees, on one line."""
    child = element.first_child
    if child is not None and child.next is None and child.tag == _TEXT:
        return " ".join((child.text_content or "").split())
    return " ".join("".join(_pieces(element)).split())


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
            elif tag not in _UNSEEN and not (tag == "title" and is_icon_title(node)):
                pending.append(node.first_child)
