"""Lexbor's tree as XPath sees it. Comments are left out, so the text on both sides of one is a single node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any

Node = Any
"""A LexborNode or an Attribute."""
_TEXT = "-text"


class Attribute:
    __slots__ = "parent", "place", "tag", "value"
    is_element_node = False
    first_child = next = prev = None

    def __init__(self, parent: Node, place: int, name: str, value: str | None) -> None:
        self.parent, self.place, self.tag, self.value = parent, place, name, value or ""

    @property
    def mem_id(self) -> tuple[int, int]:
        return self.parent.mem_id, self.place


def document_of(node: Node) -> Node:
    return (node.parent if isinstance(node, Attribute) else node).parser.root.parent


def string_of(node: Node) -> str:
    if isinstance(node, Attribute):
        return node.value
    if node.tag != _TEXT:
        return node.text()  # type: ignore[no-any-return]
    text: str = node.text_content
    while (node := node.next) is not None and not node.is_element_node:
        text += node.text_content or ""
    return text


def _starts_text(node: Node) -> bool:
    if node.tag != _TEXT:
        return False
    while (node := node.prev) is not None and not node.is_element_node:
        if node.tag == _TEXT:
            return False
    return True


def _is_node(node: Node) -> bool:
    return node.is_element_node or isinstance(node, Attribute) or node.parent is None or _starts_text(node)


def along(axis: str, test: str) -> Callable[[Node], Iterable[Node]]:
    """Return what lists the nodes on an axis that pass a node test, the nearest first."""
    if axis == "attribute":
        return lambda node: _attributes(node, None if test in ("*", "node()") else test)
    by_type: dict[str, Callable[[Node], bool]] = {
        "*": attrgetter("is_element_node"),
        "text()": _starts_text,
        "node()": _is_node,
    }
    passes, walk = by_type.get(test, lambda node: node.tag == test and node.is_element_node), _AXES[axis]
    return lambda node: filter(passes, walk(node))


def _attributes(node: Node, wanted: str | None) -> list[Attribute]:
    stated = enumerate(node.attributes.items() if node.is_element_node else ())
    return [Attribute(node, place, name, value) for place, (name, value) in stated if wanted in (name, None)]


def _onwards(node: Node, link: str) -> Iterator[Node]:
    while (node := getattr(node, link)) is not None:
        yield node


def _subtree(node: Node) -> Iterable[Node]:
    return [node] if node.first_child is None else node.traverse(include_text=True)


def _lineage(node: Node) -> Iterator[Node]:
    return chain([node], _onwards(node, "parent"))


_AXES: dict[str, Callable[[Node], Iterable[Node]]] = {
    "self": lambda node: [node],
    "child": lambda node: () if node.first_child is None else node.iter(include_text=True),
    "descendant": lambda node: islice(_subtree(node), 1, None),
    "descendant-or-self": _subtree,
    "parent": lambda node: islice(_lineage(node), 1, 2),
    "ancestor": lambda node: _onwards(node, "parent"),
    "ancestor-or-self": _lineage,
    "following-sibling": lambda node: _onwards(node, "next"),
    "preceding-sibling": lambda node: _onwards(node, "prev"),
    "following": lambda node: (
        each for up in _lineage(node) for top in _onwards(up, "next") for each in _subtree(top)
    ),
    "preceding": lambda node: (
        each for up in _lineage(node) for top in _onwards(up, "prev") for each in list(_subtree(top))[::-1]
    ),
    "namespace": lambda node: (),
}


def nests(nodes: Iterable[Node]) -> Iterator[list[Node]]:
    """Group nodes that are in document order: each outermost one, with those inside it."""
    nest: dict[int, Node] = {}
    for node in nodes:
        if nest and not any(each.mem_id in nest for each in _onwards(node, "parent")):
            yield list(nest.values())
            nest = {}
        nest[node.mem_id] = node
    if nest:
        yield list(nest.values())


def in_order(nodes: Iterable[Node]) -> list[Node]:
    """Return each node once, in document order. Only the branches that hold them are visited."""
    wanted = {node.mem_id: node for node in nodes}
    if len(wanted) < 2:
        return list(wanted.values())
    branches: dict[object, dict[object, Node]] = defaultdict(dict)
    for node in wanted.values():
        for each in _lineage(node):
            branch = branches[None if each.parent is None else each.parent.mem_id]
            if each.mem_id in branch:
                break
            branch[each.mem_id] = each
    ordered, pending = [], list(branches[None].values())[::-1]
    while pending:
        node = pending.pop()
        if node.mem_id in wanted:
            ordered.append(node)
        if len(branch := branches.get(node.mem_id, {})) < 2:
            pending += branch.values()
        else:
            below = chain(_attributes(node, None), _AXES["child"](node))
            pending += [each for each in below if each.mem_id in branch][::-1]
    return ordered
