"""A known value, and the ways in which a page may spell it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from urllib.parse import unquote

from metered_fetch.job.fields import FieldSpec
from metered_fetch.parsing import html
from metered_fetch.parsing.convert import convert
from metered_fetch.parsing.links import Link
from metered_fetch.parsing.page import Page
from metered_fetch.parsing.refusals import BadValue

_NUMBER = r"(\d(?:[\d., ]*\d)?)"
_NOT_DIGITS = re.compile(r"\D+")
_LABEL_BEFORE = re.compile(r"(?:[^\W\d_]|[ .:#|()/-]){1,30}$|[$€£¥] ?$")
_LABEL_AFTER = re.compile(r" ?(?:[|(),:/-] ?)?(?:[^\W\d_]{1,20}|[$€£¥])| ?[|(),]")
_SHORT = 80


def comparable(value: object, spec: FieldSpec) -> object:
    """What must be equal for two values to be the same. A redesign changes markup, so there it is the words."""
    if isinstance(value, list):
        return tuple(comparable(each, spec) for each in value) or None
    if isinstance(value, str) and spec.type == "html":
        return html.text_of(html.parse(value))
    return " ".join(value.split()) if isinstance(value, str) else value


class Wanted:
    """Of a list, the first member is looked for."""

    def __init__(self, spec: FieldSpec, value: object, page: Page) -> None:
        self.spec, self._page = spec, page
        self._value = value = value[0] if isinstance(value, tuple) else value
        self._is_number = spec.type in ("integer", "decimal")
        self._old_regexes = list(dict.fromkeys(each.regex for each in spec.selectors if each.regex))
        self.longest = len(str(value)) + _SHORT
        """An element with more text than this cannot be the value."""
        if isinstance(value, int | Decimal):
            self._clue = str(abs(int(value)))
        elif isinstance(value, date):
            self._clue = str(value.year)[2:]
        elif spec.type == "url":
            self._clue = unquote(str(value).partition("?")[0].rstrip("/").rpartition("/")[2])
        else:
            self._clue = str(value).lstrip("#*->_[ ") if spec.type == "markdown" else str(value)

    def may_be_in(self, text: str) -> bool:
        """A quick test of one text, which may also be just the start of the value."""
        kind = self.spec.type
        if kind == "url":
            return self._clue in (unquote(text) if "%" in text else text)
        if kind == "boolean":
            return len(text) < _SHORT
        if self._is_number or kind in ("date", "datetime"):
            return len(text) < _SHORT and (
                self._clue in _NOT_DIGITS.sub("", text) or self._is_timestamp(text)
            )
        return kind == "json" or self._clue in text or self._clue.startswith(text[:20]) or "&" in text[:20]

    def is_given_by(self, raw: object) -> bool:
        if raw is None or raw == "":
            return False
        try:
            return comparable(convert(raw, self.spec, lambda: self._page.base_url), self.spec) == self._value
        except BadValue:
            return False

    def is_linked_by(self, text: str) -> bool:
        return self.spec.type == "url" and self.is_given_by(Link(text))

    def regexes(self, text: str, *, new: bool) -> Iterator[str]:
        """Yield the field's own regexes, and perhaps `new` ones, that cut the value out of a longer text."""
        if len(text) > self.longest + _SHORT:
            return
        for regex in dict.fromkeys([*self._old_regexes, *(self._framings(text) if new else ())]):
            if (match := re.search(regex, text)) and self.is_given_by(
                (match[match.lastindex or 0] or "").strip()
            ):
                yield regex

    def _framings(self, text: str) -> Iterator[str]:
        if self._is_number:
            for match in re.finditer(_NUMBER, text):
                before, after = _frame(text, *match.span())
                if before or after:
                    yield before + _NUMBER + after
        elif self.spec.type == "text" and (
            found := re.search(rf"(?<!\w){re.escape(self._clue)}(?!\w)", text)
        ):
            before, after = _frame(text, *found.span())
            if (before or not found.start()) and (before or after):
                yield (before or "^") + (f"(.+?){after}" if after else "(.+)")
        elif self.spec.type in ("date", "datetime"):
            for space in list(re.finditer(" ", text))[:3]:
                if before := _frame(text, space.end(), len(text))[0]:
                    yield f"{before}(.+)"

    def _is_timestamp(self, text: str) -> bool:
        return (self.spec.date_format or "").startswith("unix") and text.isdigit()


def _frame(text: str, start: int, end: int) -> tuple[str, str]:
    """Patterns for the words on either side of a value."""
    before, after = _LABEL_BEFORE.search(text[:start]), _LABEL_AFTER.match(text, end)
    lead, tail = (re.escape(each[0].strip()).replace("\\ ", " ") if each else "" for each in (before, after))
    return lead and rf"{lead}\s*", tail and rf"\s*{tail}"
