"""The schema.org things that a page describes, by type and property, and which of them the page is about."""

from __future__ import annotations

import html
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from metered_fetch.parsing.convert import SchemaText
from metered_fetch.parsing.schema_types import kinds_of

Thing = dict[str, Any]

# Only with a semicolon, or `&copy=1` in a URL would change.
_ENTITY = re.compile(r"&#?\w{1,32};")
# Properties, in lower case, that lead to other things than the page's own.
_RELATED = re.compile(
    r".*(related|similar|recommend|accessor|upsell|crosssell|alsobought|alsoviewed).*|isconsumablefor"
    r"|itemlistelement|hasoffercatalog|predecessorof|successorof|mentions|citation|isbasedon|addon|blogposts?"
).fullmatch
# Properties whose value is as much the page's subject as the thing that has them.
_SUBJECTS = frozenset(("@graph", "mainentity", "itemreviewed", "itemoffered", "hasvariant", "isvariantof"))
# Properties whose value is a thing, so that a text there may be its @id.
_HOLD_THINGS = frozenset((
    "author", "brand", "contributor", "creator", "editor", "hiringorganization", "image", "location", "logo",
    "manufacturer", "offers", "organizer", "performer", "primaryimageofpage", "provider", "publisher", "seller",
    "thumbnail", "video",
))  # fmt: skip
_WORD = re.compile(r"\w+")
_FAMILIES = ("product", "article", "event", "organization", "webpage")
_is_address = re.compile(r"(?:https?:|/|#|_:|urn:)\S*").fullmatch


class Subject(NamedTuple):
    """What a page says of itself outside its structured data."""

    urls: Sequence[str] = ()
    headings: Sequence[str] = ()


@dataclass(slots=True)
class _Node:
    thing: Thing
    types: frozenset[str]
    layer: int
    owner: _Node | None
    """The outermost thing that it is a part of. None if it stands by itself."""
    group: Thing | None = None
    """The product that it is a variant of."""
    is_related: bool = False


