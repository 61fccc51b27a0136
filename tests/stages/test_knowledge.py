"""A site that misbehaves over several runs: a lack of news is never taken for news."""

import itertools
import json
import time
from datetime import timedelta

import pytest

from metered_fetch import Dataset
from metered_fetch.actions.reparse import reparse
from metered_fetch.errors import ChecksFailed, PlanRefused
from metered_fetch.sandbox.messages import Page
from tests.support.project import NOW, later
from tests.support.site import FIELDS, ITEMS, Site

CHANGED = {"select": "changed"}
SKU = {"sku": {"css": ".sku"}}
PAST = [NOW.replace(hour=0, minute=0, second=0) - timedelta(days=days) for days in (5, 4, 3)]


@pytest.fixture
def run(project):
    """Make the next hourly run of a job with these settings. With `accept`, go on with the last."""
    hours, dates = itertools.count(), []

    def run(accept=False, **settings):
        if not accept:
            dates.append(later(hours=next(hours)))
        return project.run(project.job(**{"fields": FIELDS, **settings}), dates[-1], accept=accept)

    return run


@pytest.mark.parametrize(("select", "edited"), [("all", 30), ("changed", 4)])
@pytest.mark.parametrize("left", [0, 1])
@pytest.mark.slow
def test_a_fall_in_records_is_refused_until_it_is_accepted(project, run, select, edited, left):
    site, job = Site(project, 30, items=10), {**ITEMS, "extract": {"select": select}}
    run(**job)
    site.edit(range(edited))
    site.items.update(dict.fromkeys(range(edited), left))
    with pytest.raises(ChecksFailed, match="record_count"):
        run(**job)
    assert len(Dataset(project.output, "shop").current()) == 300
    run(accept=True, **job)
    assert not run(**job).accepted


@pytest.mark.slow
def test_records_that_drain_slowly_are_refused_in_the_end(project, run):
    site, job = Site(project, 20, items=10), {**ITEMS, "extract": CHANGED}
    with pytest.raises(ChecksFailed, match="record_count: expected about 200"):
        for first in range(0, 20, 2):
            run(**job)
            site.edit([first, first + 1])
            site.items.update({first: 1, first + 1: 1})
    assert len(Dataset(project.output, "shop").current()) >= 120


@pytest.mark.parametrize("pages", [2, 30])
def test_items_then_none_then_a_failure_leaves_none(project, run, pages):
    site = Site(project, pages, items=15)
    run(**ITEMS)
    site.items[1] = 0
    run(**ITEMS)
    site.broken.add(1)
    assert run(**ITEMS).dead_letters == 1
    assert site.current().keys() == set(range(pages)) - {1}


@pytest.mark.parametrize(
    "settings", [{"fields": {"price": {"css": ".cost"}}}, {**ITEMS, "items": {"css": "tr"}}]
)
def test_a_first_run_in_which_nothing_matches_is_refused(project, run, settings):
    site = Site(project, 6)
    with pytest.raises(ChecksFailed, match="blank: expected a field to match"):
        run(**settings)
    assert project.published(project.job()) == []
    site.bought()
    assert (project.run(project.job(fields=FIELDS)).records, site.bought()) == (6, [])


@pytest.mark.parametrize(
    ("walled", "padding", "job"),
    [
        (1, 0, {}),
        (19, 0, {}),
        (6, 0, {"fields": {**FIELDS, "name": {"css": "h1"}}}),
        (1, 20_000, {"fields": {**FIELDS, "name": {"css": "h1"}}}),
        (1, 20_000, ITEMS),
    ],
)
def test_a_wall_never_replaces_good_records(project, run, walled, padding, job):
    site, job = Site(project, 40, padding=padding), {**job, "extract": CHANGED}
    run(**job)
    before = site.truth()
    site.edit(range(walled))
    site.walled.update(range(walled))
    for _ in range(2):
        with pytest.raises(ChecksFailed, match="blank"):
            run(**job)
    assert site.current() == before
    site.heal()
    run(**job)
    assert site.current() == site.truth()


