"""Records what a release stores, for the tests that every later one must open it.

Run it from the project's folder with the release's own code, on a clock that is in every machine's past:

    git archive COMMIT provider | tar x -C RELEASE
    PYTHONPATH=RELEASE/provider:. faketime --exclude-monotonic '2026-01-15 02:00' python tests/store/releases/record.py

It works in /srv/collect as the host `worker`, so that the files name no real machine.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

from metered_fetch import __version__
from metered_fetch.sandbox import Sandbox
from metered_fetch.sandbox.api.roamingproxy import RoamingProxy
from tests.support.postgres import Postgres

HOME = Path("/srv/collect")
SITE = "http://shop.example"
SHOP = {"pages": 30, "page_bytes": 600, "aliases": ["shop.example"]}
FIELDS = {"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal", "scale": 2}}
JOBS = {
    "changed": {
        "discover": {"site": SITE},
        "extract": {"select": "changed"},
        "expect": {"min_success": "50%"},
        "fields": FIELDS,
    },
    "drifted": {"discover": {"site": SITE}, "fields": FIELDS},
    "killed": {"discover": {"site": SITE}, "fields": FIELDS, "budget": {"per_run": 40}},
    "listed": {"discover": {"file": "urls.csv"}, "fields": FIELDS},
    "archive": {
        "schedule": "@daily",
        "discover": {"urls": [SITE + "/archive/{{ ds }}"]},
        "items": {"json": "items"},
        "fields": {"item": {"json": "id"}, "day": {"json": "date", "type": "date"}},
    },
}
COMMAND = """
import socket, sys
socket.gethostname = lambda: "worker"
from metered_fetch.store import leases
leases._process_table = lambda: "worker"
from metered_fetch.cli.main import main
sys.exit(main(sys.argv[1:]))
"""

paid = []
carry_out = RoamingProxy._carry_out


async def noting(self, request, url):
    paid.append({"key": request.headers["Idempotency-Key"], "url": url, "region": request.query["region"]})
    return await carry_out(self, request, url)


def play(box, state_url):
    """Return what the release itself reads back, and what the vendor billed the killed run for."""
    connection = {"conn_type": "metered_fetch", "host": box.api_url, "password": box.key}
    env = os.environ | {
        "AIRFLOW_HOME": str(HOME / "airflow"),
        "AIRFLOW__METERED_FETCH__STATE_URL": state_url,
        "AIRFLOW__METERED_FETCH__OUTPUT": str(HOME / "output"),
        "AIRFLOW_CONN_API": json.dumps(connection | {"extra": {"vendor": "roamingproxy"}}),
    }

    def start(*words):
        command = [sys.executable, "-c", COMMAND, *words]
        return subprocess.Popen(command, cwd=HOME, env=env, stdout=subprocess.PIPE, text=True)

    def do(*words, code=0):
        process = start(*words)
        out = process.communicate()[0]
        assert process.returncode == code, words
        return out

    def latest(job):
        return max(path.name for path in (HOME / "output" / job / "runs").iterdir())

    box.fail("/product/7", 503, times=None)
    do("run", "changed")
    box.heal()
    do("replay", "changed", "--date", latest("changed"))
    box.change([1, 2, 3, 4], lastmod="2026-01-14T00:00:00Z")
    box.fail("/product/3", 503, times=None)
    box.remove([30])
    do("run", "changed")
    box.heal()
    do("run", "archive", "--from", "2026-01-01", "--to", "2026-01-02")
    do("plan", "listed")
    do("run", "listed")

    box.set(page_bytes=6000)
    do("run", "drifted")
    box.set(page_bytes=SHOP["page_bytes"])
    do("run", "drifted", code=1)
    do("accept", "drifted", "--date", latest("drifted"))
    box.set(price_moved=True)
    do("run", "drifted", code=1)
    box.set(price_moved=False)

    # Killed with some pages on record, and some paid for that only the vendor knows of.
    paid.clear()
    process = start("run", "killed")
    while len(paid) < 20:
        threading.Event().wait(0.01)
    process.kill()
    process.wait()
    threading.Event().wait(0.5)

    def lines(*words):
        return [json.loads(line) for line in do("export", *words, "--format", "jsonl").splitlines()]

    published = [job for job in JOBS if job != "killed"]
    return {
        "shop": SHOP,
        "paid": paid,
        "records": {job: lines(job) for job in published},
        "current": {job: lines(job, "--current") for job in published},
        "usage": json.loads(do("usage", "--json")),
    }


def record(name, state_url, save_state=lambda: None):
    (HOME / "dags").mkdir(parents=True)
    try:
        for job, settings in JOBS.items():
            common = {"id": job, "connection": "api", "retry": {"base_delay": "20ms"}}
            pace = {"fetch": {"rate": "5/s" if job == "killed" else "unlimited"}}
            (HOME / f"dags/{job}.yaml").write_text(json.dumps(common | pace | settings, indent=1))
        (HOME / "dags/urls.csv").write_text(f"url,owner\n{SITE}/product/1,north\n{SITE}/product/2,south\n")
        with Sandbox(**SHOP) as box:
            (HOME / "seen.json").write_text(json.dumps(play(box, state_url), indent=1))
        save_state()
        shutil.rmtree(HOME / "airflow", ignore_errors=True)
        with tarfile.open(Path(__file__).with_name(f"{__version__}-{name}.tar.xz"), "w:xz") as archive:
            for path in sorted(HOME.iterdir()):
                archive.add(path, path.name)
    finally:
        shutil.rmtree(HOME)


if __name__ == "__main__":
    RoamingProxy._carry_out = noting
    record("sqlite", f"sqlite:///{HOME}/state.db")
    with Postgres() as server:
        url = server.database("state")
        dump = ["pg_dump", "--inserts", "--no-owner", "-f", HOME / "state.sql", url.replace("+psycopg2", "")]
        record("postgresql", url, lambda: subprocess.run(dump, check=True))
