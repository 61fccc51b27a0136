"""Reviewing and accepting what a run was refused for."""

import shutil

import pytest

from metered_fetch.actions.accept import accept
from metered_fetch.actions.reparse import reparse
from metered_fetch.errors import ChecksFailed, MeteredFetchError, PlanRefused
from metered_fetch.store.files.layout import moment_of, stamp_of
from tests.support.project import later
from tests.support.site import FIELDS, Site, number_of
from tests.web.test_data_pages import Feed, cells, column, fetch, priced
from tests.web.test_pages import ROOT, Person, visit, words

pytestmark = pytest.mark.slow

SECOND = later(hours=2)
RUN = f"jobs/shop/runs/{stamp_of(SECOND)}"
PRICE = {"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal"}}


def refused(project, change, kind=ChecksFailed, **settings):
    job = project.job(**settings)
    project.run(job, later(hours=1))
    change()
    with pytest.raises(kind):
        project.run(job, SECOND)
    return job


def press(project, person, token, status=303):
    return visit(project, f"{RUN}/accept", person, "POST", status, token=token)


def token_on(page):
    return page.css_first("#findings [name=token]").attrs["value"]


def test_a_redesign_shows_the_lost_values_and_the_repair(project, box):
    box.set(pages=30)
    job = refused(project, lambda: box.set(price_moved=True), fields=PRICE, fetch={"workers": 2})
    was = {row["url"]: row for row in project.records(job, later(hours=1))}

    assert f"{RUN}/accept" in visit(project, RUN).html
    card = visit(project)
    assert words(card, ".offer :is(button, .button):not(.plain)") == ["See the proposal"]
    assert not card.css(".command")
    page = visit(project, f"{RUN}/accept")

    assert "price: expected a fill rate" in words(page, "#findings li")[0]
    rows = cells(page, "#compared")
    assert len(rows) == 10
    for url, change, price, name in rows:
        before = was[url.split()[0]]
        assert (change, name, price) == ("changed", before["name"], f"{before['price'].normalize():f} null")
    assert words(page, "#repair pre")[0].startswith("fields.price: {")
    assert "metered-fetch repair shop --date" in words(page, "#repair code")[0]
    assert words(page, "button") == ["Accept and publish", "Run it again"]

    # The next refusal has another cause, which the proposal does not fix.
    with pytest.raises(ChecksFailed):
        project.run(project.job(fields=PRICE, fetch={"workers": 2}, expect={"contains": "Sold out"}), SECOND)
    page = visit(project, f"{RUN}/accept")
    assert not page.css("#repair pre, button") and "None of this can be accepted" in page.text()


def test_accepting_needs_the_right_and_the_form_and_asks_once_for_what_was_seen(project, box):
    box.set(pages=30)
    job = refused(project, lambda: box.set(price_moved=True), fields=PRICE)
    person, reader, other = Person(), Person(may_trigger=False), Person(id="2")
    token = token_on(visit(project, f"{RUN}/accept", person))

    page = visit(project, f"{RUN}/accept", reader)
    assert page.css("#compared del") and not page.css("form")
    for who, sent in ((reader, token), (other, token), (person, ""), (person, "é")):
        press(project, who, sent, 403)
        assert not who.triggered
    press(project, person, token)
    press(project, person, token)
    (((_, run_id), conf),) = person.triggered.items()
    assert "Acceptance requested" in words(visit(project, RUN, person), "#request")[0]
    visit(project, f"{RUN}/accept", person, status=303)

    box.reset_books()
    pipeline = project.pipeline(job, moment_of(stamp_of(SECOND)))
    accept(pipeline, run_id, conf["seen_at"])
    press(project, person, token)
    assert pipeline.run_all().state == "published" and not box.bill().by_url and len(person.triggered) == 1
    assert fetch(project, f"{RUN}/accept").headers["Location"] == f"{ROOT}/{RUN}"


