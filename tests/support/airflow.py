"""A real Airflow, 2 or 3, in a folder of its own and on loopback only."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import httpx
import psutil
import sqlalchemy

from metered_fetch.airflow.loader_files import LOADER_FILES

AIRFLOW_3 = not version("apache-airflow").startswith("2.")
PASSWORD = "test-password"
WEB = "api-server" if AIRFLOW_3 else "webserver"
FINISHED = ("success", "failed")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Airflow:
    """Use as `with Airflow(folder, env) as airflow`, write DAGs into `airflow.dags`, then `airflow.start()`.

    `env` is laid over the defaults. `users` maps names to roles, and all have PASSWORD.
    """

    def __init__(self, home, env=None, *, dags=None, users=None, loaders=True):
        self.home = Path(home)
        self.dags = Path(dags or self.home / "dags")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.users = {"admin": "Admin", **(users or {})}
        self.processes = {}
        self._clients = {}
        self._one_call = threading.Lock()
        self._migrated = self._stopped = False
        for folder in (self.home, self.dags):
            folder.mkdir(parents=True, exist_ok=True)
        for name, text in LOADER_FILES.items() if loaders else ():
            (self.dags / name).write_text(text)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        self.env = inherited | self._defaults() | (env or {})
        self._engine = sqlalchemy.create_engine(
            self.env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"], poolclass=sqlalchemy.pool.NullPool
        )

    def _defaults(self):
        settings = {
            "core.dags_folder": self.dags,
            "core.load_examples": False,
            "core.executor": "LocalExecutor",
            "core.parallelism": 6,
            "core.dags_are_paused_at_creation": False,
            "core.test_connection": "Enabled",
            "core.dagbag_import_timeout": 120,
            "database.sql_alchemy_conn": f"sqlite:///{self.home / 'airflow.db'}?timeout=60",
            "scheduler.scheduler_idle_sleep_time": 0.5,
            "metered_fetch.shortest_reschedule": "8s",
        }
        if AIRFLOW_3:
            settings |= {
                "api.host": "127.0.0.1",
                "api.port": self.port,
                "api.base_url": self.url,
                "api.workers": 1,
                "api_auth.jwt_secret": secrets.token_hex(32),
                "core.execution_api_server_url": f"{self.url}/execution/",
                "core.simple_auth_manager_users": ",".join(f"{n}:{r.lower()}" for n, r in self.users.items()),
                "core.simple_auth_manager_passwords_file": self.home / "passwords.json",
                "dag_processor.parsing_processes": 1,
            }
        else:
            settings |= {
                "api.auth_backends": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
                "scheduler.parsing_processes": 1,
                "webserver.base_url": self.url,
                "webserver.web_server_host": "127.0.0.1",
                "webserver.web_server_port": self.port,
                "webserver.workers": 1,
                "webserver.worker_refresh_interval": 0,
                "webserver.auth_rate_limited": False,
            }
        return {
            **{f"AIRFLOW__{name.replace('.', '__').upper()}": str(value) for name, value in settings.items()},
            "AIRFLOW_HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            # Lets Airflow 2 run tasks side by side on SQLite.
            "_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK": "1",
        }

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()

    # Processes

    def cli(self, *arguments, check=True, timeout=300):
        done = subprocess.run(
            self._command(arguments),
            env=self.env,
            cwd=self.home,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0 or not check, (
            f"airflow {arguments}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
        )
        return done

    def migrate(self):
        if self._migrated:
            return
        self.cli("db", "migrate")
        self._migrated = True
        if AIRFLOW_3:
            (self.home / "passwords.json").write_text(json.dumps(dict.fromkeys(self.users, PASSWORD)))

    def start(self, *, scheduler=True, web=True, triggerer=False):
        """Start the components, and return once the web server answers. Airflow 3's tasks need it."""
        self.migrate()
        if web and not AIRFLOW_3:
            for name, role in self.users.items():
                person = ("-f", name, "-l", name, "-e", f"{name}@example.com")
                self.cli("users", "create", "-u", name, "-p", PASSWORD, "-r", role, *person)
        if web or AIRFLOW_3:
            self.spawn(WEB)
            self.wait_for(self._answers, "the web server")
        if AIRFLOW_3:
            self.spawn("dag-processor")
        if scheduler:
            self.spawn("scheduler", "--skip-serve-logs")
        if triggerer:
            self.spawn("triggerer", "--skip-serve-logs")
        return self

    def spawn(self, *arguments, name=None, env=None):
        """Start an Airflow command in the background, logging to `<home>/<name>.out`."""
        name = name or arguments[0]
        with (self.home / f"{name}.out").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                self._command(arguments),
                env=self.env | (env or {}),
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        return self.processes[name]

    def stop(self, *names):
        """Kill the named components, or all, with their descendants."""
        self._stopped, stopped = True, []
        for name in names or list(self.processes):
            process = self.processes.pop(name)
            with suppress(psutil.NoSuchProcess):
                if process.poll() is None:
                    parent = psutil.Process(process.pid)
                    parent.suspend()  # Or it replaces its children as they go.
                    stopped += [parent, *parent.children(recursive=True)]
        for process in stopped:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(stopped, timeout=3)
        while not names and self._clients:
            self._clients.popitem()[1].close()

    def _command(self, arguments):
        return [str(Path(sys.executable).parent / "airflow"), *map(str, arguments)]

    def _answers(self):
        assert self.processes[WEB].poll() is None, (self.home / f"{WEB}.out").read_text()[-4000:]
        with suppress(httpx.TransportError):
            path = "/api/v2/monitor/health" if AIRFLOW_3 else "/health"
            return httpx.get(self.url + path, trust_env=False).is_success
        return False

    # The REST API

    def client(self, user="admin"):
        """Return a client that is logged in to the REST API, with paths relative to the server's root."""
        if user not in self._clients:
            client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
            if AIRFLOW_3:
                token = client.post("/auth/token", json={"username": user, "password": PASSWORD})
                client.headers["Authorization"] = f"Bearer {token.raise_for_status().json()['access_token']}"
            else:
                client.auth = (user, PASSWORD)
            self._clients[user] = client
        return self._clients[user]

    def browser(self, user="admin"):
        """Return a client with the session cookie that logging in to Airflow 2's pages gives."""
        client = self._clients[f"{user} in a browser"] = httpx.Client(
            base_url=self.url, timeout=120, trust_env=False
        )
        token = re.search(r'name="csrf_token"[^>]*value="([^"]+)', client.get("/login/").text)[1]
        client.post("/login/", data={"username": user, "password": PASSWORD, "csrf_token": token})
        return client

    def api(self, method, path, body=None):
        for _ in range(5):
            # Writes that arrive together can deadlock Airflow 3's server on SQLite.
            with self._one_call:
                response = self.client().request(method, f"/api/v{2 if AIRFLOW_3 else 1}/{path}", json=body)
            if response.status_code < 500:  # SQLite is sometimes locked.
                break
            time.sleep(1)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text[:2000]}"
        return response.json() if response.content else None

    def trigger(self, dag_id, conf=None, logical_date=None):
        """Start a run, and return its id."""
        self.wait_for_dag(dag_id)
        body = {"conf": conf or {}}
        if AIRFLOW_3 or logical_date:
            body["logical_date"] = logical_date and logical_date.isoformat()
        return self.api("POST", f"dags/{dag_id}/dagRuns", body)["dag_run_id"]

    def clear(self, dag_id, run_id, task_id):
        """Clear a task and those after it."""
        body = {"dag_run_id": run_id, "task_ids": [task_id], "include_downstream": True}
        flags = {"dry_run": False, "only_failed": False, "reset_dag_runs": True}
        self.api("POST", f"dags/{dag_id}/clearTaskInstances", body | flags)

    def send_event(self, uri, extra=None):
        table = "asset" if AIRFLOW_3 else "dataset"
        (asset,) = self.wait_for(lambda: self.sql(f"select id from {table} where uri = :uri", uri=uri), uri)
        target = {"asset_id": asset["id"]} if AIRFLOW_3 else {"dataset_uri": uri}
        self.api("POST", f"{table}s/events", {**target, "extra": extra or {}})

    # The database and the logs

    def sql(self, query, **values):
        with self._engine.begin() as connection:
            return [dict(row) for row in connection.execute(sqlalchemy.text(query), values).mappings()]

    def runs(self, dag_id):
        return self.sql(
            "select run_id, run_type, state from dag_run where dag_id = :dag order by id", dag=dag_id
        )

    def tasks(self, dag_id, run_id):
        """Return the task instances by `task_id`, or `task_id[index]` if mapped."""
        rows = self.sql(
            "select * from task_instance where dag_id = :dag and run_id = :run", dag=dag_id, run=run_id
        )
        return {row["task_id"] + (f"[{row['map_index']}]" * (row["map_index"] >= 0)): row for row in rows}

    def states(self, dag_id, run_id):
        return {name: row["state"] for name, row in self.tasks(dag_id, run_id).items()}

    def task_logs(self, dag_id, task_id="*"):
        paths = (self.home / "logs").glob(f"dag_id={dag_id}/*/task_id={task_id}/**/*.log")
        return "\n".join(path.read_text() for path in sorted(paths))

    def wait_for(self, condition, what="a condition", timeout=900):
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert self.processes or not self._stopped, "Airflow was stopped."
            scheduler = self.processes.get("scheduler")
            assert not scheduler or scheduler.poll() is None, (
                f"The scheduler died. The logs are in {self.home}."
            )
            assert time.monotonic() < deadline, f"Timed out waiting for {what}. The logs are in {self.home}."
            time.sleep(0.3)
        return result

    def wait_for_dag(self, dag_id):
        self.wait_for(
            lambda: self.sql(
                "select 1 from serialized_dag join dag using (dag_id) where dag_id = :dag", dag=dag_id
            ),
            dag_id,
        )

    def wait_for_run(self, dag_id, run_id):
        """Return the state that the run ends in."""

        def ended():
            return next(
                (r["state"] for r in self.runs(dag_id) if r["run_id"] == run_id and r["state"] in FINISHED),
                None,
            )

        return self.wait_for(ended, f"run {run_id} of {dag_id}")

    def wait_for_runs(self, dag_id, count):
        """Return the DAG's runs, once there are that many and all have ended."""

        def ended():
            runs = self.runs(dag_id)
            return len(runs) >= count and all(run["state"] in FINISHED for run in runs) and runs

        return self.wait_for(ended, f"{count} runs of {dag_id}")
