"""The pages, links, alerts and metrics in a real Airflow that is served under a path prefix.

The tests share one failed run, which the last of them replays.
"""

import os
import re
import shutil
import socket
from contextlib import closing, suppress
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from selectolax.lexbor import LexborHTMLParser

from metered_fetch.sandbox import Sandbox
from tests.support.airflow import AIRFLOW_3, PASSWORD, Airflow
from tests.support.mail import MAIL, mail_server
from tests.support.project import ROOT, Project

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

SCRIPT = "<script>document.title='pwned'</script>"
PAGES = "/metered-fetch"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with (
        Sandbox(pages=6) as box,
        closing(Project(tmp_path_factory.mktemp("pages"), box)) as project,
        mail_server() as (inbox, mail_connection),
        socket.socket(type=socket.SOCK_DGRAM) as statsd,
    ):
        statsd.bind(("127.0.0.1", 0))
        project.run(project.job("public"))
        project.run(project.job("no_dag"))
        (project.folder / "dags/no_dag.yaml").unlink()
        box.route("/odd", f"<title>{SCRIPT}</title>{SCRIPT}", headers={"Content-Type": "text/html"})
        urls = [f"{box.site_url}/product/1", f"{box.site_url}/odd?{SCRIPT}"]
        checks = {"contains": "Add to basket", "min_success": "100%"}
        job = project.job("secret", discover={"urls": urls}, expect=checks, alerts={"notify": MAIL})
        env = project.env | {
            "AIRFLOW_CONN_SMTP_DEFAULT": mail_connection,
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
            "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "^metered_fetch",
            "AIRFLOW__METRICS__METRICS_USE_PATTERN_MATCH": "True",
        }
        users = {"viewer": "Viewer", "outsider": "Viewer"} if AIRFLOW_3 else {}
        with Airflow(project.folder / "airflow", env, dags=project.folder / "dags", users=users) as airflow:
            start(airflow)
            run_id = airflow.trigger("secret")
            assert airflow.wait_for_run("secret", run_id) == "failed"
            (stamp,) = project.deployment.files(job).run_stamps()
            run = f"{PAGES}/jobs/secret/runs/{stamp}"
            routes = [f"{PAGES}/jobs/secret", run, f"{run}/report.html", f"{run}/dead-letters"]
            letter = LexborHTMLParser(logged_in(airflow, "admin").get(run).text).css_first("td.url a")
            routes.append(letter.attrs["href"].removeprefix("/ops"))
            yield SimpleNamespace(**locals())


def start(airflow):
    airflow.url += "/ops"
    airflow.env[f"AIRFLOW__{'API' if AIRFLOW_3 else 'WEBSERVER'}__BASE_URL"] = airflow.url
    if AIRFLOW_3:
        airflow.env["AIRFLOW__CORE__AUTH_MANAGER"] = "tests.support.auth_manager.OneDagForOutsiders"
        airflow.env["PYTHONPATH"] = str(ROOT)
        airflow.env["AIRFLOW__CORE__EXECUTION_API_SERVER_URL"] = f"{airflow.url}/execution/"
    airflow.start().wait_for_dag("public")
    if AIRFLOW_3:
        return
    airflow.wait_for(lambda: airflow.sql("select 1 from ab_view_menu where name = 'DAG:public'"))
    actions = [
        {"action": {"name": "can_read"}, "resource": {"name": name}} for name in ("Website", "DAG:public")
    ]
    airflow.api("POST", "roles", {"name": "OneDag", "actions": actions})
    for name, role in (("outsider", "OneDag"), ("viewer", "Viewer")):
        names = dict.fromkeys(("username", "first_name", "last_name"), name)
        person = {**names, "email": f"{name}@example.com", "password": PASSWORD, "roles": [{"name": role}]}
        airflow.api("POST", "users", person)


def logged_in(airflow, user):
    return airflow.client(user) if AIRFLOW_3 else airflow.browser(user)


def replays(world):
    return [run for run in world.airflow.runs("secret") if run["run_id"].startswith("replay")]


@pytest.mark.parametrize("accept", ["*/*", "text/html"])
def test_an_anonymous_request_is_refused_on_every_route(world, accept):
    paths = [f"{PAGES}/", f"{PAGES}/docs", f"{PAGES}/openapi.json", *world.routes]
    with httpx.Client(base_url=world.airflow.url, headers={"Accept": accept}, trust_env=False) as nobody:
        for answer in (*map(nobody.get, paths), nobody.post(f"{world.run}/replay")):
            assert answer.status_code == 401 or (
                answer.is_redirect and "/login" in answer.headers["Location"]
            )


