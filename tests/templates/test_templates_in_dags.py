"""Each template in dags/, with only the sandbox's address changed."""

import shutil
import subprocess
import sys
from collections import Counter
from datetime import date, datetime, timezone
from decimal import Decimal

import pytest

from metered_fetch import Dataset
from metered_fetch.cli.app import SANDBOX_PORT
from metered_fetch.cli.sandbox import template_connections
from tests.support.airflow import AIRFLOW_3, Airflow
from tests.support.cluster import cluster_settings
from tests.support.command import Command
from tests.support.project import ROOT, later


@pytest.fixture
def cli(project, box):
    box.set(pages=12, news=4)
    project.env |= template_connections(box)
    (project.folder / "dags").mkdir()
    for path in filter(lambda path: path.is_file(), (ROOT / "dags").iterdir()):
        text = path.read_text(encoding="utf-8").replace(f"http://127.0.0.1:{SANDBOX_PORT}", box.site_url)
        (project.folder / "dags" / path.name).write_text(text, encoding="utf-8")
    return Command(project)


def rows(table, key):
    return {row[key]: row for row in table.to_pylist()}


def test_every_job_is_valid_and_tested_here(cli):
    jobs = [each["job"] for each in cli("check", "dags", "--json").json["jobs"]]

    assert len(jobs) == 9 and all(f"test_{job}" in globals() for job in jobs)


def test_the_cluster_has_the_connections_that_they_need(box):
    for name, value in template_connections(box).items():
        assert cluster_settings()[name] == value.replace(box.api_url, "http://sandbox:8900")


def test_daily_prices(cli, project, box):
    box.set(price_moved=True)

    cli("run", "daily_prices")

    records = rows(Dataset(project.output, "daily_prices").records(), "sku")
    assert len(records) == box.bill().pages == 12
    assert (records["SKU-000001"]["price"], records["SKU-000001"]["stock"]) == (Decimal("84.19"), 31)


def test_hourly_news(cli, project, box):
    cli.ahead("run", "hourly_news", "--date", later(hours=1))
    box.set(news=6)
    cli.ahead("run", "hourly_news", "--date", later(hours=2))

    stories = rows(Dataset(project.output, "hourly_news").current(keep_unlisted=True), "headline")
    assert len(stories) == box.bill().pages == 6
    assert stories["Story 5"]["published"] == datetime(2026, 1, 1, 5, tzinfo=timezone.utc)


def test_dated_archive(cli, project, box):
    cli("run", "dated_archive", "--from", "2024-03-01", "--to", "2024-03-03")

    records = Dataset(project.output, "dated_archive").records().to_pylist()
    assert (len(records), box.bill().pages) == (15, 3)
    assert all(record["day"] == record["logical_date"].date() for record in records)
    assert records[-1]["day"] == date(2024, 3, 3)


def test_hot_and_tail(cli, project, box):
    box.set(pages=57)

    for hours in (1, 2, 3):
        cli.ahead("run", "hot_and_tail", "--date", later(hours=hours))

    by_product = {
        int(url.rpartition("/")[2]): n for url, n in box.bill().by_url.items() if "/product/" in url
    }
    assert [by_product.pop(number) for number in range(1, 10)] == [3] * 9
    assert set(by_product.values()) <= {1} and len(by_product) < 24
    assert Dataset(project.output, "hot_and_tail").current().num_rows == 9 + len(by_product)


def test_url_list(cli, project, box):
    box.set(pages=30)

    cli("run", "url_list")

    records = rows(Dataset(project.output, "url_list").records(), "our_code")
    assert set(records) == {"0031", "0145", "0272"}
    assert (records["0031"]["our_price"], records["0031"]["price"]) == ("49.00", Decimal("47.57"))


def test_api_with_token(cli, project, box):
    box.set(listing_size=3, needs_login=True, token_uses=3)

    cli("run", "api_with_token")

    records = rows(Dataset(project.output, "api_with_token").records(), "id")
    assert sorted(records) == list(range(1, 13)) and records[1]["price"] == Decimal("84.19")
    seen = Counter((visit.path.partition("?")[0], visit.status) for visit in project.page_visits())
    assert seen == {("/login", 200): 2, ("/api/products", 200): 4, ("/api/products", 401): 1}


def test_graphql_cursor(cli, project, box):
    box.set(listing_size=3)

    cli("run", "graphql_cursor")

    assert sorted(rows(Dataset(project.output, "graphql_cursor").records(), "id")) == list(range(1, 13))
    assert box.bill().pages == 4


def test_category_to_product(cli, project, box):
    box.set(listing_size=2)

    cli("run", "category_to_product")

    records = rows(Dataset(project.output, "category_to_product").records(), "sku")
    assert (len(records), box.bill().pages) == (12, 1 + 4 * 2 + 12)
    assert records["SKU-000006"]["category"] == "Category 2"
    assert all(record["listed_price"] == record["price"] > 0 for record in records.values())


def test_store_grid(cli, project, box):
    cli("run", "store_grid")

    records = Dataset(project.output, "store_grid").records()
    assert sorted(records["id"].to_pylist()) == list(range(1, 13))
    assert box.bill().pages == 36


@pytest.mark.slow
@pytest.mark.airflow
def test_watchlist_starts_its_consumer(cli, project, box):
    for path in (project.folder / "dags").glob("*.yaml"):
        path.unlink()

    with Airflow(project.env["AIRFLOW_HOME"], project.env, dags=project.folder / "dags") as airflow:
        (run,) = airflow.start(web=False).wait_for_runs("watchlist_report", 1)
        (xcom,) = airflow.sql("select value from xcom where task_id = 'cheapest' and key = 'return_value'")

    assert run["state"] == "success"
    assert "47.57" in str(xcom["value"]) and box.bill().pages == 3


@pytest.mark.slow
@pytest.mark.skipif(not AIRFLOW_3, reason="the demo is of Airflow 3")
def test_the_demo(tmp_path):
    for folder in ("dags", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / ".demo").mkdir()
    (tmp_path / ".demo" / "airflow.db").write_text("left by an earlier demo")

    done = subprocess.run([sys.executable, tmp_path / "scripts" / "demo.py"], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    for part in ("published 300 records", "303 for pages", "grew by 0 units", "SKU-000"):
        assert part in done.stdout
