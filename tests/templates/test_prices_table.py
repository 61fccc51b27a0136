"""The template that loads a SQL table, under a real scheduler and against PostgreSQL."""

import json

import pytest
import sqlalchemy as sa

from metered_fetch import Dataset
from tests.support.airflow import AIRFLOW_3, Airflow
from tests.support.postgres import Postgres
from tests.support.project import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.airflow]


def test_the_table_stays_equal_to_the_view_when_an_old_run_is_cleared(project, box):
    box.set(pages=6)
    fields = {"price": {"css": ".price", "type": "decimal"}}
    dags = project.job("daily_prices", fields=fields, extract={"select": "changed"}).path.parent
    template = (ROOT / "dags/prices_table.py").read_text()
    (dags / "prices_table.py").write_text(template.replace("upon_creation=True", "upon_creation=False"))

    with Postgres() as server:
        url = server.database("warehouse")
        engine = sa.create_engine(url, poolclass=sa.pool.NullPool)
        env = project.env | {"AIRFLOW_CONN_WAREHOUSE": url.replace("postgresql+psycopg2", "postgres")}

        def table_after(loads):
            assert {run["state"] for run in airflow.wait_for_runs("prices_table", loads)} == {"success"}
            with engine.connect() as connection:
                return dict(connection.execute(sa.text("select url, price from prices")).fetchall())

        with Airflow(env["AIRFLOW_HOME"], env, dags=dags) as airflow:
            airflow.start().wait_for_dag("prices_table")
            first_run = airflow.trigger("daily_prices")
            first = table_after(1)
            box.change([1])
            box.remove([2])
            airflow.trigger("daily_prices", {"full": True})
            second = table_after(2)
            airflow.clear("daily_prices", first_run, "publish")
            third = table_after(3)
            events = airflow.sql(f"select extra from {'asset' if AIRFLOW_3 else 'dataset'}_event order by id")

    view = {row["url"]: row["price"] for row in Dataset(project.output, "daily_prices").current().to_pylist()}
    assert (len(first), len(second)) == (6, 5) and second == third == view
    extras = [json.loads(event["extra"]) for event in events]
    told = [
        [extra[name] for name in ("planned", "added", "changed", "removed", "published_again")]
        for extra in extras
    ]
    assert told == [[6, 6, 0, 0, False], [5, 0, 1, 1, False], [6, 6, 0, 0, True]]
    assert extras[1]["changes_path"].endswith(f"changes/run={extras[1]['run']}/changes.parquet")
