from datetime import datetime, timedelta, timezone

import pytest

from metered_fetch.job.schedule import Schedule
from metered_fetch.runs.scheduled_times import stamps_back
from metered_fetch.store.files.layout import stamp_of

CRONS = [
    "0 2 * * *",
    "30 2 * * *",
    "0 0 * * *",
    "15 */5 * * *",
    "30 5,23 * * 1-5",
    "0 1 1,L * 0",
    "45 * * * 0",
]


@pytest.mark.parametrize(
    "zone", ["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]
)
def test_the_times_are_the_schedule_s_through_clock_changes_and_a_new_year(zone):
    for month, day in ((3, 26), (9, 3), (10, 1), (10, 22), (12, 27)):
        first = datetime(2026, month, day, 2, tzinfo=timezone.utc)
        last = first + timedelta(days=11)
        for cron in CRONS:
            schedule = Schedule(cron=cron, timezone=zone)
            expected = [stamp_of(each) for each in schedule.between(first, last)]
            assert list(stamps_back(schedule, first, last, first))[::-1] == expected, (cron, month)


def test_an_interval_counts_from_its_origin():
    origin = datetime(2026, 1, 1, 1, tzinfo=timezone.utc)
    first, last = origin + timedelta(hours=1), origin + timedelta(hours=21)
    stamps = stamps_back(Schedule(every=timedelta(hours=7)), first, last, origin)
    assert list(stamps) == ["20260101T220000Z", "20260101T150000Z", "20260101T080000Z"]
