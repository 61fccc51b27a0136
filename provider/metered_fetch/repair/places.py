"""Where a known value stands in a page or an item, and the selectors that might lead there."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

from metered_fetch.job.fields import Selector
from metered_fetch.parsing.element_values import value_of
from metered_fetch.parsing.graph import plain_value
from metered_fetch.parsing.html import text_of
from metered_fetch.parsing.page import Page, Scope
from metered_fetch.repair import css
from metered_fetch.repair.data_paths import Data, Keys, Steps, data_in, paths_to, schema_values, values_in
from metered_fetch.repair.names import is_decoy, is_stable, names_a_decoy
from metered_fetch.repair.wanted import Wanted

_MOST_PLACES = 16
_MOST_CLUES = 400
_LEVELS_UP = 4
_TEXT = Selector()
_UNSEEN = ("script", "style", "noscript", "template")


@dataclass(frozen=True)
class Candidate:
    spelling: str
    cost: float = field(compare=False)

    @classmethod
    def of(cls, cost: float, keys: Keys) -> Candidate:
        return cls(json.dumps(keys, ensure_ascii=False), cost)

    @property
    def keys(self) -> Keys:
        return dict(json.loads(self.spelling))

    @property
    def rank(self) -> tuple[float, int, str]:
        return self.cost, len(self.spelling), self.spelling


@dataclass
class InElement:
    element: LexborNode
    root: LexborNode
    attr: str | None = None
    regex: str | None = None

    @property
    def is_decoy(self) -> bool:
        is_cut_out = bool(self.regex and not self.attr)
        return is_decoy(self.element, or_holds_one=is_cut_out) or names_a_decoy(f"{self.attr} {self.regex}")

    def candidates(self) -> Iterator[Candidate]:
        how = {key: value for key, value in (("attr", self.attr), ("regex", self.regex)) if value}
        # What a reader sees is kept true; what only scripts read may not be.
        extra = 2 * bool(self.regex) + (self.attr not in (None, "href", "src", "content"))
        if how and self.element.mem_id == self.root.mem_id:
            yield Candidate.of(1 + extra, how)
        has_label = bool(re.search(r"[^\W\d]{3}", self.regex or ""))
        for cost, selector in css.selectors_for(self.element, self.root, any_tag=has_label):
            yield Candidate.of(cost + extra, {"css": selector, **how})


@dataclass
class InData:
    data: Data
    steps: Steps
    several: bool
    regex: str | None = None

    @property
    def is_decoy(self) -> bool:
        return names_a_decoy(" ".join(map(str, self.steps)))

    def candidates(self) -> Iterator[Candidate]:
        for path in paths_to(self.data.value, self.steps, several=self.several):
            cost = (3 if self.data.within else 0) + len(self.steps) / 10 + path.count("[")
            yield Candidate.of(cost, self.data.keys(path) | ({"regex": self.regex} if self.regex else {}))


@dataclass
class AtPath:
    """In structured data or XML, where the path says it all."""

    engine: str
    path: str

    @property
    def is_decoy(self) -> bool:
        return names_a_decoy(self.path)

    def candidates(self) -> Iterator[Candidate]:
        is_own = self.path.startswith(("Product", "Article", "NewsArticle"))
        yield Candidate.of(self.path.count(".") / 10 + (0 if is_own else 0.5), {self.engine: self.path})


Place = InElement | InData | AtPath


class Contents:
    """The texts and values of a page or an item, gathered once for all fields."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def places(self, wanted: Wanted) -> list[Place]:
        kinds = self._in_schema, self._in_data, self._in_texts, self._in_attributes, self._in_xml
        return [place for kind in kinds for place in islice(kind(wanted), _MOST_PLACES)]

    @cached_property
    def _root(self) -> Any:
        return None if isinstance(self.scope, Page) and self.scope.kind == "json" else self.scope.element

    @cached_property
    def _markup(self) -> tuple[list[tuple[str, LexborNode]], list[tuple[str, str, LexborNode]]]:
        texts, attributes = [], []
        for node in self._root.traverse(include_text=True) if isinstance(self._root, LexborNode) else ():
            if node.tag == "-text":
                text = " ".join((node.text_content or "").split())
                if text and (parent := node.parent) is not None and parent.tag not in _UNSEEN:
                    texts.append((text, parent))
            elif not (node.tag or "-").startswith("-"):
                attributes += [
                    (value.strip(), name, node)
                    for name, value in node.attributes.items()
                    if value and css.is_attribute_name(name)
                ]
        return texts, attributes

    @cached_property
    def _values(self) -> list[tuple[Data, Steps, Any]]:
        return [(data, *each) for data in data_in(self.scope) for each in values_in(data.value)]

    @cached_property
    def _schema(self) -> list[tuple[str, Any]]:
        return list(schema_values(self._root)) if isinstance(self._root, LexborNode) else []

    def _in_schema(self, wanted: Wanted) -> Iterator[Place]:
        as_url = wanted.spec.type == "url"
        paths = (
            path
            for path, value in self._schema
            if wanted.may_be_in(str(plain := plain_value(value, as_url=as_url))) and wanted.is_given_by(plain)
        )
        for path in dict.fromkeys(paths):
            yield AtPath("jsonld" if self.scope.graph.find(path) else "schema", path)

    def _in_data(self, wanted: Wanted) -> Iterator[Place]:
        takes_any = wanted.spec.type == "json"
        clues = (
            (data, steps, value)
            for data, steps, value in self._values
            if takes_any or (not isinstance(value, dict | list | None) and wanted.may_be_in(str(value)))
        )
        for data, steps, value in islice(clues, 5 * _MOST_CLUES):
            if wanted.is_given_by(value):
                yield InData(data, steps, wanted.spec.all)
            elif isinstance(value, str):
                yield from (
                    InData(data, steps, wanted.spec.all, each) for each in wanted.regexes(value, new=False)
                )

    def _in_texts(self, wanted: Wanted) -> Iterator[Place]:
        spec, seen = wanted.spec, set()
        clues = (parent for text, parent in self._markup[0] if wanted.may_be_in(text))
        for start in islice(clues, _MOST_CLUES):
            node: LexborNode | None = start
            for level in range(_LEVELS_UP):
                if node is None or node.mem_id in seen or node.tag in ("body", "head", "html"):
                    break
                seen.add(node.mem_id)
                if len(text := text_of(node)) > wanted.longest:
                    break
                is_markup = spec.type in ("html", "markdown")
                if wanted.is_given_by(
                    node.html if is_markup else value_of(node, _TEXT, spec, self.scope.page)
                ):
                    yield InElement(node, self._root)
                for regex in wanted.regexes(text, new=level < 2):
                    yield InElement(node, self._root, regex=regex)
                node = None if node.mem_id == self._root.mem_id else node.parent

    def _in_attributes(self, wanted: Wanted) -> Iterator[Place]:
        clues = (each for each in self._markup[1] if wanted.may_be_in(each[0]))
        for value, name, node in islice(clues, 5 * _MOST_CLUES):
            if name.startswith("data-") and not is_stable(name[5:]):
                continue
            if wanted.is_given_by(value) or wanted.is_linked_by(value):
                is_implied = wanted.is_given_by(value_of(node, _TEXT, wanted.spec, self.scope.page))
                is_root = node.mem_id == self._root.mem_id
                is_usual = name in ("href", "src", "content", "datetime")
                yield InElement(node, self._root, None if is_implied and is_usual and not is_root else name)
            else:
                yield from (
                    InElement(node, self._root, name, each) for each in wanted.regexes(value, new=False)
                )

    def _in_xml(self, wanted: Wanted) -> Iterator[Place]:
        start = "//" if isinstance(self.scope, Page) else ".//"
        for node in self._root.iter(etree.Element) if isinstance(self._root, etree._Element) else ():
            for end, text in (("", node.text or ""), *((f"/@{name}", each) for name, each in node.items())):
                if "{" not in node.tag + end and wanted.may_be_in(text) and wanted.is_given_by(text.strip()):
                    yield AtPath("xpath", ("." if node is self._root and end else start + node.tag) + end)
                    if node is not self._root and node.getparent() is not self._root:
                        yield AtPath("xpath", f"{start}{node.getparent().tag}/{node.tag}{end}")
