"""Airflow 3 with Celery, PostgreSQL, Redis and S3, as docker/compose.yaml has them, while its parts fail."""

import json
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from metered_fetch.store.files.layout import stamp_of
from tests.stages.test_pace import busiest
from tests.support.airflow import Airflow
from tests.support.cluster import cluster_settings, redis
from tests.support.postgres import Postgres
from tests.support.project import NOW

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1500)]

PAGES, RATE = 600, 12
WORKERS = ("worker-a", "worker-b")
FIELDS = {"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal", "required": True}}


@pytest.fixture
def state():
    with Postgres() as server:
        server.database("state")
        yield server


@pytest.fixture
def airflow(project, box, s3, state, tmp_path_factory):
    with ExitStack() as stack:
        metadata = stack.enter_context(Postgres())
        metadata.database("airflow")
        ports = {
            "postgres:5432": metadata.port,
            "state:5432": state.port,
            "redis:6379": stack.enter_context(redis(tmp_path_factory.mktemp("redis"))),
            "s3:8333": s3.relay.port,
            "sandbox:8900": urlsplit(box.api_url).port,
        }
        for_the_test = {
            "AIRFLOW__API__EXPOSE_STACKTRACE": "True",
            # One task to a worker, so that the lanes cannot share one.
            "AIRFLOW__CELERY__WORKER_CONCURRENCY": "1",
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
        }
        cluster = Airflow(
            project.folder / "scheduler", cluster_settings(ports) | for_the_test, dags=project.folder / "dags"
        )
        cluster.env |= cluster_settings(ports | {"api-server:8080": cluster.port}) | for_the_test
        yield stack.enter_context(cluster)


def start_worker(airflow, name, queue="default", env=None):
    home = airflow.home.parent / name
    home.mkdir()
    options = ("--skip-serve-logs", "--without-mingle", "--without-gossip", "--queues", queue)
    own = {"AIRFLOW_HOME": str(home), "HOME": str(home), "TMPDIR": str(home), **(env or {})}
    airflow.spawn("celery", "worker", "--celery-hostname", name, *options, name=name, env=own)
    return home


def logs_in(home, task_id="*"):
    return "\n".join(path.read_text() for path in home.glob(f"logs/*/*/task_id={task_id}/**/*.log"))


def wait_for_pages(airflow, box, count):
    target = box.bill().pages + count
    assert target < PAGES, "The run got too far before it was disturbed."
    airflow.wait_for(lambda: box.bill().pages >= target, f"{count} more pages")


def lanes_on_record(s3):
    keys = s3.keys(f"output/shop/runs/{stamp_of(NOW)}/attempts/")
    return {lane for key in keys[-6:] for lane in table_at(s3, key)["lane"].to_pylist()}


def table_at(s3, key):
    return pq.ParquetFile(pa.BufferReader(s3.read(key))).read()


def test_a_run_outlives_a_worker_the_state_and_the_store(project, box, airflow, state, s3):
    box.set(pages=PAGES)
    calm = project.job("calm", fetch={"workers": 2}, fields=FIELDS)
    project.run(calm)
    calm_bill = box.bill()
    calm.path.unlink()
    box.reset_books()

    fetch = {"workers": 2, "rate": f"{RATE}/s", "jitter": "0s"}
    project.job("shop", connection="sandbox", fetch=fetch, fields=FIELDS, budget={"per_run": calm_bill.total})
    project.job("unshared", connection="sandbox", fetch=fetch, queue="unshared")
    airflow.start()
    refuses_the_local_defaults(airflow, box)

    homes = [start_worker(airflow, name) for name in WORKERS]
    airflow.wait_for(
        lambda: all(" ready." in (airflow.home / f"{name}.out").read_text() for name in WORKERS),
        "the workers",
    )
    run_id = airflow.trigger("shop", logical_date=NOW)
    airflow.wait_for(lambda: lanes_on_record(s3) >= {0, 1}, "both lanes")
    assert all(logs_in(home, "fetch") for home in homes)

    state.stop()
    state_down = time.time()
    time.sleep(6)
    state_back = time.time()
    state.start()
    wait_for_pages(airflow, box, 3 * RATE)

    # The worker dies while the store is down, so that it takes paid pages with it.
    s3.relay.cut()
    wait_for_pages(airflow, box, 3 * RATE)
    airflow.stop(WORKERS[0])
    time.sleep(10)
    s3.relay.mend()

    assert airflow.wait_for_run("shop", run_id) == "success", logs_in(homes[1])[-6000:]
    tasks = airflow.tasks("shop", run_id)
    assert sorted(tasks[f"fetch[{lane}]"]["try_number"] for lane in (0, 1)) == [1, 2]

    bill, arrivals = box.bill(), [visit.at for visit in box.log()]
    assert bill.by_url == calm_bill.by_url
    assert bill.replays > 0
    assert busiest(arrivals, 5) <= 5 * RATE + 3
    # Permits that were booked before the outage reach a fraction of a second ahead.
    assert not [at for at in arrivals if state_down + 0.5 < at < state_back]

    stamp = stamp_of(NOW)
    records = table_at(s3, f"output/shop/records/run={stamp}/records.parquet").to_pylist()
    assert essence(records) == essence(project.records(calm))
    assert len(records) == PAGES
    assert json.loads(s3.read(f"output/shop/runs/{stamp}/summary.json"))["units"] == bill.total
    assert b"shop" in s3.read(f"output/shop/runs/{stamp}/report.html")
    assert not [path for home in (airflow.home, *homes) for path in home.glob("metered_fetch")]
    report = airflow.client().get(f"/metered-fetch/jobs/shop/runs/{stamp}")
    assert report.status_code == 200, report.text


def refuses_the_local_defaults(airflow, box):
    unset = {"AIRFLOW__METERED_FETCH__STATE_URL": "", "AIRFLOW__METERED_FETCH__OUTPUT": ""}
    home = start_worker(airflow, "worker-unshared", "unshared", unset)
    run_id = airflow.trigger("unshared")
    assert airflow.wait_for_run("unshared", run_id) == "failed"
    airflow.stop("worker-unshared")
    assert airflow.tasks("unshared", run_id)["discover"]["try_number"] == 1
    assert "[metered_fetch] state_url" in logs_in(home, "discover")
    assert "[metered_fetch] output" in logs_in(home, "discover")
    assert not box.log()
    assert not (home / "metered_fetch").exists()


def essence(records):
    return sorted((record["url"], record["name"], record["price"]) for record in records)
