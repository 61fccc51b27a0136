"""The sandbox judges other tests, so its own behaviour is checked with a plain client."""

import gzip
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from lxml import etree
from selectolax.lexbor import LexborHTMLParser

from metered_fetch.errors import SetupError
from metered_fetch.sandbox import Page, Sandbox


@pytest.fixture
def box():
    with Sandbox(pages=30) as box:
        yield box


@pytest.fixture
def web(box):
    with httpx.Client(base_url=box.site_url, trust_env=False, verify=False) as client:
        yield client


@pytest.fixture
def buy(box, web):
    def buy(path, key="", **options):
        url = box.site_url + path if path.startswith("/") else path
        headers = {"x-api-key": box.key, "Idempotency-Key": key}
        return web.post(
            f"{box.api_url}/v2/proxy/fetch?region=europe", json={"url": url}, headers=headers, **options
        )

    return buy


def texts(xml, name):
    return [element.text for element in etree.fromstring(xml).iter(f"{{*}}{name}")]


def test_robots_leads_to_every_product(box, web):
    box.set(crawl_delay=0.5, sitemap_size=12, sitemap_gzip=True)
    robots = web.get("/robots.txt").text
    children = texts(gzip.decompress(web.get(re.search("Sitemap: (.*)", robots)[1]).content), "loc")
    urls = [url for child in children for url in texts(gzip.decompress(web.get(child).content), "loc")]

    assert "Disallow: /private\nCrawl-delay: 0.5\n" in robots
    assert (len(children), urls) == (3, [f"{box.site_url}/product/{n}" for n in range(1, 31)])


def test_a_million_pages_are_made_on_demand(box, web):
    box.set(pages=1_000_000)
    assert len(texts(web.get("/sitemap.xml").content, "loc")) == 20
    assert [web.get(f"/product/{n}").status_code for n in (0, 1_000_000, 1_000_001)] == [404, 200, 404]


def test_a_product_has_its_fields_once_at_any_size(box, web):
    box.set(page_bytes=47_000)
    response = web.get("/product/7")
    page = LexborHTMLParser(response.text)
    data = json.loads(page.css_first("script").text())

    assert 46_000 < len(response.content) <= 47_000
    assert [node.text() for node in page.css("h1, .price")] == [data["name"], f"${data['offers']['price']}"]
    assert len(page.css(".stock")) == response.text.count("Add to basket") == 1


def test_content_and_lastmod_change_separately(box, web):
    before = [web.get(f"/product/{n}").text for n in (1, 2)]
    box.set(lastmod=None)
    box.change(1)
    box.change([2], content=False, lastmod="2026-03-01")
    box.remove(3)
    sitemap = web.get("/sitemap.xml").content

    assert [web.get(f"/product/{n}").text == before[n - 1] for n in (1, 2)] == [False, True]
    assert (texts(sitemap, "lastmod"), len(texts(sitemap, "loc"))) == (["2026-03-01"], 29)
    assert web.get("/product/3").status_code == 404


def test_feed_archive_and_listings(box, web):
    assert "<h1>Story 20" in web.get(texts(web.get("/feed.xml").content, "link")[1]).text
    assert {item["date"] for item in web.get("/archive/2026-02-03").json()["items"]} == {"2026-02-03"}
    assert web.get("/archive/2026-02-30").status_code == 404
    assert "2001-02-03" in web.get("/daily?date=2001-02-03").text
    box.set(ignore_date=True)
    assert "2001-02-03" not in web.get("/daily?date=2001-02-03").text

    first = LexborHTMLParser(web.get("/listing").text)
    last = LexborHTMLParser(web.get(first.css_first("a.next").attributes["href"]).text)
    assert [len(first.css("a.product")), len(last.css("a.product")), last.css("a.next")] == [20, 10, []]
    end = web.get(web.get("/listing.json").json()["next"]).json()
    assert (end["items"][-1], end["next"]) == ({"url": "/product/30"}, None)


def test_routes_faults_and_outages_can_be_one_hosts_own(box, web):
    async def greet(hit):
        return Page(f"hello {hit.query['to']}", 201)

    (other,) = box.add_hosts(1)
    box.route("/hi", greet)
    box.route("/hi", "only here", host=other)
    box.fail("/", 500, host=other)
    assert [web.get(url).text for url in ("/hi?to=you", f"{other}/hi")] == ["hello you", "only here"]
    assert [web.get(url).status_code for url in ("/", other, other)] == [200, 500, 200]

    box.set(outage="503", outage_hosts=[other], outage_spares_robots=True)
    assert [web.get(url).status_code for url in ("/", other, f"{other}/robots.txt")] == [200, 503, 200]
    assert box.log()[-1].host == other.removeprefix("http://")
    assert other.startswith("http://127.0.0.2:")


def test_scripts_run_in_order(box, web):
    box.fail("/product/1", [503, 429], times=2, retry_after=5)
    box.fail("/product/1", 410, times=None)
    answers = [web.get("/product/1?a=1") for _ in range(6)]
    box.heal()

    assert [answer.status_code for answer in answers] == [503, 503, 429, 429, 410, 410]
    assert answers[0].headers["Retry-After"] == "5"
    assert web.get("/product/1").status_code == 200


