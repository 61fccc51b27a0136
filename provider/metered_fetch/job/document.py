"""YAML to plain data, with the position of every key and value.

A scalar stays the text that was typed, and the model converts it where it wants a number or a
boolean. So `region: no` and `007` survive, and only the syntax comes from libyaml, which reads
a job some forty times faster than a parser written in Python.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from metered_fetch.errors import JobError
from metered_fetch.job.source import KeyPath, Mistake, Source, Spot, job_error
from metered_fetch.job.yaml_hints import QUOTE_IT, explain

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_ALIASED_VALUES = 100_000

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("~", "null", "Null", "NULL")
_TEXT_MAPS = (("fetch", "params"), ("fetch", "headers"))
_INVISIBLE = " \xa0\u200b\ufeff"
_CURLY = "\u2018\u2019\u201c\u201d\u201e"


@dataclass(slots=True)
class Node:
    """A value and where it stands. Empty keys have the value None, and so has `null`, with `text` set."""

    value: dict[str, Node] | list[Node] | str | None
    spot: Spot
    key_spot: Spot | None = None
    text: str = ""
    """An unquoted scalar as it was typed."""
    size: int = 1
    depth: int = 0

    def data(self, path: KeyPath = ()) -> Any:
        if isinstance(self.value, dict):
            return {key: node.data((*path, key)) for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.data((*path, index)) for index, node in enumerate(self.value)]
        if self.value is None:
            return self.text if path[-3:-1] in _TEXT_MAPS else None
        if self.text and path[:1] == ("alerts",) and "args" in path:
            return _typed(self.text, float)
        if (
            self.text
            and path[:2] == ("discover", "steps")
            and not {"json", "for_each"}.isdisjoint(_step_key(path))
        ):
            return _typed(self.text, Decimal)
        return self.value


@dataclass
class Document:
    root: Node
    mistakes: list[Mistake] = field(default_factory=list)
    """Those that did not stop the reading."""


def read_document(path: Path) -> Document:
    """Read a file of settings. Raises JobError if it is not YAML."""
    source = Source(path, _read_text(path))
    try:
        return _Composer(source).document()
    except yaml.YAMLError as error:
        raise job_error([explain(error, source)]) from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise JobError(f"{path}: cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise JobError(f"{path}: is over {MAX_BYTES // 2**20} MiB; move a long list of URLs to discover.file")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        raise JobError(
            f"{path}:{len(lines)}:{len(lines[-1]) + 1}: this is not UTF-8 text; save the file as UTF-8"
        ) from None
    return without_blank_tabs(text)


def without_blank_tabs(text: str) -> str:
    """YAML allows tabs on a line that is blank or only a comment, and libyaml does not."""
    return re.sub(r"(?m)^ *\t[ \t]*(?=#|\r?$)", lambda blank: blank[0].replace("\t", " "), text)


def _step_key(path: KeyPath) -> KeyPath:
    return path[3:4] if isinstance(path[2:3] and path[2], int) else path[2:3]


def _typed(text: str, fraction: Callable[[str], object]) -> object:
    """Apply YAML 1.2's core schema, for values that have no model: a notifier's arguments, a step's JSON."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?(0|[1-9]\d{0,17})", text):
        return int(text)
    return fraction(text) if re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", text) else text


