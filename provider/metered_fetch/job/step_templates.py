"""A step's templates, filled with a row's values. A value is only ever inserted, never rendered."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, Undefined, nodes, pass_context
from jinja2.filters import do_urlencode
from jinja2.runtime import Context
from markupsafe import Markup

from metered_fetch.job.templates import is_template, names_in, new_sandbox

Variables = Mapping[str, Any]

_is_row_value = re.compile(r"\{\{\s*row\.(\w+)\s*\}\}").fullmatch
_leading_value = re.compile(r"\{\{(?:(?!\}\}).)*\}\}", re.DOTALL).match


class NullValue(Exception):
    """A null stands where the request needs text."""


class RowView:
    """`row` in a template. A dict would answer `row.items` with its method."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> object:
        return self._values.get(name)


def as_text(value: object) -> str:
    """Spell a value as JSON would, without the quotes."""
    if isinstance(value, str):
        return value
    if isinstance(value, Undefined):
        return str(value)  # Raises.
    if isinstance(value, date):
        return value.isoformat()
    return as_json(value) if isinstance(value, bool | Decimal | list | dict) else str(value)


def as_json(value: object) -> str:
    """Write JSON in which a decimal keeps its digits."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(str(key))}:{as_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_json, value))}]"
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, default=as_text)


@pass_context
def _inserted(context: Context, value: object) -> str:
    if value is not None:
        return as_text(value)
    if "cursor" in context and context["cursor"] is None:
        return ""  # The first page has none.
    raise NullValue


@pass_context
def _encoded(context: Context, value: object) -> str:
    if isinstance(value, Markup):
        return value
    text = _inserted(context, value)
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="", errors="replace")


def _new_sandbox(finalize: Callable[..., object]) -> Environment:
    """A part of a null is null, as in `cursor.after` on the first page."""
    sandbox = new_sandbox(finalize)
    for name in ("getattr", "getitem"):
        setattr(sandbox, name, partial(_part_of, getattr(sandbox, name)))
    return sandbox


def _part_of(look_up: Callable[[object, Any], object], whole: object, name: object) -> object:
    return None if whole is None else look_up(whole, name)


_TEXT, _URL = _new_sandbox(_inserted), _new_sandbox(_encoded)
_TEXT.keep_trailing_newline = True
_TEXT.filters["tojson"] = _URL.filters["tojson"] = as_json
_URL.filters["urlencode"] = lambda value: Markup(do_urlencode(value))


@lru_cache(maxsize=1024)
def value_template(template: str) -> Callable[[Variables], object]:
    """Return what fills a template. One whole expression keeps its type, and anything else is text."""
    if not is_template(template):
        return lambda variables: template
    if plain := _is_row_value(template):
        name = plain[1]
        return lambda variables: variables["row"][name]
    if not is_one_expression(template):
        return _text_template(_TEXT, template)
    evaluate = _TEXT.compile_expression(template[2:-2].strip("-+"), undefined_to_none=False)
    names = names_in(template)

    def fill(variables: Variables) -> object:
        value = evaluate(**{name: variables[name] for name in names})
        return as_text(value) if isinstance(value, Undefined) else value

    return fill


@lru_cache(maxsize=1024)
def url_template(template: str) -> Callable[[Variables], str]:
    """Return what fills a URL. A value that it starts with is a link, and any other is percent-encoded."""
    if not (leading := _leading_value(template)):
        return _text_template(_URL, template)
    link, rest = value_template(leading[0]), _text_template(_URL, template[leading.end() :])

    def fill(variables: Variables) -> str:
        if (start := link(variables)) is None:
            raise NullValue
        return as_text(start).partition("#")[0] + rest(variables)

    return fill


def _text_template(environment: Environment, template: str) -> Callable[[Variables], str]:
    if not is_template(template):
        return lambda variables: template
    compiled, names = environment.from_string(template), names_in(template)
    return lambda variables: compiled.render({name: variables[name] for name in names})


def is_one_expression(template: str) -> bool:
    if not (template.startswith("{{") and template.endswith("}}")):
        return False
    body = _TEXT.parse(template).body
    return len(body) == 1 and isinstance(body[0], nodes.Output) and len(body[0].nodes) == 1
