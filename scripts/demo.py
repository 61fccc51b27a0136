"""Collects the sandbox's shop through real Airflow, and shows the summary, the bill and some records.

Everything is written to .demo/, which each demo starts afresh.
"""

from __future__ import annotations

import csv
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from metered_fetch.airflow.loader_files import LOADER_FILES
from metered_fetch.cli.console import indented, table
from metered_fetch.cli.sandbox import template_connections
from metered_fetch.sandbox import Sandbox

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".demo"
JOB = "daily_prices"
TEMPLATE_SHOP = "http://127.0.0.1:8901"
FLAKY_PAGES = (7, 70, 170)


def main() -> None:
    # On free ports, so that a sandbox of your own can go on running.
    with Sandbox() as box:
        heading(f"The sandbox serves {box.settings.pages} products at {box.site_url}")
        for number in FLAKY_PAGES:
            box.fail(f"/product/{number}", 503)
        print(f"{len(FLAKY_PAGES)} of them will answer 503 once. The fetch API is at {box.api_url}.")
        env = prepare(box)

        heading("The price, before paying")
        print(command(env, "plan", JOB))
        box.reset_books()

        heading(f"Airflow {version('apache-airflow')} runs dags/{JOB}.yaml")
        airflow(env, "db", "migrate")
        airflow(env, "dags", "test", JOB)

        heading("The summary")
        (run,) = json.loads(command(env, "status", JOB, "--json"))["runs"]
        if run["state"] != "published":
            sys.exit(f"The run is {run['state']}: {run['reason']}\nSee {HOME / 'airflow.log'}.")
        print(command(env, "status", JOB))

        heading("The bill, by the sandbox's own books")
        bill = box.bill()
        print(
            f"{bill.total} units: {bill.pages} for pages, retries included, and {bill.discovery} for discovery."
        )

        heading("The same run again, from the command")
        print(command(env, "run", JOB, "--date", run["logical_date"]))
        print(f"\nThe bill grew by {box.bill().total - bill.total} units.")

        heading("Some records")
        header, *records = csv.reader(
            command(env, "export", JOB, "--columns", "url,name,sku,price,stock").splitlines()
        )
        print("\n".join(indented(table(records[:5], header, right=[3, 4]))))
        print(f"\nThe run's report: {next(HOME.glob('metered_fetch/output/*/runs/*/report.html'))}")


def prepare(box: Sandbox, home: Path = HOME, files: Iterable[str] = (f"{JOB}.yaml",)) -> dict[str, str]:
    """Lay out a new Airflow home, and return an environment that points at nothing else."""
    shutil.rmtree(home, ignore_errors=True)
    (dags := home / "dags").mkdir(parents=True)
    for name in (*LOADER_FILES, "defaults.yaml", *files):
        text = (ROOT / "dags" / name).read_text(encoding="utf-8")
        (dags / name).write_text(text.replace(TEMPLATE_SHOP, box.site_url), encoding="utf-8")
    return environment(box, home)


def environment(box: Sandbox, home: Path) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")},
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        **template_connections(box),
    }


def command(env: dict[str, str], *arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "metered_fetch", *arguments],
        env=env,
        cwd=HOME,
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        sys.exit(f"metered-fetch {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout.rstrip()


def airflow(env: dict[str, str], *arguments: str) -> None:
    print(f"$ airflow {' '.join(arguments)}", flush=True)
    home = Path(env["AIRFLOW_HOME"])
    with (home / "airflow.log").open("ab") as log:
        done = subprocess.run(
            [sys.executable, "-m", "airflow", *arguments], env=env, cwd=home, stdout=log, stderr=log
        )
    if done.returncode:
        sys.exit(f"That failed. See {log.name}.")


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
