"""Outages, walls and bans in the midst of steps."""

from contextlib import suppress

import pytest

from metered_fetch.errors import ChecksFailed, FetchStopped
from metered_fetch.sandbox.messages import Page, json_page

THIRD_PAGE = "/api/products?after=Pj4%2BMTA%3D"


def test_a_lone_list_waits_out_an_outage_that_outlasts_its_retries(project, box, shop):
    box.fail(THIRD_PAGE, 503, times=3)
    summary = project.run(shop.api(shop.cursor, retry={"attempts": 2}))
    assert (summary.records, summary.coverage, shop.asked().total()) == (50, "full", 13)


def test_a_list_before_the_last_step_waits_out_an_outage(project, box, shop):
    box.fail(THIRD_PAGE, 503, times=3)
    links = shop.cursor | {"items": {"json": "items[:1]"}, "fields": {"link": {"json": "url"}}}
    links["paginate"] = {"cursor": {"json": "meta.cursor"}}
    job = shop.job(links, {"url": "{{ row.link }}"}, fields={"name": {"css": "h1"}}, retry={"attempts": 2})
    assert (project.run(job).records, shop.asked().total()) == (10, 13 + 10)


def test_a_list_whose_site_stays_down_stops_and_resumes_at_its_page(project, box, shop):
    box.fail(THIRD_PAGE, 503, times=None)
    job = shop.api(shop.cursor, retry={"attempts": 2, "give_up_after": "1s"})
    with pytest.raises(FetchStopped, match="has been down"):
        project.run(job)
    box.heal(), box.reset_books()
    assert (project.run(job).records, shop.asked().total()) == (50, 8)


BANS = {
    "403": Page("<p>no</p>", 403),
    "same page": Page("<title>Ett ögonblick</title><p>Vi är strax tillbaka</p>"),
    "redirect": Page(status=302, headers={"location": "/sparr"}),
}


class Banning:
    """Serves 50 requests, and then the ban until it is lifted."""

    def __init__(self, view, ban):
        self.view, self.ban, self.served, self.refused = view, BANS[ban], 0, 0

    def __call__(self, hit):
        if self.ban and self.served >= 50:
            self.refused += 1
            return self.ban
        self.served += 1
        return self.view(hit)


def stops_and_resumes(project, job, site):
    """Return the summary of the run once the ban is over."""
    with pytest.raises(FetchStopped, match="nearly all of the latest pages"):
        project.run(job)
    assert 100 < site.refused <= 220
    site.ban = None
    with suppress(ChecksFailed):
        if (summary := project.run(job)).coverage == "full":
            return summary
    return project.run(job, replay="again")


@pytest.mark.parametrize("place", ["last", pytest.param("earlier", marks=pytest.mark.slow)])
def test_a_ban_stops_the_lists_of_all_lanes_and_no_good_page_is_bought_twice(project, box, shop, place):
    site = Banning(lambda hit: json_page({"items": [{"id": hit.query["n"]}]}), "403")
    cells = {"url": box.route("/cell", site) + "?n={{ row.n }}", "for_each": {"n": {"from": 1, "to": 500}}}
    steps = [cells]
    if place == "earlier":
        steps = [
            cells | {"items": {"json": "items"}, "fields": {"cell": {"json": "id"}}},
            {"url": box.route("/one", lambda hit: json_page({"items": [{"id": 1}]}))},
        ]
    summary = stops_and_resumes(project, shop.api(*steps, fetch={"workers": 3, "concurrency": 4}), site)
    assert (summary.records, summary.coverage, site.served) == (500, "full", 500)


@pytest.mark.slow
@pytest.mark.parametrize("ban", BANS)
def test_a_ban_stops_a_crawl(project, box, ban):
    site = Banning(lambda hit: f"<h1>Page {hit.query['n']}</h1>", ban)
    box.route("/leaf", site), box.route("/sparr", "<p>Vi är strax tillbaka</p>")
    start = box.route("/index", "".join(f'<a href="/leaf?n={n}">{n}</a>' for n in range(400)))
    job = project.job(
        connection="direct", discover={"crawl": {"start": start}}, extract={"include": "/leaf"},
        fields={"name": {"css": "h1"}}, fetch={"concurrency": 4},
    )  # fmt: skip
    summary = stops_and_resumes(project, job, site)
    assert (summary.records, site.served) == (400, 400)
