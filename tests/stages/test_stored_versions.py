"""A page that has not changed is neither downloaded nor stored again. The site's log and the disk are the judges."""

import random
import shutil
from collections import Counter
from itertools import count

import pytest

from metered_fetch import Dataset
from metered_fetch.sandbox import Page
from tests.support.command import Command
from tests.support.project import later

FIELDS = {"price": {"css": ".price", "type": "integer"}}


class Site:
    """Pages with a price, a nonce and a validator, which follows the price unless the site lies."""

    def __init__(self, project, pages=80, header="etag", padding=200):
        self.project, self.header, self.lies, self.nonces = project, header, False, None
        self.prices, self.lastmods, self.sent, self._hours = [10] * pages, {}, {}, count()
        self._padding = [random.Random(page).randbytes(padding).hex() for page in range(pages)]
        project.box.route("/sitemap.xml", self._sitemap)
        for page in range(pages):
            project.box.route(f"/p/{page}", lambda hit, page=page: self._answer(hit, page))

    def _sitemap(self, hit):
        entry = "<url><loc>/p/{}</loc><lastmod>{}</lastmod></url>".format
        pages = range(len(self.prices))
        return f"<urlset>{''.join(entry(page, self.lastmods.get(page, '2026-01-01')) for page in pages)}</urlset>"

    def _answer(self, hit, page):
        version = 10 if self.lies else self.prices[page]
        name, asks, value = {
            "etag": ("etag", "if-none-match", f'"{version}"'),
            "date": ("last-modified", "if-modified-since", f"Thu, 01 Jan 2026 00:00:{version} GMT"),
            None: ("x-none", "x-none", "1"),
        }[self.header]
        if {key.lower(): each for key, each in hit.headers.items()}.get(asks, "").removeprefix("W/") == value:
            return Page(status=304, headers={name: value})
        value = f"W/{value}" if name == "etag" else value  # As nginx does when it compresses.
        nonce = next(self.nonces) if self.nonces else ""
        body = (
            f"<!-- {nonce} --><h1>é {page}</h1><p class=price>{self.prices[page]}</p><p>{self._padding[page]}"
        )
        self.sent[page] = body.encode("cp1252")
        return Page(self.sent[page], headers={name: value, "content-type": "text/html; charset=windows-1252"})

    def run(self, **settings):
        """Run the job, check its records against the site, and return how the site answered."""
        self.job = self.project.job(**{"connection": "direct", "fields": FIELDS, **settings})
        self.project.box.reset_books()
        self.project.run(self.job, date := later(seconds=next(self._hours)))
        self.records = self.project.records(self.job, date)
        assert {int(row["url"].split("/")[-1]): row["price"] for row in self.records} == dict(
            enumerate(self.prices)
        )
        return Counter(visit.status for visit in self.project.page_visits())

    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.project.output.glob("shop/runs/*/pages/*"))


@pytest.mark.parametrize("header", ["etag", pytest.param("date", marks=pytest.mark.slow)])
def test_an_unchanged_page_is_not_downloaded_and_still_gives_its_record(project, header):
    site = Site(project, header=header)
    site.nonces = count()
    assert site.run() == {200: 80}
    assert site.run() == {200: 20, 304: 60}
    site.prices[:40] = [11] * 40
    answers = site.run(fields=FIELDS | {"name": {"css": "h1"}})
    assert answers.total() == 80 and 20 <= answers[304] <= 40
    data = Dataset(project.output, "shop")
    for record in site.records:
        page = int(record["url"].split("/")[-1])
        assert (record["status"], record["name"]) == (200, f"é {page}")
        assert data.page(record).body == site.sent[page]


def test_a_host_with_false_validators_is_fetched_in_full_at_once_and_from_then_on(project):
    site = Site(project)
    site.lies = True
    site.run()
    assert site.run()[304]
    site.prices[::2] = [11] * 40
    assert site.run() == {200: 80}
    site.prices[7] = 12
    assert site.run() == {200: 80}


@pytest.mark.slow
def test_what_one_lane_catches_holds_for_the_lanes_that_have_finished(project):
    site = Site(project)
    site.lies = True
    site.run(fetch={"workers": 4})
    # One page in the last lane gives the lie away, through its lastmod.
    last = max(project.attempts(site.job, later()), key=lambda row: (row.lane, row.position))
    page = int(last.url.split("/")[-1])
    site.prices[page], site.lastmods[page] = 11, "2026-02-01"
    assert site.run(fetch={"workers": 4})[200] == 80