def test_a_request_that_waited_accepts_nothing_that_came_later(project, box):
    box.set(pages=30)
    job = refused(project, lambda: box.set(price_moved=True), fields=PRICE)
    person = Person()
    token = token_on(visit(project, f"{RUN}/accept", person))
    press(project, person, token)
    (conf,) = person.triggered.values()
    with pytest.raises(ChecksFailed):
        project.run(job := project.job(fields=PRICE | {"name": {"css": "h6"}}), SECOND)

    with pytest.raises(MeteredFetchError, match="refused again since"):
        accept(project.pipeline(job, SECOND), "waited", conf["seen_at"])
    press(project, Person(), token, 403)


def test_a_list_that_shrank_shows_the_items_that_would_go(project):
    feed = Feed(project, expect={})
    feed.publish(priced(dict.fromkeys(range(60), 1)))
    with pytest.raises(ChecksFailed):
        feed.publish(priced({0: 2, 1: 1}))

    first, second, *_, last = cells(visit(project, f"{RUN}/accept"), "#compared")
    assert "60 → 2 records" in first[0] and first[1:] == ["changed", "0", "1 2", "Thing 0"]
    assert second == ["removed", "2", "1", "Thing 2"] and last == ["and 54 more"]


def test_the_pages_that_lost_a_field_come_before_those_that_only_changed(project):
    site = Site(project, 60)

    def change():
        site.edit(range(60))
        for number in range(0, 60, 2):
            project.box.route(
                f"/p/{number}", lambda hit, n=number: f"<h1 class=name>Page {n}</h1>{' ' * 800}"
            )

    refused(project, change, fields=FIELDS, expect={"max_drop": "20%"})
    urls = column(visit(project, f"{RUN}/accept"), table="#compared")
    assert len(urls) == 10 and all(number_of(url.split()[0]) % 2 == 0 for url in urls)


def test_a_refused_plan_shows_what_is_no_longer_listed_and_that_accepting_pays(project):
    site = Site(project, 40)
    refused(project, lambda: site.delete(range(30)), PlanRefused, fields=FIELDS)

    page = visit(project, f"{RUN}/accept")
    assert "pays for its 10 planned pages" in page.text() and words(page, "button") == ["Accept and go on"]
    assert "30 URLs" in words(page, "#left h2")[0] and cells(page, "#left")
    for url, name, _ in cells(page, "#left"):
        assert number_of(url) < 30 and name == f"Page {number_of(url)}"

    shutil.rmtree(project.output)
    page = visit(project, f"{RUN}/accept")
    assert "cannot read" in page.text() and "url_count" in page.text() and token_on(page)


def test_pages_that_are_all_new_stand_beside_the_last_runs(project):
    site = Site(project, 30)

    def change():
        site.delete(range(30))
        site.edit(range(100, 130))
        for number in range(100, 130):
            project.box.route(
                f"/p/{number}", lambda hit, n=number: f"<h1 class=name>Page {n}</h1>{' ' * 800}"
            )

    refused(project, change, fields=FIELDS)
    page = visit(project, f"{RUN}/accept")
    assert all(price.endswith("EUR") for price in column(page, 1, "#earlier")) and cells(page, "#earlier")
    assert column(page, 2, "#compared") == ["null"] * 10


@pytest.mark.slow
def test_a_refused_reparse_is_shown_on_the_published_run_and_can_be_reviewed(project, box):
    box.set(pages=30)
    project.run(project.job(fields=PRICE), SECOND)
    with pytest.raises(ChecksFailed):
        reparse(project.pipeline(project.job(fields=PRICE | {"price": {"css": ".nowhere"}}), SECOND))

    (verdict,) = words(visit(project, RUN), "#verdict")
    assert "A rerun failed" in verdict and "30 records from 30 of 30" in verdict
    assert "Accept and publish" in words(visit(project, f"{RUN}/accept"), "button")
