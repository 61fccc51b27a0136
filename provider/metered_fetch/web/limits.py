"""The hosts and accounts that are down, paused or slowed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from metered_fetch.job.values import DAY, format_duration, format_rate
from metered_fetch.policy.breaker import LONGEST_PROBE_GAP
from metered_fetch.policy.pace import FORGET_AFTER, Gate
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.gates import recent_gates
from metered_fetch.store.state.job_entries import JobEntry


class Limit(NamedTuple):
    name: str
    """`host NAME` or `account NAME`."""
    state: str
    detail: str
    jobs: list[str]


def limits_of(database: Database, entries: Mapping[str, JobEntry]) -> list[Limit]:
    """Return the limits on these jobs' hosts and accounts, and on no others."""
    users: dict[str, list[str]] = {}
    for job, entry in sorted(entries.items()):
        hosts = (f"host {host}" for host in {*entry.source_hosts, *entry.planned_hosts})
        for name in (f"account {entry.account.name}", *hosts):
            users.setdefault(name, []).append(job)
    # A pause can last a day, during which nobody touches the gate.
    gates, now = recent_gates(database, within=DAY, among=users)
    conditions = ((name, _condition(gate, now)) for name, gate in sorted(gates.items()))
    return [Limit(name, *condition, users[name]) for name, condition in conditions if condition]


def _condition(gate: Gate, now: float) -> tuple[str, str] | None:
    breaker, throttle = gate.breaker, gate.throttle
    # Once nobody probes, nobody knows.
    if breaker.down_since is not None and now - breaker.probed_at < 2 * LONGEST_PROBE_GAP:
        lasted, tried = (format_duration(round(now - at)) for at in (breaker.down_since, breaker.probed_at))
        return "down", f"has failed every request for {lasted}, and was last tried {tried} ago"
    if gate.paused_until > now + 1:
        return "paused", f"asked for a pause, which ends in {format_duration(round(gate.paused_until - now))}"
    was_cut = throttle.refused_rate is not None and now - max(gate.last_slot, throttle.cut_at) < FORGET_AFTER
    if was_cut and gate.pace < gate.ceiling:
        return "slowed", f"pushed back, so its pace is now {format_rate(gate.pace)}"
    return None