@pytest.mark.slow
def test_a_change_that_the_sample_misses_is_found_within_a_few_runs(project):
    site = Site(project, pages=12)
    site.lies = True
    site.run()
    site.prices[5] = 11
    for hour in range(1, 5):
        project.run(site.job, later(seconds=hour))
    assert sorted(row["price"] for row in project.records(site.job, later(seconds=4))) == [10] * 11 + [11]


@pytest.mark.parametrize(
    "change",
    [{"fetch": {"conditional": False}}, {"fetch": {"params": {"currency": "EUR"}}}, {"connection": "api"}],
    ids=["switched off", "another request", "a vendor that passes no headers on"],
)
def test_no_validator_is_sent(project, change):
    site = Site(project, pages=12)
    site.run()
    assert site.run(**change) == {200: 12}


def test_a_page_whose_stored_version_is_gone_is_asked_for_again(project):
    site = Site(project, pages=12)
    site.run()
    shutil.rmtree(next(project.output.glob("shop/runs/*/pages")))
    assert site.run(retry={"attempts": 1})[200] == 12


def test_new_nonces_cost_little_space_and_each_version_comes_back_exactly(project, tmp_path):
    site = Site(project, pages=20, header=None, padding=40_000)
    site.nonces, versions = count(), []
    site.run()
    first = site.stored_bytes()
    for _ in range(3):
        site.run()
        versions.append((site.records, dict(site.sent)))
    assert first > 20 * 35_000 and site.stored_bytes() - first < 3 * 20 * 1000
    for records, sent in versions:
        record = next(row for row in records if row["url"].endswith("/p/3"))
        Command(project)(
            "trace", site.job, record["url"], "--date", record["logical_date"], "--save", tmp_path / "page"
        )
        assert (tmp_path / "page").read_bytes() == sent[3]


@pytest.mark.slow
def test_keep_pages_leaves_every_current_page_readable_and_the_space_bounded(project):
    site = Site(project, pages=6, header=None, padding=40_000)
    site.nonces, data = count(), Dataset(project.output, "shop")
    site.run()
    one_copy = site.stored_bytes()
    for _ in range(2):
        site.run()
    # Published again with a short `keep_pages`, the third run outlives the second, but needs the first.
    project.run(project.job(connection="direct", fields=FIELDS, keep_pages="1ms"), later(seconds=2))
    assert [bool(list(run.glob("pages/*"))) for run in sorted(project.output.glob("shop/runs/*"))] == [
        1,
        0,
        1,
    ]
    assert {data.page(row).body for row in data.current().to_pylist()} == set(site.sent.values())

    site.run(keep_pages="1ms")
    assert {data.page(row).body for row in data.current().to_pylist()} == set(site.sent.values())
    assert site.stored_bytes() < 1.2 * one_copy


@pytest.mark.parametrize("source", ["crawl", "steps"])
def test_the_pages_of_a_crawl_or_a_paginated_list_are_stored_once_too(project, box, source):
    padding, nonces = [random.Random(page).randbytes(20_000).hex() for page in range(5)], count()
    for page in range(5):
        link = f"<a rel=next href='/p/{page + 1}'>on</a>" * (page < 4)
        text = f"<h1>{page}</h1>{link}<p>{padding[page]}"
        box.route(f"/p/{page}", lambda hit, text=text: f"<!-- {next(nonces)} -->{text}")
    start = f"{box.site_url}/p/0"
    how = {"start": start} if source == "crawl" else [{"url": start, "paginate": {"next": {"css": "a"}}}]
    job = project.job(connection="direct", discover={source: how}, fields={"number": {"css": "h1"}})
    sizes = []
    for run in range(2):
        project.run(job, later(seconds=run))
        assert sorted(row["number"] for row in project.records(job, later(seconds=run))) == list("01234")
        sizes.append(sum(path.stat().st_size for path in project.output.glob("shop/runs/*/pages/*")))
    assert sizes[0] > 100_000 and sizes[1] - sizes[0] < 10_000
