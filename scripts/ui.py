"""Starts Airflow with the sandbox and the template jobs on loopback, with runs to look at, until Ctrl-C.

Everything is written to .demo-ui/, or to the folder given, and is kept for the next start. Delete it to start afresh.
"""

from __future__ import annotations

import fcntl
import json
import os
import secrets
import shutil
import signal
import socket
import sys
import time
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta, timezone
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil

from metered_fetch.actions.run import Pipeline
from metered_fetch.airflow.deployment import current_deployment
from metered_fetch.errors import ChecksFailed, SetupError
from metered_fetch.job.loader import load_folder
from metered_fetch.job.schedule import Schedule
from metered_fetch.sandbox import Sandbox
from scripts.demo import ROOT, airflow, environment, heading, prepare

USUAL_PORT = 8080
ARCHIVE_DAYS, MISSED_DAYS = 21, (9, 10)
DATABASE = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"
SLOW_ENOUGH_TO_WATCH = {"latency": 0.03, "latency_per_request": 0.01}
# A component that dies so often within a minute is not going to work.
MOST_DEATHS = 4


def main(home: Path) -> None:
    if version("apache-airflow").startswith("2."):
        sys.exit("This needs Airflow 3. Run it with `make ui`.")
    with ExitStack() as stack:
        home.mkdir(exist_ok=True)
        stack.callback(os.close, lock := os.open(home, os.O_RDONLY))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"It is running already, from {home}.")
        home = home / "airflow"
        # Written last, so that a first start that was cut short is made again.
        ports = home / "sandbox-ports.json"
        box = stack.enter_context(
            started_sandbox(json.loads(ports.read_text()) if ports.exists() else [0, 0], home)
        )
        if not ports.exists():
            make_home(box, home)
            ports.write_text(json.dumps([urlsplit(each).port for each in (box.site_url, box.api_url)]))
        box.set(**SLOW_ENOUGH_TO_WATCH)

        heading(f"Starting Airflow {version('apache-airflow')}")
        port = free_port()
        url, env = f"http://127.0.0.1:{port}", environment(box, home) | airflow_settings(home, port)
        (home / "config").mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("airflow_local_settings.py"), home / "config")
        airflow(env, "db", "migrate")
        # The API server can block its own event loop on a lock that only that loop would free. It has to give up
        # long before the scheduler, which dies of a timeout.
        impatient = env | {DATABASE: database_url(home, timeout=5)}
        components = [stack.enter_context(closing(Component(["api-server"], impatient)))]
        while not answers(url):
            watch(components)
        airflow(env, "dags", "reserialize")
        for arguments in (["dag-processor"], ["scheduler", "--skip-serve-logs"]):
            components.append(stack.enter_context(closing(Component(arguments, env))))

        heading("Ready")
        password = json.loads((home / "passwords.json").read_text())["admin"]
        print(
            f"Open {url} and choose Metered Fetch in the menu.\nLog in as admin, with the password {password}"
        )
        print(f"The job files are in {home / 'dags'}. Delete {home.parent} to start afresh.")
        print("Ctrl-C stops everything.", flush=True)
        while True:
            watch(components)


def started_sandbox(ports: list[int], home: Path) -> Sandbox:
    """Stored records are known by their URLs, so the shop has to come back on its port."""
    try:
        return Sandbox(port=ports[0], api_port=ports[1]).start()
    except SetupError:
        sys.exit(f"Port {ports[0]} or {ports[1]} is taken. Free it, or delete {home.parent} to start afresh.")


def make_home(box: Sandbox, home: Path) -> None:
    templates = [path.name for path in (ROOT / "dags").iterdir() if path.suffix in (".yaml", ".csv")]
    env = prepare(box, home, templates)
    (home / "passwords.json").write_text(json.dumps({"admin": secrets.token_urlsafe(9)}))
    heading("Making some runs to look at")
    make_history(box, env)
    print("Try the failed run of daily_prices: the shop works again, so its replay publishes.")


