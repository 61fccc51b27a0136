"""`pools` and `adopt`: putting a deployment in order."""

from __future__ import annotations

from dataclasses import asdict

from metered_fetch.airflow.pools import PoolStatus, review_pools
from metered_fetch.cli.console import Console, counted, table
from metered_fetch.cli.lookup import deployed, jobs_named, open_job
from metered_fetch.errors import SetupError
from metered_fetch.store import governance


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


def adopt(console: Console, name: str) -> None:
    job = open_job(name)
    with deployed() as deployment:
        output, state = deployment.files(job).output, deployment.database
        units = governance.adopt(output, state)
    console.report(
        {"output": str(output), "state": state.location, "units": units},
        [
            f"{output} and every job in it are now governed by the shared state in {state.location}.",
            f"Carried over {counted(units, 'unit')} of recent spend.",
        ],
    )
