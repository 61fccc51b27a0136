"""What only a browser in a real Airflow can show: links out of the frame, the theme, a phone, the connection form."""

import asyncio
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.airflow import AIRFLOW_3

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

PHONE = {"width": 390, "height": 740}
LIGHT, DARK = "rgb(245, 246, 248)", "rgb(13, 18, 32)"


@pytest.fixture(scope="module")
def locked_out(shared_dashboard):
    """A job that has failed in a mapped task, as the site refuses all its pages."""
    box, airflow = shared_dashboard.box, shared_dashboard.airflow
    paths = [f"/locked/{number}" for number in range(300)]
    for path in paths:
        box.route(path, f"<h1>{path}</h1>")
    urls = [box.site_url + path for path in paths]
    shared_dashboard.job(
        "locked_out", discover={"urls": urls}, expect={"contains": "Welcome"}, fetch={"rate": "30/s"}
    )
    run_id = airflow.trigger("locked_out")
    assert airflow.wait_for_run("locked_out", run_id) == "failed"
    assert airflow.states("locked_out", run_id)["fetch[0]"] == "failed"
    return run_id


def from_the_menu(dashboard, **options):
    """Return a tab, and our page in it as Airflow's menu opens it."""
    tab = dashboard.tab("admin", **options)
    tab.goto(dashboard.airflow.url + ("/plugin/metered-fetch" if AIRFLOW_3 else "/metered-fetch/"))
    return tab, tab.frame_locator("iframe") if AIRFLOW_3 else tab


def card(page, job):
    return page.locator(".verdict", has=page.get_by_role("link", name=job, exact=True))


def test_a_failure_links_to_its_dag_its_run_and_its_tasks_log(dashboard, locked_out):
    tab, page = from_the_menu(dashboard)
    shown = {"Log of fetch": "Fetching stopped, as nearly all", "DAG run": locked_out, "DAG": "locked_out"}
    for name, text in shown.items():
        card(page, "locked_out").get_by_role("link", name=name, exact=True).click()
        expect(tab).to_have_url(re.compile(f"^{dashboard.airflow.url}/dags/locked_out"))
        # In Airflow's own window, and not in a second Airflow inside the frame.
        expect(tab.get_by_text(text).filter(visible=True).first).to_be_visible()
        tab.go_back()


def test_a_viewer_sees_the_cause_and_the_links_and_no_button(dashboard, locked_out):
    failure = card(dashboard.open(user="viewer"), "locked_out")
    expect(failure).to_contain_text("Needs the permission to trigger the DAG")
    expect(failure.get_by_role("link", name="Log of fetch")).to_be_visible()
    assert failure.get_by_role("button").count() == 0 and "metered-fetch" not in failure.inner_text()


def test_on_a_phone_the_failure_comes_first_and_the_calendar_opens_on_today(dashboard, locked_out):
    _, overview = from_the_menu(dashboard, viewport=PHONE)
    expect(overview.locator(".verdict h2").first).to_be_in_viewport(ratio=1)
    tab = dashboard.open("jobs/locked_out", viewport=PHONE)
    expect(tab.locator(".causes")).to_be_in_viewport(ratio=1)
    tab.get_by_role("heading", name="A year of runs").evaluate("heading => heading.scrollIntoView()")
    expect(tab.locator(".day").last).to_be_in_viewport(ratio=0.9)
    for _ in range(2):
        assert tab.locator("html").evaluate("html => html.scrollWidth") == PHONE["width"]
        tab.get_by_role("link", name=re.compile("Open the run|Metered Fetch")).last.click()
        tab.wait_for_load_state()


def test_once_the_job_is_fixed_a_button_finishes_the_run_and_no_page_is_bought_twice(dashboard, locked_out):
    path = dashboard.folder / "dags" / "locked_out.yaml"
    path.write_text(path.read_text().replace("Welcome", "locked").replace("30/s", "unlimited"))
    tab = dashboard.open("jobs/locked_out")
    tab.get_by_role("button", name="Run it again").click()
    expect(tab.locator("#request")).to_contain_text("Rerun requested")
    expect(tab.locator("#verdict")).to_contain_text("300 records from 300 of 300", timeout=300_000)
    assert sum(visit.path.startswith("/locked/") for visit in dashboard.box.log()) == 300


def test_each_steps_progress_shows_without_a_reload(dashboard):
    box, gates = dashboard.box, {"shelf": threading.Event(), "book": threading.Event()}

    def route(kind, number, html):
        async def page(hit):
            while number == 3 and not gates[kind].is_set():
                await asyncio.sleep(0.1)
            return html

        return box.route(f"/{kind}/{number}", page)

    for number in (1, 2, 3):
        route("shelf", number, f"<li><a href='/book/{number}'>Book {number}</a></li>")
        route("book", number, f"<h1>Book {number}</h1>")
    first = box.route("/shelves", "".join(f"<li><a href='/shelf/{n}'>Shelf {n}</a></li>" for n in (1, 2, 3)))
    steps = [
        {"url": url, "items": {"css": "li"}, "fields": {name: {"css": "a", "type": "url"}}}
        for url, name in ((first, "shelf"), ("{{ row.shelf }}", "book"))
    ]
    dashboard.job("library", discover={"steps": [*steps, {"url": "{{ row.book }}"}]})
    dashboard.airflow.trigger("library")

    tab = dashboard.open("jobs/library")
    dashboard.airflow.wait_for(lambda: tab.reload() and tab.locator("#runs a").count(), "the run to begin")
    tab.locator("#runs a").click()
    rows, states = tab.locator("#steps tr"), tab.locator("#steps .badge")
    for at, gate in enumerate(gates.values(), 1):
        expect(rows.nth(at + 1)).to_contain_text("2 of 3")
        expect(states).to_have_text([*["done"] * at, "running", *["to come"] * (2 - at)])
        gate.set()
    expect(tab.locator("#verdict")).to_contain_text("3 records from 3 of 3")
    expect(states).to_have_text(["done"] * 3)


