"""Requests with a method, a body and headers, from the caller down to the site."""

import pytest

from metered_fetch import Request
from metered_fetch.actions.fetch_urls import fetch_urls
from metered_fetch.errors import JobError
from metered_fetch.policy.keys import idempotency_key
from metered_fetch.sandbox import Page
from metered_fetch.traffic.runner import Runner
from tests.support.project import NOW
from tests.vendors.conftest import example_installed, example_wheel  # noqa: F401


@pytest.fixture
def send(project):
    def send(*requests, vendor="direct", **settings):
        project.connect("api", vendor)
        run = project.deployment.run(project.job(**settings), NOW)
        return fetch_urls(run, project.deployment, Runner(), requests, purpose="hook", key_seed="once")

    return send


def lower(headers):
    return {name.lower(): value for name, value in headers.items()}


def test_identity_covers_what_changes_the_answer_and_no_secret():
    url = "https://shop.example/api?a=1"
    others = [
        Request.of(url, params={"b": 2}),
        Request.of(url, headers={"Accept-Language": "de"}),
        Request.of(url, method="POST"),
        Request.of(url, method="PUT"),
        Request.of(url, json={"page": 1}),
        Request.of(url, json={"page": 2}),
        Request.of(url, body=b"\xff"),
        Request.of(url, body=b"\xfe"),
    ]
    old, new = (
        Request.of(url, params={"token": token}, form={"password": token}, headers={"X-Api-Key": token})
        for token in ("s3cret one/é", "s3cret+two")
    )
    assert Request.of(url).identity == url
    assert len({url, *(request.identity for request in others)}) == len(others) + 1
    assert old.identity == new.identity
    assert "s3cret" not in f"{old.identity} {old!r}"


def test_a_plain_get_is_sent_under_its_url_s_key(send, box):
    url = f"{box.site_url}/product/1?token=s3cret-one"
    (result,) = send(Request.of(url), vendor="roamingproxy")
    assert result.attempt.key == idempotency_key("shop", "once", url, region=None, render=False, generation=0)


def test_equal_requests_are_sent_once_and_others_each(send, box, project):
    url = box.route("/search", lambda hit: hit.body + hit.headers["X-Token"].encode())
    asked = [("a", "token-one"), ("b", "token-one"), ("a", "token-one"), ("a", "token-two")]
    results = send(*(Request.of(url, body=body, headers={"X-Token": token}) for body, token in asked))
    assert [result.envelope.text for result in results] == list(map("".join, asked))
    assert len(project.page_visits()) == 3


@pytest.mark.parametrize("vendor", ["direct", "zyte"])
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_post_is_redirected_as_in_a_browser(send, box, project, vendor, status):
    url = box.route("/login", status=status, headers={"Location": "/product/1", "Set-Cookie": "sid=7"})
    (result,) = send(Request.of(url, json={"a": 1}, headers={"Authorization": "Bearer x"}), vendor=vendor)

    first, second = project.page_visits()
    assert (first.method, first.body, result.miss) == ("POST", '{"a":1}', None)
    kept = ("POST", '{"a":1}', "application/json") if status >= 307 else ("GET", "", None)
    assert (second.method, second.body, lower(second.headers).get("content-type")) == kept
    assert (lower(second.headers)["cookie"], lower(second.headers)["authorization"]) == ("sid=7", "Bearer x")


def test_no_secret_header_or_cookie_follows_a_redirect_to_another_host(send, box, project):
    (other,) = box.add_hosts(1)
    url = box.route("/login", status=302, headers={"Location": f"{other}/product/1", "Set-Cookie": "sid=7"})
    request = Request.of(url, form={"a": 1}, headers={"X-Token": "s3cret", "Accept-Language": "de"})
    (result,) = send(request, extract={"allow_hosts": "127.0.0.2"})
    seen = lower(project.page_visits()[1].headers)
    assert (result.miss, seen["accept-language"], seen.keys() & {"x-token", "cookie"}) == (None, "de", set())


def test_each_hop_through_a_vendor_is_counted(project, box):
    project.connect("api", "zyte")
    url = box.route("/old", status=301, headers={"Location": "/product/1"})
    summary = project.run(project.job(discover={"urls": url}, fetch={"headers": {"X-Token": "s3cret"}}))
    assert (summary.good, summary.units, box.bill().pages) == (1, box.bill().total, 2)


@pytest.mark.usefixtures("example_installed")
@pytest.mark.parametrize("vendor", ["relay", "roamingproxy"])
def test_a_vendor_that_knows_no_post_is_never_given_one(send, box, project, vendor):
    post, get = send(
        Request.of(f"{box.site_url}/product/1", json={}), f"{box.site_url}/product/2", vendor=vendor
    )
    assert (post.miss.check, get.miss) == ("refused", None)
    assert f"{vendor} cannot send POST" in post.why
    assert [visit.path for visit in project.page_visits()] == ["/product/2"]


@pytest.mark.parametrize("vendor", ["direct", "zyte", "scrapingbee"])
def test_a_field_reads_a_header_from_the_stored_page(project, box, vendor):
    headers = {
        "Link": '</a>; rel="prev"\n</b>; rel="next"',
        "Set-Cookie": "a=s3cret",
        "X-Auth-Token": "s3cret",
    }
    project.connect("api", vendor)
    url = box.route("/list", lambda hit: Page("<h1>List</h1>", headers=headers))
    project.run(job := project.job(discover={"urls": url}))
    box.stop()
    project.run(
        job := project.job(discover={"urls": url}, fields={"next": {"header": "Link", "type": "url"}})
    )
    assert [record["next"] for record in project.records(job)] == [f"{box.site_url}/b"]
    assert "s3cret" not in repr(project.attempts(job))


@pytest.mark.parametrize(
    ("vendor", "header", "cause"),
    [("roamingproxy", "Link", "cannot report"), ("direct", "X-Token", "not stored")],
)
def test_a_header_that_no_page_will_have_is_refused_before_any_request(project, box, vendor, header, cause):
    project.connect("api", vendor)
    with pytest.raises(JobError, match=f"fields.link.header: .*{cause}"):
        project.run(project.job(fields={"link": {"header": header}}))
    assert box.log() == []
