"""`adopt`: puts a job's output under the shared state in use here."""

from __future__ import annotations

from metered_fetch.cli.console import Console, counted
from metered_fetch.cli.lookup import deployed, open_job
from metered_fetch.store import ownership


def adopt(console: Console, name: str) -> None:
    job = open_job(name)
    with deployed() as deployment:
        output, state = deployment.files(job).output, deployment.database
        units = ownership.adopt(output, state)
    console.report(
        {"output": str(output), "state": state.location, "units": units},
        [
            f"{output} and every job in it now belong to the shared state in {state.location}.",
            f"Carried over {counted(units, 'unit')} of recent spend.",
        ],
    )
