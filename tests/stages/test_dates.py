"""Today's page never passes for last week's, and only what changed is paid for."""

from collections import Counter
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from metered_fetch.errors import ChecksFailed, FetchStopped, PlanRefused, Skip, Wait
from metered_fetch.runs import lifecycle
from metered_fetch.runs import run as run_module
from metered_fetch.traffic.runner import Runner
from tests.support.project import NOW, later

MIDNIGHT = NOW.replace(hour=0, minute=0, second=0)
PAST = [MIDNIGHT - timedelta(days=days) for days in (5, 4, 3)]


def numbers(project, job, date):
    return sorted(int(record["url"].split("/")[-1]) for record in project.records(job, date))


def test_past_days_take_the_pages_of_their_window_and_share_one_discovery(project, box):
    box.set(pages=100)
    for day, date in enumerate(PAST):
        box.change(range(10 * day + 1, 10 * day + 10), lastmod=date - timedelta(hours=23))
        box.change(10 * day + 10, lastmod=date)
    box.change(100, lastmod="")
    job = project.job(schedule="@daily")
    for day, date in enumerate(PAST):
        summary = project.run(job, date, kind="backfill")
        assert numbers(project, job, date) == list(range(10 * day + 1, 10 * day + 11))
        assert summary.unpublished == {"outside_window": 89, "no_date": 1}
        assert {(r["coverage"], r["late"], r["logical_date"]) for r in project.records(job, date)} == {
            ("dated", True, date)
        }
    assert (box.bill().pages, box.bill().discovery) == (30, 2)


def test_a_past_run_with_no_dates_is_skipped_unless_backfill_is_live(project, box):
    box.set(pages=30, lastmod=None)
    job = project.job(schedule="@daily")
    for date in PAST:
        with pytest.raises(Skip, match="backfill: live"):
            project.run(job, date)
    assert (box.bill().total, project.published(job)) == (2, [])
    project.run(project.job(schedule="@daily", backfill="live"), PAST[0])
    assert [(record["late"], record["coverage"]) for record in project.records(job, PAST[0])] == [
        (True, "full")
    ] * 30


def test_urls_that_carry_the_date_are_fetched_for_it_in_the_jobs_zone(project, box):
    urls = [f"{box.site_url}/archive/{{{{ ds }}}}", f"{box.site_url}/product/1"]
    job = project.job(schedule="@daily", timezone="Asia/Tokyo", discover={"urls": urls})
    date = PAST[0] - timedelta(hours=9)
    assert project.run(job, date).unpublished == {"no_date": 1}
    assert [visit.path for visit in project.page_visits()] == [f"/archive/{PAST[0]:%F}"]


def test_a_date_in_params_is_checked_once_and_an_ignored_one_stops_the_run(project, box):
    settings = {"discover": {"urls": f"{box.site_url}/daily"}, "fetch": {"params": {"date": "{{ ds }}"}}}
    job = project.job(**settings)
    for date in PAST:
        project.run(job, date)
    assert box.bill().pages == 3 + 1

    box.set(ignore_date=True)
    ignored = project.job("ignored", **settings)
    for _ in range(2):
        with pytest.raises(FetchStopped, match="ignore the date"):
            project.run(ignored, PAST[0])
    assert (project.published(ignored), box.bill().pages) == ([], 4 + 2)
    assert project.run(ignored, PAST[0], accept=True).good == 1


def test_a_delayed_scheduled_run_is_whole_and_late_unless_overtaken(project, box):
    box.set(pages=30)
    job = project.job(schedule="@daily", fetch={"jitter": 0})
    project.run(job, PAST[1], kind="scheduled")
    assert [(record["late"], record["coverage"]) for record in project.records(job, PAST[1])] == [
        (True, "full")
    ] * 30
    with pytest.raises(Skip, match="overtaken"):
        project.run(job, PAST[0], kind="scheduled")
    assert box.bill().pages == 30


