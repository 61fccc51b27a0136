"""The addresses of Airflow's own pages."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote, urlencode

from metered_fetch.store.files.documents import AirflowTask


@dataclass(frozen=True)
class AirflowLinks:
    base: str
    """Airflow's path prefix, with no slash at the end."""
    major: int

    def dag(self, dag_id: str) -> str:
        return f"{self.base}/dags/{quote(dag_id, safe='')}" + ("/grid" if self.major == 2 else "")

    def dag_run(self, dag_id: str, run_id: str) -> str:
        if self.major == 2:
            return f"{self.dag(dag_id)}?{urlencode({'dag_run_id': run_id})}"
        return f"{self.dag(dag_id)}/runs/{quote(run_id, safe='')}"

    def log(self, task: AirflowTask) -> str:
        run, index = self.dag_run(task.dag_id, task.run_id), task.map_index
        if self.major == 2:
            mapped = {} if index is None else {"map_index": index}
            return f"{run}&{urlencode({'task_id': task.task_id, **mapped, 'tab': 'logs'})}"
        return f"{run}/tasks/{quote(task.task_id, safe='')}" + ("" if index is None else f"/mapped/{index}")

    @property
    def connections(self) -> str:
        return f"{self.base}/connection/list/" if self.major == 2 else f"{self.base}/connections"
