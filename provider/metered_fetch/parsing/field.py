"""One field: its selectors in order, and the conversion of what they find."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from metered_fetch.job.fields import SCHEMA_ENGINES, FieldSpec, Selector
from metered_fetch.parsing.computed import computed
from metered_fetch.parsing.convert import Whole, as_text, convert, convert_all
from metered_fetch.parsing.element_values import as_link, selects_links, value_of
from metered_fetch.parsing.exact_json import searcher
from metered_fetch.parsing.graph import plain_value
from metered_fetch.parsing.js_literal import parse_literal
from metered_fetch.parsing.microdata import ElementText
from metered_fetch.parsing.page import Page, Scope, attribute_of, is_element, markup_of, raw_text_of
from metered_fetch.parsing.refusals import BadValue, Unreadable
from metered_fetch.parsing.selection import Finder, kept_group, next_links
from metered_fetch.parsing.text_search import Regex

MAX_RAW = 200


@dataclass(frozen=True, slots=True)
class Problem:
    """A value that was found and left null."""

    field: str
    raw: str
    why: str
    """Starts with "ambiguous" when it is, and names the setting that resolves it."""


@dataclass(slots=True)
class Found:
    value: object = None
    problems: tuple[Problem, ...] = ()
    source: str | None = None
    """Where the value came from."""


@dataclass(slots=True)
class Cells:
    """What a field has `Found` in each of a page's items, as columns."""

    values: list[object]
    problems: list[tuple[Problem, ...]]
    sources: list[str | None]

    @classmethod
    def of(cls, found: Sequence[Found]) -> Cells:
        return cls(
            [each.value for each in found], [each.problems for each in found], [each.source for each in found]
        )

    def __iadd__(self, more: Cells) -> Cells:
        self.values += more.values
        self.problems += more.problems
        self.sources += more.sources
        return self


class FieldReader:
    def __init__(self, name: str, spec: FieldSpec) -> None:
        self.name = name
        self.spec = spec
        self._sources = [_Source(selector, spec) for selector in spec.selectors]
        self.same_for_all_items = all(selector.page for selector in spec.selectors)

    def read_each(self, scopes: Sequence[Scope]) -> Cells:
        """As `read` for each. The plain cells of a column are found and converted together."""
        if len(scopes) < 2 or not self._sources or (raws := self._sources[0].first_values(scopes)) is None:
            return Cells.of([self.read(scope) for scope in scopes])
        page, source = scopes[0].page, self._sources[0].description
        values = convert_all(raws, self.spec, lambda: page.base_url)
        cells = Cells(values, [()] * len(values), [source] * len(values))
        for at in [at for at, value in enumerate(values) if value is None]:
            found = self.read(scopes[at]) if raws[at] is not None or self._sources[1:] else Found()
            values[at], cells.problems[at], cells.sources[at] = found.value, found.problems, found.source
        return cells

    def read(self, scope: Scope) -> Found:
        """Return the first value that a selector gives. Raises Unreadable if none can read such a page."""
        problems: tuple[Problem, ...] = ()
        unreadable = []
        for source in self._sources:
            try:
                found = self.converted(source.values(scope), scope.page)
            except Unreadable as error:
                unreadable.append(error)
                continue
            except BadValue as error:
                found = Found(None, (Problem(self.name, source.expression, str(error)),))
            if found.value is not None:
                found.source = source.description
                return found
            problems = problems or found.problems
        if unreadable and len(unreadable) == len(self._sources):
            raise unreadable[0]
        return Found(None, problems)

    def converted(self, raws: Iterable[object], page: Page) -> Found:
        values, problems, wants_all = [], [], self.spec.all
        for raw in filterfalse(_is_blank, raws):
            try:
                if not wants_all and isinstance(raw, (list, tuple)):
                    raise BadValue("ambiguous: holds several values; set `all: true`, or pick one with [0]")
                values.append(convert(raw, self.spec, lambda: page.base_url))
            except BadValue as error:
                values.append(None)
                problems.append(Problem(self.name, _shown(raw), str(error)))
            if not wants_all:
                break
        if len(problems) == len(values):
            return Found(None, tuple(problems))
        return Found(values if wants_all else values[0], tuple(problems))


def unpacked(value: object, spec: FieldSpec) -> list[object]:
    """Return a list's members as the matches, unless a field for one value would lose some of them."""
    if spec.type == "json":
        members = value if spec.all and isinstance(value, list | tuple) else [value]
        return [Whole(member) for member in members if member is not None]
    return list(value) if isinstance(value, list | tuple) and (spec.all or len(value) < 2) else [value]