def test_a_delayed_run_whose_requests_carry_the_date_fills_its_date(project, box):
    job = project.job(
        schedule="@daily", discover={"urls": f"{box.site_url}/archive/{{{{ ds }}}}"}, fetch={"jitter": 0}
    )
    for date in reversed(PAST):
        assert project.run(job, date, kind="scheduled").good == 1


def test_changed_pays_for_what_changed_even_with_an_old_lastmod(project, box):
    box.set(pages=500, lastmod=NOW.isoformat())
    job = project.job(extract={"select": "changed"}, fields={"name": {"css": "h1"}})
    project.run(job)
    box.change(range(1, 26), lastmod=NOW - timedelta(weeks=5))
    box.reset_books()
    summary = project.run(job, later(hours=1))
    assert (box.bill().pages, summary.coverage, summary.unpublished) == (25, "changed", {"unchanged": 475})

    assert project.run(job, later(hours=2)).planned == 0
    assert box.bill().pages == 25
    assert len({pq.read_schema(path).remove_metadata() for path in project.published(job)}) == 1


def test_changed_retries_failures_and_gone_pages_and_reports_those_that_left(project, box):
    box.set(pages=100)
    box.change(9, lastmod="")
    box.fail("/product/1", 403, times=2)
    box.fail("/product/2", 403, times=None)
    box.fail("/product/3", 404)
    job = project.job(extract={"select": "changed"})
    project.run(job)
    box.remove([50, 51])
    second = project.run(job, later(hours=1))
    assert (numbers(project, job, later(hours=1)), second.dead_letters, second.left_sitemap) == ([3, 9], 2, 2)
    box.change(3, lastmod="2026-03-01")
    assert project.run(job, later(hours=2)).left_sitemap == 0
    assert numbers(project, job, later(hours=2)) == [1, 3, 9]


def test_a_past_run_does_not_disturb_changed(project, box):
    box.set(pages=30)
    job = project.job(extract={"select": "changed"})
    project.run(job)
    box.change(4, lastmod=PAST[0])
    assert project.run(job, PAST[0]).good == 1
    project.run(job, later(hours=1))
    assert numbers(project, job, later(hours=1)) == [4]


def test_a_lastmod_that_moves_by_itself_is_noticed(project, box):
    box.set(pages=30)
    job = project.job(extract={"select": "changed"})
    project.run(job)
    box.set(lastmod="2026-05-05")
    assert (
        "30 of 30 pages with a new lastmod had unchanged content" in project.run(job, later(hours=1)).notes[0]
    )


def test_tiers_poll_the_hot_set_and_spread_the_tail_even_over_a_missed_run(project, box):
    box.set(pages=249)
    tiers = [{"match": r"/product/\d$", "every": "1h"}, {"every": "6h"}]
    job = project.job(schedule="@hourly", extract={"tiers": tiers})
    hours = [MIDNIGHT + timedelta(days=2, hours=hour) for hour in range(12) if hour != 8]
    sizes = [project.run(job, hour).planned for hour in hours]
    bills = {int(url.split("/")[-1]): units for url, units in box.bill().by_url.items() if "product" in url}
    assert Counter(bills.values()) == {11: 9, 2: 240}
    assert all(9 + 20 <= size <= 9 + 60 for size in sizes[:8])


@pytest.mark.slow
def test_adaptive_learns_from_fields_and_abandons_no_page(project, box):
    box.set(pages=40)
    for number in range(21, 41):
        box.route(
            f"/product/{number}",
            lambda hit: f"<p class=price>$1.00</p>{hit.path}{len(box.log())}" + " " * 3000,
        )
    job = project.job(
        schedule="@hourly", extract={"select": "adaptive", "limit": 10}, fields={"price": {"css": ".price"}}
    )
    for hour in range(30):
        box.change([1, 2, 3])
        assert project.run(job, MIDNIGHT + timedelta(days=2, hours=hour)).planned == 10
    bills = {int(url.split("/")[-1]): units for url, units in box.bill().by_url.items() if "product" in url}
    assert min(bills.pop(number) for number in (1, 2, 3)) > 1.5 * max(bills.values())
    assert len(bills) == 37
    assert min(bills.values()) >= 3