def test_a_job_with_one_page_for_each_date_is_refused_when_that_page_gives_nothing(project, box):
    site = Site(project, 1)
    job = project.job(discover={"urls": f"{box.site_url}/p/0?at={{{{ ts }}}}"}, fields=FIELDS)
    project.run(job)
    site.walled.add(0)
    with pytest.raises(ChecksFailed, match="blank"):
        project.run(job, later(hours=1))


def test_pages_that_really_have_gone_blank_can_be_accepted(project, run):
    site = Site(project, 30)
    run()
    site.walled.update(range(20))
    with pytest.raises(ChecksFailed, match="metered-fetch accept"):
        run()
    run(accept=True)
    assert (list(site.current().values()).count(None), run().dead_letters) == (20, 0)


def test_a_new_page_that_was_blank_is_looked_at_again_ever_more_rarely(project, run):
    site = Site(project, 20)
    run(extract=CHANGED)
    site.edit([20, 21, 0])
    site.walled.update([20, 21])
    run(extract=CHANGED)
    site.walled.remove(20)
    site.bought()
    assert [(run(extract=CHANGED), site.bought())[1] for _ in range(5)] == [[20, 21], [], [21], [], []]
    assert site.current() == site.truth() | {21: None}


def test_a_wave_of_404s_is_refused_as_often_as_it_is_met(project, run):
    site = Site(project, 50)
    run(extract=CHANGED)
    site.edit(range(50))
    site.missing.update(range(45))
    for _ in range(3):
        with pytest.raises(ChecksFailed, match="max_gone"):
            run(extract=CHANGED)
    site.heal()
    run(extract=CHANGED)
    assert site.current() == site.truth()


@pytest.mark.slow
def test_one_404_removes_nothing_two_do_and_a_listed_page_is_never_given_up(project, run):
    site = Site(project, 10)
    run(extract=CHANGED)
    site.edit([1])
    site.missing.add(1)
    site.bought()
    present = [(run(extract=CHANGED), 1 in site.current())[1] for _ in range(7)]
    assert (present, site.bought()) == ([True] + [False] * 6, [1] * 5)
    site.heal()
    for _ in range(3):
        run(extract=CHANGED)
    assert (site.current(), site.bought()) == (site.truth(), [1])


def test_publishing_a_run_again_does_not_count_its_404_twice_and_a_410_is_enough(project, box, run):
    site = Site(project, 10)
    run()
    site.missing.add(1)
    box.route("/p/2", "Gone", 410)
    run()
    reparse(project.pipeline(project.job(fields=FIELDS), later(hours=1)))
    assert site.current().keys() == set(range(10)) - {2}


@pytest.mark.slow
def test_a_slow_fall_in_urls_is_refused_whatever_else_is_edited(project, box, run):
    site = Site(project, 50)
    with pytest.raises(PlanRefused, match="url_count: expected about 50"):
        for size in (42, 35, 29, 24):
            run(extract=CHANGED)
            site.delete(range(size, len(site.versions)))
    for settings in (
        {"discover": {"site": box.site_url, "max_urls": 999, "skip_failed": "x"}},
        {"discover": {"site": box.site_url, "urls": f"{box.site_url}/p/1"}},
        {"extract": {"exclude": "/nothing/"}},
    ):
        with pytest.raises(PlanRefused, match="url_count"):
            run(**settings)
    run(accept=True)
    assert not run().accepted


@pytest.mark.slow
def test_an_edit_that_narrows_the_job_and_one_odd_run_are_no_fall(project, run):
    site = Site(project, 25)
    for _ in range(2):
        run(**ITEMS)
    site.edit(range(25, 70))
    run(**ITEMS)
    site.delete(range(25, 70))
    run(**ITEMS)
    for _ in range(2):
        assert run(**ITEMS, extract={"include": r"/p/\d$"}).good == 10


