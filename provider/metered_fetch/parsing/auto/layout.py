"""A page as its reader sees it: the title, and the text and buttons around it."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto.wordings import BUY_NAMES
from metered_fetch.parsing.html import select

_SKIPPED = frozenset((
    "script", "style", "template", "noscript", "svg", "select", "textarea", "iframe", "nav", "img", "picture",
    "meta", "link", "br", "dialog", "-comment", "_comment",
))  # fmt: skip
_STRUCK = frozenset(("del", "s", "strike"))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# `has-related` and `with-list-price` are not about the element itself.
_ABOUT_OTHERS = re.compile(r"(?<!\S)(?:has|with)-\S+|no-(?:menu|nav)\S*")
_ELSEWHERE = re.compile(
    r"\b(related|recommend\w*|recos?|similar|up ?sells?|cross ?sell\w*|also (bought|like|viewed)|recently|viewed"
    r"|accessories|bought together|suggest\w*|sponsored|best ?sellers|mini ?(cart|basket|bag)|cart drawer"
    r"|(mega)?menu|navbar|navigation|breadcrumbs?|cookies?|newsletter|announcement"
    r"|price filter|filters|facets?)\b"
)
_HIDDEN_CLASSES = frozenset(("hidden", "hide", "d-none", "is-hidden", "u-hidden", "invisible", "ng-hide"))
# A class that shows the element again on a wide screen.
_SHOWN_WHEN_WIDE = re.compile(r"\bd-(sm|md|lg|xl)-(?!none)|\b(sm|md|lg|xl):(block|flex|grid|inline)")
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_CARD_LINKS = (
    "a[href] img, a[href] :is(h2, h3, h4, h5), :is(h2, h3, h4, h5, [class*=name], [class*=title]) a[href]"
)
_IN_NO_MENU = "[class*=price i], [class*=sku i], [type=submit], table, dl"
_CONTROLS = frozenset(("a", "button", "input", "label"))
_MENUS = frozenset(("ul", "header", "footer", "aside"))
_LARGEST_CARD = 3000
_MOST_CARD_LINKS = 2
_BEFORE_COUNTS_AS = 3
# So many runs of text after the title are near it.
NEAR = 200

# Hidden, struck out, and in a control.
_Looks = tuple[bool, bool, bool]


@dataclass(slots=True)
class Piece:
    """A run of text, or a control with none."""

    text: str
    element: LexborNode
    index: int
    ring: int
    """How many steps up from the title the nearest element is that holds both."""
    hidden: bool
    struck: bool
    in_control: bool
    """It is in a button or a link, or in what is styled as one."""


class _Meaning(NamedTuple):
    """What an element's class and id say of it."""

    is_elsewhere: bool
    is_hidden: bool
    is_button: bool
    buys: bool


