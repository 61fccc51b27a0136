"""The JSON-LD blocks of a page, found without building its tree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from metered_fetch.parsing.js_literal import parse_literals
from metered_fetch.policy.byte_search import Pattern

# Nothing inside these, or inside a comment, is an element of the page.
_OPAQUE = (b"script", b"style", b"textarea", b"template")
_next_opening = re.compile(
    rb"""<(?=[!sStT])(?:!--|((?i:%b))(?=[\s/>])([^>=]*(?:=(?:\s*(?:"[^"]*"|'[^']*'))?[^>=]*)*)>?)"""
    % b"|".join(_OPAQUE)
).search
_CLOSING = {name: re.compile(rb"</(?i:%b)(?=[\s/>])" % name).search for name in _OPAQUE}
_CLOSING[b""] = re.compile(rb"--!?>").search
_is_jsonld = re.compile(
    rb"""(?<![\w-])type\s*=\s*["']?[\w\s/&#;]*ld(?:\+|&#x2b;|&#0*43;|&plus;)json""", re.IGNORECASE
).search
_END_OF_TYPE = Pattern(rb"[+;](?i:json)", b"+j", b"+J", b";j", b";J")
_ends_in_attribute = re.compile(
    rb"""<[a-zA-Z](?:[^<>"']|"[^"]*"|'[^']*')*=\s*(?:(")[^"]*|'[^']*)"""
).fullmatch


def blocks_in(markup: bytes) -> list[Any]:
    """Return what each block of a UTF-8 page holds, leaving out what is broken beyond reading."""
    return [data for script in _scripts(markup) for data in parse_literals(script.decode(errors="replace"))]


def _scripts(markup: bytes) -> Iterator[bytes]:
    position, last = 0, max((each.start() for each in _END_OF_TYPE.finditer(markup)), default=0)
    while position < last and (opening := _next_opening(markup, position)):
        start = opening.start()
        if (tag_start := markup.rfind(b"<", position, start)) >= 0 and (
            in_attribute := _ends_in_attribute(markup, tag_start, start)
        ):
            position = markup.find(in_attribute[1] or b"'", start) + 1 or len(markup)
            continue
        name = (opening[1] or b"").lower()
        closing = _CLOSING[name](markup, opening.end() if name else start + 2)
        position = closing.end() if closing else len(markup)
        if name == b"script" and _is_jsonld(opening[2]):
            yield markup[opening.end() : closing.start() if closing else None]
