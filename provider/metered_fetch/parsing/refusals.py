"""The two ways in which reading a page goes wrong."""

from __future__ import annotations


class BadValue(Exception):
    """A value is ambiguous or will not convert. The message names the setting that would resolve it."""


class Unreadable(Exception):
    """The page is not the kind of document that a selector or the parser needs."""

    def __init__(self, expected: str, actual: str) -> None:
        super().__init__(expected, actual)
        self.expected = expected
        self.actual = actual
