"""What a search finds, and how it is worded."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal

from metered_fetch.job.edit import flow
from metered_fetch.repair.data_paths import Keys

ITEMS = "items"
_LONGEST_VALUE = 60


@dataclass
class Difference:
    url: str
    was: str
    now: str


@dataclass
class Evidence:
    unit: str
    """What was counted: pages or items."""
    total: int
    """Those that had a value."""
    same: int
    filled: int
    held_out: int
    """Those on which the selector was only tested, and not looked for."""
    held_out_same: int
    differences: list[Difference] = field(default_factory=list)


@dataclass
class Proposal:
    """For a field that the job no longer reads, or for its `items`. Without `selector`, `note` says why there is none."""

    field: str | None
    """None for `items`."""
    selector: Keys | None = None
    settings: Keys | None = None
    """What takes the place of the selectors in the job file, with the old ones where they are kept."""
    evidence: Evidence | None = None
    note: str = ""
    host: str | None = None
    """The entry of `hosts` that it is for."""

    @property
    def key_path(self) -> tuple[str, ...]:
        own = (ITEMS,) if self.field is None else ("fields", self.field)
        return ("hosts", self.host, *own) if self.host else own

    def __str__(self) -> str:
        name = (self.field or ITEMS) + (f" on {self.host}" if self.host else "")
        if not (self.selector and (seen := self.evidence)):
            return f"{name}: no proposal. {self.note}"
        if self.field is None:
            gives = f"finds {seen.same:,} of the {seen.total:,} last records, among {seen.filled:,} items"
        else:
            filled = "all" if seen.filled == seen.total else f"{seen.filled:,}"
            gives = f"gives the last value on {seen.same:,} of {seen.total:,} {seen.unit}, and a value on {filled}"
        return f"{name}: {flow(self.selector)} {gives}"


def shown(value: object) -> str:
    if isinstance(value, tuple | list):
        text = ", ".join(map(shown, value))
    elif isinstance(value, Decimal):
        text = f"{value:f}".rstrip("0").rstrip(".") if value % 1 else f"{value:.0f}"
    else:
        text = "(null)" if value is None else str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
