"""Pace, pauses, retries, outages, budgets and stops, judged by what the simulated site saw."""

from collections import Counter
from itertools import pairwise

import pytest

from metered_fetch.errors import BudgetExceeded, ChecksFailed, FetchStopped, Interrupted, Wait
from metered_fetch.traffic.runner import Runner
from metered_fetch.transport.client import FailureKind


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


def served(site):
    return Counter((visit.host, visit.path) for visit in site.visits if visit.status == 200)


@pytest.mark.parametrize(("rate", "gap"), [("20/s", 0.05), ("1/s", 1), ("6/m", 10)])
def test_the_rate_is_reached_and_never_passed(project, site, rate, gap):
    project.run(site.job(60, fetch={"rate": rate}))
    assert min(gaps(site.times())) > 0.99 * gap
    assert max(gaps(site.times())[-10:]) < 1.05 * gap


def test_a_slower_crawl_delay_wins(project, site):
    site.robots["shop.example"] = "User-agent: *\nCrawl-delay: 3"
    project.run(site.job(10, fetch={"rate": "10/s"}))
    assert min(gaps(site.times())) > 2.99


@pytest.mark.parametrize(
    ("other", "shared"),
    [
        ("www.shop.example", True),
        ("www2.shop.example", True),
        ("m.shop.example", True),
        ("shop.example.", True),
        ("www.shop.example:8443", True),
        ("blog.shop.example", False),
        ("www.other.example", False),
    ],
)
def test_the_names_of_one_site_share_its_rate(project, site, other, shared):
    project.run(site.job(site.urls(10) + site.urls(10, other), fetch={"rate": "2/s"}))
    assert len(site.visits) == 20
    assert (min(gaps(site.times())) > 0.49) == shared


def test_the_stricter_of_two_names_sets_their_pace_while_it_has_work(project, site):
    site.robots["www.shop.example"] = "User-agent: *\nCrawl-delay: 2"
    project.run(site.job(site.urls(30) + site.urls(5, "www.shop.example"), fetch={"rate": "10/s"}))
    strict = site.times("www.shop.example")
    assert min(gaps([at for at in site.times() if strict[0] <= at <= strict[-1]])) > 1.99


def test_a_name_that_is_down_does_not_hold_up_the_other(project, site):
    site.answer = lambda visit: 502 if visit.host == "shop.example" and visit.at < 120 else 200
    summary = project.run(site.job(site.urls(20) + site.urls(40, "www.shop.example"), fetch={"rate": "5/s"}))
    assert (summary.good, site.times("www.shop.example")[-1] < 30) == (60, True)


def test_concurrency_is_used_and_never_passed(project, site):
    site.latency = lambda visit: 0.4
    project.run(site.job(60, fetch={"concurrency": 5}))
    assert max(visit.in_flight for visit in site.visits) == 5


def test_a_slow_host_does_not_hold_up_a_quick_one(project, site):
    site.latency = lambda visit: 20 if visit.host == "slow.example" else 0.05
    project.run(site.job(site.urls(16, "slow.example") + site.urls(200), fetch={"concurrency": 8}))
    assert site.times("shop.example")[-1] < 10


def test_a_spread_run_takes_its_time_evenly(project, site):
    project.run(site.job(30, fetch={"spread": "5m"}))
    assert 270 < site.times()[-1] < 310
    assert 6 < min(gaps(site.times())) < max(gaps(site.times())) < 12


def test_retry_after_pauses_the_whole_host(project, site):
    site.answer = lambda visit: (429, {"Retry-After": "45"}) if len(site.visits) == 10 else 200
    summary = project.run(site.job(30, fetch={"rate": "5/s"}))
    assert (summary.good, 45 <= gaps(site.times())[9] < 48) == (30, True)


def test_a_long_pause_gives_the_worker_back(project, site):
    site.answer = lambda visit: (429, {"Retry-After": "900"}) if len(site.visits) == 10 else 200
    with pytest.raises(Wait) as wait:
        project.run(site.job(30, fetch={"rate": "5/s"}), runner=Runner(longest_wait=60))
    assert (len(site.visits), round(wait.value.seconds, -1)) == (10, 900)


