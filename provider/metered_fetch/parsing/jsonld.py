"""JSON-LD: the things that a page describes, by type and property."""

from __future__ import annotations

import html
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from metered_fetch.parsing.convert import SchemaText
from metered_fetch.parsing.exact_json import parse_json
from metered_fetch.parsing.refusals import Unreadable

_WRAPPERS = re.compile(r"^(?:\s|//|/\*|\*/|<!--|<!\[CDATA\[)+")
# Only with a semicolon, or `&copy=1` in a URL would change.
_ENTITY = re.compile(r"&#?\w+;")


def parse_blocks(blocks: Iterable[str]) -> list[Any]:
    """Parse the contents of script elements, leaving out those that are broken."""
    parsed = []
    for block in blocks:
        with suppress(Unreadable):
            parsed.append(parse_json(_WRAPPERS.sub("", block, count=1), allow_tail=True))
    return parsed


class Graph:
    """Every object in some JSON-LD, the outermost first, so a page's product precedes its related ones."""

    def __init__(self, data: Any, around: Graph | None = None) -> None:
        self._data = data
        self._objects = list(_objects_in(data))
        self._by_id: dict[str, dict[str, Any]] = around._by_id if around else {}
        for thing in () if around else self._objects:
            if isinstance(identifier := thing.get("@id"), str):
                self._by_id[identifier] = thing | self._by_id.get(identifier, {})

    def find(self, path: str) -> list[Any]:
        """Follow a path that starts with a type or, in lower case, with a property of the data itself."""
        found = _flat(self._data)
        for position, step in enumerate(path.split(".")):
            name, _, index = step.rstrip("]").partition("[")
            if position == 0 and name[0].isupper():
                found = self._of_type(name)
            else:
                found = [v for thing in found if isinstance(thing, dict) for v in _flat(thing.get(name))]
            found = [self._resolved(value) for value in found]
            if index:
                found = found[int(index) :][:1] if int(index) >= -len(found) else []
        return found

    def _of_type(self, name: str) -> list[Any]:
        things = [thing for thing in self._objects if name in _types_of(thing)]
        # A typed reference to an object that is described elsewhere is not a second object.
        return [thing for thing in things if thing.keys() != {"@id", "@type"}] or things

    def _resolved(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "@value" in value:
            return value["@value"]
        identifier = value.get("@id")
        return self._by_id.get(identifier, {}) | value if isinstance(identifier, str) else value


def plain_value(value: Any, *, as_url: bool) -> Any:
    """Sites give a brand or an image either as text or as an object that holds the text."""
    if isinstance(value, dict):
        keys = ("url", "contentUrl", "@id") if as_url else ("name", "value")
        value = next((value[key] for key in keys if key in value), value)
    if isinstance(value, str):
        return SchemaText(_ENTITY.sub(lambda entity: html.unescape(entity[0]), value).strip())
    return value


def _types_of(thing: dict[str, Any]) -> list[str]:
    return [re.split("[/#:]", name)[-1] for name in _flat(thing.get("@type")) if isinstance(name, str)]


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


def _objects_in(data: Any) -> Iterator[dict[str, Any]]:
    pending = deque(_flat(data))
    while pending:
        if isinstance(thing := pending.popleft(), dict):
            yield thing
            # The members of a graph are as near the top as the block that holds it.
            pending.extendleft(reversed(_flat(thing.get("@graph"))))
            pending.extend(
                _flat([value for key, value in thing.items() if key not in ("@graph", "@context")])
            )
