"""Turns an expression into a function of a node. Paths are lazy, as most fields want only the first match."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain, islice

from metered_fetch.parsing import html
from metered_fetch.parsing.xpath.candidates import css_for, own_text_required_by
from metered_fetch.parsing.xpath.functions import ARITHMETIC, Value, by_id, function, is_true, nodes_in
from metered_fetch.parsing.xpath.nodes import Node, along, document_of, in_order, nests
from metered_fetch.parsing.xpath.syntax import ANYWHERE, ROOT, SELF, Call, Expression, Path, Step, parse

Evaluator = Callable[[Node, int, int], Value]
"""Takes a node, its position, and how many nodes there are."""
Stage = Callable[[Iterable[Node]], Iterable[Node]]

_OF_THE_CONTEXT = (
    "string",
    "number",
    "normalize-space",
    "string-length",
    "name",
    "local-name",
    "namespace-uri",
)
_NUMBERS = *ARITHMETIC, "number", "count", "sum", "string-length", "floor", "ceiling", "round"
_DOWNWARDS = "child", "descendant", "descendant-or-self"
_OUTSIDE_ICONS = Call("not", (Path((Step("ancestor", "svg"),)),))


@lru_cache(maxsize=4096)
def evaluator_for(expression: str) -> Evaluator:
    return _evaluator(parse(expression))


def _evaluator(expression: Expression) -> Evaluator:
    match expression:
        case Path():
            return _path(expression)
        case Call("position"):
            return lambda node, position, size: float(position)
        case Call("last"):
            return lambda node, position, size: float(size)
        case Call("/"):
            return lambda node, *_: [document_of(node)]
        case Call("id", (names,)):
            named = _evaluator(names)
            return lambda node, *place: by_id(document_of(node), named(node, *place))
        case Call(name, ()) if name in _OF_THE_CONTEXT:
            return _evaluator(Call(name, (Path(()),)))
        case Call(name, arguments):
            return _call(name, list(map(_evaluator, arguments)))
    return lambda *_: expression


def _call(name: str, arguments: list[Evaluator]) -> Evaluator:
    if name in ("and", "or"):
        combine = all if name == "and" else any
        return lambda *context: combine(is_true(each(*context)) for each in arguments)
    apply = function(name, len(arguments))
    return lambda *context: apply(*[each(*context) for each in arguments])


def _path(path: Path) -> Evaluator:
    start, steps = path.start and _evaluator(path.start), [step for step in path.steps if step != SELF]
    # `//title` means the page's. An SVG's is reached by what is around it, as in `//svg/title`.
    if (
        path.start in (ROOT, None)
        and steps[:1] == [ANYWHERE]
        and steps[1:]
        and steps[1][:2] == ("child", "title")
    ):
        steps[1] = steps[1]._replace(predicates=(_OUTSIDE_ICONS, *steps[1].predicates))
    stages = [*map(_filter, path.predicates), *_stages(steps)]

    def follow(node: Node, position: int, size: int) -> Iterable[Node]:
        nodes = nodes_in(start(node, position, size)) if start else [node]
        for stage in stages:
            nodes = stage(nodes)
        return nodes

    return follow


def _stages(steps: list[Step]) -> Iterator[Stage]:
    while steps:
        if steps[0] == ANYWHERE and steps[1:] and steps[1].axis == "attribute":
            steps = [ANYWHERE._replace(test="*"), *steps[1:]]
        if steps[0] == ANYWHERE and steps[1:] and steps[1].axis == "child":
            yield _search("descendant", steps := steps[1:])
        elif steps[0].axis.startswith("descendant") and not _counts(steps[0]):
            yield _search(steps[0].axis, steps)
        else:
            yield _step(steps[0])
        steps = steps[1:]


def _search(axis: str, steps: Sequence[Step]) -> Stage:
    """Look for the first of the steps anywhere below the nodes. A position is one among siblings, as in `//li[2]`."""
    step, css, word = steps[0], css_for(steps), own_text_required_by(steps[0])
    keep, children = _filters(step), _from_one(step)
    below, is_named, counts = along(axis, step.test), along("self", step.test), _counts(step)

    def candidates(top: Node) -> Iterable[Node]:
        if css is None or top.first_child is None:
            return below(top)
        found = html.matches_lazily(top, css)
        found = (node for node in found if axis != "descendant" or node.mem_id != top.mem_id)
        found = (node for node in found if word in node.text(deep=False)) if word else found
        return chain.from_iterable(map(is_named, found))

    def among_siblings(nodes: Iterable[Node]) -> Iterator[Node]:
        chosen: dict[int, set[int]] = {}
        for node in nodes:
            if (parent := node.parent.mem_id) not in chosen:
                chosen[parent] = {child.mem_id for child in children(node.parent)}
            if node.mem_id in chosen[parent]:
                yield node

    def search(nodes: Iterable[Node]) -> Iterable[Node]:
        found = chain.from_iterable(candidates(nest[0]) for nest in nests(nodes))
        return among_siblings(found) if counts else keep(found)

    return search


def _step(step: Step) -> Stage:
    reached = _from_one(step)

    def from_each(nodes: Iterable[Node]) -> Iterable[Node]:
        return chain.from_iterable(map(reached, nodes))

    def from_several(nodes: Iterable[Node]) -> Iterable[Node]:
        is_in_order = len(starts := list(nodes)) == 1 and not step.axis.startswith(("ancestor", "preceding"))
        return reached(starts[0]) if is_in_order else in_order(from_each(starts))

    if step.axis in _DOWNWARDS:
        return lambda nodes: chain.from_iterable(map(from_several, nests(nodes)))
    return from_each if step.axis in ("self", "attribute") else from_several


def _from_one(step: Step) -> Callable[[Node], Iterable[Node]]:
    reach, keep = along(step.axis, step.test), _filters(step)
    return (lambda node: keep(reach(node))) if step.predicates else reach


def _filters(step: Step) -> Stage:
    filters = list(map(_filter, step.predicates))
    return lambda nodes: reduce(lambda kept, keep: keep(kept), filters, nodes)


def _filter(predicate: Expression) -> Stage:
    if isinstance(predicate, float) and predicate.is_integer() and 1 <= predicate < 2**31:
        place = int(predicate)
        return lambda nodes: islice(nodes, place - 1, place)
    evaluate, needs_size = _evaluator(predicate), _calls(predicate, "last")

    def keep(nodes: Iterable[Node]) -> Iterator[Node]:
        size = len(nodes := list(nodes)) if needs_size else 0
        for position, node in enumerate(nodes, 1):
            value = evaluate(node, position, size)
            if value == position if isinstance(value, float) else is_true(value):
                yield node

    return keep


def _counts(step: Step) -> bool:
    """Whether a node's position matters to a step."""
    return any(
        isinstance(each, float)
        or (isinstance(each, Call) and each.name in _NUMBERS)
        or _calls(each, "position", "last")
        for each in step.predicates
    )


def _calls(expression: Expression, *names: str) -> bool:
    return isinstance(expression, Call) and (
        expression.name in names or any(_calls(each, *names) for each in expression.arguments)
    )
