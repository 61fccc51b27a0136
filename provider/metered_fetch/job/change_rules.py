"""The rules under `alerts.changes`."""

from __future__ import annotations

from typing import Literal

from pydantic import model_validator

from metered_fetch.job.values import OneOrMany, Section, Share


class ChangeRule(Section):
    """A kind of change to alert on. All of a rule's conditions must hold."""

    change: OneOrMany[Literal["added", "changed", "removed"]] = []
    """The kinds of change. Default: any, or `changed` with `field`."""
    field: str | None = None
    """The field that has changed."""
    falls_by: Share | None = None
    """Its number has fallen by at least this much. 0% is any fall."""
    rises_by: Share | None = None
    """It has risen by at least this much. With `falls_by`, either one matches."""
    to: bool | int | float | str | None = None
    """Its new value."""

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: object) -> object:
        return {"change": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_coherent(self) -> ChangeRule:
        if self.field is None and (self.measures or self.to is not None):
            raise ValueError("falls_by, rises_by and to need the `field` that they are about")
        if self.field is not None and self.change not in ([], ["changed"]):
            raise ValueError(
                "only a changed record has a `field`; give added and removed a rule of their own"
            )
        return self

    @property
    def measures(self) -> bool:
        return self.falls_by is not None or self.rises_by is not None
