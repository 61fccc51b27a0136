"""The codes and the brand that a page labels in its text, and the id that its forms and address share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

from metered_fetch.parsing.auto import wordings
from metered_fetch.parsing.auto.claims import Clue, gtin, words
from metered_fetch.parsing.auto.layout import NEAR, Layout, Piece, names_of, words_of
from metered_fetch.parsing.auto.sheet import Sheet

_GAP = " :.#\uff1a\u2116\u200e\u200f-"
_CODE = re.compile(
    r"(?=.{0,30}\d)[^\W_][\w./+-]{1,39}(?: [A-Z\d][A-Z\d./-]*){0,3}(?=$|[\s,;|)])|[A-Z][A-Z_-]{3,39}$"
)
_ID_NAMES = re.compile(
    r"(data )?((master |main )?(products?|item|article|goods|prod|offer|listing) ?(id|code|number)"
    r"|id product|pid|asin|productid|product)"
)
_ID_HOLDERS = (
    "input[type=hidden], [data-product-id], [data-productid], [data-pid], [data-item-id], "
    "[data-itemid], [data-id-product], [data-product-code]"
)


def without_label(code: str) -> str:
    """`A-1` from `SKU: A-1`. The label in `SKU-1` or `REF123` is part of the code."""
    label = wordings.CODE_LABEL.match(code.lower())
    return (
        code[label.end() :].lstrip(_GAP)
        if label and re.match(r"\.? ?[:#\uff1a]|\.? ", code[label.end() :])
        else code
    )


def labelled_sku(sheet: Sheet) -> Clue | None:
    """Of several codes, such as the maker's and the shop's, the one in the page's address is the shop's."""
    if (layout := sheet.layout) is None:
        return None
    layout.read_on()
    clues = list(_labelled(layout, layout.pieces, wordings.CODE_LABEL, _code))
    return next((clue for clue in clues if clue.value in address_parts(sheet)), clues[0] if clues else None)


def labelled_gtin(layout: Layout, *, anywhere: bool) -> Clue | None:
    if anywhere:
        layout.read_on()
    return next(
        _labelled(layout, layout.pieces if anywhere else layout.around(NEAR), wordings.GTIN_LABEL, gtin), None
    )


def labelled_brand(layout: Layout) -> Clue | None:
    return next(_labelled(layout, layout.around(NEAR), wordings.BRAND_LABEL, _name, needs_mark=True), None)


def named_sku(sheet: Sheet) -> Clue | None:
    """A code in an element or attribute that is named as the SKU."""
    if (layout := sheet.layout) is None:
        return None
    named = {node.mem_id for node in sheet.body.css("[class*=sku i], [id*=sku i], [itemprop=sku]")}
    for piece in layout.nearest(
        [piece for piece in layout.around(NEAR) if piece.element.mem_id in named], 10
    ):
        if re.search(r"\bsku\b", names_of(piece.element)) and (code := _named_code(piece.text)):
            return Clue(code, "the page's text, in an element named sku")
    for name in ("data-product-sku", "data-sku"):
        if code := _only_own(sheet, f"[{name}]", name):
            return Clue(code, f"the attribute {name}")
    code = _only_own(sheet, "input[name=sku i], [itemprop=sku][content]", "value", "content")
    return Clue(code, "the page's markup, in an element named sku") if code else None


def product_id(sheet: Sheet) -> Clue | None:
    """The shop's id for the product, where the page's address and its forms agree on one."""
    in_address = address_parts(sheet)
    for node in sheet.root.css(_ID_HOLDERS)[:300]:
        attributes = node.attributes
        stated = (
            {attributes.get("name") or node.id or "": attributes.get("value")} if node.tag == "input" else {}
        )
        for name, value in (attributes | stated).items():
            if value in in_address and re.search(r"\d", value) and _ID_NAMES.fullmatch(words_of(name)):
                return Clue(value, f"the page's address and its {name}")
    for piece in sheet.layout.pieces if sheet.layout else ():
        if piece.text in in_address and re.fullmatch(r"[A-Z]*\d[A-Z\d]{5,}", piece.text):
            return Clue(piece.text, "the page's address and its text")
    return None


def address_parts(sheet: Sheet) -> set[str]:
    tails = " ".join(unquote(url.split("/", 3)[-1]) for url in sheet.urls)
    return {*re.findall(r"[A-Za-z\d]{3,}", tails), *re.findall(r"\d{4,}", tails)}


def _only_own(sheet: Sheet, selector: str, *names: str) -> str | None:
    nodes = [
        node for node in sheet.root.css(selector)[:30] if sheet.layout and not sheet.layout.is_elsewhere(node)
    ]
    codes = {words(node.attrs.get(name)) for node in nodes for name in names} - {None}
    return codes.pop() if len(codes) == 1 else None


def _code(text: str) -> str | None:
    return match[0].rstrip(".") if (match := _CODE.match(text)) else None


def _named_code(text: str) -> str | None:
    code = words(without_label(text)) or ""
    return _code(code) or (code if re.fullmatch(r"\w+(-\w+)+", code) else None)


def _name(text: str) -> str | None:
    return words(text) if len(text) <= 40 and not text.endswith(":") else None


def _labelled(
    layout: Layout,
    pieces: list[Piece],
    label: re.Pattern[str],
    read: Callable[[str], str | None],
    *,
    needs_mark: bool = False,
) -> Iterator[Clue]:
    pieces = [
        piece for piece in pieces if len(piece.text) <= 60 and label.match(piece.text.lstrip("([").lower())
    ]
    for piece in sorted(layout.nearest(pieces, 12), key=lambda piece: piece.hidden):
        text = piece.text.lstrip("([")
        end = match.end() if (match := label.match(text.lower())) else 0
        rest = text[end:]
        is_cell = not rest and any(
            node.tag in ("th", "td", "dt") for node in (piece.element, piece.element.parent) if node
        )
        if re.match(r"[^\W\d]|-\w", rest) or (
            needs_mark and not is_cell and not re.match(r" ?[:\uff1a]", rest)
        ):
            continue
        if value := read(rest.strip(_GAP) or _following(layout, piece)):
            yield Clue(value, f"the page's text, after {text[:end]!r}")


def _following(layout: Layout, piece: Piece) -> str:
    after = (other.text.strip(_GAP) for step in (1, 2) if (other := layout.beside(piece, step)))
    return next(filter(None, after), "")
