"""One pace per host and account, measured at the server."""

import bisect
import email.utils
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy

from metered_fetch.errors import PlanRefused, Skip, Wait
from metered_fetch.sandbox.messages import Page
from metered_fetch.store.state.gates import recent_gates
from metered_fetch.traffic.runner import Runner
from tests.support.project import later, wait_for


def busiest(times, window):
    times = sorted(times)
    return max(bisect.bisect_left(times, start + window) - number for number, start in enumerate(times))


def together(project, *jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(project.run, jobs))


def products(origin, count, start=1):
    return [f"{origin}/product/{number}" for number in range(start, start + count)]


def test_three_processes_share_one_pace_and_one_retry_after(project, box):
    box.set(pages=140)
    jobs = [project.job(name, connection="direct", fetch={"rate": "20/s"}) for name in "abc"]
    processes = [project.spawn(job) for job in jobs]
    wait_for(lambda: len(box.log()) > 290)
    calm = [visit.at for visit in box.log()]
    for number in range(1, 141):
        box.route(f"/product/{number}", lambda hit: refuse_once(box, hit))
    assert [process.wait() for process in processes] == [0, 0, 0]

    times = [visit.at for visit in box.log()]
    assert busiest(times, 5) <= 104
    assert busiest(times, 0.5) <= 14
    assert busiest(calm, 10) >= 0.9 * 200
    (told,) = [visit.at for visit in box.log() if visit.status == 429]
    assert not [at for at in times if told + 0.5 < at < told + 5]
    assert max(times) > told + 5


def refuse_once(box, hit):
    if any(visit.status == 429 for visit in box.log()):
        return f"<h1>{hit.path}</h1>"
    return Page("slow down", 429, {"Retry-After": "5"})


def test_retry_after_as_a_date(project, box):
    box.set(pages=20)
    until = int(time.time()) + 3
    box.fail("/sitemap.xml", 503, retry_after=email.utils.formatdate(until, usegmt=True))
    project.run(project.job())
    assert min(visit.at for visit in project.page_visits()) >= until - 0.05


def test_the_strictest_of_the_jobs_running_at_once_holds(project, box):
    slow = project.job("slow", discover={"urls": products(box.site_url, 30)}, fetch={"rate": "10/s"})
    fast = project.job("fast", discover={"urls": products(box.site_url, 100, 101)}, fetch={"rate": "200/s"})
    with ThreadPoolExecutor() as pool:
        first = pool.submit(project.run, slow)
        wait_for(project.page_visits)
        project.run(fast)
        first.result()
    slow_ends = max(visit.at for visit in project.page_visits() if int(visit.path.split("/")[-1]) <= 30)
    assert busiest([visit.at for visit in box.log() if visit.at <= slow_ends], 1) <= 12


def test_a_slower_crawl_delay_wins_and_covers_discovery(project, box):
    box.set(pages=5, crawl_delay=0.4)
    project.run(project.job(fetch={"rate": "100/s"}))
    times = [visit.at for visit in box.log()]
    assert min(b - a for a, b in itertools.pairwise(times)) >= 0.3
    assert times[-1] - times[0] >= 6 * 0.4 - 0.15


def test_connections_of_one_account_share_its_rate(project, box):
    other = box.add_hosts(1)[0]
    box.set(pages=40)
    project.connect("one", account="main", rate="25/s")
    project.connect("two", account="main", rate="25/s")
    together(
        project,
        project.job("a", connection="one"),
        project.job("b", connection="two", discover={"site": other}),
    )
    assert busiest([visit.at for visit in box.log()], 1) <= 28


def test_connections_of_one_account_share_its_concurrency(project, box):
    box.set(pages=60, latency=0.03)
    project.connect("one", account="main", concurrency=3)
    project.connect("two", account="main", concurrency=3)
    together(
        project,
        *(project.job(name, connection=via) for name, via in zip("abc", ["one", "two", "one"], strict=True)),
    )
    assert box.bill().peak_in_flight == 3


def test_a_vendors_own_429_slows_the_account_and_costs_no_attempts(project, box):
    box.set(pages=100, api_concurrency=3, latency=0.02)
    summary = project.run(project.job(retry={"attempts": 1}))
    assert summary.good == box.bill().pages == 100

    gates, _ = recent_gates(project.deployment.database, within=60)
    assert gates.pop("account api").throttle.refused_rate is not None
    assert [gate.throttle.refused_rate for gate in gates.values()] == [None]


