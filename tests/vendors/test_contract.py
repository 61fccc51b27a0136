"""What every vendor promises, judged by the sandbox's books."""

import gzip
import logging
from urllib.parse import quote_plus

import httpx
import pytest

from metered_fetch.errors import SetupError
from metered_fetch.policy.envelope import Outcome
from metered_fetch.sandbox import Page
from metered_fetch.transport.cookies import CookieJar

APIS = ["roamingproxy", "zyte", "scrapingbee", "scraperapi", "scrapfly", "zenrows", "relay"]


@pytest.fixture(params=["direct", *APIS])
def fetch(request, connect):
    return connect(request.param)


@pytest.fixture(params=APIS)
def api(request):
    return request.param


def spent(box, fetch):
    return len(box.log()) if fetch.vendor.name == "direct" else box.bill().total


def test_pages_come_whole_and_cost_what_the_books_say(box, fetch):
    box.set(latency=0.02)
    replies = fetch.together([f"/product/{n}" for n in range(1, 21)])

    assert sum(reply.units for reply in replies) == spent(box, fetch) > 0
    assert len(box.log()) == 20
    assert max(reply.units for reply in replies) <= fetch.vendor.max_units(region=None, render=False)
    page = replies[6].envelope
    assert (page.status, page.content_type) == (200, "text/html; charset=utf-8")
    assert page.url == page.final_url == f"{box.site_url}/product/7"
    assert page.body == httpx.get(page.url, trust_env=False).content
    assert box.key not in repr([dict(visit.headers) for visit in box.log()])


def test_the_targets_errors_are_answers(box, fetch):
    statuses = [400, 401, 403, 404, 409, 422, 429, 500, 502, 503]
    box.fail("/product/1", statuses, retry_after=7)
    replies = [fetch("/product/1") for _ in statuses]

    # These keep the site's headers back with its error page.
    retry_after = None if fetch.vendor.name in ("scraperapi", "scrapingbee", "zenrows") else "7"
    for status, reply in zip(statuses, replies, strict=True):
        if (fetch.vendor.name, status) == ("zenrows", 422):  # Its word for any failure.
            assert reply.outcome is Outcome.BLOCKED
            continue
        assert (reply.outcome, reply.envelope.status) == (Outcome.ANSWERED, status)
        assert reply.retry_after == retry_after or status == 404
        assert f"Error {status}" in reply.envelope.text or (retry_after is None and not reply.envelope.body)
    assert sum(reply.units for reply in replies) == spent(box, fetch)


def test_an_error_page_that_the_job_expects_comes_whole(box, fetch):
    box.route("/members", "Members only", status=403)
    reply = fetch("/members", wanted_statuses=[200, 403])

    assert reply.envelope.status == 403
    assert reply.envelope.text == ("" if fetch.vendor.name == "scraperapi" else "Members only")
    assert reply.units == spent(box, fetch)


def test_redirects_are_followed_or_handed_over(box, fetch):
    box.route("/old", status=301, headers={"Location": "product/2"})
    box.route("/lost", status=302, headers={"Location": "/nowhere"})
    page = fetch("/old").envelope

    if fetch.vendor.follows_redirects:
        assert (page.status, page.final_url, page.location) == (200, f"{box.site_url}/product/2", None)
        assert fetch("/lost").envelope.status == 404
    else:
        assert (page.status, page.location, len(box.log())) == (301, "product/2", 1)


def test_bodies_keep_their_meaning(box, fetch):
    box.route(
        "/latin", "café €".encode("cp1252"), headers={"Content-Type": "text/html; charset=windows-1252"}
    )
    box.route("/packed", gzip.compress(b"unpacked"), headers={"Content-Encoding": "gzip"})
    box.route("/empty", b"")

    assert [fetch(path).envelope.text for path in ("/latin", "/packed", "/empty")] == [
        "café €",
        "unpacked",
        "",
    ]


def test_a_binary_body_is_intact_or_refused(box, fetch):
    reply = fetch("/sitemap.xml.gz")

    if fetch.vendor.binary_safe:
        assert gzip.decompress(reply.envelope.body).count(b"<loc>") == 50
    else:
        assert (reply.outcome, reply.envelope) == (Outcome.REFUSED, None)
        assert "discover.connection: direct" in reply.detail
    assert reply.units == spent(box, fetch)


def test_the_target_sees_the_url_as_given(box, fetch):
    path = "/a%2Fb/%C3%A9?b=2&a=1+2&a=%20&flag&to=x%26y"
    fetch(path)
    assert [visit.path for visit in box.log()] == [path]


