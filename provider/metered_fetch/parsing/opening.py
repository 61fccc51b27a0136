"""Reads fields from the opening of an HTML page, wherever the rest is certain not to change them.

Parsing is the largest cost of a page, and what follows its fields (related items, footer, scripts) is
often most of it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, NoReturn

from selectolax.lexbor import LexborHTMLParser, LexborNode

from metered_fetch.parsing import html
from metered_fetch.parsing.page import Page
from metered_fetch.policy.envelope import Envelope

FIRST_REACH = 1024
# Past this share of a page, a second parse after a miss would cost more than the hits save.
WORTHWHILE_SHARE = 0.7

# By the HTML standard, later markup can rearrange what is inside these while they are open.
_REARRANGED = frozenset(
    (
        "a",
        "b",
        "big",
        "code",
        "em",
        "font",
        "i",
        "nobr",
        "s",
        "select",
        "small",
        "strike",
        "strong",
        "tt",
        "u",
    )
)
# A late one of these adds its attributes to the element that is already there, or replaces it.
_REACHES_BACK = re.compile(r"""<(?:body|html|frameset)(?:"[^"]*"|'[^']*'|[^>])*""", re.IGNORECASE)
# Finds the same tags, and next to nothing else, in less than half the time.
_MAY_REACH_BACK = re.compile(r"<[bBhHfF][oOtTrR][dDmMaA][yYlLmM]")


@cache
def _may_look_ahead(css: str) -> bool:
    """A pseudo-class such as :last-child or :has can depend on what follows."""
    return ":" in re.sub(r"\[[^]]*\]", "", css)


class NeedsWholePage(Exception):
    """The opening does not settle the answer."""


class Opening(Page):
    """The first `reach` characters of a page. It answers as the whole page would, or raises NeedsWholePage."""

    def __init__(self, envelope: Envelope, whole: Page, reach: int) -> None:
        super().__init__(envelope)
        position = 0
        while found := _MAY_REACH_BACK.search(whole.text, position):
            tag = _REACHES_BACK.match(whole.text, found.start())
            position = (tag or found).end()
            if tag and position >= reach:
                raise NeedsWholePage
        self._tree = LexborHTMLParser(whole.text[:reach])

    def find(self, engine: str, expression: str) -> Iterator[Any]:
        if engine == "css" and not _may_look_ahead(expression) and (root := self._tree.root) is not None:
            for match in html.select(root, expression):
                if not self._is_final(match):
                    break
                yield match
        raise NeedsWholePage

    def _needs_whole_page(self) -> NoReturn:
        raise NeedsWholePage

    text = element = base_url = property(_needs_whole_page)

    @cached_property
    def _unfinished(self) -> tuple[set[int], int | None]:
        """Return the elements that may still be open, and the one within which anything may yet move."""
        node = self._tree.body
        if node is None or node.last_child is None or node.parent is None:
            raise NeedsWholePage
        still_open = {node.parent.mem_id}
        while node is not None:
            still_open.add(node.mem_id)
            last = node.last_child
            # Stray content in a table is put in front of it.
            if node.tag in _REARRANGED or (last is not None and last.tag == "table"):
                return still_open, node.mem_id
            node = last
        return still_open, None

    def _is_final(self, match: LexborNode) -> bool:
        still_open, unsettled = self._unfinished
        if match.mem_id in still_open:
            return False
        ancestor = match.parent if unsettled is not None else None
        while ancestor is not None and ancestor.mem_id != unsettled:
            ancestor = ancestor.parent
        return ancestor is None