class _Composer:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._events: Iterator[Any] = yaml.parse(source.text, LOADER)
        self._anchors: dict[str, Node] = {}
        self._aliased = 0
        self._mistakes: list[Mistake] = []

    def document(self) -> Document:
        roots = [
            self._node(next(self._events), ())
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        roots = [root for root in roots if root.value is not None] or [Node({}, Spot(self._source, 0, 0))]
        if len(roots) > 1:
            raise self._stop("a file holds one job; move what follows `---` to its own file", roots[1].spot)
        if not isinstance(roots[0].value, dict):
            raise self._stop("expected lines like `id: my_job`, with a space after the colon", roots[0].spot)
        return Document(roots[0], self._mistakes)

    def _stop(self, message: str, spot: Spot, path: KeyPath = ()) -> JobError:
        return job_error([*self._mistakes, Mistake(path, message, spot)])

    def _node(self, event: Any, path: KeyPath) -> Node:
        spot = Spot(self._source, event.start_mark.line, event.start_mark.column)
        if isinstance(event, yaml.AliasEvent):
            node = self._alias(event.anchor or "", spot, path)
        elif event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._stop(f"YAML reads a leading ! as a tag, and jobs have none; {QUOTE_IT}", spot, path)
        elif isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, spot, path)
        elif len(path) < MAX_DEPTH:
            node = self._collection(event, spot, path)
        else:
            node = Node(None, spot, depth=1)
        if len(path) + node.depth > MAX_DEPTH:
            raise self._stop(f"settings nest more than {MAX_DEPTH} deep; check the brackets", spot)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, anchor: str, spot: Spot, path: KeyPath) -> Node:
        if (target := self._anchors.get(anchor)) is None:
            raise self._stop(
                f"YAML reads a leading * as an alias, and it has no anchor; {QUOTE_IT}", spot, path
            )
        self._aliased += target.size
        if self._aliased > MAX_ALIASED_VALUES:
            raise self._stop(f"aliases expand to over {MAX_ALIASED_VALUES:,} values; use fewer", spot)
        return Node(target.value, spot, text=target.text, size=target.size, depth=target.depth)

    def _scalar(self, event: Any, spot: Spot, path: KeyPath) -> Node:
        if event.style or event.tag:
            return Node(event.value, spot)
        text = event.value.strip(_INVISIBLE)
        if not text and path[-1:] in (("css",), ("links",), ("next",)) and self._comment_follows(spot):
            self._mistakes.append(Mistake(path, f"YAML reads # as the start of a comment; {QUOTE_IT}", spot))
        if text and text[0] in _CURLY:
            if re.fullmatch(rf"[{_CURLY}][^{_CURLY}\\]*[{_CURLY}]", text):
                return Node(text[1:-1], spot)
            if path[:1] != ("description",):
                self._mistakes.append(Mistake(path, 'YAML takes straight quotes ("), not curly ones', spot))
        return Node(None if not text or text in _NULLS else text, spot, text=text)

    def _comment_follows(self, spot: Spot) -> bool:
        return bool(
            re.match(r"\s*#\S", "".join(self._source.lines[spot.line : spot.line + 1])[spot.column :])
        )

    def _collection(self, start: Any, spot: Spot, path: KeyPath) -> Node:
        value: dict[str, Node] | list[Node]
        if isinstance(start, yaml.MappingStartEvent):
            value = self._mapping(spot, path)
            children = list(value.values())
        else:
            value = children = [
                self._node(event, (*path, index)) for index, event in enumerate(self._inside())
            ]
        depth = 1 + max((child.depth for child in children), default=0)
        return Node(value, spot, size=1 + sum(child.size for child in children), depth=depth)

    def _inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, spot: Spot, path: KeyPath) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for event in self._inside():
            if isinstance(event, yaml.CollectionStartEvent):
                raise self._stop(f"YAML reads a leading {{{{ as a mapping; {QUOTE_IT}", spot, path)
            key_node = self._node(event, path)
            key = key_node.value if isinstance(key_node.value, str) else key_node.text
            if getattr(event, "value", "").startswith("\xa0"):
                raise self._stop("this line is indented with no-break spaces; use plain ones", key_node.spot)
            node = self._node(next(self._events), (*path, key))
            node.key_spot = key_node.spot
            if (first := own.setdefault(key, node)) is not node:
                message = f"this key is already on line {(first.key_spot or spot).line + 1}; keep one of them"
                self._mistakes.append(Mistake((*path, key), message, key_node.spot, about_key=True))
        return self._merged(own.pop("<<"), path) | own if "<<" in own else own

    def _merged(self, node: Node, path: KeyPath) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for part in reversed(node.value) if isinstance(node.value, list) else [node]:
            if not isinstance(part.value, dict):
                raise self._stop("<< takes an alias of a mapping, or a list of them", node.spot, path)
            merged |= part.value
        return merged