def test_an_events_urls_are_fetched_only_on_the_jobs_sites_and_never_rendered(project, box):
    elsewhere = box.add_hosts(1)[0]
    box.route("/%7B%7B7*7%7D%7D", "braces")
    job = project.job()
    urls = [
        f"{box.site_url}/product/3",
        f"{box.site_url}/{{{{7*7}}}}",
        f"{elsewhere}/product/4",
        "javascript:1",
    ]
    summary = project.run(job, urls=urls)
    assert (summary.good, summary.coverage, summary.unpublished) == (
        2,
        "partial",
        {"off_site": 1, "invalid": 1},
    )
    assert box.bill().total == 3


def test_a_start_is_jittered_the_same_way_each_time(project, box):
    def wait_of(job_id):
        run = project.pipeline(
            project.job(job_id, fetch={"jitter": "10h"}), PAST[0], runner=Runner(longest_wait=0)
        )
        with pytest.raises(Wait) as wait:
            run.discover()
        return wait.value.seconds

    assert wait_of("a") == pytest.approx(wait_of("a"), abs=10)
    assert abs(wait_of("a") - wait_of("b")) > 60
    assert max(wait_of("a"), wait_of("b")) <= 36_000
    assert box.log() == []


@pytest.mark.parametrize("fields", [{}, {"rate": {"css": "h1"}}])
def test_a_token_in_the_markup_does_not_pass_for_a_date_being_honoured(project, box, fields):
    url = box.route("/rates", lambda hit: f"<h1>1.08</h1><input name=csrf value={len(box.log())}>")
    job = project.job(discover={"urls": url}, fetch={"params": {"date": "{{ ds }}"}}, fields=fields)
    with pytest.raises(FetchStopped, match="ignore the date"):
        project.run(job, PAST[0])


def test_a_redirect_may_respell_the_date_but_not_lose_it(project, box):
    box.route(f"/day/{PAST[0]:%F}", "", 302, {"Location": box.route(f"/{PAST[0]:%Y/%m/%d}/", "that day")})
    box.route(f"/day/{PAST[1]:%F}", "", 302, {"Location": box.route("/latest", "today")})
    job = project.job(discover={"urls": f"{box.site_url}/day/{{{{ ds }}}}"})
    assert project.run(job, PAST[0]).good == 1
    with pytest.raises(ChecksFailed, match=r"final_url.*/latest"):
        project.run(job, PAST[1])


def test_a_run_by_hand_stays_live_when_the_next_falls_due_before_it_is_planned_or_accepted(
    project, box, monkeypatch
):
    box.set(pages=60)
    job = project.job(schedule="@hourly")
    project.run(job, later(hours=1))
    box.set(pages=30)
    run = project.pipeline(job, later(hours=2))
    run.discover()
    for module in (run_module, lifecycle):
        monkeypatch.setattr(module, "now", lambda: later(hours=4))
    with pytest.raises(PlanRefused, match="url_count"):
        run.extract()
    assert project.run(job, later(hours=2), accept=True).coverage == "full"
    assert project.run(job, later(hours=4)).good == 30


def test_two_broken_pages_do_not_block_an_incremental_job_for_good(project, box):
    box.set(pages=100)
    job = project.job(extract={"select": "changed"})
    project.run(job)
    box.change(range(1, 6), lastmod="2026-02-01")
    for number in (1, 2):
        box.fail(f"/product/{number}", 403, times=None)
    with pytest.raises(ChecksFailed):
        project.run(job, later(hours=1))
    assert project.run(job, later(hours=2)).good == 3

    box.change(range(1, 41), lastmod="2026-03-01")
    for number in range(3, 31):
        box.fail(f"/product/{number}", 403, times=None)
    for hour in (3, 4):
        with pytest.raises(ChecksFailed):
            project.run(job, later(hours=hour))
