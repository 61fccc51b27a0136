"""The pages, over real runs. test_web_servers.py puts them behind a real Airflow."""

import threading
import time
from dataclasses import dataclass, field, replace
from datetime import timedelta

import pytest
from selectolax.lexbor import LexborHTMLParser

from metered_fetch.errors import ChecksFailed, Interrupted, Wait
from metered_fetch.stages.fetch import stage as fetch
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.state import run_index
from metered_fetch.traffic.runner import Runner
from metered_fetch.web.pages import respond
from metered_fetch.web.visit import Request, Visit
from tests.support.project import NOW, later, wait_for

ROOT = "/airflow/metered-fetch"
RUN = f"jobs/shop/runs/{stamp_of(NOW)}"
SCRIPT = "<script>alert(1)</script>"


@dataclass
class Person:
    id: str = "1"
    hidden: tuple = ()
    dags: dict = field(default_factory=dict)
    may_trigger: bool = True
    request_state: str = "queued"
    triggered: dict = field(default_factory=dict)

    def jobs(self, indexed):
        return {job: "on" for job in indexed if job not in self.hidden} | self.dags

    @property
    def factory_dags(self):
        return {"shop": "", "d_failed": ""} | {job: "" for job, dag in self.dags.items() if dag != "absent"}

    def wrong_connections(self):
        return []

    def last_request(self, job, stamp):
        asked = [run_id for each, run_id in self.triggered if each == job and stamp in run_id]
        return Request(asked[-1], self.request_state, time.time()) if asked else None

    def requested(self, job):
        is_pending = self.request_state in ("queued", "running")
        return {run_id.split("__")[1] for each, run_id in self.triggered if each == job and is_pending}

    def may_replay(self, job):
        return self.may_trigger

    def trigger(self, job, run_id, conf):
        return self.triggered.setdefault((job, run_id), conf) is conf


def visit(project, path="", person=None, method="GET", status=200, **fields):
    answer = respond(Visit(person or Person(), method, path, ROOT, fields), project.deployment, "secret")
    assert answer.status == status, answer.body
    page = LexborHTMLParser(answer.body)
    assert not page.css("body script, script + script, [style], [src]")
    assert all(link.attrs["href"].startswith(("/airflow/", "?")) for link in page.css("a"))
    return page


def words(page, selector):
    return [" ".join(node.text(separator=" ").split()) for node in page.css(selector)]


def fail(project, id="shop", **settings):
    with pytest.raises(ChecksFailed):
        project.run(project.job(id, expect={"contains": "Sold out"}, **settings))


def test_the_unwell_come_first_with_why_what_it_cost_and_what_to_do(project, box):
    box.set(pages=10)
    project.connect("api", price="0.5")
    project.run(project.job("a_well"))
    project.run(project.job("b_thirsty", budget={"per_day": 13}))
    project.run(project.job("c_old", schedule="@hourly", backfill="live"), later(days=-2))
    fail(project, "d_failed")

    page = visit(project, person=Person(dags={"c_old": "paused", "e_new": "on", "f_broken": "broken"}))

    assert words(page, "#jobs .badge") == ["broken", "failed", "stale", "budget", "healthy", "no run yet"]
    _, failed, stale, budget = words(page, ".verdict")
    assert "at a cost of 6.00 USD" in failed and "expected the text 'Sold out'" in failed
    assert "Replay all 10 dead letters" in failed and "metered-fetch" not in failed
    assert "from 2d ago" in stale and "Unpause it" in stale
    assert "12 of the 13 units" in budget
    assert f"Spent today {box.bill().total / 2:.2f} USD" in words(page, ".tile")[2]
    assert words(page, "#accounts td")[:2] == ["api", f"{box.bill().total} no cap"]
    assert "no run yet" in words(visit(project, "jobs/e_new", Person(dags={"e_new": "on"})), "h1")[0]


def test_a_job_that_may_not_be_read_leaves_no_trace(project, box):
    box.set(pages=3)
    project.run(project.job("public"))
    (other,) = box.add_hosts(1, same_address=True)
    box.fail("/product/1", 429, retry_after=600, host=other)
    with pytest.raises(Wait):
        project.run(project.job(discover={"urls": [f"{other}/product/1"]}), runner=Runner(longest_wait=1))
    host = other.removeprefix("http://")
    assert f"host {host} asked for a pause, which ends in 10m" in " ".join(words(visit(project), "td"))

    outsider = Person(hidden=("shop",))
    page = visit(project, person=outsider)

    assert "shop" not in page.html and host not in page.html and not page.css("#accounts")
    assert words(page, ".tile b")[:3] == ["0", "0", "5"]
    nothing = visit(project, "jobs/absent", outsider, status=404).html
    for path in ("jobs/shop", RUN, f"{RUN}/report.html", f"{RUN}/dead-letters", f"{RUN}/dead-letters/0"):
        assert visit(project, path, outsider, status=404).html == nothing
    visit(project, f"{RUN}/replay", outsider, "POST", status=404)