class Graph:
    """`layers` are the page's JSON-LD and its microdata. A path's values come from the first that has any."""

    def __init__(
        self, *layers: Any, subject: Callable[[], Subject] = Subject, around: Graph | None = None
    ) -> None:
        self._data, self._subject, self._layers = layers[0], subject, range(len(layers))
        self._nodes: list[_Node] = []
        self._by_id: dict[str, Thing] = {}
        self._around = around
        self._rivals: dict[tuple[str, bool], set[int]] = {}
        self._related_ids: set[str] = set()
        for layer, data in enumerate(layers):
            self._add(data, layer)

    def main(self, type_name: str) -> list[Thing]:
        """Return the descriptions of the page's own thing of a type: several, where blocks repeat it or it has variants."""
        return [self._resolved(node.thing) for node in self._own(type_name, several=False)]

    def find(self, path: str, *, several: bool = False) -> list[Any]:
        """Follow a path that starts with a type or, in lower case, with a property of the data itself.

        For `several` values, a page that is about no one thing of the type gives those of all.
        """
        first, _, rest = path.partition(".")
        if not first[0].isupper():
            return self.follow(self._data, path)
        name, index = _step(first)
        wants_each = index is not None or (several and not rest)
        nodes = self._of_type(name) if wants_each else self._own(name, several=several)
        for layer in self._layers:
            things = [self._resolved(node.thing) for node in nodes if node.layer == layer]
            if found := [value for value in self.follow(_picked(things, index), rest) if value != ""]:
                return found
        return []

    def follow(self, start: Any, path: str) -> list[Any]:
        """Return the values of some properties below a thing, with references resolved."""
        found = _flat(start)
        steps = path.split(".") if path else []
        for position, step in enumerate(steps, 1):
            name, index = _step(step)
            is_thing = position < len(steps) or name.lower() in _HOLD_THINGS
            values = (value for thing in found for value in _flat(_property(thing, name, position > 1)))
            resolved = (self._resolved(value, is_thing=is_thing) for value in values)
            found = _picked([value for value in resolved if value is not None], index)
        return found

    def _add(self, data: Any, layer: int) -> None:
        """Add every thing, the outermost first."""
        pending = deque(_node(thing, layer, None) for thing in _flat(data) if isinstance(thing, dict))
        seen = set()
        while pending:
            node = pending.popleft()
            if id(node.thing) in seen:
                continue
            seen.add(id(node.thing))
            self._nodes.append(node)
            if identifier := _identifier(node.thing):
                self._by_id[identifier] = node.thing | self._by_id.get(identifier, {})
            for key, value in node.thing.items():
                if not isinstance(value, dict | list) or (name := _bare(key)) == "@context":
                    continue
                parts = [
                    _node(each, layer, node.owner or node) for each in _flat(value) if isinstance(each, dict)
                ]
                is_related = node.is_related or ("breadcrumblist" not in node.types and bool(_RELATED(name)))
                for part in parts:
                    is_second = (
                        name not in _SUBJECTS
                        and _family_of(part.types) == _family_of(node.types) == "product"
                    )
                    part.is_related = is_related or is_second
                    if name in _SUBJECTS or not (node.types or node.owner):
                        part.owner = node.owner
                    if name == "hasvariant":
                        part.group = node.thing
                    elif name == "isvariantof":
                        node.group = part.thing
                    if is_related and (identifier := _identifier(part.thing)):
                        self._related_ids.add(identifier)
                if name == "@graph":
                    pending.extendleft(reversed(parts))
                else:
                    pending.extend(parts)

    def _of_type(self, name: str) -> list[_Node]:
        kinds = kinds_of(name)
        nodes = [node for node in self._nodes if not kinds.isdisjoint(node.types)]
        # A typed reference to a thing that is described elsewhere is not a second thing.
        nodes = [node for node in nodes if node.thing.keys() != {"@id", "@type"}] or nodes
        groups = {id(node.group) for node in nodes if node.group}
        return [node for node in nodes if id(node.thing) not in groups or name.lower() in node.types]

    def _own(self, name: str, *, several: bool) -> list[_Node]:
        kinds = kinds_of(name)
        nodes = [node for node in self._nodes if not kinds.isdisjoint(node.types)]
        own = [node for node in nodes if not node.is_related or "listitem" in node.types]
        if not own:
            if several and not any(
                _family_of(node.types) == "product" and not node.is_related for node in self._nodes
            ):
                return nodes
            return [node for node in nodes if self._likeness(node)]
        if not several or name.lower() == "product":
            outermost = [node for node in own if node.owner is None]
            # A block with no name, such as a logo's, is too little to rule out the publisher that an article names.
            own = outermost if any(map(self._names, outermost)) else own
        own = [node for node in own if self._is_main(node.owner or node, several)]
        if len(own) > 1:
            own = [node for node in own if node.thing.keys() != {"@id", "@type"}] or own
            own.sort(
                key=lambda node: (name.lower() not in node.types, -self._likeness(node) if node.group else 0)
            )
        return own

    def _is_main(self, node: _Node, several: bool) -> bool:
        """Whether the page is about this thing, rather than another of its kind that stands beside it."""
        key = _family_of(node.types), several
        if key not in self._rivals:
            rivals = [
                each
                for each in self._nodes
                if not (each.owner or each.is_related) and _family_of(each.types) == key[0]
            ]
            self._rivals[key] = {id(each) for each in self._also_rans(rivals, several)}
        return id(node) not in self._rivals[key]

    def _also_rans(self, rivals: list[_Node], several: bool) -> list[_Node]:
        if len(rivals) < 2 or all(self._are_one(rivals[0], each) for each in rivals[1:]):
            return []
        likeness = {id(each): self._likeness(each) for each in rivals}
        best = max(
            rivals,
            key=lambda each: (
                likeness[id(each)], _identifier(each.thing) not in self._related_ids, bool(self._names(each))
            ),
        )  # fmt: skip
        is_shown = likeness[id(best)] or any(_identifier(each.thing) in self._related_ids for each in rivals)
        if several and (not is_shown or _family_of(best.types) not in ("product", "article")):
            return []
        if not likeness[id(best)] and _family_of(best.types) == "product":
            peers = [
                each
                for each in rivals
                if each.layer == best.layer and self._names(each) and _identifier(each.thing) not in self._related_ids
            ]  # fmt: skip
            if not all(self._are_one(best, each) for each in peers):
                if (nearest := self._nearest(peers)) is None:
                    return rivals
                best = nearest
        return [each for each in rivals if not self._are_one(best, each)]

    def _nearest(self, products: list[_Node]) -> _Node | None:
        """Return the product whose name shares most of its words with a heading, unless another is as near."""
        headings = [set(_WORD.findall(text.casefold())) for text in self._subject().headings]

        def nearness(node: _Node) -> float:
            names = _texts(_property(self._resolved(node.thing), "name"))
            own = set(_WORD.findall(html.unescape(min(names, default="")).casefold()))
            return max((len(own & words) / len(own | words) for words in headings if words), default=0)

        scores = [nearness(each) for each in products]
        if (most := max(scores)) < 0.5:
            return None
        best, *tied = (each for each, score in zip(products, scores, strict=True) if score == most)
        return best if all(self._are_one(best, each) for each in tied) else None

    def _are_one(self, main: _Node, other: _Node) -> bool:
        if (main.group or main.thing) is (other.group or other.thing):
            return True
        for name in ("@id", "sku", "productID"):
            own, theirs = (_texts(_property(each.thing, name)) for each in (main, other))
            if own & theirs:
                return True
        names, other_names = self._names(main), self._names(other)
        if names and names & other_names:
            return main.layer != other.layer or not all(
                _property(each.thing, "sku") for each in (main, other)
            )
        # Review widgets add a block with a rating alone.
        if not other_names and not self._addresses(other) and not _property(other.thing, "offers"):
            return True
        return main.layer != other.layer and bool(self._likeness(other)) and bool(self._likeness(main))

    def _likeness(self, node: _Node) -> int:
        """How many signs there are that the page is about this thing."""
        urls, headings = self._subject()
        addresses = self._addresses(node)
        by_address = [_place(url) in addresses for url in urls]
        return sum(by_address) + 2 * (not self._names(node).isdisjoint(map(_folded, headings)))

    def _names(self, node: _Node) -> set[str]:
        thing = self._resolved(node.thing)
        return {_folded(name) for key in ("name", "headline") for name in _texts(_property(thing, key))}

    def _addresses(self, node: _Node) -> set[str]:
        values = [
            value
            for path in ("url", "offers.url", "mainEntityOfPage")
            for value in self.follow(node.thing, path)
        ]
        texts = _texts([_identifier(node.thing), *(plain_value(value, as_url=True) for value in values)])
        return {_place(text) for text in texts if text.startswith(("http", "/"))}

    def _resolved(self, value: Any, *, is_thing: bool = False) -> Any:
        if isinstance(value, dict):
            if "@value" in value:
                return value["@value"]
            described = self._described(identifier) if (identifier := _identifier(value)) else None
            return described | value if described else value
        if is_thing and isinstance(value, str):
            return self._described(value) or (None if _is_reference(value) else value)
        return value

    def _described(self, identifier: str) -> Thing | None:
        by_id = (self._around or self)._by_id
        if len(thing := by_id.get(identifier, {})) > 1:
            return thing
        # One of the two may be relative to the page.
        base, mark, fragment = identifier.partition("#")
        if not mark:
            return None
        alike = (
            [by_id.get(f"#{fragment}", {})]
            if base
            else [by_id[key] for key in by_id if key.endswith(identifier)]
        )
        alike = [thing for thing in alike if len(thing) > 1]
        return alike[0] if len(alike) == 1 else None


