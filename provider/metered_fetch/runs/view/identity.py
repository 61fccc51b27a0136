"""What makes a record the same record from run to run, and which of its values count as a change."""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
from pydantic import BaseModel

from metered_fetch.job.model import RECORD_COLUMNS, Job
from metered_fetch.job.templates import carries_date
from metered_fetch.runs.view.schemas import unified

ADDED, CHANGED, REMOVED = KINDS = ("added", "changed", "removed")

_CHANGE_COLUMNS = {
    "logical_date": pa.timestamp("us", "UTC"),
    **dict.fromkeys(("change", "field", "old", "new"), pa.string()),
}


class Identity(BaseModel):
    key: list[str] = []
    has_lists: bool = False
    """A page holds items, so it neither identifies a record nor is one of its values."""
    has_dated_urls: bool = False
    """Each run asks at URLs of its own, so a new one is no news."""

    @classmethod
    def of(cls, job: Job) -> Identity:
        discover = job.discover
        return cls(
            key=job.key,
            has_lists=any(rules.items for rules in job.all_rules().values()),
            has_dated_urls=any(map(carries_date, discover.urls))
            or len(discover.steps) - 1 in discover.dated_steps,
        )

    @property
    def naming(self) -> dict[str, str]:
        """The columns that name a record, each with what the changes call it."""
        return {name: f"key_{name}" if name in _CHANGE_COLUMNS else name for name in ("url", *self.key)}

    def compared(self, columns: Iterable[str]) -> list[str]:
        fields = [name for name in dict.fromkeys(columns) if name not in RECORD_COLUMNS]
        return ["url", *fields] if self.key and not (self.has_lists or self.has_dated_urls) else fields

    def changes_schema(self, records: Iterable[pa.Schema]) -> pa.Schema:
        stored = {field.name: field for field in unified(records)}
        named = (
            stored.get(name, pa.field(name, pa.string())).with_name(own) for name, own in self.naming.items()
        )
        return pa.schema([*named, *(pa.field(*column) for column in _CHANGE_COLUMNS.items())])
