"""Sees through the `running` that a run is left in when nothing is working on it."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import cached_property

from metered_fetch.job.values import DAY
from metered_fetch.policy.run_states import RunState
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.turns import BETWEEN_TASKS
from metered_fetch.store.state.leases import holders
from metered_fetch.store.state.run_queries import RunRow

# A host may ask for a pause of a day.
LONGEST_WAIT = 2 * DAY
_ENDED = "Its DAG run was ended or deleted before the run had finished."


def as_they_are(runs: Iterable[RunRow], deployment: Deployment) -> list[RunRow]:
    """Return the runs, with the state that Airflow and the leases show for those that are stored as active."""
    runs = list(runs)
    look = _Look(deployment, [run for run in runs if run.state.is_active])
    return [look.at(run) if run.state.is_active else run for run in runs]


class _Look:
    def __init__(self, deployment: Deployment, active: list[RunRow]) -> None:
        self._deployment = deployment
        asked = {(run.task.dag_id, run.task.run_id) for run in active if run.task}
        self._dag_runs = deployment.dag_runs(asked) if asked else {}

    def at(self, run: RunRow) -> RunRow:
        dag_run = self._dag_runs.get((run.task.dag_id, run.task.run_id)) if run.task else None
        if dag_run == "ended":
            return run._replace(state=RunState.INTERRUPTED, reason=_ENDED)
        if dag_run == "working" or (dag_run == "idle" and run.state is RunState.WAITING):
            return run
        if dag_run == "idle":
            return run._replace(state=RunState.WAITING, reason="Airflow has yet to start its next task.")
        timeout = LONGEST_WAIT if run.state is RunState.WAITING else BETWEEN_TASKS
        is_alive = time.time() - run.updated < timeout or (run.job, run.run) in self._leased
        return run if is_alive else run._replace(state=RunState.STALLED)

    @cached_property
    def _leased(self) -> set[tuple[str, ...]]:
        """The jobs and stamps in `turn JOB`, which its run holds, `run JOB STAMP` and `lane JOB STAMP LANE`."""
        held = holders(self._deployment.database)
        return {tuple([*name.split()[1:], owner][:2]) for name, owner in held.items()}
