"""Discovery never gives a silent partial list, and a site cannot steer the worker."""

import gzip
import os
import resource
import subprocess
import sys
from types import SimpleNamespace

import pytest

from metered_fetch.errors import ChecksFailed, DiscoveryError
from metered_fetch.job.account import Account
from metered_fetch.policy.scope import Scope
from metered_fetch.runs.session_config import session_config
from metered_fetch.traffic.outgoing import headers_for
from metered_fetch.traffic.queued_request import QueuedRequest
from tests.support.project import NOW, ROOT


def urlset(*urls):
    return "<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>"


def index(*urls):
    return (
        "<sitemapindex>" + "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls) + "</sitemapindex>"
    )


def direct(project, **settings):
    return project.job(connection="direct", **settings)


def planned(project, job):
    return sorted(row.url for row in project.plan(job).urls())


def test_every_url_is_published_or_has_a_reason(project, box):
    site, elsewhere = box.site_url, box.add_hosts(1)[0]
    good = [f"{site}/product/{number}" for number in range(1, 31)]
    odd = [
        f"{good[0]}?utm_source=x",
        f"{good[1]}#top",
        f"{site}/private/1",
        f"{site}/news/1",
        f"{elsewhere}/product/1",
    ]
    box.route("/sitemap.xml", urlset(*good, *odd, "mailto:a@b.example", f"{site}/product/999"))
    box.fail("/product/9", 403)
    summary = project.run(direct(project, extract={"exclude": "/news/", "drop_params": "utm_*"}))
    assert (summary.discovered, summary.good) == (37, 29)
    assert summary.unpublished == {
        "duplicate": 2, "robots": 1, "excluded": 1, "off_site": 1, "invalid": 1, "gone": 1, "status": 1,
    }  # fmt: skip
    assert {visit.host for visit in box.log()} == {site.removeprefix("http://")}
    assert len(project.page_visits()) == 31


def test_a_gzipped_index_directly_and_its_way_out_through_a_text_only_vendor(project, box):
    box.set(sitemap_gzip=True, sitemap_size=100)
    with pytest.raises(DiscoveryError, match=r"discover\.connection"):
        project.run(project.job())
    assert project.run(project.job(discover={"site": box.site_url, "connection": "direct"})).good == 300


def test_finding_nothing_fails_the_run_and_the_next_try_looks_again(project, box):
    box.set(pages=0)
    job = project.job()
    with pytest.raises(DiscoveryError, match="found no URLs"):
        project.run(job)
    box.set(pages=5)
    assert project.run(job).good == 5


@pytest.mark.parametrize(
    "body", [None, "", "<html><p>Oops</p></html>", "<urlset><url><loc>/product/2</loc></url>"]
)
def test_a_dead_child_fails_discovery_unless_it_is_named(project, box, body):
    box.route("/sitemap.xml", index("/one.xml", "/two.xml"))
    box.route("/one.xml", urlset("/product/1"))
    if body is not None:
        box.route("/two.xml", body)
    with pytest.raises(DiscoveryError, match=r"/two\.xml.*discover\.skip_failed"):
        project.run(project.job())
    summary = project.run(
        project.job(discover={"site": box.site_url, "skip_failed": f"{box.site_url}/two.xml"})
    )
    assert (summary.good, list(summary.skipped_sitemaps)) == (1, [f"{box.site_url}/two.xml"])


def test_stated_limits_are_refused_by_name(project, box):
    for depth in range(8):
        box.route(f"/deep{depth}.xml", index(f"/deep{depth + 1}.xml"))
    with pytest.raises(DiscoveryError, match="nest more than 5"):
        planned(project, direct(project, discover={"sitemaps": f"{box.site_url}/deep0.xml"}))
    with pytest.raises(DiscoveryError, match=r"discover\.max_urls"):
        planned(project, direct(project, discover={"site": box.site_url, "max_urls": 100}))
    box.route("/loop", "", 302, {"Location": "/loop"})
    with pytest.raises(ChecksFailed, match="more than 10 redirects"):
        project.run(direct(project, discover={"urls": f"{box.site_url}/loop"}))


@pytest.mark.parametrize("status", [401, 403, 404])
def test_robots_4xx_allows_all(project, box, status):
    box.fail("/robots.txt", status, times=None)
    assert planned(project, direct(project, discover={"urls": f"{box.site_url}/private/1"})) == [
        f"{box.site_url}/private/1"
    ]


def test_robots_5xx_fetches_nothing(project, box):
    box.fail("/robots.txt", 501, times=None)
    for discover in ({"site": box.site_url}, {"urls": f"{box.site_url}/product/1"}):
        with pytest.raises(DiscoveryError, match=r"robots\.txt could not be read"):
            project.run(direct(project, discover=discover))
    assert {visit.path for visit in box.log()} == {"/robots.txt"}