def test_a_user_who_may_not_read_a_dag_sees_nothing_of_its_job(world):
    admin, outsider = (logged_in(world.airflow, user) for user in ("admin", "outsider"))
    assert all(job in admin.get(f"{PAGES}/").text for job in ("secret", "public", "no_dag"))

    overview = outsider.get(f"{PAGES}/").text

    assert "jobs/public" in overview and "secret" not in overview and "no_dag" not in overview
    assert outsider.get(f"{PAGES}/jobs/public").status_code == 200
    for route in (*world.routes, f"{PAGES}/jobs/no_dag"):
        assert (admin.get(route).status_code, outsider.get(route).status_code) == (200, 404)
        assert "default-src 'none'" in admin.get(route).headers["Content-Security-Policy"]
    assert outsider.post(f"{world.run}/replay").status_code == 404


def test_a_viewer_cannot_replay_and_nor_can_a_request_without_the_form(world):
    admin, viewer = (logged_in(world.airflow, user) for user in ("admin", "viewer"))
    token = LexborHTMLParser(admin.get(world.run).text).css_first("[name=token]").attrs["value"]
    assert "Replay" not in viewer.get(world.run).raise_for_status().text
    assert "permission" in viewer.post(f"{world.run}/replay", data={"token": token}).text
    assert admin.post(f"{world.run}/replay").status_code == 403
    assert not replays(world)


def test_tasks_link_to_their_report_and_send_an_alert_and_metrics(world):
    airflow, address = world.airflow, world.airflow.url + world.run
    for task in ("verify/links", "fetch/links?map_index=0"):
        links = airflow.api("GET", f"dags/secret/dagRuns/{world.run_id}/taskInstances/{task}")
        assert links.get("extra_links", links) == {"Run report": address}

    (message,) = world.inbox
    assert address in message.get_body().get_content()

    heard = []
    with suppress(BlockingIOError):
        while True:
            heard.append(world.statsd.recv(1024, socket.MSG_DONTWAIT).decode())
    assert "airflow.metered_fetch.secret.runs.failed:1|c" in heard
    assert "airflow.metered_fetch.secret.dead_letters:1|g" in heard
    assert "This task sent 2 requests" in airflow.task_logs("secret", "fetch")

    (watch, *_) = airflow.wait_for(lambda: airflow.runs("metered_fetch_watchdog"))
    assert airflow.wait_for_run("metered_fetch_watchdog", watch["run_id"]) == "success"


def test_in_chromium_the_menu_leads_to_a_failed_runs_cause_and_to_its_replay(world):
    airflow, chromium = world.airflow, os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install Chromium, or name its program in the variable CHROMIUM."
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        tab.set_default_timeout(60_000)
        tab.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
        complaints = []
        tab.on("console", lambda line: "Content Security" in line.text and complaints.append(line.text))

        # As from an alert's link, which leads through the login.
        tab.goto(airflow.url + world.run)
        tab.locator("[name=username]").fill("admin")
        tab.locator("[name=password]").fill(PASSWORD)
        tab.locator("[type=submit]").click()
        tab.get_by_role("link", name="Back to Airflow").click()

        tab.get_by_role("link", name="Metered Fetch").first.click()
        page = tab.frame_locator("iframe") if AIRFLOW_3 else tab
        expect(page.locator(".verdict").first).to_contain_text("expected the text 'Add to basket'")
        page.get_by_role("link", name="Open the run").click()
        page.get_by_role("link", name="Search the dead letters").click()
        page.get_by_role("searchbox").fill("odd")
        page.get_by_role("button", name="Search").click()
        expect(page.locator("h1")).to_contain_text("1 match")
        page.get_by_role("link", name=re.compile("odd.*script")).click()
        expect(page.locator("#page-title")).to_have_text(SCRIPT)
        expect(page.locator("pre")).to_contain_text(SCRIPT)
        assert page.locator("script").count() == 0

        world.box.route("/odd", "Add to basket")
        world.box.reset_books()
        page.get_by_role("link", name="All dead letters").click()
        page.get_by_role("button", name="Replay the dead letter").click()
        expect(page.locator("h1")).to_have_text("Replay requested")
        assert not complaints

    (replay,) = replays(world)
    assert airflow.wait_for_run("secret", replay["run_id"]) == "success"
    assert world.box.bill().pages == 1
    assert "2 records from 2 of 2" in logged_in(airflow, "admin").get(world.run).text