def test_headers_reach_the_target_where_the_vendor_says_so(box, fetch):
    fetch("/product/1", headers={"Accept-Language": "de"})
    seen = {name.lower(): value for name, value in box.log()[0].headers.items()}
    assert (seen.get("accept-language") == "de") == fetch.vendor.forwards_headers


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_method_and_body_reach_the_target_or_the_vendor_says_it_cannot(box, fetch, method):
    headers, body = {"Content-Type": "application/json"}, '{"q": "a&b=c#d é"}'
    problems = fetch.vendor.request_problems(method=method, headers=headers, has_body=True)
    if fetch.vendor.name in ("roamingproxy", "relay"):
        assert [part for part, _ in problems] == ["method"]
        return
    box.route("/search", lambda hit: hit.body)
    reply = fetch("/search", method=method, headers=headers, body=body.encode())

    (visit,) = box.log()
    assert (problems, visit.method, visit.body, reply.envelope.text) == ([], method, body, body)
    assert {name.lower(): value for name, value in visit.headers.items()}[
        "content-type"
    ] == "application/json"
    assert reply.units == spent(box, fetch)


@pytest.mark.parametrize("wants_cookies", [False, True])
def test_response_headers_come_back_where_the_vendor_says_so(box, fetch, wants_cookies):
    links = ['</p?page=1>; rel="prev"', '</p?page=3>; rel="next"']
    box.route("/p", headers={"Link": "\n".join(links), "X-WP-Total": "57"})
    headers = fetch("/p", wants_cookies=wants_cookies).envelope.headers

    if fetch.vendor.request_problems(reads_headers=True):
        assert not headers
    else:
        assert (headers["link"], headers["X-WP-Total"], "cost" in headers) == (", ".join(links), "57", False)


@pytest.mark.parametrize("name", ["direct", "zyte", "scrapingbee", "scrapfly", "zenrows"])
@pytest.mark.parametrize(
    ("content_type", "body"),
    [("text/html; charset=utf-8", "é".encode()), ("application/json", b'{"a": 1}'), ("image/png", b"\x89\0")],
)
def test_cookies_go_both_ways(box, connect, name, content_type, body):
    fetch, jar = connect(name), CookieJar()
    cookies = "sid=a1==; Path=/; Expires=Wed, 21 Oct 2099 07:28:00 GMT; HttpOnly\nlang=de"
    box.route("/login", body, headers={"Set-Cookie": cookies, "Content-Type": content_type})
    page = fetch("/login", wants_cookies=True).envelope
    jar.take(page.final_url, page.headers)
    fetch("/product/1", headers={"Cookie": jar.header_for(f"{box.site_url}/product/1")})

    assert fetch.vendor.request_problems(cookies=True, headers={"Cookie": "a=1"}) == []
    assert page.body == body
    assert sorted(box.log()[1].headers["cookie"].split("; ")) == ["lang=de", "sid=a1=="]
    assert jar.header_for("http://localhost/") is None


def test_a_secret_header_is_refused_or_goes_no_further_than_the_first_hop(box, fetch):
    (other,) = box.add_hosts(1)
    box.route("/away", status=302, headers={"Location": f"{other}/product/1"})
    if not fetch.vendor.request_problems(headers={"X-Customer": "{{ conn.shop.login }}"}):
        page = fetch("/away", headers={"X-Customer": "c-1234"}, secrets=["c-1234"]).envelope
        assert (page.location, [visit.path for visit in box.log()]) == (f"{other}/product/1", ["/away"])
    assert bool(box.log()) == (fetch.vendor.name in ("direct", "zyte"))


def test_a_page_over_the_limit_is_refused_and_still_counted(box, fetch):
    box.route("/exact", "x" * 1000)
    box.route("/over", "x" * 1001)
    box.route("/far-over", "x" * 500_000)
    exact, *over = (fetch(path, max_bytes=1000) for path in ("/exact", "/over", "/far-over"))

    assert exact.envelope.bytes == 1000
    assert [(r.outcome, r.envelope) for r in over] == [(Outcome.REFUSED, None)] * 2
    assert all("fetch.max_bytes" in reply.detail for reply in over)
    assert sum(reply.units for reply in [exact, *over]) == spent(box, fetch)


@pytest.mark.parametrize("fault", ["drop", "truncate"])
def test_a_broken_answer_is_no_page_and_is_asked_for_once(box, fetch, fault):
    fetch("/product/1")  # Leaves a kept-alive connection, on which aiohttp would try twice.
    box.fail("/product/2", fault)
    reply = fetch("/product/2")

    assert (
        reply.outcome in (Outcome.UNREACHABLE, Outcome.BROKEN, Outcome.BLOCKED)
        or reply.envelope.status == 503
    )
    assert [visit.path for visit in box.log()] == ["/product/1", "/product/2"]


