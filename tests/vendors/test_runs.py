"""Whole runs through each vendor, judged by the sandbox's books."""

import threading

import pytest

from tests.support.project import later, wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("vendor", ["scrapingbee", "scraperapi", "scrapfly", "zenrows"])
def test_two_runs_publish_every_page_and_count_what_was_billed(project, box, vendor):
    box.set(pages=6, sitemap_gzip=True)
    box.route("/robots.txt", status=403)
    box.fail("/product/2", 503)
    project.connect("api", vendor)
    job = project.job(discover={"sitemaps": [f"{box.site_url}/sitemap.xml.gz"]})
    runs = [project.run(job), project.run(job, later(minutes=1))]

    assert [run.good for run in runs] == [6, 6]
    assert sum(run.units for run in runs) == box.bill().total
    assert box.bill().pages == 12


def test_zytes_limit_on_one_site_leaves_the_others_going(project, box):
    (other,) = box.add_hosts(1)
    # The limit sets in once its robots.txt has been read.
    box.route(
        "/robots.txt",
        lambda hit: (hit.origin == other and box.settings.api_busy_hosts.append(hit.host)) or "",
    )
    project.connect("api", "zyte")
    urls = [f"{site}/product/{number}" for site in (box.site_url, other) for number in range(1, 9)]
    job = project.job(discover={"urls": urls}, fetch={"rate": "10/s"})
    runs = []
    thread = threading.Thread(target=lambda: runs.append(project.run(job)))
    thread.start()
    try:
        wait_for(lambda: box.bill().pages == 8, timeout=20)
        turned_away = box.bill().calls - 8
    finally:
        box.set(api_busy_hosts=[])
        thread.join()
    assert (runs[0].good, box.bill().pages) == (16, 16)
    assert 1 <= turned_away <= 4
