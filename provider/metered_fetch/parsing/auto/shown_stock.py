"""What a page's words say of its product's stock."""

from __future__ import annotations

import re
from itertools import islice

from metered_fetch.parsing.auto.claims import Clue
from metered_fetch.parsing.auto.layout import NEAR, Layout, names_of
from metered_fetch.parsing.availability import read_availability

_MOST_WORDINGS = 60
_FARTHEST_WORDS = 6.5
_STOCK_NAMES = re.compile(r"stock|availab|inventory|sold ?out|lager|verfuegbar|dispo|dostup")
# A size that is sold out, or a branch that has none, says nothing of the product.
_PART_NAMES = re.compile(
    r"\b(swatch\w*|sizes?|variants?|options?|pickup|stores?|branch|reviews?|comments?|description|tooltip)\b"
)
# "Available in three colours" is not about stock.
_KINDS = re.compile(
    r"(?:\w+ )?(?:available|disponibles?|disponibile|verfügbar|lieferbar) (?:in|en|with|as|for|from|at|on"
    r"|mit) (?!stock)|available \w+s\b",
    re.I,
)


def shown_stock(layout: Layout) -> Clue | None:
    """Return the nearest wording of stock."""
    near = [piece for piece in layout.around(NEAR) if len(piece.text) <= 80 and not piece.hidden]
    title = {node.mem_id for node in layout.title.traverse()}
    for piece in sorted(near, key=layout.remoteness)[:_MOST_WORDINGS]:
        if (remoteness := layout.remoteness(piece)) > _FARTHEST_WORDS:
            break
        text, following = piece.text, layout.beside(piece, 1)
        if text.endswith(":"):
            text = f"{text} {following.text}" if following and following.text.isdigit() else ""
        if (
            piece.element.mem_id in title
            or piece.struck
            or "?" in text
            or (answer := read_availability(text)) is None
        ):
            continue
        names = " ".join(map(names_of, islice(layout.own_lineage(piece.element), 3)))
        is_named = bool(_STOCK_NAMES.search(names))
        is_prose = len(re.split(r"[,.!(]| - ", text)[0].split()) > (5 if answer else 7) or _KINDS.match(text)
        is_plain = not is_prose and remoteness < 6
        is_part = _PART_NAMES.search(names) and not (is_named and answer)
        if (is_named or is_plain) and not is_part and not layout.is_in_card(piece.element):
            return Clue(answer, f"the words {text!r}")
    return None
