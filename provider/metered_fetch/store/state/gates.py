"""Each host's and account's pace, kept in the shared state."""

from __future__ import annotations

import json
import time
from collections.abc import Container, Iterable
from dataclasses import asdict, replace

from metered_fetch.policy.breaker import Breaker
from metered_fetch.policy.pace import Claim, Gate, PermitRequest, Permits, admit, paced_as
from metered_fetch.policy.throttle import Throttle
from metered_fetch.store.state.database import GATES, Database, Transaction


def ask_for_permits(database: Database, host: str, account: str, ask: PermitRequest) -> tuple[Permits, float]:
    """Return the permits, and the moment on this machine's monotonic clock that they count from.

    The times in `ask` are on that clock too, so workers' clocks never need to agree.
    """
    paced = paced_as(host)
    names = f"host {paced}", f"account {account}"

    def decide(transaction: Transaction) -> tuple[Permits, float]:
        local_now = time.monotonic()
        offset = transaction.now - local_now
        alias = "" if host == paced else host
        shifted = replace(
            ask, host=ask.host.shifted(offset), account=ask.account.shifted(offset), alias=alias
        )
        host_gate, account_gate = (_load(transaction, name) for name in names)
        shared_breaker = host_gate.breaker
        if alias:
            # Only the pace is shared: one name may go on redirecting while the other is down.
            host_gate.breaker = _load(transaction, f"host {alias}").breaker
        permits = admit(host_gate, account_gate, shifted, transaction.now)
        if alias:
            _save(transaction, f"host {alias}", host_gate)
        _save(transaction, names[0], replace(host_gate, breaker=shared_breaker))
        _save(transaction, names[1], account_gate)
        return permits, local_now

    return database.write(names, decide)


def withdraw(database: Database, owner: str, hosts: Iterable[str], account: str) -> None:
    """Drop a worker's claims at once, rather than leave them to expire."""
    for name in (*{f"host {paced_as(host)}" for host in hosts}, f"account {account}"):

        def drop(transaction: Transaction, name: str = name) -> None:
            gate = _load(transaction, name)
            others = {each: claim for each, claim in gate.claims.items() if each.partition(" ")[0] != owner}
            if others != gate.claims:
                _save(transaction, name, replace(gate, claims=others))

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
