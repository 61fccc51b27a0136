"""What each step's values mean for the requests after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from metered_fetch.job.steps import Step
from metered_fetch.job.templates import row_names_in


class Role(NamedTuple):
    secret: frozenset[str]
    """The row's names that are secrets, as the step sees it."""
    constant: frozenset[str]
    """Those that are the same in every row, such as a form's token."""
    sets_apart: bool
    """Its token or cookies are one row's own, so the same later request may get another answer for each."""
    varies: bool
    """Its request is not the same for all rows."""


def roles_of(steps: Sequence[Step]) -> list[Role]:
    roles: list[Role] = []
    secret: frozenset[str] = frozenset()
    constant: frozenset[str] = frozenset()
    for index, step in enumerate(steps):
        varies = bool(step.for_each or _used_by([step]) - secret - constant)
        varies = varies or any(role.sets_apart for role in roles)
        gives_many = bool(step.items or step.paginate or step.reads_sitemaps)
        # A step whose values no later request uses can only be there for its cookies.
        is_unused = not (step.file or _used_by(steps[index + 1 :]) & {*step.fields, *step.listed})
        is_a_choice = bool(step.for_each) and is_unused and not gives_many
        sets_apart = index < len(steps) - 1 and (varies if step.opens_session else is_a_choice)
        roles.append(Role(secret, constant, sets_apart, varies))
        own = {*step.fields, *step.listed, *(("url", "lastmod") if step.reads_sitemaps else ())}
        secret = (secret - own) | (step.fields.keys() if step.secret else set())
        constant = (constant - own) | (set() if varies or gives_many else step.fields.keys())
    return roles


def _used_by(steps: Sequence[Step]) -> set[str]:
    return {name for step in steps for _, text in step.templates() for name in row_names_in(text)}
