"""Hours of pacing, on a simulated clock."""

import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.job.sections import HostFetch
from metered_fetch.policy.pace import host_rate, spread_gap
from metered_fetch.policy.throttle import Feedback, LatencyWatch, Throttle
from tests.policy.simulation import Worker, limited_to, rate_between, simulate

HOUR = 3600


def times(log, status=None):
    return [time for time, answered, _ in log if status in (None, answered)]


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0.2, 1, 7, 40]), min_size=1, max_size=5), st.integers(0, 99))
def test_no_two_requests_come_closer_than_the_strictest_rate_allows(rates, seed):
    sent = times(simulate([Worker(rate) for rate in rates], 30, seed=seed))
    gaps = [b - a for a, b in itertools.pairwise(sent) if a > 0.3]
    assert min(gaps) >= 1 / min(rates) - 1e-9


def test_it_starts_at_60_percent_and_climbs_within_seconds():
    sent = times(simulate([Worker(50)], 10))
    assert sent[1] - sent[0] == pytest.approx(1 / 30)
    assert rate_between(sent, 4, 10) == pytest.approx(50, rel=0.01)


def test_equals_share_an_hour_evenly_and_use_all_of_it():
    workers = [Worker(2) for _ in range(4)]
    assert len(simulate(workers, HOUR)) >= 0.99 * 2 * HOUR
    assert all(len(worker.sent) == pytest.approx(HOUR / 2, rel=0.1) for worker in workers)


def test_ten_backfills_leave_the_pace_to_a_higher_priority():
    urgent = Worker(5, priority=5, starts=60, dies=120)
    sent = times(simulate([urgent, *(Worker(5) for _ in range(10))], 200))
    assert rate_between(urgent.sent, 61, 120) >= 4.9
    assert rate_between(sent, 140, 200) >= 4.9


def test_a_dead_workers_limit_and_slots_lapse():
    survivor = Worker(20)
    simulate([Worker(2, dies=30), survivor], 90, latency=0.1, account_concurrency=4)
    assert rate_between(survivor.sent, 60, 90) >= 19


@pytest.mark.parametrize(("limit", "count"), [(1, 3), (5, 2), (6, 6)])
def test_an_accounts_concurrency_holds_and_nobody_starves(limit, count):
    workers = [Worker(math.inf) for _ in range(count)]
    log = simulate(workers, 60, latency=0.5, account_concurrency=limit)
    assert max(in_flight for time, _, in_flight in log) == limit
    assert min(len(worker.sent) for worker in workers) >= 0.6 * len(log) / count


@pytest.mark.parametrize(("ceiling", "limit"), [(200, 50), (math.inf, 50), (20, 5), (12, 10)])
def test_it_settles_just_under_a_limit_that_is_not_announced(ceiling, limit):
    log = simulate([Worker(ceiling), Worker(ceiling)], 15_000 / limit, limited_to(lambda now: limit))
    assert len(times(log, 200)) >= 0.8 * 15_000
    assert len(times(log, 429)) <= 0.02 * len(log)


def test_it_recovers_when_the_limit_lifts():
    sent = times(simulate([Worker(20)], 500, limited_to(lambda now: 1 if 60 < now < 300 else 99)))
    assert rate_between(sent, 120, 300) < 1.5
    assert rate_between(sent, 440, 500) >= 19.5


def test_stray_503s_cost_little_pace():
    dice = random.Random(1)
    sent = times(simulate([Worker(50)], 120, lambda now: 503 if dice.random() < 0.03 else 200))
    assert rate_between(sent, 10, 120) >= 40


def test_a_six_hour_outage_costs_a_few_dozen_probes_and_ends_without_a_burst():
    down, up = 60, 60 + 6 * HOUR
    log = simulate([Worker(1) for _ in range(3)], up + HOUR, lambda now: 503 if down < now < up else 200)
    probes = times(log, 503)
    assert len(probes) <= 80
    assert probes[-1] - probes[-2] > 10 * (probes[20] - probes[19])
    after = [time for time in times(log, 200) if time > up]
    assert after[0] - up <= 1200
    assert min(b - a for a, b in itertools.pairwise(after)) >= 1 - 1e-9
    assert rate_between(after, after[0] + 300, after[0] + 900) >= 0.98


def test_latency_past_the_limit_slows_a_host_but_a_slow_vendor_is_not_a_slow_host():
    def verdicts(watch, latencies):
        return [floor for latency in latencies if (floor := watch.add(latency))]

    assert verdicts(LatencyWatch(2, relative=False), [0.1] * 39 + [9]) == []
    assert verdicts(LatencyWatch(2, relative=False), [2.5] * 5) == [0.4]
    assert verdicts(LatencyWatch(2, relative=True), [5, 6, 7] * 100) == []
    assert verdicts(LatencyWatch(2, relative=True), [5, 6, 7] * 100 + [20] * 10)

    throttle = Throttle()
    for second in range(1, 30):
        slow = Feedback(answered=5, slow_floor=0.4, refused_at=second)
        throttle.adapt(slow, ceiling=10, demand=10, now=second, booked_until=0)
    assert throttle.pace(10) == 0.4


def test_crawl_delay_counts_per_exit_but_a_stated_rate_does_not():
    assert host_rate(HostFetch(), 2) == 0.5
    assert 50_240 / host_rate(HostFetch(exits=45), 2) / 60 == pytest.approx(37.2, abs=0.1)
    assert host_rate(HostFetch(exits=45, rate="5/s"), 2) == 5


def test_ten_thousand_pages_spread_over_an_hour_take_an_hour():
    dice, now = random.Random(1), 0.0
    for left in range(10_000, 0, -1):
        gap = spread_gap(0.36, time_left=HOUR - now, requests_left=left, draw=dice.random())
        assert 0.24 <= gap <= 0.42
        now += gap + (30 if left % 2000 == 0 else 0)
    assert now == pytest.approx(HOUR, rel=0.005)
