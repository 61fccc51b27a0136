"""The buttons that buy a page's product."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.auto import wordings
from metered_fetch.parsing.auto.layout import Layout, Piece, lineage, names_of
from metered_fetch.parsing.availability import read_availability

_OTHER_NAMES = re.compile(r"wish|favou?rit|compar|notify|\b(qty|quantity|plus|minus|close)\b")
_CART_ACTION = re.compile(r"(cart|basket|bag)\W?add|add\W?to\W?(cart|basket|bag)", re.I)
_MOST = 8


@dataclass(frozen=True, slots=True)
class Button:
    piece: Piece
    label: str
    is_enabled: bool


def buy_buttons(layout: Layout, *, anywhere: bool) -> list[Button]:
    """Return those outside other products' cards, the nearest to the title first."""
    if (buttons := _buttons(layout)) or not anywhere:
        return buttons
    layout.read_on()
    return _buttons(layout)


def _buttons(layout: Layout) -> list[Button]:
    labelled = [
        piece
        for piece in layout.pieces
        if piece.in_control and len(piece.text) <= 40 and _says_buy(piece.text)
    ]
    named = [piece for piece in layout.controls if not piece.hidden and _buys(piece.element)]
    buttons: dict[int, Button] = {}
    for piece in layout.nearest([piece for piece in (*labelled, *named) if not piece.hidden], 2 * _MOST):
        control = next(
            (node for node in islice(lineage(piece.element), 4) if node.tag in ("button", "input", "a")),
            piece.element,
        )
        label = " ".join((control.text() or control.attrs.get("value") or "").split())[:40]
        is_enabled = not _is_disabled(control) and read_availability(label) is not False
        buttons.setdefault(control.mem_id, Button(piece, label, is_enabled))
    return list(buttons.values())[:_MOST]


@lru_cache(maxsize=8192)
def _says_buy(label: str) -> bool:
    """A site's links and buttons have much the same labels on every page."""
    return bool(wordings.BUY.search(label.lower()))


def _buys(control: LexborNode) -> bool:
    attributes = control.attributes
    kind = (attributes.get("type") or "").lower()
    if control.tag == "input" and kind not in ("submit", "button", "image"):
        return False
    if _OTHER_NAMES.search(names := names_of(control)):
        return False
    labels = (attributes.get(key) for key in ("value", "aria-label", "title", "alt"))
    if wordings.BUY_NAMES.search(names) or any(_says_buy(label[:60]) for label in labels if label):
        return True
    form = (
        next((node for node in islice(lineage(control), 8) if node.tag == "form"), None)
        if kind == "submit"
        else None
    )
    return bool(form and _CART_ACTION.search(form.attrs.get("action") or ""))


def _is_disabled(control: LexborNode) -> bool:
    attributes = control.attributes
    # Tailwind's `disabled:opacity-50` is on every button.
    classes = (attributes.get("class") or "").split()
    return (
        "disabled" in attributes
        or attributes.get("aria-disabled") == "true"
        or any(re.fullmatch(r"([\w-]+[-_])?disabled", name) for name in classes)
    )