def airflow_settings(home: Path, port: int) -> dict[str, str]:
    settings = {
        "api__host": "127.0.0.1",
        "api__port": port,
        "api__base_url": f"http://127.0.0.1:{port}",
        "api__workers": 1,
        "core__dags_are_paused_at_creation": False,
        "core__parallelism": 3,
        "core__test_connection": "Enabled",
        "core__simple_auth_manager_users": "admin:admin",
        "core__simple_auth_manager_passwords_file": home / "passwords.json",
        # The tasks of a scheduler that died or was stopped would otherwise wait for five minutes.
        "scheduler__orphaned_tasks_check_interval": 10,
    }
    return {
        **{f"AIRFLOW__{name.upper()}": str(value) for name, value in settings.items()},
        DATABASE: database_url(home, timeout=120),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }


def database_url(home: Path, timeout: int) -> str:
    return f"sqlite:///{home / 'airflow.db'}?timeout={timeout}"


def make_history(box: Sandbox, env: dict[str, str]) -> None:
    """Backfill the archive but for two days, run the others now, and let the shop refuse 40 pages of one run."""
    os.environ.clear()
    os.environ.update(env)
    jobs = {job.id: job for job in load_folder(Path(env["AIRFLOW_HOME"], "dags")).jobs}
    deployment, now = current_deployment(), datetime.now(timezone.utc)
    archive, prices = jobs["dated_archive"], jobs["daily_prices"]
    for age, moment in enumerate(
        reversed(list(Schedule.of(archive).between(now - timedelta(ARCHIVE_DAYS), now)))
    ):
        if age and age not in MISSED_DAYS:
            Pipeline(deployment.run(archive, moment, kind="backfill"), deployment).run_all()
    box.set(**SLOW_ENOUGH_TO_WATCH)
    # At their latest scheduled times, so that the scheduler finds them done.
    for job in jobs.values():
        print(job.id, flush=True)
        Pipeline(deployment.run(job, Schedule.of(job).previous(now)), deployment).run_all()
    box.set(rate_limit=35, failure_share=0.03)
    for number in range(200, 240):
        box.fail(f"/product/{number}", 403)
    with suppress(ChecksFailed):
        Pipeline(deployment.run(prices, datetime.now(timezone.utc)), deployment).run_all()
    box.set(rate_limit=None, failure_share=0)


def free_port() -> int:
    with socket.socket() as listener:
        # As the server does. The last start's connections would otherwise hold the port for a minute.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(("127.0.0.1", USUAL_PORT))
        except OSError:
            listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/api/v2/monitor/health", trust_env=False).is_success
    return False


class Component:
    """One of Airflow's processes, which is started again when it dies."""

    def __init__(self, arguments: list[str], env: dict[str, str]) -> None:
        self._arguments, self._env = arguments, env
        self._log = Path(env["AIRFLOW_HOME"], f"{arguments[0]}.log")
        self._deaths: list[float] = []
        self._start()

    def _start(self) -> None:
        self._descendants: set[psutil.Process] = set()
        with self._log.open("ab") as log:
            command = [sys.executable, "-m", "airflow", *self._arguments]
            self._process = psutil.Popen(
                command, env=self._env, cwd=self._log.parent, stdout=log, stderr=log, start_new_session=True
            )

    def keep_running(self) -> None:
        if self._process.poll() is None:
            self._note_descendants()
            return
        self.close()
        self._deaths = [at for at in (*self._deaths, time.monotonic()) if at > time.monotonic() - 60]
        if len(self._deaths) >= MOST_DEATHS:
            sys.exit(f"airflow {self._arguments[0]} keeps stopping. See {self._log}.")
        print(f"airflow {self._arguments[0]} has stopped, and is started again. See {self._log}.", flush=True)
        self._start()

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.suspend()  # Or it replaces its children as they go.
        self._note_descendants()
        for member in (*self._descendants, self._process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self._process.wait()

    def _note_descendants(self) -> None:
        """Tasks start sessions of their own, and once their parent has died nothing else leads to them."""
        self._descendants = {each for each in self._descendants if each.is_running()}
        with suppress(psutil.NoSuchProcess):
            self._descendants.update(self._process.children(recursive=True))


def watch(components: list[Component]) -> None:
    time.sleep(0.5)
    for component in components:
        component.keep_running()


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        main(Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / ".demo-ui")
