"""JavaScript literals, and JSON that is slightly broken.

The libraries for this turn `undefined`, `!0` and `price()` into text, or invent the end of a cut-off
literal. Here an expression is null, and what is cut off is unreadable.
"""

from __future__ import annotations

import html
import re
from contextlib import suppress
from typing import Any

from metered_fetch.parsing.exact_json import json_at, number
from metered_fetch.parsing.refusals import Unreadable

_GAP = r"(?:\s+|//.*|/\*[\s\S]*?\*/|<!--|-->|<!\[CDATA\[)"
_skip_gaps = re.compile(rf"{_GAP}*").match
_skip_commas = re.compile(rf"(?:{_GAP}|[,;\ufeff])*").match
# What stands before a script's data: `var a =`, `window["a"] =`, `callback(`, `JSON.parse(`.
_skip_lead = re.compile(r"""(?:(?:(?:var|let|const)\s+)?[\w$][\w$.\[\]'"]*\s*[=(]\s*)*""").match
_STRING = r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'|`[^`\\]*(?:\\.[^`\\]*)*`"""
_string = re.compile(_STRING, re.DOTALL).match
_key = re.compile(rf"({_STRING}|[\w$@.-]+)\s*:", re.DOTALL).match
_word = re.compile(r"[\w$.+!-]+").match
_token = re.compile(rf"{_STRING}|//.*|/\*[\s\S]*?\*/|[()\[\]{{}},]").search
_decimal = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII).fullmatch
_end_of_value = re.compile(r"""\s*(?:[,\]}]|//|/\*|"[^"\n]*"\s*:)""").match
# A quote that is followed by the next key, or by the end of the object.
_closing_quote = re.compile(r'"(?=\s*(?:,\s*"[^"\n]*"\s*:|,?\s*[\]}]))').search
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(\r\n|.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\n": "", "\r\n": ""}
_WORDS = {"true": True, "false": False, "!0": True, "!1": False, "True": True, "False": False}


def parse_literal(text: str, start: int = 0) -> Any:
    """Read the literal that starts at `start`, up to where it ends. Raises Unreadable."""
    try:
        return _document(text, _end(_skip_lead(text, _end(_skip_commas(text, start)))))[0]
    except (ValueError, LookupError, ArithmeticError, RecursionError):
        raise Unreadable("JSON", f"not JSON: {text[start : start + 200].strip()[:60]!r}") from None


def parse_literals(text: str) -> list[Any]:
    """Read objects and lists that follow each other, up to the first that is unreadable."""
    found, position = [], _end(_skip_commas(text))
    with suppress(ValueError, LookupError, ArithmeticError, RecursionError):
        while text.startswith(("{", "[", '"'), position):
            value, position = _document(text, position)
            found.append(value)
            position = _end(_skip_commas(text, position))
    return found


def _end(match: re.Match[str] | None) -> int:
    if match is None:
        raise ValueError
    return match.end()


def _document(text: str, start: int) -> tuple[Any, int]:
    opening = text[start : start + 60].lstrip("[{ \t\r\n")
    if text[start] in "[{" and opening.startswith(("&quot;", "&#34;", "&#034;", "&#x22;")):
        return _document(html.unescape(text[start:]), 0)[0], len(text)
    if text[start] in "[{" and opening.startswith(('\\"', "\\u0022", "\\x22")):
        return _document(_unescaped(text[start:]), 0)[0], len(text)
    if text[start] not in "[{\"'`":
        return json_at(text, start)
    if literal := _string(text, start):
        value = _unescaped(literal[0][1:-1])
        with suppress(ValueError, LookupError):
            if value.startswith(("{", "[")) and value.endswith(("}", "]")):
                return json_at(value, 0)[0], literal.end()
        return value, literal.end()
    try:
        return json_at(text, start)
    except ValueError:
        return _value(text, start)


def _value(text: str, start: int) -> tuple[Any, int]:
    if text[start] in "[{":
        return _array(text, start + 1) if text[start] == "[" else _object(text, start + 1)
    if (literal := _string(text, start)) and not (text[start] == "`" and "${" in literal[0]):
        if _end_of_value(text, literal.end()):
            return _unescaped(literal[0][1:-1]), literal.end()
        is_expression = text.startswith(("+", "?", "||", "=="), _end(_skip_gaps(text, literal.end())))
        if text[start] == '"' and not is_expression:
            # The text has quotes of its own that the site did not escape.
            end = _end(_closing_quote(text, literal.end()))
            return _unescaped(text[start + 1 : end - 1]), end
    elif not literal and text[start] in "\"'`":
        raise ValueError
    elif (word := _word(text, start)) and _end_of_value(text, word.end()):
        return number(word[0]) if _decimal(word[0]) else _WORDS.get(word[0]), word.end()
    elif text.startswith("JSON.parse(", start):
        return _document(text, _end(_skip_lead(text, start)))[0], _expression_end(text, start)
    return None, _expression_end(text, start)


def _array(text: str, position: int) -> tuple[list[Any], int]:
    members = []
    while text[position := _end(_skip_gaps(text, position))] != "]":
        if text[position] in "})":
            raise ValueError
        member, position = _value(text, position)
        members.append(member)
        position = _end(_skip_gaps(text, position))
        position += text[position] == ","
    return members, position + 1


def _object(text: str, position: int) -> tuple[dict[str, Any], int]:
    members = {}
    while text[position := _end(_skip_commas(text, position))] != "}":
        if key := _key(text, position):
            name = _unescaped(key[1][1:-1]) if key[1][0] in "\"'`" else key[1]
            members[name], position = _value(text, _end(_skip_gaps(text, key.end())))
        elif text[position] in "])\"'" or text[position].isdigit():
            raise ValueError  # As in `"price": 1,50`, where the value before would be wrong.
        else:
            position = _expression_end(text, position)
    return members, position + 1


def _expression_end(text: str, position: int) -> int:
    depth = 0
    while token := _token(text, position):
        if not depth and token[0] in (",", ")", "]", "}"):
            return token.start()
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        position = token.end()
    raise ValueError


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text
    text = _ESCAPE.sub(
        lambda found: (
            _ESCAPED.get(found[4], found[4]) if found[4] else chr(int(found[1] or found[2] or found[3], 16))
        ),
        text,
    )
    # Joins the halves of characters that were escaped as pairs.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
