"""URLs a second under a real Airflow 3 scheduler, beside a task for each URL."""

from collections.abc import Iterator
from datetime import datetime

from benchmarks.harness import Figure, require, scratch, site, write_job
from tests.support.airflow import Airflow

OURS, THEIRS = 10_000, 100
EXPANDED = f"""
from airflow.providers.http.operators.http import HttpOperator
from airflow.sdk import DAG

with DAG("expanded"):
    fetch = HttpOperator.partial(task_id="fetch", method="GET", http_conn_id="site")
    fetch.expand(endpoint=[f"/product/{{number + 1}}" for number in range({THEIRS})])
"""


def _seconds(airflow: Airflow, dag_id: str) -> float:
    run_id = airflow.trigger(dag_id)
    require(airflow.wait_for_run(dag_id, run_id), "success", f"The run of {dag_id}")
    (row,) = airflow.sql("select start_date, end_date from dag_run where dag_id = :dag", dag=dag_id)
    return (
        datetime.fromisoformat(row["end_date"]) - datetime.fromisoformat(row["start_date"])
    ).total_seconds()


def run() -> Iterator[Figure]:
    with site(pages=OURS, page_bytes=47_000, keep_log=False) as shop, scratch() as folder:
        env = {"AIRFLOW_CONN_SITE": shop.url, "AIRFLOW__CORE__PARALLELISM": "4"}
        with Airflow(folder, env) as airflow:
            write_job(airflow.dags, shop)
            (airflow.dags / "expanded.py").write_text(EXPANDED)
            airflow.start().wait_for_dag("expanded")
            ours, theirs = OURS / _seconds(airflow, "shop"), THEIRS / _seconds(airflow, "expanded")
    yield Figure("metered-fetch, the whole DAG", f"{ours:.0f} URLs a second")
    value = f"{theirs:.1f} URLs a second; ours is {ours / theirs:.0f}x"
    yield Figure("HttpOperator.expand", value, "50x", ours >= 50 * theirs)