def test_a_redirect_obeys_the_targets_robots_and_leaves_headers_behind(project, box):
    other = box.add_hosts(1)[0]
    box.route("/a", "", 302, {"Location": f"{other}/product/1"})
    box.route("/b", "", 302, {"Location": f"{other}/private/1"})
    box.route("/c", "", 302, {"Location": "/product/2"})
    project.deployment.connections = SimpleNamespace(shop=SimpleNamespace(password="s3cret-token"))
    job = direct(
        project,
        discover={"urls": [f"{box.site_url}/{path}" for path in "abc"]},
        extract={"allow_hosts": "127.0.0.2"},
        fetch={"headers": {"Authorization": "Bearer {{ conn.shop.password }}"}},
    )
    assert project.run(job).unpublished == {"robots_on_redirect": 1}
    sent = {(visit.host[:9], visit.path): visit.headers.get("Authorization") for visit in box.log()}
    assert sent["127.0.0.1", "/product/2"] == "Bearer s3cret-token"
    assert {path: header for (host, path), header in sent.items() if host == "127.0.0.2"} == {
        "/robots.txt": None, "/product/1": None,
    }  # fmt: skip
    assert not any(b"s3cret" in path.read_bytes() for path in project.output.rglob("*") if path.is_file())


def test_off_site_urls_are_not_fetched_and_the_error_names_their_hosts(project, box):
    other = box.add_hosts(1)[0]
    box.route("/sitemap.xml", urlset(f"{other}/product/1"))
    with pytest.raises(DiscoveryError, match=r"127\.0\.0\.2, add them to extract\.allow_hosts"):
        project.run(direct(project))
    box.route("/sitemap.xml", index(f"{other}/sitemap.xml"))
    with pytest.raises(DiscoveryError, match=r"127\.0\.0\.2 is not one of the job's sites"):
        project.run(direct(project))
    assert not [visit for visit in box.log() if visit.host.startswith("127.0.0.2")]


def test_robots_txt_cannot_lead_to_a_private_address_that_the_job_does_not_name(project, box):
    other = box.add_hosts(1)[0]
    box.route("/robots.txt", "", 302, {"Location": f"{other}/admin"}, host=box.site_url)
    with pytest.raises(DiscoveryError):
        project.run(direct(project))
    assert not [visit for visit in box.log() if visit.host.startswith("127.0.0.2")]


def test_a_lists_other_columns_are_carried_as_text(project, box):
    job = project.job(discover={"file": "urls.csv"}, fields={"name": {"css": "h1"}})
    (job.path.parent / "urls.csv").write_text(
        f"sku;URL;Status;name\n007;{box.site_url}/product/1;new;Kettle\n"
    )
    project.run(job)
    (record,) = project.records(job)
    assert (record["sku"], record["file_Status"], record["file_name"], record["status"]) == (
        "007",
        "new",
        "Kettle",
        200,
    )


def test_a_listing_is_followed_to_its_end_its_bound_or_its_loop(project, box):
    box.set(pages=95)
    listing = {"url": f"{box.site_url}/listing", "links": "a.product", "next": "a.next"}
    assert len(planned(project, direct(project, discover={"listing": listing}))) == 95
    bounded = project.plan(direct(project, discover={"listing": listing | {"max_pages": 2}}))
    assert (bounded.draft.plan.planned, "beyond max_pages" in bounded.found.notes[0]) == (40, True)
    box.set(listing_size=1, pages=101)
    with pytest.raises(DiscoveryError, match="max_pages"):
        planned(project, direct(project, discover={"listing": listing}))
    with pytest.raises(DiscoveryError, match="matches no link"):
        planned(project, direct(project, discover={"listing": listing | {"links": "a.item", "next": None}}))

    box.route("/listing", '<a class=product href="/product/1"></a><a class=next href="/listing"></a>')
    assert planned(project, direct(project, discover={"listing": listing})) == [f"{box.site_url}/product/1"]


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_DATA caps memory only on Linux")
@pytest.mark.parametrize("trap", ["bomb", "endless", "packed sitemap", "endless sitemap"])
def test_bombs_and_endless_bodies_are_refused_under_a_memory_cap(project, box, trap):
    if trap == "packed sitemap":
        box.route("/sitemap.xml", gzip.compress(b"<urlset>") + gzip.compress(b" " * 2**24) * 200)
    elif trap == "endless sitemap":
        box.fail("/sitemap.xml", "endless", times=None)
    else:
        box.set(pages=1)
        box.fail("/product/1", trap, times=None)
    job = direct(project)
    process = subprocess.run(
        [sys.executable, "-m", "tests.support.worker", str(job.path), NOW.isoformat()],
        cwd=ROOT,
        env=os.environ | project.env | {"ARROW_DEFAULT_MEMORY_POOL": "system"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert process.stderr.startswith("DiscoveryError" if "sitemap" in trap else "ChecksFailed"), (
        process.stderr
    )
    assert "MB" in process.stderr or "max_bytes" in process.stderr


@pytest.mark.parametrize(
    ("url", "redirected_to", "gets_secret"),
    [
        ("https://shop.example/a", None, True),
        ("https://www.shop.example/a", "https://www.shop.example/b", True),
        ("https://users.shop.example/a", None, False),
        ("http://shop.example/a", None, False),
        ("https://shop.example/a", "http://shop.example/b", False),
        ("https://shop.example/a", "https://www.shop.example/a", False),
    ],
)
def test_a_sitemap_cannot_draw_a_secret_header_to_another_subdomain_or_plain_http(
    project, url, redirected_to, gets_secret
):
    job = direct(project, fetch={"headers": {"X-Token": "s3cret", "Accept-Language": "de"}})
    config = session_config(
        project.pipeline(job).run,
        project.deployment,
        Account(),
        Scope(["shop.example"], []),
        key_seed="",
        https_only=True,
    )
    headers = headers_for(config, config.profiles[None], QueuedRequest(url, redirected_to=redirected_to))
    assert ("X-Token" in headers, headers["Accept-Language"]) == (gets_secret, "de")
