"""The markup that an article's text came from, so that its Markdown keeps the code, tables and links."""

from __future__ import annotations

import html
import re
from collections import Counter
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto.layout import lineage

_TEXT_BLOCKS = (
    "p, li, dt, dd, tr, pre, blockquote, h1, h2, h3, h4, h5, h6, div:not(:has(> div, > p, > section, > ul))"
)
_CHROME = frozenset(("nav", "aside", "footer", "form", "button", "script", "style", "iframe"))
_BOXES = frozenset(
    ("div", "section", "article", "header", "main", "p", "ul", "ol", "dl", "figure", "details")
)
_NOT_A_LETTER = re.compile(r"[\W_]+")
_OPENING = 40
_DEEPEST = 50


def markup_of_text(body: LexborNode, text: str) -> str:
    lines = {opening: len(line) for line in text.splitlines() if (opening := _opening(line))}
    blocks: set[int] = set()
    weights: Counter[int] = Counter()
    counted, holders = set[str](), dict[int, LexborNode]()
    for block in body.css(_TEXT_BLOCKS):
        # A block of code is several lines of the text.
        if openings := {opening for line in _lines_of(block) if (opening := _opening(line)) in lines}:
            blocks.add(block.mem_id)
            # A short line, such as a heading, may also be in a menu.
            weight = sum(
                lines[opening] for opening in openings if len(opening) > 20 or opening not in counted
            )
            counted |= openings
            for node in lineage(block.parent):
                weights[node.mem_id] += weight
                holders[node.mem_id] = node
    found = sum(lines[opening] for opening in counted)
    if 2 * found < sum(lines.values()) or not found:
        return "".join(f"<p>{html.escape(line)}</p>" for line in text.splitlines())
    enough = (holders[key] for key, weight in weights.items() if weight >= 0.97 * found)
    root = max(enough, key=lambda node: sum(1 for _ in lineage(node)))
    while root.parent and root.tag in ("ul", "ol", "dl", "table", "tbody", "thead"):
        root = root.parent
    return "".join(_kept(root, blocks, set(holders), 0))


def _lines_of(block: LexborNode) -> list[str]:
    text = block.text()
    return [text, *text.splitlines()] if block.tag == "pre" else [text]


def _opening(text: str) -> str:
    return _NOT_A_LETTER.sub("", " ".join(text[:2000].split())[: 3 * _OPENING])[:_OPENING]


def _kept(parent: LexborNode, blocks: set[int], holders: set[int], depth: int) -> Iterator[str]:
    """Yield the markup of what has the text, and of the code, tables and headings among it."""
    for node in parent.iter(include_text=True):
        if node.tag in _CHROME and not (node.tag == "form" and node.mem_id in holders):
            continue
        if (
            node.mem_id in holders
            and node.tag in ("div", "section", "article", "main", "form")
            and depth < _DEEPEST
            and not _is_code(node)
        ):
            yield "<div>"
            yield from _kept(node, blocks, holders, depth + 1)
            yield "</div>"
        elif node.mem_id in blocks or node.mem_id in holders or node.tag not in _BOXES or _belongs(node):
            yield node.html or ""


def _is_code(node: LexborNode) -> bool:
    """A highlighter's wrapper names the language."""
    return bool(re.search("highlight|language-|code", node.attrs.get("class") or "")) and bool(
        node.css_first("pre")
    )


def _belongs(box: LexborNode) -> bool:
    if box.css_first("pre, table"):
        return True
    text, linked = (sum(len(node.text(strip=True)) for node in nodes) for nodes in ([box], box.css("a")))
    if box.tag in ("p", "figure") and box.css_first("img"):
        return True
    return (box.tag in ("ul", "ol", "dl") and 2 * linked < text) or (
        box.tag == "header" and bool(box.css_first("h1"))
    )