def test_seeded_failures_do_not_depend_on_order(web):
    def failing(seed, numbers):
        with Sandbox(failure_share=0.3, seed=seed) as box:
            return {n for n in numbers if web.get(f"{box.site_url}/product/{n}").is_error}

    failed = failing(1, range(1, 41))
    assert failed == failing(1, range(40, 0, -1)) != failing(2, range(1, 41))
    assert 5 < len(failed) < 20


def test_faults_that_wear_a_200(box, web):
    good = web.get("/product/1")
    box.set(halved=True, price_moved=True)
    changed = web.get("/product/1")
    assert len(changed.content) < 0.6 * len(good.content)
    assert not LexborHTMLParser(changed.text).css(".price")
    box.set(challenge=True)
    assert web.get("/product/1").text == web.get("/product/2").text
    box.set(consent_wall=True)
    assert web.get("/product/1", follow_redirects=True).url.path == "/consent"


def test_the_rate_limit_and_load(box, web):
    box.set(rate_limit=0.01)
    assert [web.get("/").status_code for _ in range(3)] == [200, 429, 429]
    box.set(rate_limit=None, latency_per_request=0.1)
    with ThreadPoolExecutor(3) as threads:
        slowest = max(answer.elapsed.total_seconds() for answer in threads.map(web.get, ["/"] * 3))
    assert slowest >= 0.1 * box.bill().peak_in_flight >= 0.2


def test_a_dropped_connection_is_logged(box, web):
    box.set(outage="drop")
    with pytest.raises(httpx.TransportError):
        web.get("/product/1?x=%20")
    (visit,) = box.log()
    assert (visit.path, visit.status, visit.via) == ("/product/1?x=%20", 0, "direct")
    assert abs(visit.at - time.time()) < 60


def test_the_bill(box, buy, web):
    box.fail("/product/1", 503)
    for path, key in [("/robots.txt", "r"), ("/sitemap.xml", "s"), *(("/product/1", key) for key in "aab")]:
        buy(path, key)
    web.get("/product/2")
    bill = box.bill()

    assert (bill.total, bill.pages, bill.discovery, bill.calls, bill.replays) == (4, 2, 2, 5, 1)
    assert bill.by_url[f"{box.site_url}/product/1"] == 2
    box.reset_books()
    assert (box.bill().total, box.log()) == (0, [])
    assert buy("/product/1", "a").json()["status"] == 503


def test_an_abandoned_request_is_still_billed_and_stored(box, buy):
    box.set(latency=0.3)
    with pytest.raises(httpx.ReadTimeout):
        buy("/product/1", "k", timeout=httpx.Timeout(5, read=0.05))
    while (again := buy("/product/1", "k")).status_code == 409:
        time.sleep(0.05)
    assert (again.headers["Idempotency-Replayed"], box.bill().total, len(box.log())) == ("true", 1, 1)


def test_the_api_reaches_only_its_own_shop(box, buy):
    with Sandbox() as stranger:
        box.route("/away", status=302, headers={"Location": stranger.site_url})
        assert [buy(url).status_code for url in (stranger.site_url, "/away")] == [502, 502]
        assert (stranger.log(), box.bill().total) == ([], 0)
    box.set(aliases=["shop.example"])
    assert "https://shop.example/sitemap.xml" in buy("https://shop.example/robots.txt").json()["result"]


def test_seeded_api_faults(box, buy):
    box.set(api_error_share=1, api_error_status=429)
    assert (buy("/product/1").status_code, box.bill().total) == (429, 0)
    box.set(api_error_share=0, api_drop_share=1)
    with pytest.raises(httpx.TransportError):
        buy("/product/1")
    assert box.bill().total == 1


def test_mistakes_get_a_message(box):
    with pytest.raises(SetupError, match="latancy"):
        box.set(pages=5, latancy=1)
    assert box.settings.pages == 30
    with pytest.raises(SetupError, match="not a fault"):
        box.fail("/", "explode")
    with pytest.raises(SetupError, match="another port"):
        Sandbox(api_port=httpx.URL(box.site_url).port).start()


def test_another_process_is_controlled_over_http(web):
    command = [sys.executable, "-m", "metered_fetch.sandbox", "--pages", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            where = json.loads(process.stdout.readline())
            control = f"{where['api_url']}/_sandbox"
            web.post(f"{control}/settings", json={"pages": 9}).raise_for_status()
            web.post(f"{control}/fail", json={"path": "/product/9", "fault": 429}).raise_for_status()
            (other,) = web.post(f"{control}/add_hosts", json={"count": 1, "same_address": True}).json()
            web.get(f"{where['site_url']}/product/9")
            web.get(f"{other}/product/9")

            assert [visit["status"] for visit in web.get(f"{control}/log").json()] == [429, 200]
            assert web.get(f"{control}/bill").json()["total"] == 0
            assert web.post(f"{control}/settings", json={"pages": -1}).status_code == 400
            assert web.post(f"{control}/heal", headers={"Origin": "https://a.example"}).status_code == 403
        finally:
            process.terminate()
