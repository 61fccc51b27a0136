"""What differs between Airflow's versions, under a real scheduler. `make test-versions` runs it on the oldest."""

import json
import shutil
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from metered_fetch.sandbox import Sandbox
from tests.support.airflow import AIRFLOW_3, Airflow
from tests.support.browser import browser_tab, log_in
from tests.support.command import Command
from tests.support.postgres import Postgres
from tests.support.project import ROOT, Project

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

PAUSE = 20


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version")
    with Sandbox(pages=30) as box, closing(Project(folder, box)) as project, Postgres() as postgres:
        shutil.copytree(
            ROOT / "dags", folder / "dags" / "templates", ignore=shutil.ignore_patterns("__pycache__")
        )
        (folder / "dags" / "metered_fetch_jobs.py").write_text(
            'from metered_fetch import build_dag  # for Airflow\n\ndag = build_dag("shop.yaml")\n'
        )
        job = project.job(fetch={"jitter": "0s"}, fields={"name": {"css": "h1"}})
        box.fail("/sitemap.xml", 429, retry_after=PAUSE)
        box.fail("/product/3", 429, retry_after=PAUSE)
        box.fail("/product/7", 403)
        env = project.env | {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": postgres.database("airflow"),
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "True",
            "AIRFLOW__METERED_FETCH__LONGEST_WAIT": "3s",
        }
        with Airflow(folder / "airflow", env, dags=folder / "dags", loaders=False) as airflow:
            airflow.start().wait_for_dag("shop")
            airflow.api("PATCH", "dags/shop", {"is_paused": False})
            state = airflow.wait_for_run("shop", airflow.trigger("shop"))
            assert state == "success", airflow.task_logs("shop")[-6000:]
            (stamp,) = project.deployment.files(job).run_stamps()
            yield SimpleNamespace(**locals())


def test_the_templates_load_and_a_run_is_published(world):
    for dag_id in ("daily_prices", "dated_archive", "watchlist", "watchlist_report"):
        world.airflow.wait_for_dag(dag_id)
    assert not world.airflow.sql("select stacktrace from import_error")
    (records,) = world.project.published(world.job)
    assert pq.read_metadata(records).num_rows == 29


def test_a_plain_and_a_mapped_task_come_back_when_they_asked_to(world):
    source = "task_reschedule r" + (" join task_instance t on t.id = r.ti_id" if AIRFLOW_3 else "")
    for task in ("discover", "fetch"):
        columns = "r.start_date, r.reschedule_date"
        waits = world.airflow.sql(
            f"select {columns} from {source} where task_id = :task order by r.id", task=task
        )
        (last,) = world.airflow.sql("select end_date from task_instance where task_id = :task", task=task)
        assert waits and last["end_date"] >= waits[-1]["reschedule_date"]
        for earlier, later in pairwise(waits):
            assert later["start_date"] >= earlier["reschedule_date"]


def test_the_connection_form_has_the_vendors_fields(world):
    if not AIRFLOW_3:
        assert 'name="extra__metered_fetch__rate"' in world.airflow.browser().get("/connection/add").text
        return
    forms = world.airflow.client().get("/ui/connections/hook_meta").json()
    (form,) = (each for each in forms if each["connection_type"] == "metered_fetch")
    assert form["standard_fields"]["password"]["title"] == "API key"
    assert {"rate", "price"} <= set(form["extra_fields"])


def test_the_command_finds_a_state_url_that_a_command_gives(world):
    project = Project(world.folder, world.box)
    url = project.env.pop("AIRFLOW__METERED_FETCH__STATE_URL")
    project.env["AIRFLOW__METERED_FETCH__STATE_URL_CMD"] = f"echo {url}"
    assert json.loads(Command(project).apart("plan", world.job, "--json").out)["planned"] == 30


def test_a_browser_that_is_logged_in_opens_a_run_and_replays_it(world):
    airflow = world.airflow
    with browser_tab() as tab:
        tab.goto(airflow.url)
        log_in(tab)
        expect(tab.get_by_role("link", name="Dags", exact=False).first).to_be_visible()
        tab.goto(f"{airflow.url}/metered-fetch/jobs/shop/runs/{world.stamp}")
        replay = tab.get_by_role("button", name="Replay the dead letter")
        expect(replay).to_be_visible()
        # As for someone who reads the page for a while.
        tab.context.clear_cookies(name="metered_fetch_token")
        replay.click()
        expect(tab.get_by_text("Replay requested").first).to_be_visible()

    assert [run["state"] for run in airflow.wait_for_runs("shop", 2)] == ["success"] * 2
    assert pq.read_metadata(*world.project.published(world.job)).num_rows == 30
