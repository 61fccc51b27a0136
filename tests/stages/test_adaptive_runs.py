"""What `select: adaptive` learns in one run reaches the next, through the job's history."""

from datetime import timedelta

from tests.support.project import NOW


def test_a_page_whose_lastmod_moves_is_fetched_at_once(project, box):
    box.set(pages=18)
    job = project.job(
        schedule="@hourly", extract={"select": "adaptive", "limit": 6}, fields={"price": {"css": ".price"}}
    )
    start = NOW.replace(minute=0, second=0) + timedelta(days=2)
    for hour in range(3):
        project.run(job, start + timedelta(hours=hour))
    edited = 0
    for hour in range(3, 6):
        # A page that was fetched in the last run has the least claim on this one.
        last = project.records(job, start + timedelta(hours=hour - 1))
        edited = min({int(record["url"].split("/")[-1]) for record in last} - {edited})
        box.change([edited], lastmod=start + timedelta(hours=hour, minutes=-5))
        project.run(job, start + timedelta(hours=hour))
        assert f"/product/{edited}" in {
            record["url"].removeprefix(box.site_url)
            for record in project.records(job, start + timedelta(hours=hour))
        }
