"""The pages, links, alerts and metrics in a real Airflow that is served under a path prefix.

The tests share one failed run, which the last of them replays.
"""

import re
import socket
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser

from tests.support.airflow import AIRFLOW_3
from tests.support.browser import log_in
from tests.support.dashboard import PAGES, PREFIX
from tests.support.mail import MAIL

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

SCRIPT = "<script>document.title='pwned'</script>"


@pytest.fixture(scope="module")
def world(shared_dashboard):
    box, project, airflow = shared_dashboard.box, shared_dashboard.project, shared_dashboard.airflow
    inbox, statsd, client = shared_dashboard.inbox, shared_dashboard.statsd, shared_dashboard.client
    never_parsed = project.job("no_dag")
    never_parsed.path.unlink()
    project.run(never_parsed)
    box.route("/odd", f"<title>{SCRIPT}</title>{SCRIPT}", headers={"Content-Type": "text/html"})
    urls = [f"{box.site_url}/product/1", f"{box.site_url}/odd?{SCRIPT}"]
    checks = {"contains": "Add to basket", "min_success": "100%"}
    job = shared_dashboard.job("secret", discover={"urls": urls}, expect=checks, alerts={"notify": MAIL})
    run_id = airflow.trigger("secret")
    assert airflow.wait_for_run("secret", run_id) == "failed"
    (stamp,) = project.deployment.files(job).run_stamps()
    run = f"{PAGES}/jobs/secret/runs/{stamp}"
    routes = [f"{PAGES}/jobs/secret", run, f"{run}/report.html", f"{run}/dead-letters"]
    letter = LexborHTMLParser(client().get(run).text).css_first("td.url a")
    routes.append(letter.attrs["href"].removeprefix(PREFIX))
    return SimpleNamespace(**locals())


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
    admin, outsider = (world.client(user) for user in ("admin", "outsider"))
    assert all(job in admin.get(f"{PAGES}/").text for job in ("secret", "public", "no_dag"))

    overview = outsider.get(f"{PAGES}/").text

    assert "jobs/public" in overview and "secret" not in overview and "no_dag" not in overview
    assert outsider.get(f"{PAGES}/jobs/public").status_code == 200
    for route in (*world.routes, f"{PAGES}/jobs/no_dag"):
        assert (admin.get(route).status_code, outsider.get(route).status_code) == (200, 404)
        assert "default-src 'none'" in admin.get(route).headers["Content-Security-Policy"]
    assert outsider.post(f"{world.run}/replay").status_code == 404


def test_a_viewer_cannot_replay_and_nor_can_a_request_without_the_form(world):
    admin, viewer = (world.client(user) for user in ("admin", "viewer"))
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


def test_in_chromium_the_menu_leads_to_a_failed_runs_cause_and_to_its_replay(world, dashboard):
    airflow, tab = world.airflow, dashboard.tab()

    # As from an alert's link, which leads through the login.
    tab.goto(airflow.url + world.run)
    log_in(tab)
    tab.get_by_role("link", name="Back to Airflow").click()

    tab.get_by_role("link", name="Metered Fetch").first.click()
    page = tab.frame_locator("iframe") if AIRFLOW_3 else tab
    card = page.locator(".verdict", has=page.get_by_role("link", name="secret", exact=True))
    expect(card).to_contain_text("expected the text 'Add to basket'")
    card.get_by_role("link", name="Open the run").click()
    page.get_by_role("link", name="Search the dead letters").click()
    page.get_by_role("searchbox").fill("odd")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("h1")).to_contain_text("1 match")
    page.get_by_role("link", name=re.compile("odd.*script")).click()
    expect(page.locator("#page-title")).to_have_text(SCRIPT)
    expect(page.locator("pre")).to_contain_text(SCRIPT)
    assert page.locator("body script").count() == 0

    world.box.route("/odd", "Add to basket")
    world.box.reset_books()
    page.get_by_role("link", name="All dead letters").click()
    page.get_by_role("button", name="Replay the dead letter").click()
    expect(page.locator("#request")).to_contain_text("Replay requested")
    tab.reload()
    # With no further click, the run's page follows the replay to its end.
    expect(page.locator("#verdict")).to_contain_text("2 records from 2 of 2", timeout=300_000)
    expect(page.locator("#request")).to_have_count(0)

    (replay,) = replays(world)
    assert airflow.wait_for_run("secret", replay["run_id"]) == "success"
    assert world.box.bill().pages == 1
    assert "Refresh" not in world.client().get(world.run).headers
