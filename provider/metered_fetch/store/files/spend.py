"""What was spent, according to the attempt rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from metered_fetch.job.money import Price
from metered_fetch.policy.envelope import Outcome
from metered_fetch.store.files.attempts import LOST, Attempt, AttemptLog

_EPOCH = date(1970, 1, 1)
_COLUMNS = (
    "at", "lane", "account", "outcome", "check", "key", "keyed", "units", "is_retry", "replayed", "sent_at", "latency",
    "price",
)  # fmt: skip


class Item(NamedTuple):
    """What spend is filed under."""

    lane: int
    account: str
    day: date
    kind: str
    """`fresh`, `replayed`, `retried` or `failed`."""
    price: Price | None


def day_of(moment: float) -> date:
    return _day(moment // 86400)


@cache
def _day(number: float) -> date:
    return _EPOCH + timedelta(days=number)


class Tally:
    """Adds up units so that a key counts once, and an unclear outcome counts until it is known.

    :param old_price: For rows that were stored without one.
    """

    def __init__(self, attempts: Iterable[Attempt] = (), old_price: Price | None = None) -> None:
        self._old_price = old_price
        self.requests = 0
        self.replays = 0
        self._seconds = 0.0
        self._unkeyed: Counter[Item] = Counter()
        # By the key's hash, and with shared values, as there may be millions.
        self._keyed: dict[int, tuple[bool, Item, int]] = {}
        self._shared: dict[tuple[bool, Item, int], tuple[bool, Item, int]] = {}
        for attempt in attempts:
            self.add(attempt)

    @classmethod
    def of(cls, log: AttemptLog, old_price: Price | None = None) -> Tally:
        return cls(log.rows(only=_COLUMNS), old_price)

    def add(self, attempt: Attempt) -> None:
        self.requests += attempt.sent_at is not None
        self.replays += attempt.replayed
        self._seconds += attempt.latency or 0.0
        if not attempt.units:
            return
        price = self._old_price if attempt.price is None else attempt.price
        item = Item(
            attempt.lane, attempt.account, day_of(attempt.sent_at or attempt.at), _kind(attempt), price
        )
        if not attempt.keyed:
            self._unkeyed[item] += attempt.units
            return
        charge = (attempt.outcome == Outcome.ANSWERED, item, attempt.units)
        earlier = self._keyed.get(hash(attempt.key))
        if earlier is None or (charge[0] and not earlier[0]):
            self._keyed[hash(attempt.key)] = self._shared.setdefault(charge, charge)

    def has_key(self, key: str) -> bool:
        return hash(key) in self._keyed

    def items(self) -> Counter[Item]:
        total = self._unkeyed.copy()
        for (_, item, units), count in Counter(self._keyed.values()).items():
            total[item] += units * count
        return total

    def debits(self, lane: int) -> Counter[tuple[str, date, Price | None]]:
        """Return a lane's units by account, day and price."""
        total: Counter[tuple[str, date, Price | None]] = Counter()
        for item, units in self.items().items():
            if item.lane == lane:
                total[item.account, item.day, item.price] += units
        return total

    def by_price(self) -> Counter[Price | None]:
        total: Counter[Price | None] = Counter()
        for item, units in self.items().items():
            total[item.price] += units
        return total

    @property
    def mean_latency(self) -> float | None:
        return self._seconds / self.requests if self.requests else None

    @property
    def units(self) -> int:
        return sum(self.items().values())


def _kind(attempt: Attempt) -> str:
    if attempt.outcome == LOST or attempt.check is not None:
        return "failed"
    return "replayed" if attempt.replayed else "retried" if attempt.is_retry else "fresh"
