"""Keys, backoff, budgets, tolerances and selection."""

import time
from datetime import date
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metered_fetch.job.sections import Expect, PageExpect, Retry
from metered_fetch.policy import budget, retry, selection
from metered_fetch.policy.checks import check_page, tolerated_failures
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.keys import idempotency_key


def test_a_key_is_stable_and_depends_on_everything_that_changes_the_answer():
    base = {
        "job_id": "a",
        "key_seed": "20270101T000000Z",
        "url": "https://x.example/",
        "region": None,
        "render": False,
    }
    changes = {
        "job_id": "b",
        "key_seed": "20270101T010000Z",
        "url": "https://x.example/1",
        "region": "asia",
        "render": True,
    }
    keys = {idempotency_key(**base | {name: value}, generation=0) for name, value in changes.items()}
    assert len(keys | {idempotency_key(**base, generation=number) for number in (0, 1)}) == 7
    # A different value would make a run that spans an upgrade pay twice.
    assert idempotency_key(**base, generation=0) == "891494a9-86c8-45ff-b31b-b4b773874c00"


@given(st.sampled_from(["equal_jitter", "full_jitter", "constant"]), st.integers(1, 5000), st.floats(0, 1))
def test_backoff_is_capped(strategy, number, draw):
    assert 0 <= retry.backoff(Retry(backoff=strategy), number, draw) <= min(60, 2 ** min(number - 1, 10))


def test_backoff_doubles_and_is_jittered():
    assert [retry.backoff(Retry(), number, 1) for number in range(1, 9)] == [1, 2, 4, 8, 16, 32, 60, 60]
    assert retry.backoff(Retry(), 3, 0) == 2


def test_retry_after_in_every_spelling():
    now = 784111777 - 30
    dates = ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"]
    assert [retry.retry_after_seconds(each, now) for each in ["30", *dates]] == [30] * 4
    nonsense = [None, "", "soon", "-5", "nan", formatdate(0, usegmt=True)]
    assert {retry.retry_after_seconds(each, time.time()) for each in nonsense} == {None}
    assert retry.retry_after_seconds("99999999999", now) == 86400
    assert retry.retry_after_seconds(f"Sun, 06 Nov {'9' * 20} 08:49:37 GMT", now) is None


@given(st.text())
def test_no_retry_after_can_crash_a_worker(header):
    assert 0 < (retry.retry_after_seconds(header, 0) or 1) <= 86400


@pytest.mark.parametrize(
    ("share", "urls", "tolerated"), [("95%", 1, 0), ("95%", 2, 1), ("95%", 300, 15), ("100%", 300, 0)]
)
def test_tolerated_failures(share, urls, tolerated):
    assert tolerated_failures(Expect(min_success=share), urls) == tolerated


def test_text_is_found_as_a_person_reads_it():
    page = Envelope("https://x.example/", 200, body=b"<b>Salt &amp;\n pepper&nbsp;mill</b>")
    assert check_page(page, PageExpect(contains="Salt & pepper mill"), region=None, owns=bool) is None


def test_growth_must_be_both_several_fold_and_large():
    assert [budget.has_jumped(planned, [100, 400]) for planned in (1300, 1401)] == [False, True]
    assert not budget.has_jumped(25_000, [10_000])
    assert not budget.has_jumped(10**6, [])


def test_the_months_projection_goes_by_the_last_whole_days():
    spent = {date(2027, 3, day): 100 for day in range(1, 10)} | {
        date(2027, 3, 10): 20,
        date(2027, 2, 28): 999,
    }
    assert budget.month_projection(spent, date(2027, 3, 10)) == 920 + 21 * 100


@given(st.integers(0, 2**63 - 1), st.integers(2, 48))
def test_a_tier_fetches_each_url_once_in_its_period(order, hours):
    due = [
        selection.is_due(order, hours * 3600, last=(hour - 1) * 3600, now=hour * 3600, window=3600)
        for hour in range(480_000, 480_000 + hours)
    ]
    assert due.count(True) == 1