def test_coverage_is_full_only_when_every_source_was_read_whole(project, box, run):
    site = Site(project, 6)
    site.broken_children.add(1)
    assert run(discover={"site": box.site_url, "skip_failed": "-1"}).coverage == "partial"
    box.set(pages=30)
    listing = {"url": f"{box.site_url}/listing", "links": "a.product", "next": "a.next"}
    assert run(id="cut", discover={"listing": listing | {"max_pages": 1}}, fields={}).coverage == "partial"
    whole = run(id="whole", discover={"listing": listing}, fields={})
    assert (whole.coverage, whole.notes) == ("full", [])
    assert (
        "a.onward" in run(id="typo", discover={"listing": listing | {"next": "a.onward"}}, fields={}).notes[0]
    )


def test_a_discovery_resumed_hours_later_is_not_whole(project, run):
    site, job = Site(project, 6), project.job(fields=FIELDS)
    project.pipeline(job).discover()
    (path,) = project.output.glob("shop/runs/*/discovery.json")
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"state": "started", "started_at": time.time() - 36_000})
    )
    site.edit([6])
    summary = run()
    assert (summary.coverage, "resumed" in summary.notes[0]) == ("partial", True)


def test_a_past_run_whose_pages_are_another_dates_is_refused(project, box):
    site = Site(project, 20)
    urls = [f"{box.site_url}/p/{number}?day={{{{ ds }}}}" for number in range(20)]
    job = project.job(schedule="@daily", discover={"urls": urls}, fields=FIELDS)
    project.run(job, PAST[0])
    with pytest.raises(ChecksFailed, match=f"date_ignored.*same 20 pages as for {PAST[0]:%F}"):
        project.run(job, PAST[1])
    site.edit([3])
    project.run(job, PAST[2])
    assert (len(project.published(job)), project.run(job, PAST[1], accept=True).good) == (2, 20)


def test_a_page_with_a_day_for_its_lastmod_is_due_until_that_day_is_over(project):
    site, job = Site(project, 5), project.job(fields=FIELDS, extract=CHANGED)
    site.edit([1], lastmod=f"{NOW:%F}")
    site.edit([2], lastmod="2026-01-01")
    site.edit([3], lastmod="2099-01-01")
    project.run(job)
    site.edit([1], lastmod=f"{NOW:%F}")
    site.bought()
    project.run(job, later(minutes=1))
    assert (site.current(), site.bought()) == (site.truth(), [1])
    for days in (2, 3):
        project.run(job, later(days=days))
    assert site.bought() == [1]


def test_deleted_pages_leave_beside_a_child_that_cannot_be_read_whose_own_pages_stay(project, box, run):
    site = Site(project, 12, children=3)
    site.more_children.append("https://elsewhere.example/sitemap.xml")
    job = {"discover": {"site": box.site_url, "skip_failed": "sitemap-2"}, "extract": CHANGED}
    run(**job)
    site.delete([0])
    site.broken_children.add(2)
    for _ in range(4):
        run(**job)
        assert site.current() == site.truth()


def test_a_page_that_a_backfill_fetched_leaves_too(project):
    site, job = Site(project, 6), project.job(schedule="@daily", fields=FIELDS, extract=CHANGED)
    site.edit([1, 2], lastmod=(PAST[0] - timedelta(hours=1)).isoformat())
    project.run(job, PAST[0])
    assert site.current().keys() == {1, 2}
    site.delete([1])
    project.run(job)
    assert site.current() == site.truth()


def test_an_empty_child_is_believed_the_third_time_and_its_pages_come_back_free(project, run):
    site = Site(project, 30, children=3)
    run(extract=CHANGED)
    site.bought()
    site.empty_children.add(1)
    seen = [(run(extract=CHANGED).coverage, len(site.current())) for _ in range(3)]
    assert seen == [("partial", 30), ("partial", 30), ("changed", 20)]
    site.heal()
    run(extract=CHANGED)
    assert (site.current(), site.bought()) == (site.truth(), [])


