"""Asks Airflow what became of DAG runs."""

from __future__ import annotations

import logging
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from metered_fetch.airflow.settings import using_airflow
from metered_fetch.runs.deployment import DagRunState

log = logging.getLogger(__name__)

UNFINISHED = "queued", "running"
_DAGS = sa.table("dag", sa.column("dag_id"))
_RUNS = sa.table("dag_run", *map(sa.column, ("dag_id", "run_id", "state")))
_TASKS = sa.table("task_instance", *map(sa.column, ("dag_id", "run_id", "state")))


def unfinished(session: Any, dag_ids: Collection[str]) -> set[tuple[str, str]]:
    """Return the DAG and run ids of these DAGs' queued and running runs."""
    return _ids(session, _RUNS, dag_ids, *UNFINISHED)


def dag_run_states(asked: Collection[tuple[str, str]]) -> dict[tuple[str, str], DagRunState]:
    """Leave out the runs of DAGs that this Airflow does not have, and all if its database cannot be read."""
    dag_ids = {dag_id for dag_id, _ in asked}
    try:
        with using_airflow():
            from airflow.utils.session import create_session

            with create_session() as session:
                known = set(session.scalars(sa.select(_DAGS.c.dag_id).where(_DAGS.c.dag_id.in_(dag_ids))))
                alive, working = unfinished(session, dag_ids), _ids(session, _TASKS, dag_ids, "running")
    except (sa.exc.SQLAlchemyError, RuntimeError) as error:
        log.info("Airflow's database cannot be read, so runs are judged by their leases: %s", error)
        return {}
    return {
        key: "ended" if key not in alive else "working" if key in working else "idle"
        for key in asked
        if key[0] in known
    }


def ended_dag_runs(ti: Any, asked: Collection[tuple[str, str]]) -> dict[tuple[str, str], DagRunState]:
    """For a task of Airflow 3, which may not read the database. A DAG with no run may be another Airflow's."""
    return {
        (dag_id, run_id): "ended"
        for dag_id, run_id in asked
        if not ti.get_dr_count(dag_id, run_ids=[run_id], states=list(UNFINISHED)) and ti.get_dr_count(dag_id)
    }


def _ids(session: Any, table: Any, dag_ids: Collection[str], *states: str) -> set[tuple[str, str]]:
    query = sa.select(table.c.dag_id, table.c.run_id).where(
        table.c.dag_id.in_(list(dag_ids)), table.c.state.in_(states)
    )
    return {(dag_id, run_id) for dag_id, run_id in session.execute(query)}
