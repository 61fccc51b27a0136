"""What a job or an account has spent lately, in units and at the prices that it paid."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from metered_fetch.job.money import Price
from metered_fetch.policy.budget import month_projection
from metered_fetch.runs.run import now


@dataclass
class Spend:
    """By UTC day, for this month and at least the week before it. Each figure is units by price."""

    price: Price = ""
    """Today's, for the rest of the month and for what an older release spent."""
    units: Counter[tuple[date, Price]] = field(default_factory=Counter)

    def add(self, day: date, price: Price | None, units: int) -> None:
        self.units[day, self.price if price is None else price] += units

    @cached_property
    def today(self) -> Counter[Price]:
        return self._since(now().date())

    @cached_property
    def month(self) -> Counter[Price]:
        return self._since(now().date().replace(day=1))

    @cached_property
    def projection(self) -> Counter[Price]:
        projected = self.month.copy()
        projected[self.price] += month_projection(self.by_day, now().date()) - self.month.total()
        return projected

    @property
    def by_day(self) -> Counter[date]:
        days: Counter[date] = Counter()
        for (day, _), units in self.units.items():
            days[day] += units
        return days

    def _since(self, first: date) -> Counter[Price]:
        total = Counter({self.price: 0})
        for (day, price), units in self.units.items():
            if day >= first:
                total[price] += units
        return total
