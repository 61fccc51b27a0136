"""Starts Airflow with the sandbox and the template jobs on loopback, with runs to look at, until Ctrl-C.

Everything is written to .demo-ui/, which each start makes afresh.
"""

from __future__ import annotations

import json
import os
import secrets
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta, timezone
from importlib.metadata import version
from pathlib import Path

import httpx
import psutil

from metered_fetch.actions.run import Pipeline
from metered_fetch.airflow.deployment import current_deployment
from metered_fetch.errors import ChecksFailed
from metered_fetch.job.loader import load_folder
from metered_fetch.job.schedule import Schedule
from metered_fetch.sandbox import Sandbox
from scripts.demo import ROOT, airflow, heading, prepare

HOME = ROOT / ".demo-ui"
USUAL_PORT = 8080
ARCHIVE_DAYS, MISSED_DAYS = 21, (9, 10)
COMPONENTS = (["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"])


def main() -> None:
    if version("apache-airflow").startswith("2."):
        sys.exit("This needs Airflow 3. Run it with `make ui`.")
    with Sandbox() as box, ExitStack() as stack:
        port, password = free_port(), secrets.token_urlsafe(9)
        url = f"http://127.0.0.1:{port}"
        env = prepare(
            box, HOME, [path.name for path in (ROOT / "dags").iterdir() if path.suffix in (".yaml", ".csv")]
        )
        env |= airflow_settings(port)
        (HOME / "passwords.json").write_text(json.dumps({"admin": password}))

        heading("Making some runs to look at")
        make_history(box, env)

        heading(f"Starting Airflow {version('apache-airflow')}")
        airflow(env, "db", "migrate")
        processes = [stack.enter_context(running(arguments, env)) for arguments in COMPONENTS[:1]]
        while not answers(url):
            watch(processes)
        airflow(env, "dags", "reserialize")
        processes += [stack.enter_context(running(arguments, env)) for arguments in COMPONENTS[1:]]

        heading("Ready")
        print(
            f"Open {url} and choose Metered Fetch in the menu.\nLog in as admin, with the password {password}"
        )
        print("Try the failed run of daily_prices: the shop is mended, so its replay publishes.")
        print("Ctrl-C stops everything.", flush=True)
        while True:
            watch(processes)


def airflow_settings(port: int) -> dict[str, str]:
    settings = {
        "api__host": "127.0.0.1",
        "api__port": port,
        "api__base_url": f"http://127.0.0.1:{port}",
        "api__workers": 1,
        "core__dags_are_paused_at_creation": False,
        "core__parallelism": 3,
        "core__simple_auth_manager_users": "admin:admin",
        "core__simple_auth_manager_passwords_file": HOME / "passwords.json",
        "database__sql_alchemy_conn": f"sqlite:///{HOME / 'airflow.db'}?timeout=60",
    }
    return {
        **{f"AIRFLOW__{name.upper()}": str(value) for name, value in settings.items()},
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }


def make_history(box: Sandbox, env: dict[str, str]) -> None:
    """Backfill the archive but for two days, run the others now, and let the shop refuse 40 pages of one run."""
    os.environ.clear()
    os.environ.update(env)
    jobs = {job.id: job for job in load_folder(HOME / "dags").jobs}
    deployment, now = current_deployment(), datetime.now(timezone.utc)
    archive, prices = jobs["dated_archive"], jobs["daily_prices"]
    for age, moment in enumerate(
        reversed(list(Schedule.of(archive).between(now - timedelta(ARCHIVE_DAYS), now)))
    ):
        if age and age not in MISSED_DAYS:
            Pipeline(deployment.run(archive, moment, kind="backfill"), deployment).run_all()
    box.set(latency=0.03, latency_per_request=0.01)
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
        try:
            listener.bind(("127.0.0.1", USUAL_PORT))
        except OSError:
            listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/api/v2/monitor/health", trust_env=False).is_success
    return False


def watch(processes: list[psutil.Popen]) -> None:
    time.sleep(0.5)
    for process in processes:
        if process.poll() is not None:
            sys.exit(f"airflow {process.args[3]} has stopped. See {HOME / 'airflow.log'}.")


@contextmanager
def running(arguments: list[str], env: dict[str, str]) -> Iterator[psutil.Popen]:
    with (HOME / "airflow.log").open("ab") as log:
        command = [sys.executable, "-m", "airflow", *arguments]
        process = psutil.Popen(command, env=env, cwd=HOME, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        # Tasks start sessions of their own, so the process group is not enough. Nothing here is worth a flush.
        with suppress(psutil.NoSuchProcess):
            process.suspend()
            for member in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        main()
