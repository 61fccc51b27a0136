"""What the two web servers have in common: Airflow's DAGs, and the way to the pages."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cache
from itertools import chain, count
from typing import Any

import sqlalchemy as sa
from airflow.exceptions import DagNotFound, DagRunAlreadyExists
from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session

from metered_fetch.airflow.dag_runs import UNFINISHED, unfinished
from metered_fetch.airflow.deployment import current_deployment
from metered_fetch.airflow.factory import BROKEN_TAG, TAG
from metered_fetch.airflow.settings import airflow_setting
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS
from metered_fetch.errors import MeteredFetchError, SetupError
from metered_fetch.runs.deployment import Deployment
from metered_fetch.web.pages import respond
from metered_fetch.web.visit import Answer, DagState, Request, Visit

OUTAGE_TIMEOUT = 3.0
_REQUEST = re.compile(r"[a-z]+__(\d{8}T\d{6}Z)__")


class AirflowViewer(ABC):
    """A job takes the permissions of the DAG with its id. With no such DAG, it takes those for all DAGs."""

    def __init__(self, user: Any) -> None:
        self.user, self.id = user, str(user.get_id())
        self.factory_dags: dict[str, str] = {}

    @abstractmethod
    def readable_dags(self) -> set[str]: ...

    @abstractmethod
    def may_read(self, dag_id: str) -> bool: ...

    @abstractmethod
    def may_trigger(self, dag_id: str) -> bool: ...

    @abstractmethod
    def start_run(self, dag_id: str, run_id: str, conf: dict[str, object]) -> None: ...

    def jobs(self, indexed: Collection[str]) -> dict[str, DagState]:
        model: Any = DagModel
        is_current = sa.not_(model.is_stale) if AIRFLOW_V_3_0_PLUS else model.is_active
        ours = (
            sa.select(DagTag.dag_id, DagTag.name, model.description)
            .join(model)
            .where(DagTag.name.in_([TAG, BROKEN_TAG]), is_current)
        )
        # A bundle's absolute paths change with its version.
        source = model.bundle_name + "/" + model.relative_fileloc if AIRFLOW_V_3_0_PLUS else model.fileloc
        every = sa.select(
            model.dag_id, model.is_paused, is_current.label("is_current"), source.label("source")
        )
        with create_session() as session:
            dags = {row.dag_id: row for row in session.execute(every)}
            tags = {(dag, tag): description or "" for dag, tag, description in session.execute(ours)}
        self.factory_dags = {dag: description for (dag, tag), description in tags.items() if tag == TAG}
        readable = self.readable_dags()

        # A file too broken to give its id has a DAG under another, and may be any job's.
        in_doubt = {
            dags[dag].source for dag, tag in tags if tag == BROKEN_TAG and dag in dags and dag not in indexed
        }
        sound = {dag.source for dag in dags.values() if dag.is_current} - in_doubt

        def state(job: str) -> DagState:
            if (job, BROKEN_TAG) in tags:
                return "broken"
            if (dag := dags.get(job)) is None:
                return "absent"
            if not dag.is_current:
                return "dropped" if dag.source in sound else "unloaded"
            return "paused" if dag.is_paused else "on"

        return {
            job: state(job)
            for job in {*indexed, *self.factory_dags}
            if (job in readable if job in dags else self.may_read(job))
        }

    def may_replay(self, job: str) -> bool:
        # Only the factory's DAGs take the parameters. Any other would make a whole new run.
        return job in self.factory_dags and self.may_trigger(job)

    def last_request(self, job: str, stamp: str) -> Request | None:
        runs: Any = DagRun
        named = runs.run_id.contains(f"__{stamp}__", autoescape=True)
        query = sa.select(runs.run_id, runs.state, runs.queued_at).where(runs.dag_id == job, named)
        with create_session() as session:
            row = session.execute(query.order_by(runs.id.desc()).limit(1)).first()
        return Request(row[0], row[1], row[2].timestamp() if row[2] else 0) if row else None

    def requested(self, job: str) -> set[str]:
        with create_session() as session:
            named = (_REQUEST.match(run_id) for _, run_id in unfinished(session, [job]))
        return {match[1] for match in named if match}

    def trigger(self, job: str, run_id: str, conf: dict[str, object]) -> bool:
        runs: Any = DagRun
        query = sa.select(runs.run_id, runs.state).where(
            runs.dag_id == job, runs.run_id.startswith(run_id, autoescape=True)
        )
        with create_session() as session:
            earlier = {row.run_id: row.state for row in session.execute(query)}
        if any(state in UNFINISHED for state in earlier.values()):
            return False
        # Two clicks at once choose the same id, which Airflow takes only once.
        ids = chain([run_id], (f"{run_id}__{number}" for number in count(2)))
        try:
            self.start_run(job, next(each for each in ids if each not in earlier), conf)
        except (DagRunAlreadyExists, sa.exc.IntegrityError):
            return False
        except (DagNotFound, ValueError) as error:
            raise MeteredFetchError(f"Airflow did not start the DAG: {error}") from None
        return True


def answer(visit: Visit) -> Answer:
    if not (secret := airflow_setting("api" if AIRFLOW_V_3_0_PLUS else "webserver", "secret_key")):
        raise SetupError("Airflow has no secret_key, with which forms are signed. Set one.")
    return respond(visit, _deployment(), secret)


@cache
def _deployment() -> Deployment:
    return current_deployment(outage_timeout=OUTAGE_TIMEOUT)
