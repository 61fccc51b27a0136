"""The settings under `fields` and `items`."""

from __future__ import annotations

from metered_fetch.job.values import Section


class Items(Section):
    """Where a page's several records are."""

    css: str | None = None


class FieldSpec(Section):
    """One column."""

    css: str | None = None
    required: bool = False