class _Source:
    def __init__(self, selector: Selector, spec: FieldSpec) -> None:
        self.expression = selector.value or selector.expression
        self.description = _described(selector) + ("" if selector is spec else " (a fallback)")
        self._finder = Finder(selector, several=spec.all)
        self._selector = selector
        self._spec = spec
        self._regex = Regex(selector.regex) if selector.regex else None
        self._gives_links = spec.type == "url" and selects_links(selector)

    def values(self, scope: Scope) -> Iterable[object]:
        scope = scope.page if self._selector.page else scope
        if self._finder.within is None:
            return self._values_in(scope)
        return self._values_within(self._finder.within.documents(scope))

    def first_values(self, scopes: Sequence[Scope]) -> list[object] | None:
        """Return what each scope gives first, or None if that is more than a look-up."""
        selector, spec, page = self._selector, self._spec, scopes[0].page
        if spec.all or spec.type == "json" or selector.page or selector.within:
            return None
        try:
            if self._finder.engine == "json" and not self._regex:
                search = searcher(self.expression)
                return [search(scope.data) for scope in scopes]
            if self._finder.engine == "css" and not self._regex:
                css = self.expression
                found = [next(scope.css_lazily(css), None) for scope in scopes]
                return [None if match is None else self._match_value(match, page) or "" for match in found]
            return [next(filterfalse(_is_blank, self._values_in(scope)), None) for scope in scopes]
        except (BadValue, Unreadable):
            return None

    def _values_within(self, documents: list[Page]) -> Iterator[object]:
        unreadable = []
        for document in documents:
            try:
                yield from self._values_in(document)
            except Unreadable as error:
                unreadable.append(error)
        if unreadable and len(unreadable) == len(documents):
            raise BadValue(f"cannot be read, as what `within` selects is {unreadable[0].actual}")

    def _values_in(self, scope: Scope) -> Iterable[object]:
        matches = self._matches(scope)
        if self._regex:
            matches = _captures(self._regex, matches)
        if self._gives_links:
            return (as_link(match, scope.page) if isinstance(match, str) else match for match in matches)
        if self._spec.type == "json" and (
            self._regex or self._finder.engine not in ("json", *SCHEMA_ENGINES)
        ):
            return map(_as_data, filterfalse(_is_blank, matches))
        return matches

    def _matches(self, scope: Scope) -> Iterable[object]:
        engine, spec = self._finder.engine, self._spec
        if self._selector.value is not None:
            return unpacked(computed(self._selector.value, scope), spec)
        if engine is None:
            return [
                value_of(scope.element, self._selector, spec, scope.page)
                if self._selector.attr
                else scope.text
            ]
        found = self._finder.matches(scope)
        if engine == "json":
            return found if self._regex and spec.type == "json" else unpacked(next(iter(found)), spec)
        if engine in SCHEMA_ENGINES:
            return (
                found if spec.type == "json" else (self._schema_value(value, scope.page) for value in found)
            )
        if (
            engine == "header"
            and spec.type == "url"
            and self.expression.lower() == "link"
            and not self._regex
        ):
            return [link for header in found for link in next_links(header)]
        return (self._match_value(match, scope.page) for match in found)

    def _schema_value(self, value: Any, page: Page) -> object:
        value = plain_value(value, as_url=self._spec.type == "url")
        is_shown = isinstance(value, ElementText) and self._spec.type != "text"
        return self._match_value(value.element, page) if is_shown else value

    def _match_value(self, match: Any, page: Page) -> object:
        if not is_element(match):
            return match
        if self._spec.type in ("html", "markdown", "json") and not self._selector.attr:
            if match.tag == "meta":
                return attribute_of(match, "content")
            return raw_text_of(match) if self._spec.type == "json" else markup_of(match)
        return value_of(match, self._selector, self._spec, page)


def _described(selector: Selector) -> str:
    """As the job file has it."""
    stated = selector.model_dump(by_alias=True, exclude_defaults=True, include=set(Selector.model_fields))
    return ", ".join(f"{key}: {value}" for key, value in stated.items()).replace("page: True", "page: true")


def _captures(regex: Regex, values: Iterable[object]) -> Iterator[str]:
    for value in values:
        for match in (
            () if value is None else regex.finditer(value if isinstance(value, str) else as_text(value))
        ):
            yield (match[kept_group(match)] or "").strip()


def _as_data(value: object) -> Whole:
    """Read a text that holds an object or a list as that, and any other as a string."""
    if not isinstance(value, str):
        return Whole(value)
    try:
        data = parse_literal(value)
    except Unreadable:
        data = None
    if isinstance(data, dict | list):
        return Whole(data)
    if value.lstrip().startswith(("{", "[")):
        raise BadValue("starts like JSON and is not; set `type` to text")
    return Whole(value.strip())


def _is_blank(raw: object) -> bool:
    return raw is None or (isinstance(raw, str) and not raw.strip())


def _shown(raw: object) -> str:
    try:
        return as_text(raw if isinstance(raw, str) else str(raw))[:MAX_RAW]
    except RecursionError:
        return "..."
