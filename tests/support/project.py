"""A user's folder of jobs, with its own output and shared state, pointed at a sandbox."""

import json
import os
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pyarrow.parquet as pq

from metered_fetch.actions.accept import accept as accept_refusal
from metered_fetch.actions.plan import preview
from metered_fetch.actions.replay import replay as replay_dead_letters
from metered_fetch.actions.run import Pipeline
from metered_fetch.job.connection import read_connection
from metered_fetch.job.loader import load_job
from metered_fetch.runs.deployment import Deployment
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.traffic.runner import Runner
from metered_fetch.vendors.registry import vendor_names

ROOT = Path(__file__).parents[2]
NOW = datetime.now(timezone.utc).replace(microsecond=0)


def later(**delta):
    """A logical date from now on, which is never a past run. The command and the DAG refuse such dates."""
    return NOW + timedelta(**delta)


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def deployment_from(env):
    """What the Airflow surface would build from these variables, without the seconds it takes to import it."""

    def find_account(conn_id):
        connection = json.loads(env[f"AIRFLOW_CONN_{conn_id.upper()}"])
        return read_connection(
            conn_id, connection["host"], None, connection["password"], connection["extra"], vendor_names
        )

    return Deployment(
        state_url=env["AIRFLOW__METERED_FETCH__STATE_URL"],
        default_output=env["AIRFLOW__METERED_FETCH__OUTPUT"],
        find_account=find_account,
        open_folder=lambda url, conn_id: Folder.local(url),
    )


class Project:
    def __init__(self, folder, box):
        self.folder, self.box = folder, box
        self.output = folder / "output"
        self.env = {
            "AIRFLOW_HOME": str(folder / "airflow"),
            "AIRFLOW__METERED_FETCH__STATE_URL": f"sqlite:///{folder / 'state.db'}",
            "AIRFLOW__METERED_FETCH__OUTPUT": str(self.output),
        }
        self.deployment = deployment_from(self.env)
        self._processes = []
        self.connect("api")

    def connect(self, conn_id, vendor="roamingproxy", key=None, **extra):
        self.env[f"AIRFLOW_CONN_{conn_id.upper()}"] = json.dumps(
            {
                "conn_type": "metered_fetch",
                "host": None if vendor == "direct" else self.box.api_url,
                "password": None if vendor == "direct" else key or self.box.key,
                "extra": {"vendor": vendor, **extra},
            }
        )

    def job(self, id="shop", **settings):
        """Write a job that collects the shop through the API as fast as it can, and load it."""
        data = {"id": id, "connection": "api", "discover": {"site": self.box.site_url}, **settings}
        data["fetch"] = {"rate": "unlimited", **settings.get("fetch", {})}
        data["retry"] = {"base_delay": "20ms", **settings.get("retry", {})}
        path = self.folder / "dags" / f"{id}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(data, indent=1))
        return load_job(path)

    def pipeline(self, job, date=NOW, runner=None, **how):
        return Pipeline(self.deployment.run(job, date, **how), self.deployment, runner or Runner())

    def plan(self, job, date=NOW):
        return preview(self.deployment.run(job, date), self.deployment, Runner())

    def run(self, job, date=NOW, *, accept=False, replay=None, **how):
        pipeline = self.pipeline(job, date, **how)
        if accept:
            accept_refusal(pipeline)
        if replay:
            replay_dead_letters(pipeline, replay)
        summary = pipeline.run_all()
        assert summary.discovered == summary.good + sum(summary.unpublished.values())
        return summary

    def spawn(self, job, date=NOW):
        """Run a job in a process of its own."""
        command = [sys.executable, "-m", "tests.support.worker", str(job.path), date.isoformat()]
        process = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | self.env, stderr=subprocess.PIPE, text=True
        )
        self._processes.append(process)
        return process

    def summary(self, job, date=NOW):
        return Summary.load(self.deployment.files(job).run(stamp_of(date)))

    def attempts(self, job, date=NOW):
        return list(self.deployment.files(job).run(stamp_of(date)).log.rows())

    def published(self, job):
        """Every file that a reader of records/ would see."""
        return sorted(path for path in (self.output / job.id / "records").rglob("*") if path.is_file())

    def records(self, job, date=NOW):
        return (
            pq.ParquetFile(self.output / job.id / f"records/run={stamp_of(date)}/records.parquet")
            .read()
            .to_pylist()
        )

    def page_visits(self):
        return [
            visit for visit in self.box.log() if "robots" not in visit.path and "sitemap" not in visit.path
        ]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            process.stderr.close()
        self.deployment.database.close()