def test_the_pace_settles_under_a_limit_that_the_site_does_not_state(project, site):
    def answer(visit):
        recent = [each for each in site.visits[-30:] if each.status == 200 and each.at > visit.at - 1]
        return 429 if len(recent) >= 10 else 200

    site.answer = answer
    summary = project.run(site.job(400, fetch={"rate": "40/s"}))
    assert (summary.good, len(site.visits) < 440, site.times()[-1] < 60) == (400, True, True)


def test_retries_wait_longer_each_time_and_end_with_the_attempts(project, site):
    site.answer = lambda visit: 500 if visit.path == "/p/3" else 200
    summary = project.run(site.job(40, retry={"attempts": 4, "base_delay": "4s"}))
    waits = gaps(site.times(path="/p/3"))
    assert (summary.good, len(waits)) == (39, 3)
    assert all(2 * 2**number <= wait <= 4 * 2**number + 0.3 for number, wait in enumerate(waits))


@pytest.mark.parametrize("status", [400, 403, 404])
def test_a_final_status_is_not_retried(project, site, status):
    site.answer = lambda visit: status if visit.path == "/p/3" else 200
    project.run(site.job(40))
    assert len(site.visits) == 40


def test_the_retry_budget_caps_a_run_s_retries(project, site):
    site.answer = lambda visit: 500 if visit.path.endswith("7") else 200
    retry = {"budget": "5%", "min_budget": 0, "base_delay": "10ms"}
    project.run(site.job(200, retry=retry, expect={"min_success": "50%"}, fetch={"rate": "10/s"}))
    assert len(site.visits) == 210


@pytest.mark.parametrize("failure", [503, FailureKind.NO_CONNECTION])
def test_an_outage_is_probed_sparingly_and_costs_no_page(project, site, failure):
    site.answer = lambda visit: failure if 5 < visit.at < 900 else 200
    summary = project.run(site.job(50, fetch={"rate": "2/s"}))
    assert summary.good == len(served(site)) == served(site).total() == 50
    assert len(site.visits) < 50 + 35
    assert min(at for at in site.times() if at > 900) < 900 + 300


def test_an_outage_past_its_limit_stops_the_run_which_then_resumes(project, site):
    site.answer = lambda visit: 503 if visit.at > 5 else 200
    job = site.job(50, fetch={"rate": "2/s"}, retry={"give_up_after": "5m"})
    with pytest.raises(FetchStopped, match="has been down for 5m"):
        project.run(job)
    site.answer = lambda visit: 200
    assert project.run(job).good == served(site).total() == 50


@pytest.mark.parametrize("urls", [1, 30])
def test_replies_that_can_never_be_read_are_no_outage(project, site, urls):
    site.answer = lambda visit: FailureKind.BROKEN
    with pytest.raises(ChecksFailed):
        project.run(site.job(urls))
    assert site.times()[-1] < 30
    assert max(Counter(visit.path for visit in site.visits).values()) <= 4


def test_retries_stop_at_the_budget(project, site):
    site.answer = lambda visit: 500 if int(visit.path[3:]) % 2 else 200
    with pytest.raises(BudgetExceeded):
        project.run(site.job(20, budget={"per_run": 25}, fetch={"rate": "5/s"}))
    assert len(site.visits) + 1 == 25  # And robots.txt.


def test_a_stop_waits_briefly_for_what_is_in_flight_and_only_the_rest_is_repeated(project, site):
    runner, job = Runner(), site.job(40, fetch={"rate": "5/s"})

    def latency(visit):
        if len(site.visits) == 20:
            runner.stop.set()
        return {18: 50, 19: 1.5}.get(len(site.visits), 0.05)

    site.latency = latency
    with pytest.raises(Interrupted):
        project.run(job, runner=runner)
    assert len(site.visits) <= 21
    assert project.run(job).good == 40
    assert [path for (_, path), count in served(site).items() if count > 1] == [site.visits[17].path]
    assert site.times()[-1] < 15
