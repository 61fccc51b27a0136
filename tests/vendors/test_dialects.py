"""What is particular to each API."""

import json

import pytest
import scrapingbee
import zyte_api
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.job.account import Account
from metered_fetch.policy.envelope import Outcome, PageRequest
from metered_fetch.sandbox import Page
from metered_fetch.vendors.base import countries
from metered_fetch.vendors.http import Response
from metered_fetch.vendors.registry import make_vendor

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def roaming(connect):
    return connect("roamingproxy")


@pytest.mark.parametrize("outer_status", [False, True])
def test_roamingproxy_tells_the_targets_status_from_its_own(box, roaming, outer_status):
    box.set(outer_status=outer_status)
    box.fail("/product/1", [401, 409, 429, 503])
    assert [roaming("/product/1").envelope.status for _ in range(5)] == [401, 409, 429, 503, 200]


def test_roamingproxy_replays_a_lost_answer_for_free(box, roaming):
    box.fail_api("drop")
    lost, again = roaming("/product/1", key="k"), roaming("/product/1", key="k")

    assert (lost.outcome, lost.replayed) == (Outcome.UNCLEAR, False)
    assert (again.envelope.status, again.replayed, again.units) == (200, True, 1)
    assert (box.bill().total, box.bill().replays) == (1, 1)
    box.forget_keys()
    assert not roaming("/product/1", key="k").replayed
    assert box.bill().total == 2


@pytest.mark.parametrize("stored", [False, True])
def test_roamingproxy_marks_its_own_replayed_errors(box, roaming, stored):
    box.set(store_api_errors=stored)
    box.fail_api(503)
    roaming("/product/1", key="k")
    again = roaming("/product/1", key="k")

    expected = (Outcome.VENDOR_DOWN, True, 0) if stored else (Outcome.ANSWERED, False, 1)
    assert (again.outcome, again.replayed, again.units) == expected


def test_roamingproxy_never_takes_a_key_conflict_for_a_page(box, roaming):
    box.set(latency=0.3)
    twins = roaming.together(["/product/1"] * 2, key="k")

    assert {reply.outcome for reply in twins} == {Outcome.ANSWERED, Outcome.UNCLEAR}
    assert roaming("/product/2", key="k").outcome is Outcome.REFUSED
    assert roaming("/product/1", key="k", region="asia").outcome is Outcome.REFUSED
    assert box.bill().total == 1


def test_roamingproxy_reports_the_region_used_and_names_us(box, roaming):
    assert roaming("/product/1").envelope.region_used == "us-east"
    box.set(failover_region="asia")
    assert roaming("/product/1", region="europe").envelope.region_used == "asia"
    assert box.log()[0].headers["User-Agent"] == "metered-fetch/test"


@pytest.mark.parametrize(
    ("body", "content_type", "intact"),
    [
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\xff", "text/xml", False),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\xff", "text/plain; charset=iso-8859-1", False),
        (b"%PDF-1.7\n\xe2\xe3\xcf\xd3", "application/pdf", False),
        (b"<urlset/>", "application/octet-stream", True),
        (b"<p>a\x00b</p>", "text/html", True),
        ("<p>\ufffd</p>".encode(), "text/html; charset=utf-8", True),
        ('{"a": "é"}'.encode(), "application/ld+json; charset=utf-8", True),
    ],
)
def test_roamingproxy_refuses_only_what_it_ruined(box, roaming, body, content_type, intact):
    reply = roaming(box.route("/file", body, headers={"Content-Type": content_type}))
    assert reply.envelope.body == body if intact else reply.outcome is Outcome.REFUSED
    assert reply.units == box.bill().total == 1


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("roamingproxy", {"result": None, "status": 200, "bytes": 5000}),
        ("roamingproxy", {"result": ["x"], "status": 200}),
        ("roamingproxy", {"result": "x", "status": None}),
        ("zyte", {"statusCode": 200}),
        ("zyte", {"statusCode": 200, "httpResponseBody": "not base64!"}),
        ("zyte", {"httpResponseBody": "eA=="}),
        ("zyte", {"statusCode": 200, "httpResponseBody": "eHl6e"}),
        ("scrapfly", {"result": {"status_code": 200, "format": "text", "content": 7}}),
        ("scrapfly", {"result": {"status_code": 200, "format": "text", "content": None}}),
    ],
)
def test_a_half_envelope_is_no_page_and_is_counted(box, connect, name, answer):
    fetch = connect(name, base_url=box.site_url)
    box.route(fetch.vendor.path, json.dumps(answer), headers=JSON)
    reply = fetch("/product/1")
    assert (reply.envelope, reply.units) == (None, 1)


