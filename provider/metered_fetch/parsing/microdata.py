"""A page's microdata, in the shape of JSON-LD."""

from __future__ import annotations

from typing import Any

from selectolax.lexbor import LexborNode

from metered_fetch.parsing import html
from metered_fetch.parsing.convert import SchemaText

_VALUE_ATTRIBUTES = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    **dict.fromkeys(("data", "meter", "input"), "value"),
    "object": "data",
    "time": "datetime",
}


class ElementText(str):
    """A value as the page shows it to people, with the element that it stands in."""

    element: LexborNode


def items_in(root: LexborNode) -> list[dict[str, Any]]:
    """Return the items that are no other item's property."""
    nodes = list(
        {node.mem_id: node for node in root.css(":is([itemscope], [itemtype], [itemprop])")}.values()
    )
    items: dict[int, dict[str, Any]] = {}
    referrers: dict[str, dict[str, Any]] = {}
    for node in nodes:
        attributes = node.attributes
        if "itemscope" in attributes or "itemtype" in attributes:
            item = items[node.mem_id] = {"@type": (attributes.get("itemtype") or "").split()}
            if identifier := attributes.get("itemid"):
                item["@id"] = identifier
            referrers |= dict.fromkeys((attributes.get("itemref") or "").split(), item)
    outermost = []
    for node in nodes:
        names = (node.attrs.get("itemprop") or "").split()
        own, owner = items.get(node.mem_id), _owner(node, items, referrers)
        if own and owner and not names and _is_listed_in(own, owner):
            names = ["isRelatedTo"]
        if owner and names:
            for name in names:
                owner.setdefault(name.lstrip("@"), []).append(own or _value(node, name))
        elif own:
            outermost.append(own)
    return outermost


def _owner(node: Any, items: dict[int, dict[str, Any]], referrers: dict[str, dict[str, Any]]) -> Any:
    own = items.get(node.mem_id)
    while node is not None and node.is_element_node:
        for item in (referrers.get(node.id) if referrers else None, items.get(node.mem_id)):
            if item is not None and item is not own:
                return item
        node = node.parent
    return None


def _is_listed_in(item: dict[str, Any], around: dict[str, Any]) -> bool:
    """Suggestions inside a product's element, or a list's, often have no property that says what they are."""
    own, outer = ("".join(each["@type"]).rpartition("/")[2].lower() for each in (item, around))
    return outer in (own, "itemlist")


def _value(node: LexborNode, name: str) -> str:
    attributes, tag = node.attributes, node.tag or ""
    if content := attributes.get("content"):
        return SchemaText(content.strip())
    # Sites mark a link as the name, brand or author, and mean its label.
    is_label = tag == "a" and name.lower() in ("name", "brand", "author", "headline", "category", "genre")
    stated = None if is_label else attributes.get(_VALUE_ATTRIBUTES.get(tag, ""))
    value = ElementText(stated.strip() if stated else html.text_of(node))
    if stated and tag != "img":
        return str(value)
    value.element = node
    return value
