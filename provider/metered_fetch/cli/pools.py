"""`pools`: the Airflow pools that jobs name."""

from __future__ import annotations

from dataclasses import asdict

from metered_fetch.airflow.pools import PoolStatus, review_pools
from metered_fetch.cli.console import Console, table
from metered_fetch.cli.lookup import jobs_named
from metered_fetch.errors import SetupError


def pools(console: Console, folder: str, *, apply: bool) -> None:
    statuses = review_pools(jobs_named(folder), apply)
    rows = ((each.name, _slots(each), each.needed, ", ".join(each.jobs)) for each in statuses)
    console.report(
        [asdict(each) for each in statuses], table(rows, ("Pool", "Slots", "A task takes", "Jobs"))
    )
    if problems := [each.problem for each in statuses if each.problem]:
        raise SetupError("\n".join(problems))


def _slots(pool: PoolStatus) -> str:
    if pool.slots is None:
        return "missing" if pool.problem else "made when the scheduler starts"
    return ("unlimited" if pool.slots < 0 else f"{pool.slots:,}") + " (created)" * pool.created