FIELDS = [
    "result",
    "status",
    "bytes",
    "content_type",
    "statusCode",
    "httpResponseBody",
    "httpResponseHeaders",
    "code",
    "context",
    "type",
]
VALUES = st.recursive(
    st.none() | st.integers(0, 600) | st.floats() | st.text(max_size=4), st.lists, max_leaves=3
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(["roamingproxy", "zyte", "scrapingbee", "scraperapi", "scrapfly", "zenrows"]),
    st.integers(200, 599),
    st.dictionaries(st.sampled_from([*FIELDS, "detail"]), VALUES),
)
def test_no_reply_makes_an_adapter_raise(name, status, answer):
    vendor = make_vendor(Account(vendor=name, key="secret"), user_agent="test", trusts=bool)
    reply = vendor._interpret(
        PageRequest("https://a.example/", "k"), Response(status, {}, json.dumps(answer).encode())
    )
    assert (reply.envelope is not None) == (reply.outcome is Outcome.ANSWERED) == (reply.detail is None)


def test_zyte_errors_by_meaning(box, connect):
    meanings = {
        421: Outcome.UNREACHABLE,
        451: Outcome.REFUSED,
        500: Outcome.BLOCKED,
        503: Outcome.VENDOR_BUSY,
        520: Outcome.BLOCKED,
        521: Outcome.BLOCKED,
    }
    box.fail_api(list(meanings))
    fetch = connect("zyte")
    replies = [fetch("/product/1") for _ in meanings]
    assert [(r.outcome, r.units) for r in replies] == [(outcome, 0) for outcome in meanings.values()]


def test_zyte_truncation_is_refused(box, connect):
    box.fail("/product/1", "endless")
    reply = connect("zyte")("/product/1")

    assert (reply.outcome, reply.units, box.bill().total) == (Outcome.REFUSED, 1, 1)
    assert "10 MB" in reply.detail


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ({}, {"httpResponseBody": True, "verifyCertificate": True}),
        ({"render": True, "region": "es"}, {"browserHtml": True, "javascript": True, "geolocation": "ES"}),
    ],
)
def test_zytes_own_client_works_here_and_sends_what_we_send(box, connect, options, fields):
    url = f"{box.site_url}/product/3?a=b|c"
    query = {"url": url, "httpResponseHeaders": True, **fields}
    answer = zyte_api.ZyteAPI(api_key=box.key, api_url=f"{box.api_url}/v1/").get(query, handle_retries=False)
    ours = connect("zyte")(url, **options).envelope
    assert (
        (ours.status, ours.final_url)
        == (answer["statusCode"], answer["url"])
        == (200, url.replace("|", "%7C"))
    )
    assert ours.text == answer.get("browserHtml", ours.text)
    assert "<h1>" in ours.text

    seen = []
    box.route("/v1/extract", lambda hit: record(seen, hit))
    zyte_api.ZyteAPI(api_key=box.key, api_url=f"{box.site_url}/v1/").get(query, handle_retries=False)
    connect("zyte", base_url=box.site_url)(url, **options)
    assert seen[0] == seen[1]


def record(seen, hit):
    seen.append((hit.headers["Authorization"], hit.headers["Content-Type"], json.loads(hit.body)))
    return Page("{}", headers=JSON)


def bee_client(key, base_url):
    client = scrapingbee.ScrapingBeeClient(key)
    client.HTML_API_URL, client.USAGE_API_URL = f"{base_url}/api/v1/", f"{base_url}/api/v1/usage"
    return client


