"""A job's data, and accepting its drift, in Chromium and a real Airflow."""

import csv
from datetime import datetime, timezone

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from metered_fetch import Dataset
from metered_fetch.errors import ChecksFailed
from metered_fetch.store.files.layout import stamp_of
from tests.support.airflow import AIRFLOW_3
from tests.support.dashboard import PAGES
from tests.support.project import wait_for
from tests.web.test_data_pages import Feed, priced

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

ODD = "=1+1<img src=x onerror=alert(1)>é"


def test_a_viewer_finds_a_record_follows_it_and_downloads_the_data(dashboard):
    feed = Feed(dashboard.project, "lamps")
    for price in (10, 12):
        run = feed.publish([*priced(dict.fromkeys(range(60), 5)), {"id": 99, "name": ODD, "price": price}])
    tab = dashboard.open(user="viewer")
    if AIRFLOW_3:
        tab.goto(f"{dashboard.airflow.url}/plugin/metered-fetch")
    page = tab.frame_locator("iframe") if AIRFLOW_3 else tab

    page.locator("#jobs").get_by_role("link", name="lamps").click()
    page.get_by_role("link", name="Records", exact=True).click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("51 to 61 of 61")
    files = {}
    for form in ("CSV", "Parquet"):
        with tab.expect_download() as download:
            page.get_by_role("link", name=form).click()
        assert download.value.suggested_filename == f"lamps-current.{form.lower()}"
        files[form] = download.value.path()
    assert pq.ParquetFile(files["Parquet"]).read() == Dataset(dashboard.project.output, "lamps").current()
    rows = list(csv.DictReader(files["CSV"].read_text("utf-8-sig").splitlines()))
    assert len(rows) == 61 and rows[-1]["name"] == f"'{ODD}"

    hint = page.get_by_text("this frame blocks it")
    expect(hint).to_be_hidden()
    if AIRFLOW_3:
        tab.locator("iframe").evaluate("frame => frame.sandbox.remove('allow-downloads')")
    page.get_by_role("link", name="Columns").click()
    expect(hint).to_be_visible(visible=AIRFLOW_3)
    expect(page.locator("#fields")).to_contain_text("5 to 12")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator("#changes")).to_contain_text("+20.0%")
    page.get_by_role("link", name="Records", exact=True).click()
    page.locator("#records").wait_for()
    page.get_by_role("searchbox").fill("ONERROR")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("#total")).to_have_text("1 found")
    page.get_by_role("link", name="99", exact=True).click()
    expect(page.locator(".fields").first).to_contain_text(ODD)
    expect(page.get_by_role("img", name="price over time, from 10 to 12")).to_be_visible()
    assert page.locator("img").count() == 0

    viewer, outsider = map(dashboard.client, ("viewer", "outsider"))
    assert outsider.get(f"{PAGES}/jobs/public/records.csv").status_code == 200
    for path in (
        "jobs/lamps/records",
        "jobs/lamps/records.csv",
        "jobs/lamps/record?key.id=1",
        f"{run}/changes.parquet",
    ):
        assert [each.get(f"{PAGES}/{path}").status_code for each in (viewer, outsider)] == [200, 404]
    assert viewer.get(f"{PAGES}/jobs/lamps/records.csv").headers["Transfer-Encoding"] == "chunked"


def test_drift_is_reviewed_and_accepted_with_a_double_click(dashboard):
    project, airflow = dashboard.project, dashboard.airflow
    feed = Feed(project, "stock", expect={})
    job = dashboard.job("stock", **feed.settings)

    def now():
        return datetime.now(timezone.utc).replace(microsecond=0)

    feed.items = priced(dict.fromkeys(range(60), 5))
    project.run(job, first := now())
    feed.items = priced(dict.fromkeys(range(3), 5))
    wait_for(lambda: now() > first)
    with pytest.raises(ChecksFailed):
        project.run(job, second := now())
    run = f"jobs/stock/runs/{stamp_of(second)}"

    reader = dashboard.open(f"{run}/accept", "viewer")
    expect(reader.locator("#compared")).to_contain_text("60 → 3 records")
    expect(reader.get_by_role("button")).to_have_count(0)
    tab = dashboard.open("jobs/stock")
    tab.get_by_role("link", name="Review and accept").click()
    form = {"token": tab.locator("[name=token]").input_value()}
    for user, data, status in (("viewer", form, 403), ("outsider", form, 404), ("admin", {}, 403)):
        assert dashboard.client(user).post(f"{PAGES}/{run}/accept", data=data).status_code == status
    assert not airflow.runs("stock")

    dashboard.box.reset_books()
    tab.get_by_role("button", name="Accept and publish").dblclick()
    expect(tab.locator("#request")).to_contain_text("Acceptance requested")
    assert dashboard.client().post(f"{PAGES}/{run}/accept", data=form).status_code == 303

    (started,) = airflow.runs("stock")
    assert airflow.wait_for_run("stock", started["run_id"]) == "success"
    tab.get_by_role("link", name="Changes: 0 added, 0 changed, 57 removed").click()
    expect(tab.locator("#changes")).to_contain_text("Thing 3")
    assert not dashboard.box.bill().by_url