def plain_value(value: Any, *, as_url: bool) -> Any:
    """Sites give a brand or an image either as text or as an object that holds the text."""
    if isinstance(value, dict):
        if len(value) == 1 and _is_reference(_identifier(value) or ""):
            return None
        keys = ["url", "contentUrl", "@id"] if as_url else ["name", "value"]
        keys += ["url", "contentUrl"] if "imageobject" in _types_of(value) else []
        value = next((each for key in keys for each in _flat(_property(value, key))), value)
    if type(value) is str:
        return SchemaText(_ENTITY.sub(lambda entity: html.unescape(entity[0]), value).strip())
    return value


def _node(thing: Thing, layer: int, owner: _Node | None) -> _Node:
    return _Node(thing, _types_of(thing), layer, owner)


@lru_cache(maxsize=4096)
def _family_of(types: frozenset[str]) -> str:
    return next((name for name in _FAMILIES if not kinds_of(name).isdisjoint(types)), min(types, default=""))


@lru_cache(maxsize=4096)
def _bare(name: str) -> str:
    """A type's or property's name in lower case, without `schema:` or the vocabulary's URL."""
    return re.split("[/#:]", name.strip().rstrip("/"))[-1].lower()


def _property(thing: Any, name: str, may_be_text: bool = False) -> Any:
    if isinstance(thing, dict):
        if name in thing:
            return thing[name]
        wanted = _bare(name)
        return next((value for key, value in thing.items() if _bare(key) == wanted), None)
    # A text in place of a thing is its name or its address.
    if may_be_text and isinstance(thing, str) and name.lower() == ("url" if _is_address(thing) else "name"):
        return thing
    return None


def _types_of(thing: Thing) -> frozenset[str]:
    stated = _property(thing, "@type") or thing.get("type")
    return frozenset(_bare(part) for name in _texts(stated) for part in name.split(","))


def _identifier(thing: Thing) -> str | None:
    return identifier if isinstance(identifier := thing.get("@id"), str) and identifier else None


def _is_reference(text: str) -> bool:
    """Whether a text can only be the @id of a thing, and not its name or a file's address."""
    address, mark, _ = text.partition("#")
    is_fragment = bool(mark) and not re.search(r"\.(jpe?g|png|gif|webp|avif|svg|mp4)\b", address, re.I)
    return bool(_is_address(text)) and (is_fragment or text.startswith("_:"))


def _texts(value: Any) -> set[str]:
    return {str(each) for each in _flat(value) if isinstance(each, str | int) and each != ""}


def _folded(name: str) -> str:
    return " ".join(re.findall(r"\w+", _ENTITY.sub(lambda entity: html.unescape(entity[0]), name).casefold()))


def _place(url: str) -> str:
    return unquote(re.sub(r"^(?:https?:)?//[^/]*|#.*", "", url)).rstrip("/")


def _step(step: str) -> tuple[str, int | None]:
    name, _, index = step.rstrip("]").partition("[")
    return name, int(index) if index else None


def _picked(values: list[Any], index: int | None) -> list[Any]:
    if index is None:
        return values
    return values[index:][:1] if index >= -len(values) else []


def _flat(value: Any) -> list[Any]:
    flat, pending = [], [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            value = value.get("@list", value.get("@set", value))
        if isinstance(value, list):
            pending += reversed(value)
        elif value is not None:
            flat.append(value)
    return flat
