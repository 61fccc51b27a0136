"""A user of Airflow 2's web server."""

from __future__ import annotations

from datetime import timedelta
from functools import partial

from airflow.api.common.trigger_dag import trigger_dag
from airflow.auth.managers.models.resource_details import ConnectionDetails, DagAccessEntity, DagDetails
from airflow.models.serialized_dag import SerializedDagModel
from airflow.www.extensions.init_auth_manager import get_auth_manager

from metered_fetch.runs.run import now
from metered_fetch.web.access import AirflowViewer
from metered_fetch.web.connections import wrong_connections


class FlaskViewer(AirflowViewer):
    def readable_dags(self) -> set[str]:
        return set(get_auth_manager().get_permitted_dag_ids(methods=["GET"], user=self.user))

    def may_read(self, dag_id: str) -> bool:
        return self._may("GET", dag_id, None)

    def may_trigger(self, dag_id: str) -> bool:
        return self._may("POST", dag_id, DagAccessEntity.RUN)

    def wrong_connections(self) -> list[str]:
        may = partial(get_auth_manager().is_authorized_connection, method="GET", user=self.user)
        return wrong_connections(lambda conn_id: may(details=ConnectionDetails(conn_id=conn_id)))

    def start_run(self, dag_id: str, run_id: str, conf: dict[str, object]) -> None:
        # Airflow gives a run that is dated after its DAG's end no tasks, and calls it a success.
        moment, dag = now(), SerializedDagModel.get_dag(dag_id)
        if dag and dag.end_date and dag.end_date < moment:
            moment = dag.end_date - timedelta(microseconds=1 + moment.microsecond)
        # Runs are unique by date here, and a whole second may be another run's.
        trigger_dag(dag_id, run_id=run_id, conf=conf, execution_date=moment, replace_microseconds=False)

    def _may(self, method: str, dag_id: str, entity: object) -> bool:
        return bool(
            get_auth_manager().is_authorized_dag(
                method=method, access_entity=entity, details=DagDetails(id=dag_id), user=self.user
            )
        )
