"""CSS selectors for an element, each with a cost: the lower, the likelier it is to outlast the next redesign.

A site's text enters a selector only if it has no character that means anything in CSS, YAML or a template.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from metered_fetch.parsing.html import text_of
from metered_fetch.repair.names import is_stable, stable_prefix

Priced = tuple[float, str]

_ITEMPROP, _ID, _DATA, _LABEL, _TELLING_TAG = 1, 2, 2, 3, 3.5
_CLASS, _CLASS_PREFIX, _TAG, _NEIGHBOUR = 4, 5, 6, 9
_TELLING_TAGS = frozenset(("h1", "main", "article", "time", "address", "ins", "title"))
_NAMING_ATTRIBUTES = ("property", "name", "rel", "role", "aria-label")
_LEVELS_UP = 6
_is_tag = re.compile(r"[a-z][a-z0-9-]*").fullmatch
_is_attribute = re.compile(r"[a-z]+(?:-[a-z]+)*").fullmatch
_LABEL_TEXT = re.compile(r"[^\W\d_](?:[^\W\d_]|[ -](?=[^\W\d_])){1,30}")
NOT_STRUCK = ":not(s, del, s *, del *)"


def selectors_for(element: LexborNode, root: LexborNode, *, any_tag: bool = False) -> list[Priced]:
    """Cheapest first. They may match other elements too. `any_tag` allows a bare tag, for a regex to choose among."""
    tag = _tag_of(element)
    own = [*_marks(element), *_labelled(element)]
    found = [*own, *([(_TAG, tag)] if any_tag or root.tag != "html" else [])]
    ends = [*sorted(own)[:3], (_TAG - 1, tag)]
    node, steps = element, ""
    for level in range(_LEVELS_UP):
        parent = node.parent
        if node.mem_id == root.mem_id or parent is None or parent.tag in ("html", "-document"):
            break
        steps = f" > {_tag_of(node)}{steps}"
        if parent.mem_id != root.mem_id:
            for cost, mark in sorted([*_marks(parent), *_labelled(parent)])[:2]:
                found += [(max(cost, each) + 1 + level / 4, f"{mark} {end}") for each, end in ends]
                if level < 3:
                    found.append((_TAG + 1 + level + cost / 10, mark + steps))
        if level < 2 and (before := _element_before(node)) is not None:
            found += [(_NEIGHBOUR + level, f"{mark} + {steps[3:]}") for _, mark in sorted(_marks(before))[:1]]
        node = parent
    narrowed = [each for cost, css in sorted(found)[:4] for each in _narrowed(element, root, cost, css)]
    return sorted({*found, *narrowed})


def is_attribute_name(name: str) -> bool:
    return bool(_is_attribute(name)) and name not in ("class", "style")


def label_in(text: str) -> str | None:
    """The words of a short text that names a value, such as `Article no` of `Article no.:`."""
    match = _LABEL_TEXT.match(text)
    return match[0] if match and len(text) <= 32 and not re.search(r"\d", text) else None


def _marks(element: LexborNode) -> Iterator[Priced]:
    tag = _tag_of(element)
    if tag in _TELLING_TAGS:
        yield _TELLING_TAG, tag
    for name, stated in element.attributes.items():
        value = stated or ""
        if name == "class":
            for each in value.split()[:6]:
                if is_stable(each):
                    yield _CLASS, f".{each}"
                elif prefix := stable_prefix(each):
                    yield _CLASS_PREFIX, f'[class*="{prefix}"]'
        elif name == "id" and is_stable(value):
            yield _ID, f"#{value}"
        elif name == "itemprop" and is_stable(value):
            yield _ITEMPROP, f"[itemprop={value}]"
        elif name in _NAMING_ATTRIBUTES and all(map(is_stable, re.split("[:. ]", value))):
            yield _DATA + 0.5, f'{tag}[{name}="{value}"]'
        elif name.startswith("data-") and is_stable(name[5:]):
            if is_stable(value):
                yield _DATA, f"[{name}={value}]"
            yield (_CLASS + 0.5 if is_stable(value) else _DATA + 0.5), f"[{name}]"


def _labelled(element: LexborNode) -> Iterator[Priced]:
    before = _element_before(element)
    if before is None or before.tag == "h1" or not (label := label_in(text_of(before))):
        return
    contains = f':lexbor-contains("{label}")'
    holds = contains if label in before.text(deep=False) else f":has({contains})"
    yield _LABEL, f"{_tag_of(before)}{holds} + {_tag_of(element)}"


def _narrowed(element: LexborNode, root: LexborNode, cost: float, css: str) -> Iterator[Priced]:
    """Shut out the other elements that a selector matches, by a mark that only they have."""
    others = [each for each in root.css(css)[:60] if each.mem_id != element.mem_id]
    if not others:
        return
    if any(each.tag in ("s", "del") for other in others for each in filter(None, (other, other.parent))):
        yield cost + 2, css + NOT_STRUCK
    own = {mark for _, mark in _marks(element)}
    foreign = dict.fromkeys(mark for other in others for _, mark in _marks(other) if mark not in own)
    for mark in list(foreign)[:3]:
        yield cost + 2.5, f"{css}:not({mark})"


def _element_before(element: LexborNode) -> LexborNode | None:
    node = element.prev
    while node is not None and (node.tag or "-").startswith("-"):
        node = node.prev
    return node


def _tag_of(element: LexborNode) -> str:
    return element.tag if element.tag and _is_tag(element.tag) else "*"
