"""The columns that `auto` adds to a job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from metered_fetch.job.fields import FieldSpec

AutoKind = Literal["product", "article"]

_TYPES: dict[AutoKind, dict[str, Any]] = {
    "product": {
        "name": "text",
        "price": "decimal",
        "regular_price": "decimal",
        "currency": "text",
        "sku": "text",
        "gtin": "text",
        "brand": "text",
        "in_stock": "boolean",
        "image": "url",
        "description": "text",
    },
    "article": {
        "title": "text",
        "author": "text",
        "published_at": "datetime",
        "language": "text",
        "text": "text",
        "markdown": "text",
    },
}


class AutoField(FieldSpec):
    """A column that is read with no selector."""

    kind: AutoKind


def auto_types(kind: AutoKind | None) -> dict[str, Any]:
    return _TYPES[kind] if kind else {}


def with_auto(
    kind: AutoKind | None, fields: Mapping[str, FieldSpec], *, has_parser: bool
) -> dict[str, FieldSpec]:
    """Return the columns of `auto` and then the other fields.

    A field that has a selector, or that the parser fills, replaces the column of its name. Any other gives
    that column its settings, as `price: {required: true}` does.
    """
    merged: dict[str, FieldSpec] = {}
    for name, type_ in auto_types(kind).items():
        own = fields.get(name)
        if own and (own.selectors or has_parser):
            merged[name] = own
        else:
            settings = {key: getattr(own, key) for key in own.model_fields_set} if own else {}
            merged[name] = AutoField.model_construct(**{"type": type_, "kind": kind} | settings)
    return merged | {name: spec for name, spec in fields.items() if name not in merged}
