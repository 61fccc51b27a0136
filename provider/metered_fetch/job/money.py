"""Prices as they are stored beside what was spent, and sums of money."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal

Price = str
"""What one unit costs, such as `0.0004 USD`. Empty where the connection has no price."""


def cost_of(units: Mapping[Price, int] | Mapping[Price | None, int]) -> str | None:
    """Spell what units bought at these prices cost, with a sum for each currency. None if none has a price."""
    sums: defaultdict[str, Decimal] = defaultdict(Decimal)
    for price, count in units.items():
        if price and (count or not any(units.values())):
            amount, _, currency = price.partition(" ")
            sums[currency] += Decimal(amount) * count
    spelled = (
        f"{amount:,.{4 if 0 < amount < Decimal('0.1') else 2}f} {currency}"
        for currency, amount in sorted(sums.items())
    )
    return " + ".join(spelled) or None


def price_of(amount: Decimal | None, currency: str) -> Price:
    return "" if amount is None else f"{amount} {currency}"


def price_behind(cost: str | None, units: int) -> Price | None:
    """Return the one price at which so many units come to this cost, if there is one."""
    if not cost or not units or " + " in cost:
        return None
    amount, _, currency = cost.partition(" ")
    return price_of(Decimal(amount.replace(",", "")) / units, currency)
