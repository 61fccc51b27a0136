"""Retries are limited, outages are waited out calmly, and broken URLs are not mistaken for one."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from metered_fetch.errors import ChecksFailed, DiscoveryError, FetchStopped, Wait
from metered_fetch.sandbox.messages import Page
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.files.tables import read_dead_letters
from metered_fetch.traffic.runner import Runner
from tests.support.project import NOW, wait_for


def outage_after(box, visits, seconds, **settings):
    def play():
        wait_for(lambda: len(box.log()) >= visits)
        box.set(**settings)
        threading.Event().wait(seconds)
        box.set(outage=None, api_error_share=0)

    thread = threading.Thread(target=play)
    thread.start()
    return thread


def dead_letters(project, job):
    return list(read_dead_letters(project.deployment.files(job).run(stamp_of(NOW))))


def failed_visits(box):
    return [visit for visit in box.log() if visit.status != 200]


@pytest.mark.slow
def test_a_30_second_outage_at_100_a_second_costs_at_most_40_requests(project, box):
    box.set(pages=1000, latency=0.05)
    outage = outage_after(box, 400, 30, outage="503", outage_spares_robots=True)
    assert (
        project.run(project.job(fetch={"rate": "100/s", "concurrency": 32}, retry={"base_delay": "1s"})).good
        == 1000
    )
    outage.join()
    assert len(failed_visits(box)) <= 40


@pytest.mark.parametrize(("connection", "kind"), [("api", "503"), ("direct", "drop")])
def test_an_outage_uses_up_no_attempts(project, box, connection, kind):
    outage = outage_after(box, 100, 3, outage=kind, outage_spares_robots=True)
    job = project.job(
        connection=connection, fetch={"rate": "200/s"}, retry={"attempts": 1}, expect={"min_success": "100%"}
    )
    assert project.run(job).good == 300
    outage.join()
    assert len(failed_visits(box)) <= 25


def test_a_vendor_outage_is_waited_out_for_free(project, box):
    outage = outage_after(box, 100, 2, api_error_share=1)
    assert (
        project.run(project.job(fetch={"rate": "200/s"}, retry={"attempts": 1})).good
        == box.bill().pages
        == 300
    )
    outage.join()
    assert box.bill().calls <= 302 + 30


@pytest.mark.parametrize("robots_up", [False, True])
def test_a_site_that_is_down_at_discovery_is_waited_for(project, box, robots_up):
    box.set(pages=20, outage="503", outage_spares_robots=robots_up)
    outage = outage_after(box, 5, 0.5)
    assert project.run(project.job()).good == 20
    outage.join()


def test_a_single_dated_page_waits_for_its_site(project, box):
    box.set(outage="503", outage_spares_robots=True)
    outage = outage_after(box, 6, 0.5)
    assert project.run(project.job(discover={"urls": f"{box.site_url}/archive/{{{{ ds }}}}"})).good == 1
    outage.join()


def test_a_long_outage_gives_the_worker_back_and_keeps_its_attempts(project, box):
    box.set(pages=50)
    job = project.job(retry={"attempts": 2}, expect={"min_success": "100%"})
    run = project.pipeline(job, runner=Runner(longest_wait=0.3))
    run.discover()
    run.extract()
    box.set(outage="503")
    for _ in range(3):
        reason = ""
        while "has been down" not in reason:
            with pytest.raises(Wait) as wait:
                run.fetch()
            reason = str(wait.value)
        assert project.summary(job).state == "waiting"
    box.set(outage=None)
    assert project.run(job).good == 50
    assert len(failed_visits(box)) <= 25


def test_give_up_after_ends_the_wait_resumably(project, box):
    box.set(pages=50)
    job = project.job(retry={"give_up_after": "2s"})
    project.pipeline(job).discover()
    box.set(outage="503")
    with pytest.raises(FetchStopped, match=r"has been down.*give_up_after is 2s"):
        project.run(job)
    assert project.published(job) == []
    box.set(outage=None)
    assert project.run(job).good == 50


def test_plan_waits_out_no_outage(project, box):
    box.set(outage="503")
    with pytest.raises((FetchStopped, DiscoveryError), match=r"robots\.txt"):
        project.plan(project.job())
    assert len(box.log()) <= 5


def test_a_block_of_broken_urls_is_no_outage_and_replay_fetches_only_those(project, box):
    for number in range(100, 112):
        box.fail(f"/product/{number}", 500, times=None)
    box.fail("/product/5", 404, times=None)
    job = project.job()
    summary = project.run(job)
    assert (summary.good, summary.unpublished) == (287, {"status": 12, "gone": 1})
    assert Counter(box.bill().by_url.values()) == {1: 287 + 1 + 2, 4: 12}
    letter = next(each for each in dead_letters(project, job) if each.url.endswith("/100"))
    assert (letter.attempts, letter.status, letter.content_type) == (4, 500, "text/html; charset=utf-8")

    box.heal()
    box.reset_books()
    for _ in range(2):
        assert project.run(job, replay="same request").good == len(project.records(job)) == 300
    assert (box.bill().total, box.bill().replays, dead_letters(project, job)) == (13, 0, [])


def test_a_replay_of_urls_that_are_still_broken_ends(project, box):
    for number in range(1, 13):
        box.fail(f"/product/{number}", 503, times=None)
    job = project.job(retry={"attempts": 2})
    project.run(job)
    box.reset_books()
    assert project.run(job, replay="again").dead_letters == 12
    assert box.bill().total == 24


def test_retries_stay_within_their_budget_over_task_retries(project, box):
    box.set(pages=1000)
    for number in range(1, 1001, 5):
        box.fail(f"/product/{number}", 500, times=None)
    job = project.job()
    for _ in range(2):
        with pytest.raises(ChecksFailed, match=r"retry\.budget"):
            project.run(job)
    assert 1050 <= box.bill().pages <= 1110


def test_retry_policy_by_host_and_plugged_in(project, box):
    other = box.add_hosts(1)[0]
    box.fail("/product/1", 500, times=None)
    urls = [f"{origin}/product/{number}" for origin in (box.site_url, other) for number in range(1, 31)]
    hosts = {"127.0.0.2": {"retry": {"attempts": 2, "backoff": f"{__name__}:a_third_of_a_second"}}}
    project.run(project.job(discover={"urls": urls}, hosts=hosts))
    assert box.bill().by_url[f"{box.site_url}/product/1"] == 4
    first, second = (visit.at for visit in failed_visits(box) if visit.host.startswith("127.0.0.2"))
    assert second - first >= 0.33


def a_third_of_a_second(number, base, cap, draw):
    return 1 / 3


@pytest.mark.parametrize("robots_up", [False, True])
def test_one_dead_host_among_300_does_not_hold_up_the_run(project, box, robots_up):
    box.set(aliases=[f"host{number}.example" for number in range(300)])
    box.set(outage="503", outage_hosts=["host7.example"], outage_spares_robots=robots_up)
    urls = [f"http://host{number}.example/product/{number + 1}" for number in range(300)]
    job = project.job(discover={"urls": urls})
    summary = project.run(job)
    assert (summary.good, summary.unpublished) == (299, {"status" if robots_up else "robots_unreachable": 1})

    box.set(outage=None)
    assert project.run(job, replay="now").good == 300


def test_a_dead_site_that_the_vendor_reports_as_its_own_failure_is_an_outage_of_that_site(project, box):
    """RoamingProxy answers 503 when no node can reach a site, while other jobs on the account go on."""
    box.set(aliases=["flaky.example"], dead_site_status=503)
    urls = [f"http://flaky.example/product/{number}" for number in range(1, 101)]
    job = project.job(discover={"urls": urls}, expect={"min_success": "100%"})
    project.pipeline(job).discover()
    box.set(aliases=[])
    with ThreadPoolExecutor() as pool:
        stranded = pool.submit(project.run, job)
        project.run(project.job("busy", fetch={"rate": "70/s"}))
        box.set(aliases=["flaky.example"])
        assert stranded.result().good == 100
    assert sum(not row.replayed for row in project.attempts(job)) <= 100 + 50


def test_redirects_that_keep_coming_do_not_hide_an_outage_behind_them(project, box):
    box.set(pages=120)
    is_down = threading.Event()
    for number in range(1, 121):
        box.route(f"/product/{number}", "", 301, {"Location": f"/product/{number}/"})
        box.route(f"/product/{number}/", lambda hit: Page("", 502) if is_down.is_set() else hit.path)
    job = project.job(connection="direct", fetch={"rate": "200/s"}, expect={"min_success": "100%"})
    with ThreadPoolExecutor() as pool:
        running = pool.submit(project.run, job)
        wait_for(lambda: len(box.log()) > 60)
        is_down.set()
        threading.Event().wait(3)
        is_down.clear()
        assert running.result().requests == len(box.log())
    assert sum(visit.status == 502 for visit in box.log()) <= 30


def test_two_broken_pages_that_come_last_are_no_outage(project, box):
    box.set(pages=10)
    job = project.job(fetch={"concurrency": 1})
    for row in list(project.plan(job).urls())[-2:]:
        box.fail(row.url.removeprefix(box.site_url), 503, times=None)
    with pytest.raises(ChecksFailed, match="status on 2 URLs"):
        project.run(job)


def test_a_site_that_answers_500_at_discovery_is_waited_for(project, box):
    box.set(pages=5)
    box.fail("/robots.txt", 500, times=5)
    assert project.run(project.job()).good == 5


def lose_every_page(project, job):
    """Leave a run as a crash does that took all its paid pages with it."""
    run = project.pipeline(job)
    run.discover()
    run.extract()
    before = set(project.output.rglob("*.parquet"))
    run.fetch()
    for segment in set(project.output.rglob("*.parquet")) - before:
        segment.unlink()


def test_lost_answers_among_replays_do_not_add_up_to_an_outage(project, box):
    box.set(pages=200)
    job = project.job(fetch={"concurrency": 1}, retry={"budget": "100%", "attempts": 9, "base_delay": "1ms"})
    lose_every_page(project, job)
    box.set(api_drop_share=0.08)
    assert project.run(job).good == box.bill().pages == 200
    outcomes = Counter(row.outcome for row in project.attempts(job))
    assert outcomes["unclear"] > 8 and not outcomes["outage"]


@pytest.mark.timeout(120)
def test_replays_do_not_use_up_the_probes_of_an_outage(project, box):
    box.set(pages=200)
    job = project.job()
    lose_every_page(project, job)
    box.set(outage="503", outage_spares_robots=True)
    urls = [f"{box.site_url}/news/{number}" for number in range(1, 20)]
    with pytest.raises(FetchStopped, match="has been down"):
        project.run(project.job("other", discover={"urls": urls}, retry={"give_up_after": "1s"}))
    box.reset_books()
    assert project.run(job).good == 200
    assert (box.bill().pages, box.bill().replays) == (0, 200)


def test_a_vendors_replay_of_its_own_error_uses_no_attempt(project, box):
    box.set(aliases=["flaky.example"], dead_site_status=503)
    urls = [f"{box.site_url}/product/1", "http://flaky.example/product/2"]
    job = project.job(discover={"urls": urls}, retry={"attempts": 3})
    project.pipeline(job).discover()
    box.set(aliases=[])
    assert project.run(job).good == 1
    sent = [row for row in project.attempts(job) if row.url == urls[1] and row.sent_at]
    assert sum(not row.replayed for row in sent) == 3 < len(sent)
