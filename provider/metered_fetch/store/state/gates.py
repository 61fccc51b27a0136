"""Each host's and account's pace, kept in the shared state."""

from __future__ import annotations

import json
import time
from collections.abc import Container, Iterable
from dataclasses import asdict, replace

from metered_fetch.policy.breaker import Breaker
from metered_fetch.policy.pace import Ask, Claim, Gate, Permits, admit
from metered_fetch.policy.throttle import Throttle
from metered_fetch.store.state.database import GATES, Database, Transaction


def ask_for_permits(database: Database, host: str, account: str, ask: Ask) -> tuple[Permits, float]:
    """Return the permits, and the moment on this machine's monotonic clock that they count from.

    The times in `ask` are on that clock too, so workers' clocks never need to agree.
    """
    names = f"host {host}", f"account {account}"

    def decide(transaction: Transaction) -> tuple[Permits, float]:
        local_now = time.monotonic()
        offset = transaction.now - local_now
        shifted = replace(ask, host=ask.host.shifted(offset), account=ask.account.shifted(offset))
        host_gate, account_gate = gates = [_load(transaction, name) for name in names]
        permits = admit(host_gate, account_gate, shifted, transaction.now)
        for name, gate in zip(names, gates, strict=True):
            _save(transaction, name, gate)
        return permits, local_now

    return database.write(names, decide)


def withdraw(database: Database, owner: str, hosts: Iterable[str], account: str) -> None:
    """Drop a worker's claims at once, rather than leave them to expire."""
    for name in (*(f"host {host}" for host in hosts), f"account {account}"):

        def drop(transaction: Transaction, name: str = name) -> None:
            gate = _load(transaction, name)
            if gate.claims.pop(owner, None):
                _save(transaction, name, gate)

        database.write([name], drop)


def recent_gates(
    database: Database, *, within: float, among: Container[str] | None = None
) -> tuple[dict[str, Gate], float]:
    """Return the gates used lately, by `host NAME` or `account NAME`, and the store's time."""

    def read(transaction: Transaction) -> tuple[dict[str, Gate], float]:
        rows = transaction.rows(GATES.select().where(GATES.c.updated > transaction.now - within))
        return {
            row.name: _decode(row.state) for row in rows if among is None or row.name in among
        }, transaction.now

    return database.read(read)


def _load(transaction: Transaction, name: str) -> Gate:
    row = transaction.get(GATES, name=name)
    return Gate() if row is None else _decode(row.state)


def _save(transaction: Transaction, name: str, gate: Gate) -> None:
    transaction.put(GATES, name=name, state=json.dumps(asdict(gate)), updated=transaction.now)


def _decode(text: str) -> Gate:
    state = json.loads(text)
    return Gate(
        last_slot=state["last_slot"],
        paused_until=state["paused_until"],
        throttle=Throttle(**state["throttle"]),
        breaker=Breaker(**state["breaker"]),
        claims={owner: Claim(**claim) for owner, claim in state["claims"].items()},
    )