class Layout:
    """Leaves out menus and the parts that are named as being about other products."""

    def __init__(self, body: LexborNode, title: LexborNode) -> None:
        self.title = title
        self.pieces: list[Piece] = []
        """From the page's start to some way past the title, until `read_on` is called."""
        self.controls: list[Piece] = []
        self._rings = {node.mem_id: ring for ring, node in enumerate(lineage(title))}
        self.buy_button: Piece | None = None
        """What stands beside it is as much the product's as what stands beside the title."""
        self._title_index = -1
        self._horizon = math.inf
        self._cards: dict[int, bool] = {}
        self._walker = self._walk(body)
        next(self._walker, None)
        self._title_index = max(self._title_index, 0)
        sizes = Counter(piece.ring for piece in self.pieces)
        self._ring_sizes = list(accumulate(sizes[ring] for ring in range(len(self._rings))))

    def read_on(self) -> None:
        """Take in the rest of the page, which few pages need."""
        next(self._walker, None)

    def _walk(self, body: LexborNode) -> Iterator[None]:
        rings, pieces = self._rings, self.pieces
        pending = [(body.first_child, body, rings.get(body.mem_id, 0), (False, False, False))]
        while pending:
            if len(pieces) > self._horizon:
                self._horizon = math.inf
                yield
            node, parent, ring, looks = pending.pop()
            while node is not None:
                if (tag := node.tag) == "-text":
                    if (text := node.text_content) and not text.isspace():
                        pieces.append(Piece(" ".join(text.split()), parent, len(pieces), ring, *looks))
                elif (own_ring := rings.get(node.mem_id)) is not None:
                    pending.append((node.next, parent, ring, looks))
                    if not own_ring:
                        self._title_index, self._horizon = len(pieces), len(pieces) + NEAR
                    parent, node, ring = node, node.first_child, own_ring
                    continue
                elif tag not in _SKIPPED and ((child := node.first_child) is not None or tag in _CONTROLS):
                    inside = self._enter(node, tag, ring, looks)
                    if inside and child is not None:
                        pending.append((node.next, parent, ring, looks))
                        parent, node, looks = node, child, inside
                        continue
                node = node.next

    def _enter(self, node: LexborNode, tag: str | None, ring: int, around: _Looks) -> _Looks | None:
        """Return how an element's text looks, or None if it is not about the product."""
        if tag in _MENUS and _is_menu(node):
            return None
        if not (attributes := node.attributes) and tag not in _CONTROLS and tag not in _STRUCK:
            return around
        meaning = _meaning(attributes.get("class"), attributes.get("id"))
        style = attributes.get("style") or ""
        hides = meaning.is_hidden or "hidden" in attributes or bool(style and _HIDDEN_STYLE.search(style))
        # What is hidden above the title is a drawer or a dialog. Below it, it may be a tab.
        if meaning.is_elsewhere or (hides and self._title_index < 0):
            return None
        looks = (
            around[0] or hides,
            around[1] or tag in _STRUCK or "line-through" in style,
            around[2] or meaning.is_button or tag in _CONTROLS or "onclick" in attributes,
        )
        is_control = (
            tag == "button"
            or (tag == "input" and attributes.get("type") != "hidden")
            or (meaning.buys and tag == "a")
        )
        if is_control:
            self.controls.append(Piece("", node, len(self.pieces), ring, *looks))
        return looks

    def around(self, most: int) -> list[Piece]:
        """Return the runs of text that follow the title, fewer of those before it, and those by the button."""
        start, end = max(self._title_index - most // _BEFORE_COUNTS_AS, 0), self._title_index + most
        button = self.buy_button.index if self.buy_button else start
        beside_button = self.pieces[max(button - 30, 0) : button + 10]
        return self.pieces[start:end] + [piece for piece in beside_button if not start <= piece.index < end]

    def remoteness(self, piece: Piece) -> float:
        """From 0 beside the title to about 10 at the far end of a long page. Twice as far is 1 more."""
        steps = piece.index - self._title_index
        steps = steps if steps >= 0 else -steps * _BEFORE_COUNTS_AS
        from_title = (math.log2(1 + steps) + math.log2(1 + self._ring_sizes[piece.ring])) / 2
        if (button := self.buy_button) is None or button.ring != piece.ring:
            return from_title
        steps = button.index - piece.index
        return min(from_title, 3.5 + math.log2(1 + (steps if steps >= 0 else -steps * _BEFORE_COUNTS_AS)) / 2)

    def nearest(self, pieces: list[Piece], most: int) -> Iterator[Piece]:
        """Yield those nearest to the title that are not in another product's card, the nearest first."""
        ordered = sorted(pieces, key=self.remoteness)[: most * 4]
        return islice((piece for piece in ordered if not self.is_in_card(piece.element)), most)

    def beside(self, piece: Piece, step: int) -> Piece | None:
        return self.pieces[index] if 0 <= (index := piece.index + step) < len(self.pieces) else None

    def own_lineage(self, element: LexborNode) -> Iterator[LexborNode]:
        """Yield an element and its ancestors, short of those that hold the title too."""
        for node in lineage(element):
            if node.mem_id in self._rings:
                return
            yield node

    def is_elsewhere(self, element: LexborNode) -> bool:
        """For an element that was not found among the pieces."""
        names = ((node.attrs.get("class"), node.id) for node in self.own_lineage(element))
        return any(_meaning(*pair).is_elsewhere for pair in names) or self.is_in_card(element)

    def is_in_card(self, element: LexborNode) -> bool:
        """Whether it is in one of a row of like boxes that each link to a product."""
        for node in islice(self.own_lineage(element), 10):
            if (is_card := self._cards.get(node.mem_id)) is None:
                is_card = self._cards[node.mem_id] = self._is_card(node)
            if is_card:
                return True
        return False

    def _is_card(self, node: LexborNode) -> bool:
        kind = _kind(node)
        twins = [twin for twin in _neighbours(node) if twin.mem_id not in self._rings and _kind(twin) == kind]
        if not (twins or node.tag in ("li", "article")) or not (target := _card_target(node)):
            return False
        # A grid's rows and columns are alike too, but the product's own is not the size of the next.
        size = _size(node)
        alike = (
            twin
            for twin in twins
            if size / 3 <= _size(twin) <= size * 3 and _link_count(twin) <= _MOST_CARD_LINKS
        )
        return size < _LARGEST_CARD and (
            not twins or any(_card_target(twin) not in (None, target) for twin in alike)
        )


def lineage(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None and (node.tag or "-")[0].isalpha():
        yield node
        node = node.parent


def names_of(element: LexborNode) -> str:
    """The words in an element's class, id and test hooks: `salePrice_x` gives `sale price x`."""
    attributes = element.attributes
    keys = ("class", "id", "itemprop", "name", "data-testid", "data-test", "data-price-type", "data-hook")
    return words_of(" ".join([attributes.get(key) or "" for key in keys]))


@lru_cache(maxsize=8192)
def words_of(names: str) -> str:
    return " ".join(_WORD.findall(_ABOUT_OTHERS.sub("", names))).lower()


def is_hidden(element: LexborNode) -> bool:
    attributes = element.attributes
    return (
        "hidden" in attributes
        or _meaning(attributes.get("class"), None).is_hidden
        or bool(_HIDDEN_STYLE.search(attributes.get("style") or ""))
    )


@lru_cache(maxsize=8192)
def _meaning(classes: str | None, identifier: str | None) -> _Meaning:
    names = (classes or "").split()
    said = words_of(f"{classes or ''} {identifier or ''}")
    buys = bool(BUY_NAMES.search(said))
    return _Meaning(
        is_elsewhere=bool(_ELSEWHERE.search(said))
        and not re.search(r"(recommended|suggested)( retail)? price", said),
        is_hidden=not _HIDDEN_CLASSES.isdisjoint(names) and not _SHOWN_WHEN_WIDE.search(classes or ""),
        is_button=buys or bool(re.search(r"\b(btn|button|buy|cta)\b", said)),
        buys=buys,
    )


def _is_menu(node: LexborNode) -> bool:
    """Menus that are not named as such are most of many a page."""
    return len(node.css("li > a")) >= 20 and node.css_first(_IN_NO_MENU) is None


def _size(node: LexborNode) -> int:
    return len(node.text(strip=True)) + 20


def _link_count(node: LexborNode) -> int:
    return len({link.attrs.get("href") for link in node.css("a:has(img)")})


def _kind(node: LexborNode) -> tuple[str | None, list[str]]:
    return node.tag, (node.attributes.get("class") or "").split()[:1]


def _neighbours(node: LexborNode) -> Iterator[LexborNode]:
    for direction in ("prev", "next"):
        other = getattr(node, direction)
        while other is not None and not other.tag[0].isalpha():
            other = getattr(other, direction)
        if other is not None:
            yield other


def _card_target(node: LexborNode) -> str | None:
    for match in [node] if node.tag == "a" else select(node, _CARD_LINKS)[:3]:
        link = next((each for each in lineage(match) if each.tag == "a"), None)
        href = (link and link.attributes.get("href")) or "#"
        if not re.search(r"^#|^javascript:|\.(jpe?g|png|webp|gif|pdf)\b", href, re.I):
            return href
    return None
