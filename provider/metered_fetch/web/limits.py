"""The hosts and accounts that are down, paused or slowed."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

from metered_fetch.job.values import DAY, format_duration, format_rate
from metered_fetch.policy.breaker import LONGEST_PROBE_GAP
from metered_fetch.policy.pace import Gate
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.gates import recent_gates
from metered_fetch.store.state.job_entries import JobEntry

# Above this share of its ceiling a pace is as good as full. Below this share of its pace, work is not held back by it.
FULL = 0.95
BINDING = 0.8


class Limit(NamedTuple):
    name: str
    """`host NAME` or `account NAME`."""
    state: str
    detail: str
    jobs: list[str]


def limits_of(database: Database, entries: Mapping[str, JobEntry], running: Container[str]) -> list[Limit]:
    """Return the limits on these jobs' hosts and accounts, and on no others."""
    users: dict[str, list[str]] = {}
    for job, entry in sorted(entries.items()):
        hosts = (f"host {host}" for host in {*entry.source_hosts, *entry.planned_hosts})
        for name in (f"account {entry.account.name}", *hosts):
            users.setdefault(name, []).append(job)
    # A pause can last a day, during which nobody touches the gate.
    gates, now = recent_gates(database, within=DAY, among=users)
    found = []
    for name, gate in sorted(gates.items()):
        if condition := _condition(gate, now):
            # A job that sends nothing is not slowed.
            jobs = [job for job in users[name] if condition[0] != "slowed" or job in running]
            found += [Limit(name, *condition, jobs)] * bool(jobs)
    return found


def _condition(gate: Gate, now: float) -> tuple[str, str] | None:
    breaker = gate.breaker
    # Once nobody probes, nobody knows.
    if breaker.down_since is not None and now - breaker.probed_at < 2 * LONGEST_PROBE_GAP:
        lasted, tried = (format_duration(round(now - at)) for at in (breaker.down_since, breaker.probed_at))
        return "down", f"has failed every request for {lasted}, and was last tried {tried} ago"
    if gate.paused_until > now + 1:
        return "paused", f"asked for a pause, which ends in {format_duration(round(gate.paused_until - now))}"
    live = replace(gate, claims={owner: claim for owner, claim in gate.claims.items() if claim.expires > now})
    if _is_slowed(live):
        return "slowed", f"pushed back, so its request rate is now {format_rate(live.pace)}"
    return None


def _is_slowed(gate: Gate) -> bool:
    """A cut is remembered long after it has stopped holding anyone back."""
    refused_at = gate.throttle.refused_rate
    if not gate.claims or refused_at is None or gate.pace >= FULL * gate.ceiling:
        return False
    return gate.pace < refused_at or sum(claim.demand for claim in gate.claims.values()) > BINDING * gate.pace
