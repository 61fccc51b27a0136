"""Paths to the values in JSON and in structured data. None goes by a position among several."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from selectolax.lexbor import LexborNode

from metered_fetch.job.fields import Selector
from metered_fetch.parsing import jsonld, microdata
from metered_fetch.parsing.page import Page, Scope
from metered_fetch.parsing.refusals import Unreadable
from metered_fetch.parsing.selection import Finder
from metered_fetch.repair.css import label_in
from metered_fetch.repair.names import is_stable

Steps = tuple[str | int, ...]
Keys = dict[str, Any]
"""A selector as a job file has it."""

_MOST_VALUES = 50_000
_MOST_SCRIPTS = 8
_DEEPEST = 14
_is_bare = re.compile(r"[A-Za-z_][A-Za-z0-9_]*").fullmatch
_is_word = re.compile(r"[A-Za-z][A-Za-z0-9]*").fullmatch
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z_.]{2,40})\s*=\s*(?:[\[{]|JSON\.parse)")


class Data(NamedTuple):
    """A JSON document, and the `within` that leads to it."""

    value: Any
    within: Keys | None = None

    def keys(self, path: str) -> Keys:
        return {"within": self.within, "json": path} if self.within else {"json": path}


def data_in(scope: Scope) -> Iterator[Data]:
    if isinstance(scope, Page) and scope.kind == "json":
        yield Data(scope.data)
    elif isinstance(scope.element, dict | list):
        yield Data(scope.element)
    elif isinstance(scope.element, LexborNode):
        scripts = sorted(scope.css("script:not([src])"), key=lambda script: -len(script.text()))
        ways = {json.dumps(way): way for script in scripts for way in _ways_into(script)}
        for within in islice(ways.values(), _MOST_SCRIPTS):
            finder = Finder(Selector.model_validate({"within": within, "json": "@"}), several=False)
            for document in finder.within.documents(scope)[:3] if finder.within else ():
                try:
                    yield Data(document.data, within)
                except Unreadable:
                    continue


def values_in(data: Any) -> Iterator[tuple[Steps, Any]]:
    """Yield every value, lists and objects too."""
    pending: list[tuple[Steps, Any]] = [((), data)]
    for steps, value in islice(pending, _MOST_VALUES):
        yield steps, value
        if isinstance(value, dict | list) and len(steps) < _DEEPEST and len(pending) < _MOST_VALUES:
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [((*steps, key), part) for key, part in parts]


def paths_to(data: Any, steps: Steps, *, several: bool) -> list[str]:
    """JMESPath for one value, or for it and its like. A member of a list is picked by its label, or as the only one."""
    paths = [""]
    for step in steps:
        if isinstance(step, str):
            paths = [f"{path}{'.' * bool(path)}{_quoted(step)}" for path in paths]
        else:
            picks = ["[]"] if several else [*["[0]"] * (len(data) == 1), *_filters(data[step])]
            paths = [path + pick for path in paths for pick in picks][:6]
        data = data[step]
    return [path.removesuffix("[]") or "@" for path in paths]


def things_in(root: LexborNode) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each thing in the JSON-LD and the microdata, with its type."""
    scripts = "".join(script.html or "" for script in root.css('script[type*="ld+json" i]'))
    for _, value in values_in([jsonld.blocks_in(scripts.encode()), microdata.items_in(root)]):
        if isinstance(value, dict) and (kind := _type_of(value)):
            yield kind, value


def schema_values(root: LexborNode) -> Iterator[tuple[str, Any]]:
    """Yield a path and a value for each property of each thing with a type."""
    for kind, thing in islice(things_in(root), 300):
        for steps, value in islice(values_in(thing), 500):
            names = [step for step in steps if isinstance(step, str)]
            if 0 < len(names) <= 3 and all(map(_is_word, names)) and not isinstance(value, dict | list):
                yield ".".join([kind, *names]), value


def _type_of(thing: dict[str, Any]) -> str | None:
    stated = thing.get("@type")
    name = str(stated[0] if isinstance(stated, list) and stated else stated).rpartition("/")[2]
    return name if stated and _is_word(name) and name[0].isupper() else None


def _ways_into(script: LexborNode) -> Iterator[Keys]:
    kind, name = script.attributes.get("type") or "", script.attributes.get("id") or ""
    if kind == "application/json":
        yield {"css": f"#{name}" if is_stable(name.strip("_")) else 'script[type="application/json"]'}
    elif "json" not in kind:
        for match in islice(_ASSIGNMENT.finditer(script.text()[:400]), 2):
            yield {"css": "script", "regex": rf"\b{re.escape(match[1])}\s*=\s*(.+)"}


def _filters(member: Any) -> Iterator[str]:
    for key, value in islice(member.items(), 6) if isinstance(member, dict) else ():
        if isinstance(value, str) and label_in(value) == value:
            yield f"[?{_quoted(key)}=='{value}'] | [0]"


def _quoted(key: str) -> str:
    return key if _is_bare(key) else json.dumps(key)