def test_the_pages_follow_airflows_theme_while_they_are_open(dashboard):
    tab, page = from_the_menu(dashboard)
    expect(page.locator("body")).to_have_css("background-color", LIGHT)
    if AIRFLOW_3:
        tab.get_by_role("button", name="User").click()
        tab.get_by_role("menuitem", name="Appearance").click()
        tab.get_by_role("menuitemradio", name="Dark Mode").click()
    else:
        with tab.expect_popup() as opened:
            tab.evaluate("url => { open(url) }", f"{dashboard.airflow.url}/home")
        opened.value.wait_for_load_state()
        opened.value.locator("#themeToggleButton").first.click()
    expect(page.locator("body")).to_have_css("background-color", DARK)
    page.get_by_role("link", name="public", exact=True).first.click()
    expect(page.locator("h1")).to_contain_text("public")
    expect(page.locator("body")).to_have_css("background-color", DARK)


def test_a_broken_jobs_card_gives_the_file_and_the_line(dashboard):
    path = dashboard.folder / "dags" / "mistyped.yaml"
    path.write_text(f"id: mistyped\ndiscover: {{site: '{dashboard.box.site_url}'}}\nfetch:\n  rate: fast\n")
    try:
        dashboard.parse()
        broken = card(dashboard.open(user="viewer"), "mistyped")
        expect(broken).to_contain_text("mistyped.yaml:4:9: fetch.rate: 'fast' is not a rate")
    finally:
        path.unlink()


def test_a_newcomers_connection_is_taken_as_typed_or_its_mistake_is_named_before_any_run(dashboard):
    airflow, box, tab = dashboard.airflow, dashboard.box, dashboard.tab("admin")
    if AIRFLOW_3:
        tab.goto(f"{airflow.url}/connections")
        tab.get_by_role("button", name="Add Connection").click()
        tab.locator("[name=connection_id]").fill("typed")
        tab.get_by_role("dialog").get_by_role("combobox").first.fill("Metered")
        tab.get_by_role("option", name="Metered Fetch").click()
    else:
        tab.goto(f"{airflow.url}/connection/add")
        tab.locator("[name=conn_id]").fill("typed")
        tab.locator("[name=conn_type]").select_option("metered_fetch", force=True)
    for label, value in {"Vendor": "Roaming Proxy", "API key": box.key, "Base URL": box.api_url}.items():
        tab.get_by_label(label).filter(visible=True).first.fill(value)
    if AIRFLOW_3:
        tab.get_by_role("button", name="Extra Fields", exact=True).click()

    def fill(name, value):
        tab.locator(f"[name={'element_' if AIRFLOW_3 else 'extra__metered_fetch__'}{name}]").fill(value)

    fill("rate", "20")
    fill("price", "$1,500")
    tab.get_by_role("button", name="Save").click()

    mistake = "price: 1,500 could mean 1500 or 1.5"
    if AIRFLOW_3:
        airflow.wait_for(lambda: airflow.sql("select 1 from connection where conn_id = 'typed'"))
        expect(dashboard.open().locator("#connections")).to_contain_text(mistake)
    else:
        expect(tab.locator("tr .alert-warning")).to_be_visible()  # Airflow's script has run.
        expect(tab.get_by_text(mistake)).to_be_visible()
        fill("price", "$0,002")
        tab.get_by_role("button", name="Save").click()
        expect(tab.get_by_text("Added Row")).to_be_visible()
    stored = airflow.api("GET", "connections/typed")
    fields = {"connection_id": "tried", "conn_type": "metered_fetch", "password": box.key}
    fields |= {name: stored[name] for name in ("login", "host")}
    tried = airflow.api(
        "POST", "connections/test", fields | {"extra": stored["extra"].replace("1,500", "0,002")}
    )
    assert tried["message"] == "roamingproxy accepts the key. The rate is 20/s. One unit costs 0.002 USD."
    airflow.api("DELETE", "connections/typed")


def test_a_wrong_connection_is_shown_only_to_those_who_may_read_it(dashboard):
    dashboard.airflow.api("POST", "connections", {"connection_id": "blank", "conn_type": "metered_fetch"})
    expect(dashboard.open().locator("#connections")).to_contain_text("'blank' cannot be used")
    assert not dashboard.open(user="outsider").locator("#connections").count()
    dashboard.airflow.api("DELETE", "connections/blank")
