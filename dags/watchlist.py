"""Hand-written Airflow DAGs: one collects a few pages, and another consumes each run that it publishes."""

from __future__ import annotations

from typing import Any

import pendulum

from metered_fetch import MeteredFetchOperator, records_asset

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task

SHOP = "http://127.0.0.1:8901"
JOB_ID = "watchlist"
START = pendulum.datetime(2026, 1, 1)

with DAG("watchlist", schedule="@daily", start_date=START, catchup=False):
    MeteredFetchOperator(
        task_id="collect",
        job_id=JOB_ID,
        conn_id="sandbox",
        urls=[f"{SHOP}/product/{number}" for number in (1, 2, 3)],
        fetch={"rate": "50/s"},
        fields={"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal", "required": True}},
        budget={"per_run": 20},
        outlets=[records_asset(JOB_ID)],
    )

# The same works for a job file: records_asset("daily_prices").
with DAG("watchlist_report", schedule=[records_asset(JOB_ID)], start_date=START, catchup=False):

    @task
    def cheapest() -> dict[str, Any]:
        # Imported here, so that parsing this file stays quick.
        from metered_fetch import Dataset

        records = Dataset.named(JOB_ID).current(columns=["url", "name", "price"]).to_pylist()
        best = min(records, key=lambda record: record["price"])
        return {**best, "price": f"{best['price']:.2f}"}

    cheapest()
