"""An expression as a tree. lxml has checked it by now, and has said what is wrong with it."""

from __future__ import annotations

import re
from typing import NamedTuple

from metered_fetch.parsing.refusals import BadValue

_NAME = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(
    rf"""'[^']*'|"[^"]*"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|{_NAME}(?::{_NAME})?|//|::|\.\.|[!<>]=|\S"""
)
_starts_step = re.compile(r"[^\W\d]|[@*]|\.(?!\d)").match
_starts_number = re.compile(r"\.?\d").match
_NODE_TYPES = "node", "text", "comment", "processing-instruction"
_LOOSEST_FIRST = ("or",), ("and",), ("=", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "div", "mod")


class Call(NamedTuple):
    """A function or an operator."""

    name: str
    arguments: tuple[Expression, ...] = ()


class Step(NamedTuple):
    axis: str
    test: str
    """A name, `*`, or a type such as `text()`."""
    predicates: tuple[Expression, ...] = ()


class Path(NamedTuple):
    steps: tuple[Step, ...]
    start: Call | Path | None = None
    """What gives the first nodes, if not the context."""
    predicates: tuple[Expression, ...] = ()
    """Of `start`, as in `(//a)[2]`."""


Expression = str | float | Call | Path
ROOT = Call("/")
SELF = Step("self", "node()")
ANYWHERE = Step("descendant-or-self", "node()")


def parse(expression: str) -> Expression:
    tokens = _Tokens(expression)
    tree = tokens.operation()
    tokens.expect("")
    return tree


class _Tokens:
    def __init__(self, expression: str) -> None:
        self._left: list[str] = ["", "", *reversed(_TOKEN.findall(expression))]

    def take(self, *wanted: str) -> str | None:
        return self._left.pop() if self._left[-1] in wanted else None

    def expect(self, token: str) -> None:
        if self.take(token) is None:
            raise BadValue(f"`xpath` cannot be evaluated at {self._left[-1]!r}")

    def operation(self, level: int = 0) -> Expression:
        if level == len(_LOOSEST_FIRST):
            return Call("-", (0.0, self.operation(level))) if self.take("-") else self._union()
        left = self.operation(level + 1)
        while operator := self.take(*_LOOSEST_FIRST[level]):
            left = Call(operator, (left, self.operation(level + 1)))
        return left

    def _union(self) -> Expression:
        paths = [self._path()]
        while self.take("|"):
            paths.append(self._path())
        return Call("|", tuple(paths)) if paths[1:] else paths[0]

    def _path(self) -> Expression:
        following, token = self._left[-2:]
        if token.startswith(("'", '"')):
            return self._left.pop()[1:-1]
        if _starts_number(token):
            return float(self._left.pop())
        if token in ("/", "//"):
            return Path(self._steps(), ROOT)
        if self.take("("):
            start = self.operation()
            self.expect(")")
        elif following == "(" and token not in _NODE_TYPES:
            start = Call(self._left.pop(), self._arguments())
        else:
            return Path((self._step(), *self._steps()))
        predicates, steps = self._predicates(), self._steps()
        return (
            Path(steps, start, predicates)
            if isinstance(start, Call | Path) and (predicates or steps)
            else start
        )

    def _arguments(self) -> tuple[Expression, ...]:
        self.expect("(")
        arguments = []
        while not self.take(")"):
            arguments.append(self.operation())
            self.take(",")
        return tuple(arguments)

    def _steps(self) -> tuple[Step, ...]:
        steps = []
        while (slashes := self.take("/", "//")) and _starts_step(self._left[-1]):
            steps += [ANYWHERE, self._step()] if slashes == "//" else [self._step()]
        return tuple(steps)

    def _step(self) -> Step:
        if dots := self.take(".", ".."):
            return Step("self" if dots == "." else "parent", "node()", self._predicates())
        axis = "attribute" if self.take("@") else "child"
        if self._left[-2] == "::":
            axis = self._left.pop()
            self.expect("::")
        test = self._left.pop()
        if self._left[-1] == "(":
            self._arguments()
            test += "()"
        return Step(axis, test, self._predicates())

    def _predicates(self) -> tuple[Expression, ...]:
        predicates = []
        while self.take("["):
            predicates.append(self.operation())
            self.expect("]")
        return tuple(predicates)
