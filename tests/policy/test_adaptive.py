"""`select: adaptive` uses what a site shows of its habits, and is not misled by what it only claims."""

import random

import pytest

from benchmarks.freshness import _round_robin, replay
from metered_fetch.policy.page_habits import Habits, observe

DAYS, PAGES = 240, 120
URLS = [f"https://a.example/{n // 6}/{n}" for n in range(PAGES)]
FLAT = [f"https://a.example/{n}" for n in range(PAGES)]


def history(rates, together=1):
    rng = random.Random(7)
    groups = [{day for day in range(DAYS) if rng.random() < rates[n % len(rates)]} for n in range(PAGES)]
    return [groups[n // together] for n in range(PAGES)]


def staleness(pages, urls=URLS, **settings):
    return 1 - replay(pages, urls, DAYS, 0.1, warm_up=60, **settings)[0]


def test_busy_pages_get_the_requests():
    pages = history([0.1, 0, 0, 0, 0.002])
    assert staleness(pages) < 0.7 * staleness(pages, choose=_round_robin)


def test_a_change_sends_it_to_the_rest_of_the_section():
    pages = history([0.006], together=6)
    assert staleness(pages) < 0.9 * staleness(pages, FLAT)


def test_a_true_lastmod_is_followed():
    pages = history([0.02])
    assert staleness(pages, lastmod=lambda page, day, edited: edited) < 0.1 * staleness(pages)


@pytest.mark.parametrize(
    "lastmod", [lambda page, day, edited: day, lambda *_: -9, lambda page, day, edited: (day + page) // 9]
)
def test_a_false_lastmod_does_no_harm(lastmod):
    pages = history([0.1, 0.02, 0, 0.002])
    assert staleness(pages, lastmod=lastmod) < 1.15 * staleness(pages)


def test_no_page_is_abandoned():
    pages = [set(range(DAYS))] * 30 + [{100}] * 90
    assert replay(pages, URLS, 140, 0.1, warm_up=139)[0] >= 0.75


def test_a_first_fetch_keeps_the_sites_own_date_unless_it_is_the_time_of_the_request():
    assert observe(None, changed=False, lastmod=None, modified=95, now=100, interval=1) == Habits(
        changed_at=95
    )
    assert observe(None, changed=False, lastmod=None, modified=100.2, now=100, interval=1) == Habits()


def test_pages_that_are_all_alike_are_as_fresh_as_by_round_robin():
    pages = history([0.01])
    assert staleness(pages) < 1.15 * staleness(pages, choose=_round_robin)
