"""Outages, walls and bans in the midst of steps."""

import pytest

from metered_fetch.errors import FetchStopped

THIRD_PAGE = "/api/products?after=Pj4%2BMTA%3D"


def test_a_lone_list_waits_out_an_outage_that_outlasts_its_retries(project, box, shop):
    box.fail(THIRD_PAGE, 503, times=3)
    summary = project.run(shop.api(shop.cursor, retry={"attempts": 2}))
    assert (summary.records, summary.coverage, shop.asked().total()) == (50, "full", 13)


def test_a_list_whose_site_stays_down_stops_and_resumes_at_its_page(project, box, shop):
    box.fail(THIRD_PAGE, 503, times=None)
    job = shop.api(shop.cursor, retry={"attempts": 2, "give_up_after": "1s"})
    with pytest.raises(FetchStopped, match="has been down"):
        project.run(job)
    box.heal(), box.reset_books()
    assert (project.run(job).records, shop.asked().total()) == (50, 8)