def test_a_dripping_page_ends_at_the_timeout(box, fetch):
    box.fail("/product/1", "drip")
    reply = fetch("/product/1", timeout=0.2)

    assert reply.outcome is (Outcome.BROKEN if fetch.vendor.name == "direct" else Outcome.UNCLEAR)
    assert reply.units >= 1


def test_the_environment_does_not_redirect_or_sign_requests(box, fetch, monkeypatch, tmp_path, dead_url):
    (tmp_path / "netrc").write_text("default login me password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, dead_url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    box.route("/login", headers={"Set-Cookie": "session=1"})

    assert [fetch(path).envelope.status for path in ("/login", "/product/1")] == [200, 200]
    assert not {"authorization", "cookie"} & {name.lower() for name in box.log()[1].headers}


def test_a_lost_answer_is_unclear_and_billed_once(box, connect, api):
    fetch = connect(api)
    first = fetch("/product/1")
    box.fail_api(["drop", "gateway", "garbled"])
    replies = [fetch("/product/2") for _ in range(3)]

    assert [(reply.outcome, reply.envelope) for reply in replies] == [(Outcome.UNCLEAR, None)] * 3
    assert box.bill().calls == 4
    assert sum(reply.units for reply in [first, *replies]) == box.bill().total


def test_the_vendors_own_errors_are_free_and_no_page(box, connect, api):
    fetch = connect(api)
    box.fail_api([429, 503, 400], retry_after=3)
    busy, down, refused = replies = [fetch("/product/1") for _ in range(3)]

    assert (busy.outcome, busy.retry_after) == (Outcome.VENDOR_BUSY, "3")
    assert down.outcome in (Outcome.VENDOR_DOWN, Outcome.VENDOR_BUSY)
    assert refused.outcome is Outcome.REFUSED
    assert [(reply.units, reply.envelope) for reply in replies] == [(0, None)] * 3
    assert box.bill().total == 0


def test_an_unreachable_vendor_is_down(connect, api, dead_url):
    reply = connect(api, base_url=dead_url)("/product/1")
    assert (reply.outcome, reply.units) == (Outcome.VENDOR_DOWN, 0)


def test_a_bad_key_or_a_suspension_stops_the_account(box, connect, api, caplog):
    caplog.set_level(logging.DEBUG)
    fetch = connect(api, key="wrong+k3y/77")
    bad_key = fetch("/product/1")
    box.set(suspended=True)
    suspended = connect(api)("/product/1")

    assert [(r.outcome, r.units) for r in (bad_key, suspended)] == [(Outcome.ACCOUNT, 0)] * 2
    assert "Invalid API key: ***" in bad_key.detail
    assert "k3y" not in f"{bad_key} {vars(fetch.vendor)} {fetch.vendor.test_call()} {caplog.text}"


def test_a_vendors_redirect_is_not_followed_and_its_echo_is_hidden(box, connect, api):
    fetch = connect(api, base_url=box.site_url)

    def echo(hit):
        said = f"{hit.target} {' '.join(hit.headers.values())}"
        return Page(f'{{"detail": "{said}"}}', 307, {"Location": "/elsewhere"})

    box.route(fetch.vendor.path, echo)
    reply = fetch("/product/1")

    assert (reply.outcome, len(box.log())) == (Outcome.ACCOUNT, 1)
    assert "***" in reply.detail
    assert not any(form in reply.detail for form in (box.key, quote_plus(box.key), "czNjcmV0"))


def test_account_calls_are_free_and_tell_a_bad_key(box, connect, api):
    calls = [connect(api, key=key).vendor.test_call() for key in (box.key, "wrong")]
    if api == "zyte":
        assert calls == [None, None]
        return
    sent = [httpx.request(c.method, c.url, headers=c.headers, content=c.body, trust_env=False) for c in calls]

    assert [response.status_code for response in sent] == [200, 401]
    assert box.bill().total == 0


def test_an_unfit_connection_is_refused_without_its_secrets(connect, api):
    for fields, cause in [
        ({"key": ""}, "no API key"),
        ({"key": "hunter2\nmore"}, "line break"),
        ({"proxies": ["http://me:hunter2@127.0.0.1:1"]}, "proxies"),
        ({"base_url": "https://me:hunter2@api.example"}, "base URL"),
    ]:
        with pytest.raises(SetupError, match=cause) as caught:
            connect(api, **fields)
        assert "hunter2" not in str(caught.value)
