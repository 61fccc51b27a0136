"""Budgets in the shared state: what is reserved, and what is debited before it is sent.

The attempt rows are the truth. The ledger runs ahead of them while a lane works, and `settle` brings it back
in line. A lane's debits are `settled` totals, `open` amounts, and single keys.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar

import sqlalchemy as sa

from metered_fetch.errors import BudgetExceeded
from metered_fetch.job.account import Account
from metered_fetch.job.money import Price
from metered_fetch.job.sections import Budget
from metered_fetch.job.values import HOUR
from metered_fetch.policy.budget import CapUsage, shortfall
from metered_fetch.store.files.spend import day_of
from metered_fetch.store.state.database import DEBITS, RESERVATIONS, Database, Transaction, matching

T = TypeVar("T")

RESERVATION_LIFE = 6 * HOUR
# One lane's wave takes at most this part of what is left, so that it starves no other.
WAVE_SHARE = 16


@dataclass(frozen=True)
class Ledger:
    """One run's dealings with its job's budget and one account's."""

    database: Database
    job: str
    run: str
    budget: Budget
    account: Account

    def caps(self) -> list[CapUsage]:
        return self.database.read(self._caps)

    def reserve(self, units_by_lane: Mapping[int, int], *, whole_run: bool = False) -> None:
        """Set these lanes' reservations together, or raise BudgetExceeded and change nothing."""

        def decide(transaction: Transaction) -> None:
            lanes = sa.true() if whole_run else RESERVATIONS.c.lane.in_(list(units_by_lane))
            transaction.delete(RESERVATIONS, lanes, job=self.job, run=self.run)
            self._require(transaction, sum(units_by_lane.values()))
            for lane, units in units_by_lane.items():
                self._hold(transaction, lane, units)

        self._write(decide)

    def release(self, lane: int | None = None) -> None:
        key = {"job": self.job, "run": self.run} if lane is None else self._key(lane)
        self._write(lambda transaction: transaction.delete(RESERVATIONS, **key))

    def debit(self, lane: int, *, needed: int, wanted: int, planned: bool, open_ended: bool = False) -> int:
        """Debit at least `needed` and return the amount. Only planned requests draw on the reservation.

        Work that is `open_ended` gets a wave beyond its reservation, which shrinks as a cap comes near.
        """

        def decide(transaction: Transaction) -> int:
            held = transaction.get(RESERVATIONS, **self._key(lane)) if planned else None
            reserved = held.units if held and held.expires > transaction.now else 0
            wave = 0
            if open_ended and wanted > reserved:
                wave = min((cap.left // WAVE_SHARE for cap in self._caps(transaction)), default=wanted)
            units = max(needed, min(wanted, reserved + wave))
            self._require(transaction, units - reserved)
            if reserved:
                self._hold(transaction, lane, max(0, reserved - units))
            ref = f"open {day_of(transaction.now)}"
            so_far = transaction.get(DEBITS, **self._key(lane), ref=ref)
            self._put_debit(transaction, lane, ref, units + (so_far.units if so_far else 0))
            return units

        return self._write(decide)

    def debit_key(self, lane: int, key: str, units: int) -> None:
        """Debit an unplanned request by its key, so that sending it again after a crash is free."""

        def decide(transaction: Transaction) -> None:
            if transaction.get(DEBITS, **self._key(lane), ref=f"key {key}") is None:
                self._require(transaction, units)
                self._put_debit(transaction, lane, f"key {key}", units)

        self._write(decide)

    def debited(self, lane: int) -> tuple[int, float | None]:
        """Return a lane's total, and the age of its oldest unsettled debit."""

        def read(transaction: Transaction) -> tuple[int, float | None]:
            rows = transaction.rows(DEBITS.select().where(matching(DEBITS, **self._key(lane))))
            ages = [transaction.now - row.at for row in rows if not row.ref.startswith("settled")]
            return sum(row.units for row in rows), max(ages, default=None)

        return self.database.read(read)

    def settle(
        self,
        lane: int,
        spent: Mapping[tuple[str, date, Price | None], int],
        *,
        keep_key: Callable[[str], bool] = lambda key: False,
        reserve_rest: bool = False,
        in_doubt: int = 0,
    ) -> set[str]:
        """Replace a lane's debits with what its rows show, by account, day and price. Return the keys kept.

        With `reserve_rest`, what that frees goes back to the lane's reservation, as it is still needed.
        `in_doubt` units stay debited beside the rows.
        """

        def decide(transaction: Transaction) -> set[str]:
            rows = transaction.rows(DEBITS.select().where(matching(DEBITS, **self._key(lane))))
            kept = [row for row in rows if row.ref.startswith("key ") and keep_key(row.ref[4:])]
            transaction.delete(DEBITS, DEBITS.c.ref.not_in([row.ref for row in kept]), **self._key(lane))
            for (account, day, price), units in spent.items():
                ref = f"settled {day} {account} {price}"
                self._put_debit(transaction, lane, ref, units, account=account, day=day, price=price)
            if in_doubt:
                self._put_debit(transaction, lane, "open doubt", in_doubt)
            freed = (
                -in_doubt
                + sum(row.units for row in rows)
                - sum(row.units for row in kept)
                - sum(spent.values())
            )
            if reserve_rest and (held := transaction.get(RESERVATIONS, **self._key(lane))):
                alive = held.expires > transaction.now
                self._hold(transaction, lane, max(0, freed) + held.units * alive)
            return {row.ref[4:] for row in kept}

        return self._write(decide)

    def _write(self, action: Callable[[Transaction], T]) -> T:
        return self.database.write([f"job budget {self.job}", f"account budget {self.account.name}"], action)

    def _key(self, lane: int) -> dict[str, object]:
        return {"job": self.job, "run": self.run, "lane": lane}

    def _hold(self, transaction: Transaction, lane: int, units: int) -> None:
        expires = transaction.now + RESERVATION_LIFE
        transaction.put(
            RESERVATIONS, **self._key(lane), account=self.account.name, units=units, expires=expires
        )

    def _put_debit(self, transaction: Transaction, lane: int, ref: str, units: int, **filed: object) -> None:
        filed = {
            "account": self.account.name,
            "day": day_of(transaction.now),
            "price": self.account.unit_price,
            **filed,
        }
        transaction.put(DEBITS, **self._key(lane), ref=ref, units=units, at=transaction.now, **filed)

    def _require(self, transaction: Transaction, units: int) -> None:
        if units > 0 and (reason := shortfall(self._caps(transaction), units)):
            raise BudgetExceeded(reason)

    def _caps(self, transaction: Transaction) -> list[CapUsage]:
        today = day_of(transaction.now)
        holders = ("job", self.job, self.budget), ("account", self.account.name, self.account.budget)
        caps = []
        for scope, name, budget in holders:
            for period, since in (
                ("per_run", date.min),
                ("per_day", today),
                ("per_month", today.replace(day=1)),
            ):
                if (cap := getattr(budget, period)) is None:
                    continue
                key = {scope: name} | ({"job": self.job, "run": self.run} if period == "per_run" else {})
                spent = _total(transaction, DEBITS, DEBITS.c.day >= since, key)
                reserved = _total(transaction, RESERVATIONS, RESERVATIONS.c.expires > transaction.now, key)
                caps.append(CapUsage(scope, name, period, cap, spent, reserved))
        return caps


def _total(transaction: Transaction, table: sa.Table, condition: Any, key: Mapping[str, object]) -> int:
    query = sa.select(sa.func.sum(table.c.units)).where(condition, matching(table, **key))
    return int(transaction.rows(query)[0][0] or 0)


def forget(database: Database, job: str, runs: Collection[str]) -> None:
    """Drop the debits of free requests whose attempt rows are not kept, which would stay in doubt for ever."""
    named = DEBITS.c.run.in_(list(runs))
    database.write([f"job budget {job}"], lambda transaction: transaction.delete(DEBITS, named, job=job))


def debits_since(database: Database, since: date) -> dict[tuple[str, str, date, Price | None], int]:
    """Return the units debited, by job, account, day and price. Older releases kept no price."""
    columns = DEBITS.c.job, DEBITS.c.account, DEBITS.c.day, DEBITS.c.price
    query = sa.select(*columns, sa.func.sum(DEBITS.c.units)).where(DEBITS.c.day >= since).group_by(*columns)
    rows = database.read(lambda transaction: transaction.rows(query))
    return {(job, account, day, price): int(units) for job, account, day, price, units in rows}
