"""Selectors for a new field, from one value that the user has seen on a page."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from metered_fetch.job.edit import other_settings, stated
from metered_fetch.job.fields import FieldSpec, Items
from metered_fetch.parsing.convert import convert
from metered_fetch.parsing.page import Page, Scope
from metered_fetch.parsing.refusals import BadValue
from metered_fetch.policy.envelope import Envelope
from metered_fetch.repair.data_paths import Keys
from metered_fetch.repair.deadline import Deadline
from metered_fetch.repair.items import items_of
from metered_fetch.repair.places import Candidate, Contents
from metered_fetch.repair.proposal import shown
from metered_fetch.repair.trial import Case, Trial

_MOST_OPTIONS, _MOST_SCOPES = 3, 200
_TYPES = (
    ("decimal", r"[$€£¥]? ?-?\d[\d,.' ]*[.,]\d\d? ?[$€£¥]?|[$€£¥] ?\d+"),
    ("integer", r"-?(?:0|[1-9]\d{0,5})"),
    ("date", r"\d{4}-\d\d-\d\d"),
    ("boolean", "true|false"),
    ("url", r"https?://\S+"),
)


@dataclass
class Option:
    settings: Keys
    """The whole field, as a job file has it."""
    elsewhere: list[str]
    """What it gives on the other pages or items."""


def options_for(
    name: str,
    text: str,
    spec: FieldSpec | None,
    items: Items | None,
    pages: Sequence[Envelope],
    deadline: Deadline,
) -> list[Option]:
    """The best first. The value may be on any of the pages. Raises BadValue if it does not suit the field's type."""
    if spec is None:
        kind = next((kind for kind, pattern in _TYPES if re.fullmatch(pattern, text)), "text")
        spec = FieldSpec.model_validate({"type": kind})
    value = convert(text, spec, lambda: pages[0].url)
    if value is None:
        raise BadValue("is empty")
    settings, whole = other_settings(spec), [Page(each) for each in pages]
    trial = Trial(name, spec.model_copy(update={"all": False}), deadline)
    in_items = [item for page in whole for item in items_of(page, stated(items))] if items else []
    return _options(trial, value, in_items[:_MOST_SCOPES], settings) or _options(
        trial, value, whole, settings | ({"page": True} if items else {})
    )


def _options(trial: Trial, value: Any, scopes: Sequence[Scope], settings: Keys) -> list[Option]:
    cases = (Case(Contents(scope), {trial.name: value}) for scope in scopes)
    found = [(case, candidates) for case in cases if (candidates := trial.candidates([case]))]
    if not found:
        return []
    # The value may also be in another page's menu, or among its related products.
    case, candidates = min(found, key=lambda each: each[1][0].cost)
    others = [scope for scope in scopes if scope is not case.scope]

    def merit(candidate: Candidate) -> tuple[object, ...]:
        values = [trial.value(candidate, scope) for scope in others]
        return values.count(None), set(values) == {value}, candidate.cost - 2 * trial.is_named(candidate)

    # One of each kind, so that the choice is a real one.
    kinds: dict[tuple[str, ...], Candidate] = {}
    for candidate in sorted(candidates[:40], key=merit):
        kinds.setdefault(tuple(candidate.keys), candidate)
    return [
        Option(each.keys | settings, [shown(trial.value(each, scope)) for scope in others[:5]])
        for each in list(kinds.values())[:_MOST_OPTIONS]
    ]