def test_scrapingbees_own_client_works_here(box, connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    client = bee_client(box.key, box.api_url)
    response = client.html_api(f"{box.site_url}/product/3")
    fetch = connect("scrapingbee")

    assert response.headers["Spb-cost"] == "5"
    assert response.content == fetch("/product/3").envelope.body
    usage = client.usage()
    assert usage.url == fetch.vendor.usage_call().url
    assert fetch.vendor.read_usage(usage.json()) == "6 of 1,000,000 credits used; renews 2030-01-01"


def test_scrapingbees_own_client_sends_what_we_send(box, connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    seen = []

    def note(hit):
        query = {name: value if name == "url" else value.lower() for name, value in hit.query.items()}
        seen.append((query, hit.headers["Authorization"], hit.headers["Spb-Accept-Language"]))
        return ""

    box.route("/api/v1/", note)
    url, headers = "https://shop.example/a%20b?x=1&y=2+3", {"Accept-Language": "de"}
    params = {
        "render_js": False,
        "country_code": "de",
    }
    bee_client(box.key, box.site_url).html_api(url, params=params | {"timeout": 9000}, headers=headers)
    connect("scrapingbee", base_url=box.site_url)(url, region="DE", headers=headers, timeout=10)
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("name", "region", "extras", "prices"),
    [
        ("scrapingbee", None, {}, [1, 5]),
        ("scrapingbee", "DE", {}, [1, 5]),
        ("scrapingbee", "tr", {}, [10, 25]),
        ("scrapingbee", "de", {"premium": True}, [10, 25]),
        ("scraperapi", "de", {}, [1, 10]),
        ("scraperapi", None, {"premium": True}, [10, 25]),
        ("scrapfly", "de", {}, [1, 6]),
        ("scrapfly", None, {"premium": True}, [25, 30]),
        ("zenrows", None, {}, [1, 5]),
        ("zenrows", "de", {}, [10, 25]),
        ("zenrows", None, {"premium": True}, [10, 25]),
    ],
)
def test_a_page_costs_what_was_quoted(box, connect, name, region, extras, prices):
    fetch = connect(name, **extras)
    assert [fetch.vendor.max_units(region=region, render=render) for render in (False, True)] == prices
    assert [fetch("/product/1", region=region, render=render).units for render in (False, True)] == prices
    assert box.bill().total == sum(prices)


def test_scrapingbee_fetches_from_the_country_asked_for(box, connect):
    fetch, codes = connect("scrapingbee"), sorted(filter(str.islower, countries()))
    ordinary = [code for code in codes if fetch("/", region=code).units == 1]
    assert [visit.headers["x-sandbox-country"] for visit in box.log()] == codes
    assert len(ordinary) == 42


def test_scrapingbee_is_not_paid_for_a_sites_refusals(box, connect):
    box.fail("/product/1", [403, 429, 500])
    fetch = connect("scrapingbee")
    assert [fetch("/product/1").envelope.status for _ in range(4)] == [403, 429, 500, 200]
    assert box.bill().total == 1


@pytest.mark.parametrize("name", ["scraperapi", "scrapfly"])
def test_a_dearer_site_is_fetched_only_within_max_cost(box, connect, name):
    box.set(api_site_fee=4)
    refused = connect(name)("/product/1")
    assert (refused.outcome, refused.units, box.bill().total) == (Outcome.REFUSED, 0, 0)
    assert "raise `max_cost`" in refused.detail

    fetch = connect(name, max_cost=8)
    assert fetch("/product/1").units == box.bill().total == 5
    assert fetch.vendor.max_units(region=None, render=False) == 8


@pytest.mark.parametrize("name", ["zyte", "scrapfly"])
def test_a_limit_on_one_site_is_not_the_accounts(box, connect, name):
    box.set(api_busy_hosts=[box.site_url])
    reply = connect(name)("/product/1")
    assert (reply.outcome, reply.retry_after, reply.units) == (Outcome.SITE_BUSY, "30", 0)


def test_scraperapi_refuses_a_binary_body_that_it_ruined(box, connect):
    for path in ("/logo.png", "/logo"):
        box.route(path, b"\x89PNG\xff", headers={"Content-Type": "image/png"})
    named, unnamed = connect("scraperapi").together(["/logo.png", "/logo"])
    assert (named.envelope.body, unnamed.outcome, unnamed.units) == (b"\x89PNG\xff", Outcome.REFUSED, 1)


@pytest.mark.parametrize("content_type", ["text/html; charset=utf-8", "application/pdf"])
def test_scrapfly_hands_a_large_body_over_in_a_second_call(box, connect, content_type):
    body = "é".encode() * 600_000
    box.route("/large", body, headers={"Content-Type": content_type})
    fetch = connect("scrapfly")
    whole, over = fetch("/large"), fetch("/large", max_bytes=10**6)

    assert (whole.envelope.body, over.outcome) == (body, Outcome.REFUSED)
    assert whole.units + over.units == box.bill().total == 14


def test_scrapflys_billed_failures_are_counted_even_if_they_state_no_cost(box, connect):
    box.route("/scrape", json.dumps({"code": "ERR::SCRAPE::UPSTREAM_TIMEOUT"}), status=422, headers=JSON)
    reply = connect("scrapfly", base_url=box.site_url)("/product/1", render=True)
    assert (reply.outcome, reply.units) == (Outcome.BLOCKED, 6)


def test_scrapflys_key_goes_to_no_other_host(box, connect):
    (other,) = box.add_hosts(1)
    result = {"status_code": 200, "format": "clob", "content": f"{other}/object"}
    box.route("/scrape", json.dumps({"result": result}), headers=JSON)
    reply = connect("scrapfly", base_url=box.site_url)("/product/1")
    assert (reply.outcome, reply.units, len(box.log())) == (Outcome.REFUSED, 1, 1)


@pytest.mark.parametrize(
    ("name", "status", "body", "outcome"),
    [
        ("scraperapi", 403, "You have exhausted the API credits of this month", Outcome.ACCOUNT),
        ("scraperapi", 403, "Forbidden", Outcome.BLOCKED),
        ("scraperapi", 500, "Request failed", Outcome.BLOCKED),
        ("scrapfly", 429, '{"code": "ERR::SCRAPE::QUOTA_LIMIT_REACHED"}', Outcome.ACCOUNT),
        ("scrapfly", 422, '{"code": "ERR::PROXY::TIMEOUT"}', Outcome.BLOCKED),
        ("zenrows", 403, '{"code": "REQS001"}', Outcome.REFUSED),
        ("zenrows", 403, "Forbidden", Outcome.BLOCKED),
        ("zenrows", 429, '{"code": "AUTH008"}', Outcome.VENDOR_BUSY),
    ],
)
def test_errors_that_share_a_status_are_told_apart(box, connect, name, status, body, outcome):
    fetch = connect(name, base_url=box.site_url)
    box.route(fetch.vendor.path, body, status=status)
    reply = fetch("/product/1")
    assert (reply.outcome, reply.units) == (outcome, 0)
