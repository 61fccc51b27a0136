"""Each host's and account's pace, kept in the shared state."""

from __future__ import annotations

import json
import time
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from metered_fetch.policy.breaker import Breaker
from metered_fetch.policy.pace import Claim, Gate, PermitRequest, Permits, admit, paced_as
from metered_fetch.policy.throttle import Throttle
from metered_fetch.store.state.database import GATES, Database, Transaction

# PostgreSQL has room for about this many locks in each transaction.
MOST_HOSTS = 60

_NAMED = GATES.select().where(GATES.c.name.in_(sa.bindparam("names", expanding=True)))


def ask_for_permits(
    database: Database, account: str, asks: Mapping[str, PermitRequest]
) -> tuple[list[Permits], float]:
    """Answer one worker's requests, by host and in order. Return too the moment that the permits count from.

    That and the times in `asks` are on this machine's monotonic clock, so workers' clocks never need to agree.
    """
    paces = {host: paced_as(host) for host in asks}
    names = {f"account {account}", *(f"host {name}" for pair in paces.items() for name in pair)}

    def decide(transaction: Transaction) -> tuple[list[Permits], float]:
        local_now = time.monotonic()
        offset = transaction.now - local_now
        gates, answers, booked = _load(transaction, names), [], 0
        for host, ask in asks.items():
            shifted = replace(
                ask,
                host=ask.host.shifted(offset),
                account=ask.account.shifted(offset),
                in_flight=ask.in_flight + booked,
                alias="" if host == paces[host] else host,
            )
            # Names share only the pace: one may go on redirecting while the other is down.
            shared = gates[f"host {paces[host]}"]
            gate = replace(shared, breaker=gates[f"host {host}"].breaker)
            answers.append(admit(gate, gates[f"account {account}"], shifted, transaction.now))
            gates[f"host {paces[host]}"] = replace(gate, breaker=shared.breaker)
            gates[f"host {host}"] = gate
            booked += len(answers[-1].slots)
        _save(transaction, gates)
        return answers, local_now

    return database.write(names, decide)


def withdraw(database: Database, owner: str, hosts: Iterable[str], account: str) -> None:
    """Drop a worker's claims at once, rather than leave them to expire."""
    names = [*{f"host {paced_as(host)}" for host in hosts}, f"account {account}"]
    for start in range(0, len(names), MOST_HOSTS):
        some = names[start : start + MOST_HOSTS]

        def drop(transaction: Transaction, some: list[str] = some) -> None:
            changed = {}
            for name, gate in _load(transaction, some).items():
                others = {
                    each: claim for each, claim in gate.claims.items() if each.partition(" ")[0] != owner
                }
                if others != gate.claims:
                    changed[name] = replace(gate, claims=others)
            _save(transaction, changed)

        database.write(some, drop)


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


def _load(transaction: Transaction, names: Iterable[str]) -> dict[str, Gate]:
    states = {row.name: row.state for row in transaction.connection.execute(_NAMED, {"names": list(names)})}
    return {name: _decode(states[name]) if name in states else Gate() for name in names}


def _save(transaction: Transaction, gates: Mapping[str, Gate]) -> None:
    rows = [
        {"name": name, "state": _encode(gate), "updated": transaction.now} for name, gate in gates.items()
    ]
    transaction.put_all(GATES, rows)


def _slots_of(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__slots__}


# Several times as fast as `asdict`, which copies every value.
_encode = json.JSONEncoder(default=_slots_of).encode


def _decode(text: str) -> Gate:
    state = json.loads(text)
    return Gate(
        last_slot=state["last_slot"],
        paused_until=state["paused_until"],
        throttle=Throttle(**state["throttle"]),
        breaker=Breaker(**state["breaker"]),
        claims={owner: Claim(**claim) for owner, claim in state["claims"].items()},
    )
