"""Leases: one holder at a time, kept by heartbeat, so that a dead worker's lapse by themselves."""

from __future__ import annotations

import logging
import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from metered_fetch.errors import StoreUnavailable
from metered_fetch.store.state.database import LEASES, Database, Transaction

log = logging.getLogger(__name__)

LIFE = 15.0
HEARTBEAT = 4.0

_holding_pid: int | None = None


def hold_for(pid: int) -> None:
    """Take leases in another process's name, so that they last as long as it does. This one must die with it."""
    global _holding_pid
    _holding_pid = pid


def this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


@cache
def _process_table() -> str:
    """Name the space that this process's id belongs to. Containers and machines can share a host name."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        import psutil

        return f"{socket.gethostname()} {psutil.boot_time()}"


def _has_died(process: str | None) -> bool:
    """Say whether a holder on this machine is gone, which spares a rerun the wait for its lease."""
    table, _, pid = (process or "").rpartition(":")
    if table != _process_table() or int(pid) == os.getpid():
        return False
    import psutil  # Most runs meet no lease but their own.

    try:
        return bool(psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def _is_held(held: Any, now: float) -> bool:
    return bool(held and held.expires > now and not _has_died(held.process))


def holders(database: Database) -> dict[str, str]:
    """Return the owner of each lease that is held, by its name."""

    def read(transaction: Transaction) -> dict[str, str]:
        rows = transaction.rows(LEASES.select().where(LEASES.c.expires > transaction.now))
        return {row.name: row.owner for row in rows if _is_held(row, transaction.now)}

    return database.read(read)


class Lease:
    def __init__(self, database: Database, name: str, owner: str | None = None) -> None:
        self._database, self._name = database, name
        self.owner = owner or uuid.uuid4().hex
        self.lost = threading.Event()

    def take(self, *, keep_for: float | None = None) -> str | None:
        """Take or renew the lease and return None, or return who holds it.

        With `keep_for` it outlives this process by that long, for the owner's next task to take up.
        """

        def decide(transaction: Transaction) -> str | None:
            if (holder := self._holder(transaction)) not in (None, self.owner):
                return holder
            pid = _holding_pid or os.getpid()
            process, life = (f"{_process_table()}:{pid}", LIFE) if keep_for is None else (None, keep_for)
            transaction.put(
                LEASES, name=self._name, owner=self.owner, process=process, expires=transaction.now + life
            )
            return None

        return self._database.write([self._name], decide)

    def holder(self) -> str | None:
        return self._database.read(self._holder)

    def _holder(self, transaction: Transaction) -> str | None:
        held = transaction.get(LEASES, name=self._name)
        return held.owner if _is_held(held, transaction.now) else None

    def release(self) -> None:
        self._database.write(
            [self._name], lambda each: each.delete(LEASES, name=self._name, owner=self.owner)
        )

    def release_if_kept(self) -> None:
        """Release it if it only waits for the owner's next task, and not while a process holds it."""
        self._database.write(
            [self._name], lambda each: each.delete(LEASES, name=self._name, owner=self.owner, process=None)
        )

    @contextmanager
    def held(self, wait_until: Callable[[Callable[[], str | None]], None], reason: str) -> Iterator[None]:
        """Wait for the lease, giving `reason` meanwhile, and hold it through the block."""
        wait_until(lambda: self.take() and reason)
        try:
            with self.kept_alive():
                yield
        finally:
            self.release()

    @contextmanager
    def kept_alive(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(HEARTBEAT):
                with suppress(StoreUnavailable):
                    if self.take() is not None:
                        log.warning("Another worker has taken over %s.", self._name)
                        self.lost.set()
                        return

        thread = threading.Thread(target=beat, name="lease-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join(HEARTBEAT)
