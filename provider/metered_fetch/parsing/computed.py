"""Fields that are made from others (`value`), and the conditions that a record must meet (`where`)."""

from __future__ import annotations

from metered_fetch.job.step_templates import NullValue, RowView, value_template
from metered_fetch.job.templates import as_template
from metered_fetch.parsing.page import Scope
from metered_fetch.parsing.refusals import BadValue, Unreadable


def computed(template: str, scope: Scope) -> object:
    """Text with a null in it is null. Raises BadValue."""
    try:
        return value_template(template)(_variables(scope))
    except NullValue:
        return None
    except Exception as error:
        raise BadValue(f"cannot be computed ({type(error).__name__}: {error})") from None


def holds(condition: str, value: object, scope: Scope) -> bool:
    """Raises Unreadable, as a record must not be lost to a condition that cannot be decided."""
    try:
        return bool(value_template(as_template(condition))({**_variables(scope), "value": value}))
    except Exception as error:
        hint = "; begin it with `value and`" if value is None else ""
        raise Unreadable(f"`where` to be true or false{hint}", f"{type(error).__name__}: {error}") from None


def _variables(scope: Scope) -> dict[str, object]:
    envelope = scope.page.envelope
    return {"record": RowView(scope.record or {}), "url": envelope.final_url or envelope.url}