def test_a_robots_txt_that_forgets_its_sitemaps_once_removes_nothing(project, box, run):
    site = Site(project, 9)
    box.route("/extra.xml", "<urlset><url><loc>/p/8</loc></url></urlset>")
    site.unlisted.add(8)
    box.route("/robots.txt", f"Sitemap: {box.site_url}/sitemap.xml\nSitemap: {box.site_url}/extra.xml")
    run()
    box.route("/robots.txt", lambda hit: Page("", 404))
    assert (run().coverage, len(site.current())) == ("partial", 9)


@pytest.mark.parametrize("pages", [3, 30])
@pytest.mark.parametrize("fields", [{**FIELDS, "price": {"css": ".cost"}}, {"cost": {"css": ".cost"}}])
@pytest.mark.slow
def test_a_reparse_that_would_blank_published_values_is_refused(project, run, pages, fields):
    site = Site(project, pages)
    run()
    run()
    before = Dataset(project.output, "shop").records()
    for hours in (0, 1):
        with pytest.raises(ChecksFailed):
            reparse(project.pipeline(project.job(fields=fields), later(hours=hours)))
    assert (Dataset(project.output, "shop").records(), site.current()) == (before, site.truth())


def test_other_request_options_fetch_unchanged_pages_again_once(project, run):
    site = Site(project, 6)
    run(extract=CHANGED, fetch={"region": "europe"})
    site.bought()
    for _ in range(2):
        run(extract=CHANGED, fetch={"region": "asia"})
    assert (set(site.current("region_used").values()), site.bought()) == ({"asia"}, list(range(6)))


@pytest.mark.parametrize(
    "extract", [CHANGED, {"tiers": [{"every": "30000d"}], **CHANGED}, {"limit": 1, **CHANGED}]
)
@pytest.mark.slow
def test_a_new_field_is_read_from_the_stored_pages_which_keep_pages_spares(project, run, extract):
    site = Site(project, 8)
    for _ in range(2):
        run(extract=CHANGED, keep_pages="0")
    fetched = site.current("fetched_at")
    site.bought()
    summary = run(extract=extract, keep_pages="0", fields=FIELDS | SKU, fetch={"workers": 2})
    assert (site.current("sku"), site.bought()) == ({number: f"S{number}" for number in range(8)}, [])
    assert (site.current("fetched_at"), summary.units) == (fetched, 4)
    assert run(extract=extract, keep_pages="0", fields=FIELDS | SKU).planned == 0
    data = Dataset(project.output, "shop")
    assert all(row["sku"] in data.page(row).text for row in data.current().to_pylist())


def test_a_new_field_buys_only_the_pages_that_are_no_longer_stored(project, run):
    site = Site(project, 4)
    run(extract=CHANGED)
    site.edit([1])
    run(extract=CHANGED)
    for path in max(project.output.glob("shop/runs/*")).glob("pages/*"):
        path.unlink()
    site.bought()
    run(extract=CHANGED, fields=FIELDS | SKU)
    assert (None in site.current("sku").values(), site.bought()) == (False, [1])


@pytest.mark.parametrize(("paging", "bought"), [({}, []), ({"paginate": {"next": {"css": "a"}}}, [0, 1, 2])])
def test_a_new_field_reaches_the_pages_of_a_job_with_steps(project, box, run, paging, bought):
    site = Site(project, 3)
    steps = [{"site": box.site_url}, {"url": "{{ row.url }}", **paging}]
    job = {"discover": {"steps": steps}, "extract": CHANGED}
    run(**job)
    site.bought()
    run(**job, fields=FIELDS | SKU)
    assert (site.current("sku"), site.bought()) == ({0: "S0", 1: "S1", 2: "S2"}, bought)
    site.delete([2])
    assert (run(**job, fields=FIELDS | SKU).planned, site.current()) == (0, site.truth())


def test_keep_pages_spares_a_failed_run_so_that_it_can_be_replayed(project, run):
    site = Site(project, 10)
    site.broken.update([1, 2, 3])
    with pytest.raises(ChecksFailed):
        run(keep_pages="0")
    site.heal()
    run(keep_pages="0")
    site.bought()
    assert project.run(project.job(fields=FIELDS, keep_pages="0"), replay="1").good == 10
    assert site.bought() == [1, 2, 3]
