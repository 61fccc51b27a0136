"""Debits each request before it is sent, in batches that keep the ledger off the hot path."""

from __future__ import annotations

import asyncio
import time

from metered_fetch.store.state.ledger import Ledger
from metered_fetch.traffic.queued_request import QueuedRequest

# A batch lasts about this long. After a hard kill, its unused part counts as spent for vendors without keys.
BATCH_SECONDS = 0.2
LARGEST_BATCH = 512


class BudgetDebits:
    def __init__(self, ledger: Ledger, lane: int) -> None:
        self._ledger, self._lane = ledger, lane
        self.is_open_ended = False
        """More requests will come than were reserved for."""
        self._credit = 0
        self._batch = 1
        self._topped_up_at = 0.0

    async def cover(self, queued: QueuedRequest, units: int, key: str | None) -> None:
        """Make sure that `units` are debited for the request's next request, or raise BudgetExceeded."""
        owed = units - queued.debited
        if owed <= 0:
            return
        if queued.reserved:
            if self._credit < owed:
                await self._top_up(owed)
            self._credit -= owed
        elif key is not None:
            await asyncio.to_thread(self._ledger.debit_key, self._lane, key, owed)
        else:
            await asyncio.to_thread(self._ledger.debit, self._lane, needed=owed, wanted=owed, planned=False)
        queued.debited = units

    def spend(self, queued: QueuedRequest, units: int) -> None:
        queued.debited -= units
        if queued.debited < 0:
            # The vendor charged more than its list price: the next top-up makes good the difference.
            self.take_back(queued)

    def take_back(self, queued: QueuedRequest) -> None:
        self._credit += queued.debited
        queued.debited = 0

    async def _top_up(self, owed: int) -> None:
        now = time.monotonic()
        soon = now - self._topped_up_at < BATCH_SECONDS
        self._batch = min(2 * self._batch, LARGEST_BATCH) if soon else max(self._batch // 2, 1)
        self._topped_up_at = now
        granted = await asyncio.to_thread(
            self._ledger.debit,
            self._lane,
            needed=owed - self._credit,
            wanted=owed * self._batch,
            planned=True,
            open_ended=self.is_open_ended,
        )
        self._credit += granted
