"""A vendor's response, as its adapter reads it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import getitem
from typing import Any

from pydantic_core import SchemaValidator, core_schema


@dataclass(slots=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    """By name, in any case."""
    body: bytes = field(repr=False)

    def json(self, *, as_utf8: str = "") -> dict[str, Any]:
        """The body's JSON object, or an empty one if it is anything else.

        :param as_utf8: The path of a text to give as bytes, such as `result.content`. Decoding a page is costly.
        """
        with suppress(ValueError):
            return _reader(as_utf8).validate_json(self.body)  # type: ignore[no-any-return]
        # That is three times as fast, but refuses half of a character, which JavaScript writes for a broken page.
        try:
            value = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        if not isinstance(value, dict):
            return {}
        *outer, name = as_utf8.split(".")
        with suppress(LookupError, TypeError, AttributeError):
            holder = reduce(getitem, outer, value)
            holder[name] = holder[name].encode(errors="replace")
        return value


@cache
def _reader(as_utf8: str) -> SchemaValidator:
    schema: core_schema.CoreSchema = core_schema.bytes_schema()
    for name in reversed(as_utf8.split(".")):
        inner = core_schema.typed_dict_field(schema, required=False)
        schema = core_schema.typed_dict_schema({name: inner}, extra_behavior="allow")
    return SchemaValidator(schema)
