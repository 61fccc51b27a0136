"""The JSON-LD blocks of a page, found without building its tree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from metered_fetch.parsing.js_literal import parse_literals

# Nothing inside these is an element of the page.
_OPAQUE = ("script", "style", "textarea", "template")
_next_opening = re.compile(
    rf"""<(?:!--|({"|".join(_OPAQUE)})(?=[\s/>])((?:[^>=]|=\s*(?:"[^"]*"|'[^']*')|=)*)>?)""",
    re.IGNORECASE | re.ASCII,
).search
_CLOSING = {name: re.compile(rf"</{name}(?=[\s/>])", re.IGNORECASE | re.ASCII).search for name in _OPAQUE}
_CLOSING[""] = re.compile(r"--!?>").search
_is_jsonld = re.compile(
    r"""(?<![\w-])type\s*=\s*["']?[\w\s/&#;]*ld(?:\+|&#x2b;|&#0*43;|&plus;)json""", re.I
).search
_ends_in_attribute = re.compile(r"""<[a-zA-Z][^<>]*=\s*(?:"[^"]*|'[^']*)""").fullmatch


def blocks_in(markup: str) -> list[Any]:
    """Return what each block holds, leaving out what is broken beyond reading."""
    return [data for script in _scripts(markup) for data in parse_literals(script)]


def _scripts(markup: str) -> Iterator[str]:
    position = 0
    while opening := _next_opening(markup, position):
        start = opening.start()
        if markup[start - 1] != ">" and _ends_in_attribute(
            markup, max(markup.rfind("<", position, start), position), start
        ):
            position = start + 1
            continue
        name = (opening[1] or "").lower()
        closing = _CLOSING[name](markup, opening.end() if name else start + 2)
        position = closing.start() if closing else len(markup)
        if name == "script" and _is_jsonld(opening[2]):
            yield markup[opening.end() : position]