def test_a_slow_host_does_not_hold_up_the_others(project, box):
    paced, sluggish = box.add_hosts(2)
    box.set(host_latency={sluggish: 0.7})
    urls = [*products(paced, 4), *products(sluggish, 16), *products(box.site_url, 100)]
    job = project.job(
        connection="direct", discover={"urls": urls}, hosts={"127.0.0.2": {"fetch": {"rate": "2/s"}}}
    )
    assert project.run(job).good == 120
    last = {visit.host: visit.at for visit in box.log()}
    quick = last.pop(box.site_url.removeprefix("http://"))
    assert all(quick < at for at in last.values())


def test_higher_priority_gets_the_pace_first(project, box):
    long = project.job("long", discover={"urls": products(box.site_url, 110)}, fetch={"rate": "30/s"})
    urgent = project.job(
        "urgent", priority=9, discover={"urls": products(box.site_url, 40, 201)}, fetch={"rate": "30/s"}
    )
    with ThreadPoolExecutor() as pool:
        background = pool.submit(project.run, long)
        wait_for(project.page_visits)
        project.run(urgent)
        background.result()
    is_urgent = [int(visit.path.split("/")[-1]) > 200 for visit in project.page_visits()]
    meanwhile = is_urgent[is_urgent.index(True) : len(is_urgent) - is_urgent[::-1].index(True)]
    assert meanwhile.count(False) <= 15


def test_spread_trickles_a_run_over_its_window(project, box):
    box.set(pages=30)
    project.run(project.job(fetch={"spread": "3s"}))
    times = [visit.at for visit in project.page_visits()]
    gaps = [b - a for a, b in itertools.pairwise(times)]
    assert times[-1] - times[0] >= 2.4
    assert busiest(times, 1) <= 15
    assert max(gaps) - min(gaps) > 0.01


def test_a_long_spread_gives_the_worker_back_between_pages(project, box):
    box.set(pages=10)
    run = project.pipeline(project.job(fetch={"spread": "1h"}), runner=Runner(longest_wait=30))
    run.discover()
    run.extract()
    for _ in range(2):
        with pytest.raises(Wait) as wait:
            run.fetch()
        assert 280 < wait.value.seconds < 420
    assert box.bill().pages == 1


def test_a_plan_longer_than_the_interval_is_refused_unless_overrun_is_stated(project, box):
    settings = {"schedule": "*/5 * * * *", "hosts": {"127.0.0.1": {"fetch": {"rate": "30/s"}}}}
    box.set(pages=10_000)
    with pytest.raises(PlanRefused, match=r"fetch.rate of 30/s.*every 5m.*overrun: queue"):
        project.run(project.job(**settings), later(hours=1))
    assert box.bill().pages == 0
    run = project.pipeline(project.job(overrun="queue", **settings), later(hours=1))
    run.discover()
    assert run.extract() == {"planned": 10_000}


@pytest.mark.parametrize("overrun", ["queue", "skip"])
def test_live_runs_of_one_job_do_not_overlap(project, box, overrun):
    box.set(pages=60)
    job = project.job(overrun=overrun, fetch={"rate": "40/s", "params": {"run": "{{ ts }}"}})
    with ThreadPoolExecutor() as pool:
        first = pool.submit(project.run, job)
        wait_for(project.page_visits)
        if overrun == "skip":
            with pytest.raises(Skip, match="still running"):
                project.run(job, later(hours=1))
        else:
            project.run(job, later(hours=1))
        first.result()
    runs = [run for run, _ in itertools.groupby(visit.path.split("?")[1] for visit in project.page_visits())]
    assert len(runs) == (1 if overrun == "skip" else 2)


def test_a_backfill_neither_waits_for_a_live_run_nor_delays_one(project, box):
    job = project.job(overrun="skip", discover={"urls": f"{box.site_url}/archive/{{{{ ds }}}}"})
    airflow = Runner(longest_wait=30)
    project.pipeline(job, later(days=-3), kind="backfill", runner=airflow).discover()
    project.pipeline(job, runner=airflow).discover()
    assert project.run(job, later(days=-2), kind="backfill").good == 1
    assert project.run(job).good == 1


def test_proxies_rotate_rest_and_are_recorded_without_credentials(project, box):
    proxies = [box.add_proxy("user:hunter2") for _ in range(3)]
    box.fail_proxy(proxies[0])
    box.set(pages=40)
    project.connect("pool", "direct", proxies=proxies)
    job = project.job(connection="pool")
    assert project.run(job).good == 40
    working = {proxy.rpartition("@")[2] for proxy in proxies[1:]}
    assert {visit.via for visit in box.log()} == {row.exit for row in project.attempts(job)} == working


def test_a_distant_database_slows_a_run_but_does_not_stop_it(project, box):
    box.set(pages=8)
    sqlalchemy.event.listen(project.deployment.database._engine, "commit", lambda connection: time.sleep(0.1))
    assert project.run(project.job(fetch={"rate": "20/s"})).good == 8
    assert busiest([visit.at for visit in box.log()], 0.5) <= 12
