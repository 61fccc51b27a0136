"""An Airflow DAG that keeps a SQL table equal to a job's current view, deletions included.

Each load replaces the rows in one transaction, with the view as it is by then. So it does not matter which run the
event is about: an old one that was cleared and published again cannot bring back old values.
"""

from __future__ import annotations

import pendulum

from metered_fetch import records_asset

try:
    from airflow.sdk import DAG, Connection, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models import Connection

JOB_ID = "daily_prices"
CONN_ID = "warehouse"  # A PostgreSQL connection.
TABLE = "prices"

with DAG(
    "prices_table",
    schedule=[records_asset(JOB_ID)],
    start_date=pendulum.datetime(2026, 1, 1),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=True,  # Until you have made the connection.
):

    @task(retries=3)
    def load() -> int:
        # Imported here, so that parsing this file stays quick.
        import sqlalchemy as sa

        from metered_fetch import Dataset

        find = getattr(Connection, "get", None) or Connection.get_connection_from_secrets
        url = sa.engine.make_url(find(CONN_ID).get_uri()).set(drivername="postgresql+psycopg2")
        engine = sa.create_engine(url.difference_update_query(["__extra__"]), poolclass=sa.pool.NullPool)
        # For a job with an `output` of its own: Dataset.of("path/to/job.yaml").
        return Dataset.named(JOB_ID).to_sql(engine, TABLE)

    load()
