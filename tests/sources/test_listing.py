import json

import pytest

from metered_fetch.errors import DiscoveryError
from metered_fetch.job.sections import Listing
from metered_fetch.policy.envelope import Envelope
from metered_fetch.sources.entry import Entry, Invalid
from metered_fetch.sources.listing import read_listing

SITE = "https://shop.example"


def read(page, links, onward=None):
    body = (page if isinstance(page, str) else json.dumps(page)).encode()
    envelope = Envelope(f"{SITE}/old", 200, f"{SITE}/new/", "text/html", body, encoding="utf-8")
    return read_listing(envelope, Listing(url=envelope.url, links=links, next=onward))


def test_html_links_come_from_the_match_or_the_link_within_or_around_it():
    page = read(
        '<base href="/shop/"><a class=p href=" a?x=1&copy=2 ">A</a>'
        '<li class=p><a href="#">+</a><a href=b>B</a></li>'
        '<a href="/c"><h2 class=p>C</h2></a><li class=p>Advert</li><a class=p href="tel:1">D</a>'
        '<link rel=next href="?page=2">',
        ".p",
        "[rel=next]",
    )
    assert page.links == [
        *(Entry(SITE + path) for path in ("/shop/a?x=1&copy=2", "/shop/b", "/c")),
        Invalid("tel:1"),
    ]
    assert page.next_url == f"{SITE}/shop/?page=2"


@pytest.mark.parametrize("last", ["", "<a>", '<a href="#">', '<a href="javascript:void(0);">', "<a href>"])
def test_a_next_link_that_is_switched_off_ends_the_listing(last):
    assert read(f"<p>{last}", ".p", "a") == ([], None)


def test_json_links_are_resolved_against_the_final_url():
    document = {"items": [{"urls": ["a", None]}, {"urls": ["/b"]}], "page": 2}
    page = read(document, "items[*].urls", "page && join('', ['?page=', to_string(page)])")
    assert page == ([Entry(f"{SITE}/new/a"), Entry(f"{SITE}/b")], f"{SITE}/new/?page=2")


@pytest.mark.parametrize("items", [[], None])
def test_an_empty_json_page_is_no_error(items):
    assert read({"data": {"items": items}, "next": False}, "data.items[].url", "next") == ([], None)


@pytest.mark.parametrize(
    ("page", "links", "onward", "cause"),
    [
        (" ", "a", None, "blank"),
        ("<p>", "items[*].url", None, "not a CSS selector"),
        ("<p>x</p>", "p", None, "neither are nor hold a link"),
        ('<a href="javascript:more()">', "p", "a", "no http or https URL"),
        ({"items": []}, "li > a[href]", None, "JMESPath"),
        ({"error": "slow down"}, "items[].url", None, "slow down"),
        ({"items": [{"url": "/a"}]}, "items", None, "no URL"),
        ({"items": [], "next": 2}, "items", "next", "no URL"),
        ({"items": [], "next": "eyJpZCI6N30="}, "items", "next", "no URL"),
        ('{"items": ["/a", ', "items", None, "truncated"),
    ],
)
def test_a_page_that_does_not_fit_says_why(page, links, onward, cause):
    with pytest.raises(DiscoveryError, match=cause):
        read(page, links, onward)


def test_queries_are_in_the_listings_charset_and_paths_in_utf_8():
    body = '<a class=p href="/é?q=é">A</a><a rel=next href="?q=ü&p=2">B</a>'.encode("latin-1")
    envelope = Envelope(f"{SITE}/", 200, None, "text/html; charset=iso-8859-1", body)
    page = read_listing(envelope, Listing(url=envelope.url, links=".p", next="[rel=next]"))
    assert page == ([Entry(f"{SITE}/%C3%A9?q=%E9")], f"{SITE}/?q=%FC&p=2")
