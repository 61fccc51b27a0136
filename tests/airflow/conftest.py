import os
import subprocess
import sys
from datetime import datetime, timezone
from types import SimpleNamespace

import pytest

MOMENT = datetime.now(timezone.utc).replace(microsecond=0)


@pytest.fixture
def project(project, monkeypatch):
    """The project, with its settings and connections in the environment, where Airflow looks."""
    project.box.set(pages=10)
    connect = project.connect

    def export():
        for name, value in project.env.items():
            if name != "AIRFLOW_HOME":
                monkeypatch.setenv(name, value)

    project.connect = lambda *args, **kwargs: (connect(*args, **kwargs), export())
    export()
    return project


@pytest.fixture
def python(tmp_path):
    """Run code in a new interpreter that has no Airflow settings but those given."""

    def run(code, **env):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        env = inherited | {"AIRFLOW_HOME": str(tmp_path / "home")} | env
        done = subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def context_of():
    """The parts of a task's context that the operators read. test_scheduler.py checks them against real ones."""

    def make(
        task,
        *,
        date=MOMENT,
        run_type="manual",
        run_id="a-run",
        conf=None,
        events=(),
        index=-1,
        interval_end=None,
    ):
        triggering = {"asset": [SimpleNamespace(extra=extra) for extra in events]}
        return {
            "dag": task.dag,
            "task": task,
            "params": task.dag.params.dump(),
            "dag_run": SimpleNamespace(
                logical_date=date, run_type=run_type, run_id=run_id, conf=conf, data_interval_end=interval_end
            ),
            "ti": SimpleNamespace(
                dag_id=task.dag_id,
                task_id=task.task_id,
                map_index=index,
                try_number=1,
                max_tries=0,
                xcom_push=lambda *args, **kwargs: None,
            ),
            "triggering_asset_events": triggering,
            "triggering_dataset_events": triggering,
        }

    return make
