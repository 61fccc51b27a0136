"""JSON and JMESPath in which numbers keep their digits."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from metered_fetch.parsing.refusals import BadValue, Unreadable

# JMESPath's functions know a number by the name of its class.
_Number = type("float", (Decimal,), {})
_DECODER = json.JSONDecoder(parse_float=_Number, parse_constant=lambda _: None, strict=False)
_encode = json.JSONEncoder(ensure_ascii=False).encode
_is_plain_path = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII).fullmatch


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text.removeprefix("\ufeff"))
    except (ValueError, ArithmeticError, RecursionError):
        raise Unreadable("JSON", f"not JSON: {text.strip()[:60]!r}") from None


def json_at(text: str, start: int) -> tuple[Any, int]:
    """Return the value that starts there, and where it ends. Raises ValueError."""
    return _DECODER.raw_decode(text, start)


def number(digits: str) -> int | Decimal:
    return int(digits) if digits.lstrip("+-").isdigit() else _Number(digits)


def json_text(value: object) -> str:
    """Write a value as JSON, with its numbers' own digits. Raises BadValue."""
    try:
        return _written(value)
    except (TypeError, ValueError, RecursionError):
        raise BadValue("cannot be written as JSON; select a part of it") from None


def _written(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_encode(str(key))}: {_written(each)}' for key, each in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, Decimal | float):
        return str(value) if Decimal(value).is_finite() else "null"
    return _encode(value.isoformat() if isinstance(value, date) else value)


def _exact(value: object) -> object:
    return _Number(str(value)) if isinstance(value, float | Decimal) else value


class _ExactFunctions(Functions):  # type: ignore[misc]
    def call_function(self, function_name: str, resolved_args: list[object]) -> object:
        if function_name in ("to_number", "to_string") and isinstance(resolved_args[0], Decimal):
            return resolved_args[0] if function_name == "to_number" else str(resolved_args[0])
        return _exact(super().call_function(function_name, resolved_args))


_OPTIONS = jmespath.Options(custom_functions=_ExactFunctions())


@lru_cache(maxsize=4096)
def compile_jmespath(expression: str) -> Any:
    """Raises ValueError, also for the wrong function calls that JMESPath would only find in a reply."""
    compiled = copy.deepcopy(jmespath.compile(expression))  # JMESPath shares what it has parsed.
    pending = [compiled.parsed]
    while pending:
        node = pending.pop()
        if node["type"] == "literal":
            node["value"] = _exact(node["value"])
        elif node["type"] == "function_expression":
            _check_call(node["value"], len(node["children"]))
        pending += (child for child in node["children"] if isinstance(child, dict))
    return compiled


def _check_call(name: str, arguments: int) -> None:
    if name not in Functions.FUNCTION_TABLE:
        raise ValueError(f"there is no function {name}()")
    signature = Functions.FUNCTION_TABLE[name]["signature"]
    if arguments < len(signature) or (arguments > len(signature) and not signature[-1].get("variadic")):
        raise ValueError(f"{name}() takes {len(signature)} arguments")


def search(expression: str, data: object) -> Any:
    try:
        return compile_jmespath(expression).search(data, _OPTIONS)
    except (JMESPathError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        # A function is given null when the reply lacks a key: the value is missing, not wrong.
        if getattr(error, "current_value", "") is None:
            return None
        raise BadValue(f"`json` does not apply to this reply: {str(error)[:200]}") from None


@lru_cache(maxsize=4096)
def searcher(expression: str) -> Callable[[Any], Any]:
    """Return a function from data to the expression's result. Plain keys skip JMESPath's interpreter."""
    if not _is_plain_path(expression):
        return partial(search, expression)
    keys = expression.split(".")

    def follow(data: Any) -> Any:
        for key in keys:
            data = data.get(key) if isinstance(data, dict) else None
        return data

    return follow
