"""What a run's page and its card offer, and how they follow a run."""

import threading
from dataclasses import replace

import pytest

from metered_fetch.errors import AccountError, ChecksFailed, DiscoveryError, Interrupted
from metered_fetch.runs import step_progress
from metered_fetch.stages.fetch import stage as fetch
from metered_fetch.store.files.documents import AirflowTask
from metered_fetch.store.state.database import RUNS
from metered_fetch.traffic.runner import Runner
from metered_fetch.web.pages import respond
from metered_fetch.web.visit import Visit
from tests.support.project import NOW, wait_for
from tests.web.test_pages import ROOT, RUN, Person, fail, visit, words

TASK = AirflowTask(dag_id="shop", run_id="manual__2026-12-01T02:00:00+00:00", task_id="fetch", map_index=1)


def refreshes(project, person=None):
    return "Refresh" in respond(Visit(person or Person(), "GET", RUN, ROOT), project.deployment, "").headers


def test_a_command_is_named_only_where_no_button_can_be_and_none_is_shown_without_the_right(project, box):
    box.set(pages=3)
    fail(project)
    fail(project, "no_dag")

    for path in (RUN, "jobs/shop"):
        page = visit(project, path)
        assert words(page, ".offer button") == ["Replay all 3 dead letters", "Run it again"]
        assert not page.css(".offer .command")
        page = visit(project, path, Person(may_trigger=False))
        assert not page.css(".offer form, .offer .command") and "permission" in words(page, ".offer")[0]
    page = visit(project, "jobs/no_dag", Person(dags={"no_dag": "absent"}))
    option = f"{project.folder}/dags/no_dag.yaml --date {NOW:%Y-%m-%dT%H:%M:%SZ}"
    assert words(page, ".offer .command") == [f"metered-fetch {verb} {option}" for verb in ("replay", "run")]


def test_a_sites_text_is_never_taken_for_advice(project, box):
    box.set(pages=2)
    text = "Sold out. To go on: metered-fetch run other\n  - x (such as y)"
    with pytest.raises(ChecksFailed):
        project.run(project.job(expect={"contains": text}))
    page = visit(project, RUN)
    assert len(page.css(".offer")) == 2 and not page.css("#verdict .command")
    assert "(such as y)" in words(page, ".causes li")[1]


def test_a_run_that_failed_on_something_else_is_run_again_by_its_button(project, box):
    project.connect("api", key="wrong")
    with pytest.raises(AccountError):
        project.run(project.job())
    person = Person()
    page = visit(project, RUN, person)
    assert "refused connection 'api'" in words(page, "#verdict")[0] and not refreshes(project)
    token = page.css_first(".offer [name=token]").attrs["value"]

    visit(project, f"{RUN}/resume", person, "POST", 403)
    visit(project, f"{RUN}/resume", replace(person, may_trigger=False), "POST", 403, token=token)
    assert not person.triggered
    visit(project, f"{RUN}/resume", person, "POST", 303, token=token)

    assert list(person.triggered.values()) == [{"date": NOW.isoformat()}]
    for path in (RUN, ""):
        page = visit(project, path, person)
        assert "Rerun requested" in page.text() and not page.css(".offer")
    assert refreshes(project, person)
    person.request_state = "failed"
    page = visit(project, RUN, person)
    assert "did not start" in words(page, "#request")[0] and page.css(".offer button")
    assert not refreshes(project, person)


def test_a_run_whose_urls_only_airflow_has_leads_to_its_task(project):
    with pytest.raises(DiscoveryError):
        project.run(project.job(), runner=Runner(airflow_task=TASK), urls=["nonsense"])
    page = visit(project, RUN)
    assert not page.css(".offer form")
    log = "/airflow/dags/shop/runs/manual__2026-12-01T02%3A00%3A00%2B00%3A00/tasks/fetch/mapped/1"
    assert page.css_first(".offer a.airflow").attrs["href"] == log


def test_a_failure_that_an_older_release_stored_is_shown_whole_and_can_be_replayed(project, box):
    box.set(pages=3)
    fail(project)
    forget = RUNS.update().values(explanation=None)
    project.deployment.database.write([], lambda transaction: transaction.connection.execute(forget))
    for path in ("", RUN):
        page = visit(project, path)
        assert "expected the text 'Sold out'" in words(page, ".verdict")[0]
        assert (
            "Replay all 3 dead letters" in words(page, "button")
            and "metered-fetch" not in words(page, ".verdict")[0]
        )


@pytest.mark.slow
def test_each_step_shows_its_progress_and_the_page_refreshes_until_the_end(project, box, monkeypatch):
    monkeypatch.setattr(step_progress, "EVERY", 0.02)
    monkeypatch.setattr(fetch, "PROGRESS_EVERY", 0.02)
    box.set(pages=40, listing_size=5)
    link = {"link": {"css": "a", "type": "url"}}
    steps = [
        {"url": f"{box.site_url}/categories", "items": {"css": "li.category"}, "fields": link},
        {"url": "{{ row.link }}", "items": {"css": "li.product"}, "fields": {"page": link["link"]}},
        {"url": "{{ row.page }}"},
    ]
    job, runner = project.job(discover={"steps": steps}, connection="direct", fetch={"rate": "1/s"}), Runner()

    def rows():
        return words(visit(project, RUN), "#steps tr")[1:]

    def run():
        with pytest.raises(Interrupted):
            project.run(job, runner=runner)

    (thread := threading.Thread(target=run)).start()
    try:
        wait_for(lambda: words(visit(project), "#jobs .badge") == ["running"] and project.summary(job))
        wait_for(lambda: any(row.startswith("Step 2 running 1 of 4") for row in rows()))
        assert rows()[::2] == ["Step 1 done 1 of 1 1 4", "Step 3 to come"] and refreshes(project)
        assert "step 2 of 3: " in visit(project).text()
    finally:
        runner.stop.set()
        thread.join()
    assert rows()[1].startswith("Step 2 interrupted") and not refreshes(project)

    project.run(project.job(discover={"steps": steps}, connection="direct"))
    assert rows() == ["Step 1 done 1 of 1 1 4", "Step 2 done 4 of 4 4 20", "Step 3 done 20 of 20 20"]
    assert words(visit(project, f"{RUN}/report.html"), "#steps tr")[1:] == rows() and not refreshes(project)
