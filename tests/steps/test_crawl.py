import asyncio
import socket
from urllib.parse import urlsplit

import pytest

from metered_fetch.errors import DiscoveryError
from metered_fetch.sandbox.messages import Page


def crawl(project, start, **settings):
    bounds = {name: settings.pop(name) for name in ("follow", "max_depth", "max_pages") if name in settings}
    discover = {"crawl": {"start": start, **bounds}}
    return project.job(
        **{"connection": "direct", "discover": discover, "fields": {"name": {"css": "h1"}}, **settings}
    )


def test_a_crawl_fetches_each_page_once_and_include_says_which_give_records(project, box, shop):
    (elsewhere,) = box.add_hosts(1)
    links = [
        "/categories",
        "/categories#top",
        "/moved",
        "/private/a",
        "/photo.jpg",
        "mailto:a@b.example",
        elsewhere,
    ]
    box.route("/moved", lambda hit: Page(status=301, headers={"location": "/product/1"}))
    start = box.route("/start", "".join(f'<a href="{link}">x</a>' for link in links))
    job = crawl(project, start, extract={"include": "/product/"}, fetch={"workers": 2})
    for _ in range(2):
        summary = project.run(job)
        assert (summary.records, summary.coverage, max(shop.asked().values())) == (50, "full", 1)
    assert len(shop.asked()) == 3 + 12 + 50


@pytest.mark.parametrize(("bound", "pages"), [({"max_pages": 7}, 7), ({"max_depth": 3}, 4)])
def test_an_endless_calendar_ends_at_a_stated_bound(project, box, shop, bound, pages):
    summary = project.run(crawl(project, f"{box.site_url}/calendar/1", **bound))
    assert (summary.records, shop.asked().total(), summary.coverage) == (pages, pages, "partial")
    assert next(iter(bound)) in summary.notes[0] and f"/calendar/{pages + 1}" in summary.notes[0]


@pytest.mark.slow
def test_the_default_bound_fails_and_keeps_the_pages(project, box, shop):
    with pytest.raises(DiscoveryError, match="beyond 1,000 pages"):
        project.run(crawl(project, f"{box.site_url}/calendar/1"))
    assert project.run(crawl(project, f"{box.site_url}/calendar/1", max_pages=1002)).records == 1002
    assert shop.asked().total() == 1002


@pytest.mark.slow
def test_a_page_that_fails_hides_its_links_until_a_replay(project, box, shop):
    box.fail("/category/2?page=3", 500, times=None)
    job = crawl(project, f"{box.site_url}/categories", extract={"include": "/product/"})
    summary = project.run(job)
    assert (summary.records, summary.coverage, summary.dead_letters) == (47, "partial", 1)
    box.heal(), box.reset_books()
    summary = project.run(job, replay="again")
    assert (summary.records, summary.coverage, shop.asked().total()) == (50, "full", 4)


@pytest.mark.parametrize("connection", ["direct", "api"])
def test_redirects_and_stubs_lead_to_pages_that_count_once(project, box, connection):
    box.set(page_bytes=0)
    for name, number in (("old", 1), ("older", 2)):
        box.route(f"/{name}", lambda hit, n=number: Page(status=301, headers={"location": f"/product/{n}"}))
    box.route("/stub", '<meta http-equiv="refresh" content="0; url=/product/3">')
    start = box.route(
        "/start", "".join(f'<a href="/{each}">x</a>' for each in ("old", "older", "product/1", "stub", "no"))
    )
    job = crawl(project, start, extract={"include": "/product/"}, connection=connection)
    assert project.run(job).coverage == "full"
    assert sorted(record["url"][-1] for record in project.records(job)) == ["1", "2", "3"]


def test_a_redirect_to_a_login_leaves_the_crawl_partial(project, box):
    box.route("/category/2", lambda hit: Page(status=302, headers={"location": "/login?next=/category/2"}))
    summary = project.run(crawl(project, f"{box.site_url}/categories", follow="/category/"))
    assert (summary.coverage, summary.unpublished) == ("partial", {"login_wall": 1})


def test_a_link_to_another_port_is_another_service(project, box, shop):
    other = box.add_hosts(1, same_address=True)[-1]
    start = box.route(
        "/start", f'<h1>Start</h1><a href="/product/1">One</a><a href="{other}/product/2">Two</a>'
    )
    project.run(crawl(project, start, max_depth=1))
    assert other != box.site_url and set(shop.asked()) == {"/start", "/product/1"}


@pytest.mark.slow
@pytest.mark.parametrize("links", [1, 12])
def test_links_to_a_dead_subdomain_do_not_hold_the_run(project, box, monkeypatch, links):
    port, resolve = urlsplit(box.site_url).port, socket.getaddrinfo

    def lookup(host, *rest, **more):
        if host == "old.shop.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve("127.0.0.1" if host == "shop.test" else host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)
    monkeypatch.setattr("uvloop.new_event_loop", asyncio.new_event_loop)
    dead = "".join(f'<a href="http://old.shop.test:{port}/{number}">Old</a>' for number in range(links))
    box.route("/start", f'<h1>Start</h1><a href="/product/1">One</a>{dead}')
    job = crawl(project, f"http://shop.test:{port}/start", max_depth=1, retry={"give_up_after": "5s"})
    summary = project.run(job)
    assert (summary.state, summary.records, summary.coverage) == ("published", 2, "partial")
    assert any("old.shop.test" in note for note in summary.notes)
