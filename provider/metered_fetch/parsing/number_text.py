"""An element's text, for reading a number from it.

Markup carries part of a number's meaning: cents are raised, an old price is struck out, and two
counts in two boxes are not one number with a thousands space.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.numbers import APART, RAISED

_EDGE = "\0"
_UNSEEN = frozenset(("script", "style", "template", "noscript", "-comment"))
_INLINE = frozenset((
    "a", "abbr", "b", "bdi", "bdo", "big", "data", "del", "em", "font", "i", "ins", "label", "mark", "nobr", "s",
    "small", "span", "strike", "strong", "sub", "sup", "time", "u", "wbr",
))  # fmt: skip
_STRUCK = re.compile(r"line-?through|strike|(?:^|[\s_-])(?:old|was)[_-]?price|price[_-]+(?:old|was)\b", re.I)
_HIDDEN = re.compile(r"display: ?none|screen-reader|sr-only|visually-?hidden", re.I)
_CENTS = re.compile(r"cents?\b|decimals?\b|fraction|penny|pence|vertical-align: ?(?:super|top)", re.I)
_RAISE = str.maketrans("0123456789", RAISED)
_has_digit = re.compile(r"\d").search


def number_text(element: LexborNode, *, as_shown: bool = False) -> str:
    """`as_shown` keeps every word and digit, for a `regex` to choose among."""
    child = element.first_child
    if child is not None and child.next is None and child.tag == "-text":
        return " ".join((child.text_content or "").split())
    if not as_shown:
        for skips in (True, False):
            if _has_digit(text := join_numbers(_pieces(element, skips=skips, raises=True))):
                # A price whose cents have a box of their own, with the mark on either side.
                return re.sub(r"(?<=\d)(?: ([.,]) ?|([.,]) )(?=\d\d\b ?[^\w.,]*$)", r"\1\2", text)
    return join_numbers(_pieces(element, skips=False, raises=False))


def join_numbers(pieces: Iterable[str]) -> str:
    """Join texts on one line, keeping apart the digits of one from those of the next."""
    text = re.sub(r"\s+", " ", _EDGE.join(pieces))
    parts = re.split(rf"(?<=\d) ?{_EDGE}[ {_EDGE}]*(?=\d)", text)
    return APART.join(" ".join(part.replace(_EDGE, "").split()) for part in parts)


def _pieces(element: LexborNode, *, skips: bool, raises: bool) -> Iterator[str]:
    """The runs of text between tags."""
    run, follows_digit = "", False
    pending: list[LexborNode | str | None] = [element.first_child]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            yield run + node
            run = ""
        elif node is not None:
            pending.append(node.next)
            if (tag := node.tag) in _UNSEEN:
                continue
            text = node.text_content if tag == "-text" else _lone_text(node)
            if tag == "-text" or (tag in _INLINE and text and text.isspace()):
                run += text or ""
                if ending := (text or "").rstrip(" \t\r\n\xa0.,"):
                    follows_digit = ending[-1].isdecimal()
                continue
            attributes = node.attributes
            looks = f"{attributes.get('class') or ''} {attributes.get('style') or ''}"
            if skips and _is_set_aside(node, looks, text):
                pending.append(" ")
            elif raises and text and text.strip().isdecimal() and _is_raised(tag, looks, text, follows_digit):
                run, follows_digit = run + text.strip().translate(_RAISE), False
            else:
                gap = "" if tag in _INLINE else " "
                pending += (gap, node.first_child, gap)
    yield run


def _lone_text(node: LexborNode) -> str | None:
    child = node.first_child
    return child.text_content if child is not None and child.next is None and child.tag == "-text" else None


def _is_set_aside(node: LexborNode, looks: str, text: str | None) -> bool:
    if node.tag in ("del", "s", "strike") or _STRUCK.search(looks):
        return True
    # Hidden text without digits may be a sign or a decimal mark.
    return bool(("hidden" in node.attributes or _HIDDEN.search(looks)) and text and _is_note(text))


def _is_note(text: str) -> bool:
    return bool(_has_digit(text)) and (len(text.split()) > 2 or text.isdecimal())


def _is_raised(tag: str | None, looks: str, text: str, follows_digit: bool) -> bool:
    if tag == "sup":
        # After a currency, as in 19€<sup>99</sup>, two digits are read as they stand.
        return follows_digit or len(text.strip()) == 1
    return follows_digit and len(text.strip()) == 2 and bool(_CENTS.search(looks))
