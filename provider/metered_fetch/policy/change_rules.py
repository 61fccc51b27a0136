"""Whether one change is of those that a job wants to hear of."""

from __future__ import annotations

from decimal import Decimal, InvalidOperation

from metered_fetch.job.change_rules import ChangeRule


def matches(rule: ChangeRule, change: str, field: str | None, old: str | None, new: str | None) -> bool:
    if (rule.change and change not in rule.change) or rule.field not in (None, field):
        return False
    if rule.to is not None and not _is(new, rule.to):
        return False
    if not rule.measures:
        return True
    before, after = _number(old), _number(new)
    if before is None or after is None or before == after:
        return False
    share = rule.falls_by if after < before else rule.rises_by
    return share is not None and abs(after - before) >= abs(before) * Decimal(f"{share:.10g}")


def _is(text: str | None, wanted: bool | float | str) -> bool:
    if isinstance(wanted, bool):
        return text == str(wanted).lower()
    return text == wanted if isinstance(wanted, str) else _number(text) == Decimal(str(wanted))


def _number(text: str | None) -> Decimal | None:
    try:
        number = Decimal(text or "")
    except InvalidOperation:
        return None
    return number if number.is_finite() else None
