"""A vendor's response, as its adapter reads it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic_core import SchemaValidator, core_schema


@dataclass(slots=True)
class Response:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    """By name, in any case."""
    body: bytes = field(repr=False)

    def json(self, *, as_utf8: str = "") -> dict[str, Any]:
        """The body's JSON object, or an empty one if it is anything else. `as_utf8` names a text to give as bytes."""
        with suppress(ValueError):
            return _reader(as_utf8).validate_json(self.body)  # type: ignore[no-any-return]
        # That is three times as fast, but refuses half of a character, which JavaScript writes for a broken page.
        try:
            value = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        if not isinstance(value, dict):
            return {}
        if isinstance(text := value.get(as_utf8), str):
            value[as_utf8] = text.encode(errors="replace")
        return value


@cache
def _reader(as_utf8: str) -> SchemaValidator:
    text = core_schema.typed_dict_field(core_schema.bytes_schema(), required=False)
    return SchemaValidator(core_schema.typed_dict_schema({as_utf8: text}, extra_behavior="allow"))
