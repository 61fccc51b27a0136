"""What a page's words say of its product's stock."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from metered_fetch.parsing.auto.claims import Clue
from metered_fetch.parsing.auto.layout import NEAR, Layout, Piece, names_of
from metered_fetch.parsing.availability import read_availability

_MOST_WORDINGS = 60
_FARTHEST_WORDS = 6.5
_STOCK_NAMES = re.compile(r"stock|availab|inventory|sold ?out|lager|verfuegbar|dispo|dostup")
# A size that is sold out, or a branch that has none, says nothing of the product.
_PART_NAMES = re.compile(
    r"\b(swatch\w*|sizes?|variants?|options?|pickup|stores?|branch|reviews?|comments?|description|tooltip)\b"
)
_PARTS = re.compile(
    r"store|pick.?up|collect|deliver|shipping|size|image|video|filiale|abhol|magasin|retrait|tienda|loja|negozio",
    re.I,
)
# "Available in three colours" is not about stock.
_KINDS = re.compile(
    r"(?:\w+ )?(?:available|disponibles?|disponibile|verfügbar|lieferbar) (?:in|en|with|as|for|from|at|on"
    r"|mit) (?!stock)|available \w+s\b",
    re.I,
)


def shown_stock(layout: Layout) -> Clue | None:
    """Return the nearest wording of stock, unless its opposite stands beside it for a style sheet to choose from."""
    wordings = _wordings(layout)
    if (first := next(wordings, None)) is None:
        return None
    piece, clue = first
    beside = takewhile(lambda other: layout.remoteness(other[0]) < layout.remoteness(piece) + 0.8, wordings)
    is_contradicted = any(
        abs(other.index - piece.index) <= 2 and said.value != clue.value for other, said in beside
    )
    return None if is_contradicted else clue


def _wordings(layout: Layout) -> Iterator[tuple[Piece, Clue]]:
    near = [
        piece for piece in layout.around(NEAR) if len(piece.text) <= 80 and not (piece.hidden or piece.struck)
    ]
    for piece in sorted(near, key=layout.remoteness)[:_MOST_WORDINGS]:
        if (remoteness := layout.remoteness(piece)) > _FARTHEST_WORDS:
            break
        text, following = piece.text, layout.beside(piece, 1)
        if text.endswith(":"):
            text = f"{text} {following.text}" if following and following.text.isdigit() else ""
        if len(text) < 2 or not piece.ring or "?" in text or (answer := read_availability(text)) is None:
            continue
        names = " ".join(map(names_of, islice(layout.own_lineage(piece.element), 3)))
        is_named = bool(_STOCK_NAMES.search(names))
        is_prose = len(re.split(r"[,.!(]| - ", text)[0].split()) > (5 if answer else 7) or _KINDS.match(text)
        is_plain = not is_prose and remoteness < 6
        is_part = (_PART_NAMES.search(names) and not (is_named and answer)) or (
            not answer and _PARTS.search(text)
        )
        if (is_named or is_plain) and not is_part and not layout.is_in_card(piece.element):
            yield piece, Clue(answer, f"the words {text!r}")
