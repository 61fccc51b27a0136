"""Gaps, repeated requests, dead DAG runs and deleted jobs, in a real Airflow and Chromium."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser

from metered_fetch.errors import ChecksFailed
from metered_fetch.store.files.documents import AirflowTask
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.state import run_index
from metered_fetch.traffic.runner import Runner
from tests.support.dashboard import PAGES
from tests.support.project import NOW
from tests.web.test_health import day

pytestmark = [pytest.mark.slow, pytest.mark.airflow]


def started(dashboard, job, action):
    return [run["run_id"] for run in dashboard.airflow.runs(job) if run["run_id"].startswith(action)]


def badge(dashboard, job):
    return LexborHTMLParser(dashboard.client().get(f"{PAGES}/jobs/{job}").text).css_first("h1 .badge").text()


def failing_job(dashboard, id):
    url = dashboard.box.route(f"/{id}", "<h1>Back soon</h1>")
    job = dashboard.job(id, discover={"urls": url}, expect={"contains": "Add to basket"})
    with pytest.raises(ChecksFailed):
        dashboard.project.run(job)
    return job


def test_a_gap_is_filled_from_the_calendar_by_a_user_who_may_trigger(dashboard):
    airflow, box = dashboard.airflow, dashboard.box
    for age in range(5):
        box.route(f"/rates/{day(age):%F}", f"<h1>Rates of {day(age):%F}</h1>")
    urls = f"{box.site_url}/rates/{{{{ ds }}}}"
    # It has ended, so that the scheduler starts no run of its own.
    job = dashboard.job("rates", schedule="@daily", end_date=f"{day(1):%F}", discover={"urls": urls})
    for age in (4, 1):
        dashboard.project.run(job, day(age))
    assert dashboard.client("outsider").get(f"{PAGES}/jobs/rates/fill").status_code == 404

    for user in ("viewer", "admin"):
        tab = dashboard.open("jobs/rates", user)
        expect(tab.locator("h1 .badge")).to_have_text("gaps")
        tab.locator(".day.gap").first.click()
        tab.get_by_role("link", name="Fill all 2").click()
        expect(tab.locator("#price")).to_contain_text("2 dates for about")
        expect(tab.get_by_role("button", name="Start the backfill")).to_have_count(int(user == "admin"))
    fields = {each.get_attribute("name"): each.input_value() for each in tab.locator("#fill input").all()}
    assert dashboard.client("viewer").post(f"{PAGES}/jobs/rates/fill", data=fields).status_code == 403
    assert not started(dashboard, "rates", "fill")

    tab.get_by_role("button", name="Start the backfill").click()
    expect(tab.locator("#request")).to_contain_text("Backfill requested")
    assert dashboard.client().post(f"{PAGES}/jobs/rates/fill", data=fields).status_code == 303

    assert [airflow.wait_for_run("rates", each) for each in started(dashboard, "rates", "fill")] == [
        "success"
    ] * 2
    expect(tab.locator("#fill")).to_contain_text("No date in this range lacks data")
    assert [units for url, units in box.bill().by_url.items() if "/rates/" in url] == [1] * 4
    assert dashboard.project.records(job, day(3))[0]["url"].endswith(f"{day(3):%F}")
    assert badge(dashboard, "rates") == "healthy"


def test_replay_starts_again_after_a_request_that_failed_and_once_for_two_clicks(dashboard):
    airflow, job = dashboard.airflow, failing_job(dashboard, "twice")
    path, text = f"jobs/twice/runs/{stamp_of(NOW)}", job.path.read_text()
    tab = dashboard.open(path)
    job.path.write_text(text.replace('"expect"', '"expekt"'))
    tab.get_by_role("button", name="Replay the dead letter").click()
    (first,) = airflow.wait_for(lambda: started(dashboard, "twice", "replay"))
    assert airflow.wait_for_run("twice", first) == "failed"

    job.path.write_text(text)
    dashboard.parse()
    dashboard.box.route("/twice", "<h1>Add to basket</h1>")
    expect(tab.locator("#request")).to_contain_text("Replay did not start")
    client, token = dashboard.client(), tab.locator("form[action$=replay] input").input_value()
    with ThreadPoolExecutor(2) as clicks:
        answers = clicks.map(lambda _: client.post(f"{PAGES}/{path}/replay", data={"token": token}), range(2))
        assert [each.status_code for each in answers] == [303, 303]

    _, second = started(dashboard, "twice", "replay")
    assert airflow.wait_for_run("twice", second) == "success"
    assert dashboard.box.bill().by_url[job.discover.urls[0]] == 2
    assert badge(dashboard, "twice") == "healthy"


def test_a_dag_run_that_is_ended_or_cleared_between_tasks_does_not_read_running(dashboard):
    airflow, job = dashboard.airflow, dashboard.job("halted")
    # Paused, so that the DAG run stays where this test puts it.
    airflow.api("PATCH", "dags/halted", {"is_paused": True})
    run_id = airflow.trigger("halted")
    task = AirflowTask(dag_id="halted", run_id=run_id, task_id="extract", map_index=-1)
    pipeline = dashboard.project.pipeline(job, runner=Runner(airflow_task=task, longest_wait=60))
    pipeline.discover()
    pipeline.extract()

    airflow.api("PATCH", f"dags/halted/dagRuns/{run_id}", {"state": "failed"})
    tab = dashboard.open("jobs/halted")
    expect(tab.locator("h1 .badge")).to_have_text("interrupted")
    expect(tab.get_by_role("button", name="Run it again")).to_be_visible()
    command = [sys.executable, "-m", "metered_fetch", "status", job.path, "--json"]
    told = json.loads(subprocess.check_output(command, env=os.environ | airflow.env))
    assert told["health"] == told["runs"][0]["state"] == "interrupted"

    airflow.api("POST", f"dags/halted/dagRuns/{run_id}/clear", {"dry_run": False})
    assert badge(dashboard, "halted") == "waiting"
    airflow.api("DELETE", f"dags/halted/dagRuns/{run_id}")
    assert badge(dashboard, "halted") == "interrupted"


def test_the_next_run_does_not_wait_for_a_dag_run_that_was_marked_failed(dashboard):
    airflow, job = dashboard.airflow, dashboard.job("next_up", overrun="skip")
    airflow.api("PATCH", "dags/next_up", {"is_paused": True})
    dead = airflow.trigger("next_up")
    task = AirflowTask(dag_id="next_up", run_id=dead, task_id="discover", map_index=-1)
    dashboard.project.pipeline(job, runner=Runner(airflow_task=task, longest_wait=60)).discover()
    airflow.api("PATCH", f"dags/next_up/dagRuns/{dead}", {"state": "failed"})
    airflow.api("PATCH", "dags/next_up", {"is_paused": False})

    run_id = airflow.trigger("next_up")
    airflow.wait_for_run("next_up", run_id)
    assert airflow.states("next_up", run_id)["publish"] == "success"


def test_a_deleted_job_goes_quiet_and_one_whose_file_lost_its_id_does_not(dashboard):
    airflow, gone, garbled = (
        dashboard.airflow,
        failing_job(dashboard, "gone"),
        failing_job(dashboard, "garbled"),
    )

    def parse_without(*dags):
        """Spare the minute for which Airflow keeps a DAG that its file no longer makes."""
        dashboard.parse()
        for dag in dags:
            airflow.sql(
                "update dag set last_parsed_time = '2001-01-01 00:00:00.000000' where dag_id = :dag returning 1",
                dag=dag,
            )

    # With no path to look at, only Airflow can tell.
    run_index.post_job(dashboard.project.deployment.database, "gone", {"path": "/elsewhere/gone.yaml"})
    renamed = garbled.path.rename(garbled.path.with_name("other_name.yaml"))
    run_index.post_job(dashboard.project.deployment.database, "garbled", {"path": str(renamed)})
    renamed.write_text("{")
    gone.path.unlink()
    parse_without("gone", "garbled")
    airflow.wait_for(lambda: badge(dashboard, "garbled") == "no DAG", "its DAG to be dropped")

    renamed.unlink()
    parse_without("other_name")
    airflow.wait_for(lambda: badge(dashboard, "gone") == "deleted", "the job to be deleted")
    tab = dashboard.open()
    expect(tab.locator("#jobs tr", has_text="gone")).to_contain_text("deleted")
    expect(tab.locator(".verdict", has_text="gone")).to_have_count(0)