def test_a_running_job_shows_its_progress_and_then_its_outage(project, box, monkeypatch):
    monkeypatch.setattr(fetch, "PROGRESS_EVERY", 0.1)
    box.set(pages=2000)
    runner = Runner()

    def run():
        with pytest.raises(Interrupted):
            project.run(project.job(fetch={"rate": "50/s"}), runner=runner)

    (thread := threading.Thread(target=run)).start()
    try:
        wait_for(lambda: any("of 2,000 at" in row and "left" in row for row in words(visit(project), "tr")))
        box.set(outage="503")
        (entry,) = wait_for(lambda: words(visit(project, "jobs/shop"), ".verdict"))
        assert f"host {box.site_url.removeprefix('http://')} has failed every request" in entry
    finally:
        runner.stop.set()
        thread.join()
    assert "Run it again" in words(visit(project), ".verdict.interrupted")[0]


def test_a_run_whose_worker_died_is_not_shown_as_running(project):
    run_index.post_job(project.deployment.database, "shop", {})
    dead = Summary(job="shop", logical_date=NOW, stage="fetch", updated_at=time.time() - 86400)
    run_index.post_run(project.deployment.database, dead)
    assert words(visit(project), "#jobs .badge") == ["stalled"]


def test_a_published_run_that_fails_when_rerun_still_counts_as_data(project, box):
    box.set(pages=3)
    project.run(project.job())
    fail(project)
    _, status, newest, *_ = words(visit(project), "#jobs td")
    assert status.startswith("healthy") and "a rerun failed" in status and newest != "none"
    assert "A rerun failed" in words(visit(project, RUN), ".verdict")[0]


def test_dead_letters_are_searched_and_paged(project, box):
    box.set(pages=130)
    fail(project)

    first = visit(project, f"{RUN}/dead-letters")
    second = visit(project, f"{RUN}/dead-letters", skip="100")

    assert first.css_first("[rel=next]").attrs["href"] == "?q=&skip=100" and not second.css("[rel=next]")
    assert len({*words(first, "td.url"), *words(second, "td.url")}) == 130
    found = words(visit(project, f"{RUN}/dead-letters", q=" PRODUCT/13", skip="-1"), "td.url")
    assert sorted(found) == [f"{box.site_url}/product/{n}" for n in (13, 130)]
    assert not visit(project, f"{RUN}/dead-letters", q=".*").css("td")
    visit(project, f"{RUN}/dead-letters/130", status=404)
    visit(project, f"{RUN}/../../other", status=404)


def test_a_url_a_title_and_a_page_show_as_text(project, box):
    source = f"<html><title>{SCRIPT}</title><body></pre>{SCRIPT}<a href='javascript:alert(1)'>é</a>"
    box.route("/odd", source, headers={"Content-Type": "text/html; charset=utf-8"})
    fail(project, discover={"urls": [f"{box.site_url}/odd?{SCRIPT}"]}, description=SCRIPT)

    page = visit(project, f"{RUN}/dead-letters/0")

    assert words(page, "#page-title") == [SCRIPT] and page.css_first("pre").text() == source
    assert words(page, "h1") == [f"{box.site_url}/odd?%3Cscript%3Ealert(1)%3C/script%3E"]
    assert SCRIPT in words(visit(project), "#jobs")[0]
    searched = visit(project, f"{RUN}/dead-letters", q=f'">{SCRIPT}')
    assert searched.css_first("[name=q]").attrs["value"] == f'">{SCRIPT}'


def test_a_replay_needs_permission_and_this_viewers_form_and_starts_once(project, box):
    box.set(pages=3)
    fail(project)
    person = Person()
    token = visit(project, RUN, person).css_first("[name=token]").attrs["value"]
    assert not visit(project, RUN, Person(may_trigger=False)).css("[name=token]")

    visit(project, f"{RUN}/replay", person, "GET", 404, token=token)
    visit(project, f"{RUN}/replay", person, "POST", 403)
    visit(project, f"{RUN}/replay", person, "POST", 403, token="é")
    visit(project, f"{RUN}/replay", replace(person, id="2"), "POST", 403, token=token)
    visit(project, f"{RUN}/replay", replace(person, may_trigger=False), "POST", 403, token=token)
    assert not person.triggered

    for _ in range(2):
        visit(project, f"{RUN}/replay", person, "POST", 303, token=token)
    assert "Replay requested" in words(visit(project, RUN, person), "#request")[0]
    assert list(person.triggered.values()) == [{"date": NOW.isoformat(), "replay": True}]


def test_a_web_server_without_the_files_still_shows_the_cause(project, box, tmp_path):
    box.set(pages=3)
    fail(project)
    project.deployment.open_folder = lambda url, conn_id: Folder.local(tmp_path / "elsewhere")
    (text,) = words(visit(project, RUN), "main")
    assert "expected the text 'Sold out'" in text and "cannot read this run's files" in text


def test_the_calendar_shows_runs_and_gaps_and_leads_to_a_days_runs(project):
    database, midnight = project.deployment.database, NOW.replace(hour=0, minute=0, second=0)
    run_index.post_job(database, "shop", {"schedule": "0 0 * * *"})
    for age, state in {5: "published", 4: "failed", 1: "published", 0: "published"}.items():
        run_index.post_run(
            database, Summary(job="shop", logical_date=midnight - timedelta(days=age), state=state)
        )

    page = visit(project, "jobs/shop", day=f"{midnight - timedelta(days=4):%F}")

    classes = [day.attrs["class"].removeprefix("day ") for day in page.css(".day")]
    assert classes[-7:] == ["", "published", "failed chosen", "gap", "gap", "published", "published"]
    assert words(page, "#runs .badge") == ["failed"]
