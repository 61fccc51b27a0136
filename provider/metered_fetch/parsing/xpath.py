"""XPath over the browser's tree.

lxml's own HTML parser builds a different tree (no tbody, for one), so lxml is given a copy of Lexbor's. That way
CSS and XPath agree, and either can look inside an item that the other has found. A copy of a whole page costs
several times its parsing, so only the part that an expression can reach is copied.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from lxml import etree
from selectolax.lexbor import LexborNode

from metered_fetch.parsing.refusals import BadValue

# An element made by the HTML parser takes names that XML would not, and so do its children.
_HTML = etree.HTMLParser()
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LITERAL = re.compile(r"\"[^\"]*\"|'[^']*'")
_FAR = re.compile(r"(?:ancestor|ancestor-or-self|following|preceding)\s*::|\b(?:id|lang)\s*\(")
_UP = re.compile(r"\.\.|parent\s*::|-sibling\s*::")
_ABSOLUTE = re.compile(r"(?:^|[\[(,|=<>+*\s-])\s*/")
_NAME = r"[a-z][a-z0-9-]*"
# From here on literals are replaced by 'N', and predicates by [N].
_STEP = r"(?:\.\.?|(?:[a-z-]+::|@)?(?:text\(\)|node\(\)|\*|[A-Za-z_][\w.-]*))(?:\[\d+\])*"
_PATH = re.compile(rf"(?<![\w.*)\]/@])\.?((?://?{_STEP})+)")
_AROUND_PATHS = re.compile(
    rf"(?:[a-z-]+\s*\((?!\s*\))|\)(?:\[\d+\])*(?://?{_STEP})*|'\d+'|\d|[\s(,|=<>!\0])*"
)
_ATTRIBUTE_TESTS = re.compile(
    rf"@({_NAME})(?:='(\d+)')?"
    rf"|(?:contains|starts-with)\((?:concat\('_',)?(?:normalize-space\()?@({_NAME})\)?(?:,'_'\))?,'(\d+)'\)"
)


@lru_cache(maxsize=4096)
def compile_xpath(expression: str) -> Any:
    namespaces = {"re": "http://exslt.org/regular-expressions"}
    return etree.XPath(expression, namespaces=namespaces, smart_strings=False)


def evaluate(expression: str, context: Any) -> list[Any]:
    """Return the lxml elements or the values that an expression gives."""
    try:
        found = compile_xpath(expression)(context)
    except (etree.XPathError, TypeError) as error:
        raise BadValue(f"`xpath` cannot be evaluated: {error}") from None
    if isinstance(found, float):
        return [] if math.isnan(found) else [int(found) if found.is_integer() else found]
    matches = found if isinstance(found, list) else [found]
    return [" ".join(match.split()) if isinstance(match, str) else match for match in matches]


class Reach(NamedTuple):
    """How much of a page an expression can look at."""

    anchors: str | None = None
    """From the root, nothing matters but the elements that this CSS selects, their contents and their ancestors' tags."""
    levels_up: int = 0
    """It may climb this far from an anchor."""
    stays_inside: bool = False
    """It looks only at its context and what is in it."""


@lru_cache(maxsize=4096)
def reach_of(expression: str) -> Reach:
    """Err towards the whole page."""
    literals: list[str] = []
    predicates: list[str] = []

    def set_aside(pieces: list[str], piece: str) -> int:
        pieces.append(piece)
        return len(pieces) - 1

    bare = _LITERAL.sub(lambda found: f"'{set_aside(literals, found[0][1:-1])}'", expression)
    if _FAR.search(bare):
        return Reach()
    levels_up, outline, depth = len(_UP.findall(bare)), "", 0
    for piece in re.split(r"([\[\]])", bare):
        depth -= piece == "]"
        if depth:
            predicates[-1] += piece
        else:
            outline += f"[{set_aside(predicates, '')}" if piece == "[" else piece
        depth += piece == "["
    anchors = [_anchor(path, predicates, literals) for path in _PATH.findall(outline)]
    is_bounded = (
        all(anchors)
        and _AROUND_PATHS.fullmatch(_PATH.sub("\0", outline))
        and not any(map(_ABSOLUTE.search, predicates))
    )
    stays_inside = not levels_up and not _ABSOLUTE.search(bare) and not re.search(r"(and|or|div|mod)/", bare)
    return Reach((", ".join(anchors) or None) if is_bounded else None, levels_up, stays_inside)


