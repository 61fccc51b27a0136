"""Splits a run's reason into what happened and what to do."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_FINDING = "  - "
_EXAMPLES = re.compile(r" \(such as .*\)$")


@dataclass(frozen=True)
class Explanation:
    cause: str = ""
    findings: list[str] = field(default_factory=list)
    ways_out: list[str] = field(default_factory=list)


def explain(reason: str | None) -> Explanation:
    """Our errors give the cause in their first sentence, then any findings as a list, then the ways out."""
    first, *lines = (reason or "").split("\n")
    cause, stop, advice = first.partition(". ")
    findings = [_EXAMPLES.sub("", line.removeprefix(_FINDING)) for line in lines if line.startswith(_FINDING)]
    ways_out = [line for line in (advice, *lines) if line and not line.startswith(_FINDING)]
    return Explanation(cause + stop.strip(), findings, ways_out)
