"""Functions and operators. Those that pages seldom need are left to lxml, with nodes handed over as their text."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from html import escape
from itertools import chain
from typing import Any

from lxml import etree

from metered_fetch.parsing import html
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.parsing.xpath.nodes import Node, in_order, string_of

Value = Any
"""A string, a float, a bool, or nodes in document order, which can be gone through only once."""

_ATOMS = str, float, bool
_NO_CONTEXT = etree.Element("none")
_COMPARISONS = {
    "=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
ARITHMETIC = "+", "-", "*", "div", "mod"
as_xml_text = partial(re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]").sub, " ")
_words = re.compile(r"[^\x00- \ufffe\uffff]+").findall


@lru_cache(maxsize=4096)
def compile_xpath(expression: str) -> Any:
    namespaces = {"re": "http://exslt.org/regular-expressions"}
    return etree.XPath(expression, namespaces=namespaces, smart_strings=False)


def with_lxml(expression: str, context: Any, **variables: object) -> Any:
    try:
        return compile_xpath(expression)(context, **variables)
    except (etree.XPathError, TypeError) as error:
        raise BadValue(f"`xpath` cannot be evaluated: {error}") from None


def nodes_in(value: Value) -> Iterable[Node]:
    if isinstance(value, _ATOMS):
        raise BadValue("`xpath` cannot be evaluated: Invalid type")
    return value  # type: ignore[no-any-return]


def is_true(value: Value) -> bool:
    if isinstance(value, _ATOMS):
        return bool(value) and value == value  # NaN is false.
    return next(iter(value), None) is not None


def _atom(value: Value) -> Value:
    return value if isinstance(value, _ATOMS) else next(map(string_of, value), "")


def _string(value: Value) -> str:
    return atom if isinstance(atom := _atom(value), str) else _delegate("string", atom)


def _delegate(name: str, *arguments: Value) -> Value:
    atoms = {
        f"v{index}": as_xml_text(atom) if isinstance(atom, str) else atom
        for index, atom in enumerate(map(_atom, arguments))
    }
    is_operator = name in _COMPARISONS or name in ARITHMETIC
    call = f"$v0 {name} $v1" if is_operator else f"{name}({', '.join(f'${each}' for each in atoms)})"
    if not isinstance(result := with_lxml(call, _NO_CONTEXT, **atoms), list):
        return result
    return html.parse("".join(f"<match>{escape(each.text or '')}</match>" for each in result)).css("match")


def _compare(name: str, left: Value, right: Value) -> bool:
    """Nodes compare as any one of them does."""
    if isinstance(left, bool) or isinstance(right, bool):
        left, right = (each if isinstance(each, _ATOMS) else is_true(each) for each in (left, right))
    compare, by_text = _COMPARISONS[name], name in ("=", "!=")
    others = [right] if isinstance(right, _ATOMS) else list(map(string_of, right))
    for one in [left] if isinstance(left, _ATOMS) else map(string_of, left):
        for other in others:
            is_plain = type(one) is type(other) and (by_text or isinstance(one, float))
            if compare(one, other) if is_plain else _delegate(name, one, other):
                return True
    return False


def _name(nodes: Value) -> str:
    return next(("" if node.tag.startswith("-") else node.tag for node in nodes_in(nodes)), "")


def by_id(document: Node, names: Value) -> list[Node]:
    texts = [_string(names)] if isinstance(names, _ATOMS) else map(string_of, names)
    first = {node.attrs["id"]: node for node in reversed(document.css("[id]"))}
    return in_order(first[name] for text in texts for name in _words(text) if name in first)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(_compare, name) for name in _COMPARISONS},
    "|": lambda *sets: in_order(chain.from_iterable(map(nodes_in, sets))),
    "boolean": is_true,
    "not": lambda value: not is_true(value),
    "count": lambda nodes: float(sum(1 for _ in nodes_in(nodes))),
    "sum": lambda nodes: sum((_delegate("number", [node]) for node in nodes_in(nodes)), 0.0),
    "name": _name,
    "local-name": _name,
    "namespace-uri": lambda nodes: "",
    "string": _string,
    "concat": lambda *values: "".join(map(_string, values)),
    "contains": lambda text, part: _string(part) in _string(text),
    "starts-with": lambda text, start: _string(text).startswith(_string(start)),
    "normalize-space": lambda text: " ".join(_words(_string(text))),
}


def function(name: str, arguments: int) -> Callable[..., Value]:
    """Raises BadValue for a call that could never work."""
    if name not in (*_COMPARISONS, *ARITHMETIC, "|"):
        try:
            compile_xpath(f"{name}({', '.join('.' * arguments)})")(_NO_CONTEXT)
        except (etree.XPathError, TypeError) as error:
            if "Unregistered" in str(error) or "prefix" in str(error):
                raise BadValue(f"XPath 1.0 has no function {name}()") from None
            raise BadValue(f"{name}() has the wrong number of arguments") from None
    return _FUNCTIONS.get(name) or partial(_delegate, name)
