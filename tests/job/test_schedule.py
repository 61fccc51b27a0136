from datetime import datetime, timedelta

import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.job.loader import job_from_mapping
from metered_fetch.job.schedule import Schedule


def schedule(text=None, **keys):
    job = {"id": "a", "discover": {"site": "https://a.example"}, "schedule": text, **keys}
    return Schedule.of(job_from_mapping(job))


def utc(text):
    return datetime.fromisoformat(f"{text}+00:00")


NOON = utc("2026-06-10T12:00")


@pytest.mark.parametrize(
    ("text", "cron", "every"),
    [
        ("@weekly", "0 0 * * 0", None),
        ("0  2 * * *", "0 2 * * *", None),
        ("15m", "*/15 * * * *", None),
        ("60m", "0 * * * *", None),
        ("6h", "0 */6 * * *", None),
        ("1d", "0 0 * * *", None),
        ("90m", None, timedelta(minutes=90)),
        ("30s", None, timedelta(seconds=30)),
        ("none", None, None),
    ],
)
def test_spellings(text, cron, every):
    assert (schedule(text).cron, schedule(text).every) == (cron, every)


def test_without_a_clock_the_window_is_24_hours():
    on_assets = schedule({"assets": "s3://a"})
    assert (on_assets.assets, on_assets.is_timed, on_assets.runs_per_day(NOON)) == (["s3://a"], False, None)
    assert on_assets.previous(NOON) == utc("2026-06-09T12:00")
    assert not on_assets.is_past(NOON, utc("2026-06-11T11:59"))
    assert on_assets.is_past(NOON, utc("2026-06-11T12:00"))


def test_an_end_date_includes_its_day():
    daily = schedule("@daily", timezone="Europe/Berlin", start_date="2026-12-01", end_date="2026-12-01")
    assert (daily.start, daily.end) == (utc("2026-11-30T23:00"), utc("2026-12-01T22:59:59"))


def test_between_includes_both_ends():
    end = NOON + timedelta(hours=12)
    assert [t.hour for t in schedule("6h").between(NOON, end)] == [12, 18, 0]
    assert [t.hour for t in schedule("5h", start_date="2026-06-10").between(NOON, end)] == [15, 20]
    days = schedule(timezone="Europe/Berlin").between(utc("2026-03-28T23:00"), utc("2026-03-29T22:00"))
    assert [t.hour for t in days] == [23, 22]


def test_a_skipped_time_has_the_day_before_as_its_previous():
    nightly = schedule("30 2 * * *", timezone="Europe/Berlin")
    moved = nightly.next(utc("2026-03-28T01:30"))
    assert (moved, nightly.previous(moved)) == (utc("2026-03-29T01:30"), utc("2026-03-28T01:30"))


@pytest.mark.parametrize(
    ("text", "hours", "runs"),
    [("0 9,10 * * *", 1, 2), ("0 2 * * 1-5", 24, 5 / 7), ("15m", 0.25, 96), ("2d", 48, 0.5)],
)
def test_frequency(text, hours, runs):
    times = schedule(text, timezone="Europe/Berlin")
    assert times.interval(utc("2026-03-28T00:00")) == hours * 3600
    assert times.runs_per_day(NOON) == pytest.approx(runs)


CLOCK_CHANGES = [
    ("Europe/Berlin", "2026-03-29T01:00"),
    ("Europe/Berlin", "2026-10-25T01:00"),
    ("America/New_York", "2026-03-08T07:00"),
    ("America/New_York", "2026-11-01T06:00"),
    ("America/Santiago", "2026-09-06T04:00"),
    ("America/Santiago", "2026-04-05T03:00"),
    ("Australia/Lord_Howe", "2026-10-03T15:30"),
    ("Australia/Lord_Howe", "2026-04-04T15:00"),
]


@pytest.mark.airflow
@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    minute=st.sampled_from(["0", "30", "0,30", "15,45"]),
    hour=st.sampled_from(["*", "0", "1", "2", "3", "23", "1-3", "*/2"]),
    weekday=st.sampled_from(["*", "*", "0", "1"]),
    change=st.sampled_from(CLOCK_CHANGES),
    quarters=st.lists(st.integers(-12, 12) | st.integers(-150, 150), min_size=3, max_size=3),
)
def test_times_are_airflows_across_clock_changes(minute, hour, weekday, change, quarters):
    from airflow.timetables.base import DataInterval, TimeRestriction
    from airflow.timetables.trigger import CronTriggerTimetable

    cron, zone, around = f"{minute} {hour} * * {weekday}", change[0], utc(change[1])
    timetable = CronTriggerTimetable(cron, timezone=zone)
    catching_up = TimeRestriction(earliest=None, latest=None, catchup=True)
    margin = timedelta(days=3 if weekday == "*" else 16)
    fired = [pendulum.instance(around - margin)]
    while fired[-1] < around + margin:
        last = DataInterval.exact(fired[-1])
        fired.append(
            timetable.next_dagrun_info(last_automated_data_interval=last, restriction=catching_up).run_after
        )

    ours = schedule(cron, timezone=zone)
    assert list(ours.between(fired[1], fired[-1])) == fired[1:]
    for moment in (around + timedelta(minutes=15 * n) for n in quarters):
        assert ours.next(moment) == min(t for t in fired if t > moment)
        assert ours.previous(moment) == max(t for t in fired if t < moment)