def _anchor(path: str, predicates: list[str], literals: list[str]) -> str:
    """Return CSS that selects at least what a path's first steps do, as far as these test only tags and attributes."""
    css = ""
    for slashes, step in re.findall(r"(//?)([^/]+)", path):
        if not (parts := re.fullmatch(rf"({_NAME}|\*)((?:\[\d+\])*)", step)):
            break
        css += (" > " if css and slashes == "/" else " ") + parts[1]
        for number in re.findall(r"\d+", parts[2]):
            tests = _attribute_tests(predicates[int(number)], literals)
            if tests is None:
                return css.strip()
            css += tests
    return css.strip()


def _attribute_tests(predicate: str, literals: list[str]) -> str | None:
    css = ""
    for test in re.split(r"\sand\s", predicate):
        spelled = re.sub(
            r"'(\d+)'", lambda found: found[0] if literals[int(found[1])] != " " else "'_'", test
        )
        if not (parts := _ATTRIBUTE_TESTS.fullmatch("".join(spelled.split()))):
            return None
        name, number = parts[1] or parts[3], parts[2] or parts[4]
        words = re.findall(r"[\w-]+", literals[int(number)], re.ASCII) if number else []
        css += f'[{name}*="{max(words, key=len)}"]' if words else f"[{name}]" if parts[1] else ""
    return css


class Mirror:
    """A copy for lxml of `top`, in which only the elements `whole` have all their contents."""

    def __init__(self, top: LexborNode, whole: Iterable[LexborNode]) -> None:
        """`whole` are in document order, each once."""
        self._copies: dict[int, Any] = {}
        self._originals: dict[Any, LexborNode] = {}
        self._copy(top, None)
        for node in whole:
            missing = []
            ancestor: Any = node
            while ancestor.mem_id not in self._copies:
                missing.append(ancestor)
                ancestor = ancestor.parent
            copy = self._copies[ancestor.mem_id]
            for each in reversed(missing):
                copy = self._copy(each, copy)
            if missing or node.mem_id == top.mem_id:
                self._fill(node, copy)

    @classmethod
    def around(cls, root: LexborNode, anchors: list[LexborNode], levels_up: int) -> Mirror:
        raised: dict[int, Any] = {}
        for node in anchors:
            for _ in range(levels_up):
                node = node if node.mem_id == root.mem_id else node.parent or node
            raised[node.mem_id] = node
        return cls(root, [node for node in raised.values() if not _has_ancestor(node, raised)])

    def find(self, expression: str, context: LexborNode) -> list[Any]:
        found = evaluate(_without_icon_titles(expression), self._copies[context.mem_id])
        return [self._originals[match] if etree.iselement(match) else match for match in found]

    def _fill(self, top: LexborNode, top_copy: Any) -> None:
        pending = [(top, top_copy)]
        while pending:
            node, copy = pending.pop()
            last = None
            for child in node.iter(include_text=True):
                tag = child.tag or "-"
                if tag == "-text":
                    text = _NOT_IN_XML.sub(" ", child.text_content or "")
                    if last is None:
                        copy.text = (copy.text or "") + text
                    else:
                        last.tail = (last.tail or "") + text
                elif tag[0].isalpha():
                    last = self._copy(child, copy)
                    pending.append((child, last))

    def _copy(self, node: LexborNode, parent: Any) -> Any:
        tag = node.tag or "_"
        if not (tag.isalnum() and tag.isascii()):
            tag = re.sub(r"[^A-Za-z0-9:_.-]", "_", tag)
        copy = _HTML.makeelement(tag) if parent is None else etree.SubElement(parent, tag)
        for name, value in node.attributes.items():
            try:
                copy.set(name, value or "")
            except ValueError:
                with suppress(ValueError):
                    copy.set(name, _NOT_IN_XML.sub(" ", value or ""))
        self._copies[node.mem_id] = copy
        self._originals[copy] = node
        return copy


@lru_cache(maxsize=4096)
def _without_icon_titles(expression: str) -> str:
    """`//title` means the page's. An SVG's is reached by what is around it, as in `//svg/title`."""
    return re.sub(r"(?:^|(?<=[(|,\s]))\.?//title(?![\w:.-])", r"\g<0>[not(ancestor::svg)]", expression)


def _has_ancestor(node: Any, among: dict[int, Any]) -> bool:
    while (node := node.parent) is not None:
        if node.mem_id in among:
            return True
    return False
