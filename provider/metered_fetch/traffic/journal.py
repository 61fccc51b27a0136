"""Collects attempt rows and bodies, and stores them every few seconds without holding up the requests."""

from __future__ import annotations

import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from metered_fetch.job.account import Account
from metered_fetch.store.files.attempts import Attempt, AttemptLog
from metered_fetch.store.files.segments import new_segment_name
from metered_fetch.store.files.spend import Tally
from metered_fetch.store.state.leases import this_process
from metered_fetch.traffic.runner import Runner

# What a hard kill can lose, and so what a vendor without keys can bill twice.
SEGMENT_SECONDS = 2.0
SEGMENT_BYTES = 16 * 2**20
MOST_UNWRITTEN = 2


class Journal:
    def __init__(
        self,
        log: AttemptLog,
        runner: Runner,
        *,
        account: Account,
        lane: int,
        round_number: int,
        keep_bodies: bool,
    ) -> None:
        self.tally = Tally()
        self.log, self._observer, self._keep_bodies = log, runner.observer, keep_bodies
        self._common: dict[str, Any] = {
            "lane": lane, "account": account.name, "price": account.unit_price, "round": round_number,
            "task": runner.task, "worker": this_process(),
        }  # fmt: skip
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="metered-fetch-journal")
        self._unwritten: deque[Future[None]] = deque()
        self._segments: list[str] = []
        self._rows: list[Attempt] = []
        self._bodies: list[bytes | None] = []
        self._earlier: list[str | None] = []
        self._bytes = 0

    def add(self, body: bytes | None = None, earlier: str | None = None, **columns: Any) -> Attempt:
        """`earlier` is the address of the body's last stored version."""
        if not self._rows:
            self._segments.append(new_segment_name())
        attempt_id = f"{self._segments[-1]}:{len(self._rows)}"
        attempt = Attempt(attempt_id, time.time(), **self._common, **columns)
        self._rows.append(attempt)
        self._bodies.append(body if self._keep_bodies else None)
        self._earlier.append(earlier)
        self._bytes += len(body or b"")
        self.tally.add(attempt)
        self._observer.attempt(attempt)
        if self._bytes >= SEGMENT_BYTES:
            self._cut()
        return attempt

    def tick(self) -> None:
        if self._rows and time.time() - self._rows[0].at >= SEGMENT_SECONDS:
            self._cut()

    @property
    def is_behind(self) -> bool:
        """Say whether sending should wait for the store. Raises if the store has failed for good."""
        while self._unwritten and self._unwritten[0].done():
            self._unwritten[0].result()
            self._unwritten.popleft()
        return len(self._unwritten) > MOST_UNWRITTEN

    def flush(self) -> None:
        self._cut()
        while self._unwritten:
            self._unwritten[0].result()
            self._unwritten.popleft()

    def close(self, *, merge: bool) -> None:
        try:
            self.flush()
            if merge:
                self.log.merge(self._segments)
        finally:
            self._writer.shutdown(wait=False, cancel_futures=True)

    def _cut(self) -> None:
        if self._rows:
            self._unwritten.append(
                self._writer.submit(
                    self.log.append, self._segments[-1], self._rows, self._bodies, self._earlier
                )
            )
            self._rows, self._bodies, self._earlier, self._bytes = [], [], [], 0
