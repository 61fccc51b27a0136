"""Filling gaps from the calendar. test_health_in_airflow.py does so in a real Airflow."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from metered_fetch.errors import ChecksFailed
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.web.fill import MOST_AT_ONCE
from tests.support.project import NOW
from tests.web.test_health import archive, day, post
from tests.web.test_pages import Person, fail, visit, words

FILL = "jobs/shop/fill"


def form(page):
    return {field.attrs["name"]: field.attrs["value"] for field in page.css("#fill input")}


def links(project, age):
    page = visit(project, "jobs/shop", day=f"{day(age):%F}")
    queries = (link.attrs["href"].partition("?")[2] for link in page.css("#gap a"))
    return [dict(pair.split("=") for pair in query.split("&")) for query in queries]


def carry_out(project, job, person):
    for (_, run_id), conf in person.triggered.items():
        project.run(job, datetime.fromisoformat(conf["date"]), replay=conf["replay"] and run_id)


@pytest.mark.slow
def test_a_day_or_its_series_is_priced_and_then_filled_once_for_that_price(project, box):
    project.connect("api", price="0.10")
    job, person = archive(project, box), Person()
    box.fail(f"/archive/{day(3).date()}", 403)
    with pytest.raises(ChecksFailed):
        project.run(job, day(3))
    for age in (5, 1):
        project.run(job, day(age))
    project.connect("api", price="0.25")
    box.reset_books()

    one_day, series = links(project, 4)
    assert not links(project, 5)
    assert words(visit(project, FILL, **one_day), "#price") == ["1 date for about 0.50 USD (2 units)"]
    page = visit(project, FILL, **series)
    assert (
        words(page, "#price")
        == words(visit(project, FILL), "#price")
        == ["3 dates for about 1.25 USD (5 units)"]
    )
    assert box.bill().total == 0

    for _ in range(2):
        visit(project, FILL, person, "POST", 303, **form(page))
    assert [conf["date"] for conf in person.triggered.values()] == [day(age).isoformat() for age in (4, 3, 2)]
    asked = visit(project, FILL, person, **series)
    assert "yet to finish 3 dates" in words(asked, "#request")[0] and not form(asked)

    again = visit(project, FILL, replace(person, request_state="failed"), **series)
    assert form(again) and words(again, "td a") == ["The last request failed"] * 3

    carry_out(project, job, person)
    assert box.bill().pages == 3 and box.bill().total <= 5
    assert words(visit(project), "#jobs .badge") == ["healthy"]


def test_a_fill_needs_the_permission_and_the_form_with_its_price(project, box):
    job, person = archive(project, box), Person()
    for age in (3, 1):
        project.run(job, day(age))
    fields, reader = form(visit(project, FILL)), replace(person, may_trigger=False)
    shown = visit(project, FILL, reader)
    assert shown.css("#price") and not form(shown)

    visit(project, FILL, reader, "POST", 403, **fields)
    visit(project, FILL, replace(person, id="2"), "POST", 403, **fields)
    visit(project, FILL, replace(person, hidden=("shop",)), "POST", 404, **fields)
    for name, value in (("units", "9999"), ("from", "2000"), ("token", "é")):
        visit(project, FILL, person, "POST", 403, **fields | {name: value})
    visit(project, FILL, replace(person, dags={"shop": "broken"}), "POST", 409, **fields)
    for age in (3, 1):
        post(project, day(age), units=50)
    visit(project, FILL, person, "POST", 409, **fields)
    assert not person.triggered
    assert "No date in this range" in visit(project, FILL, **{"from": "<b>", "to": ""}).text()


@pytest.mark.slow
def test_a_job_with_lastmods_is_priced_by_the_pages_that_changed_on_each_date(project, box):
    box.set(pages=9)
    for pages, age in (([1, 2, 3], 2), ([4], 1)):
        box.change(pages, lastmod=(day(age) - timedelta(hours=5)).isoformat())
    job, person = project.job(schedule="@daily"), Person()
    project.run(job)
    post(project, day(3))
    box.reset_books()

    page = visit(project, FILL)
    assert words(page, "#fill td.n") == ["5", "3"]
    visit(project, FILL, person, "POST", 303, **form(page))
    carry_out(project, job, person)
    assert box.bill().pages == 4 and box.bill().total <= 8


@pytest.mark.parametrize("why", ["backfill: live", "no lastmod"])
def test_a_job_that_can_fetch_only_today_s_pages_is_offered_no_fill(project, box, why):
    box.set(pages=3)
    settings = {"backfill": "live"} if "live" in why else {"discover": {"urls": f"{box.site_url}/product/1"}}
    project.run(project.job(schedule="@daily", **settings))
    post(project, day(3))
    assert not links(project, 2)
    for page in (visit(project), visit(project, "jobs/shop", day=f"{day(2):%F}"), visit(project, FILL)):
        assert why in page.text() and not form(page) and not page.css("a.button")


def test_a_snapshot_that_failed_is_not_finished_with_later_pages(project, box):
    box.set(pages=3)
    fail(project, schedule="@daily")
    page = visit(project, FILL, **{"from": stamp_of(NOW)})
    assert "1 date cannot be filled" in page.text() and not form(page)


@pytest.mark.slow
def test_a_long_range_goes_in_parts_and_one_over_budget_not_at_all(project, box):
    job, person = archive(project, box), Person()
    for age in (41, 0):
        project.run(job, day(age))
    page = visit(project, FILL)
    assert f"{40 - MOST_AT_ONCE} dates will have to wait" in page.text()
    visit(project, FILL, person, "POST", 303, **form(page))
    assert len(person.triggered) == MOST_AT_ONCE and not form(visit(project, FILL, person))

    project.run(archive(project, box, budget={"per_day": 20}), day(0))
    page = visit(project, FILL)
    assert "would stop part of the way" in words(page, "#objection")[0] and not form(page)
