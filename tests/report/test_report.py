"""Every run that ends leaves a report that is true to the sandbox's books."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from metered_fetch.errors import ChecksFailed, DiscoveryError, Skip
from metered_fetch.report import run_report
from metered_fetch.report.charts import BOTTOM, LEFT, RIGHT, TOP, Timeline
from metered_fetch.report.traffic import MOST_BUCKETS, Traffic
from metered_fetch.store.files.attempts import Attempt, AttemptLog
from metered_fetch.store.files.folder import Folder
from metered_fetch.traffic.runner import Observer, Runner
from tests.support.project import later


def report_of(project):
    (path,) = project.output.glob("shop/runs/*/report.html")
    return LexborHTMLParser(path.read_text())


def words(page, selector):
    return [" ".join(node.text(separator=" ").split()) for node in page.css(selector)]


def test_a_published_run_shows_its_funnel_retries_and_cost(project, box):
    box.set(pages=40)
    box.fail("/product/7", 503, times=2)
    box.fail("/product/8", 429)
    box.fail("/product/9", 404)
    project.connect("api", price="0.01")
    project.run(project.job(extract={"exclude": ["/product/40$"]}))

    page = report_of(project)
    assert "38 records from 38 of 39 planned pages" in words(page, "main > :first-child")[0]
    assert words(page, ".funnel tr") == [
        "Discovered 40", "Planned 39 \N{MINUS SIGN}1 excluded", "Good 38 \N{MINUS SIGN}1 gone", "Published 38",
        "status 503 2", "status 429 1",
    ]  # fmt: skip
    tiles = " ".join(words(page, ".tile"))
    assert f"Cost {box.bill().total / 100:.2f} USD" in tiles
    assert f"Requests {box.bill().calls} " in tiles
    assert "2 URLs were good on a later try" in page.text()
    assert page.css(".band.throttled") and page.css(".bar.failed") and page.css(".line.p95")
    assert not page.css("script, link, img, [src], [href], [style]")


def test_a_failed_run_leads_with_cause_and_way_out_and_site_text_stays_text(project, box):
    box.set(pages=3)
    box.route("/x", "x", headers={"Content-Type": "text/<script>alert(1)</script>"})
    urls = [f"{box.site_url}/x"]
    with pytest.raises(ChecksFailed):
        project.run(project.job(discover={"urls": urls}, expect={"content_type": "text/html"}))

    page = report_of(project)
    (verdict,) = words(page, ".verdict")
    assert "expected text/html, got text/<script>alert(1)</script>" in verdict
    assert re.search(r"What to do .* metered-fetch replay \S+ --date", verdict)
    assert urls[0] in words(page, "td.url")
    assert not page.css("script")


def test_an_outage_is_marked(project, box):
    box.set(pages=30)
    job = project.job(discover={"urls": [f"{box.site_url}/product/{n}" for n in range(1, 31)]})
    box.set(outage="503", outage_spares_robots=True)

    class EndsTheOutage(Observer):
        def attempt(self, attempt):
            if attempt.down_since:
                box.set(outage=None)

    project.run(job, runner=Runner(observer=EndsTheOutage()))
    assert report_of(project).css(".band.outage")


def test_runs_that_end_before_any_page_have_a_report_too(project, box):
    box.set(pages=0)
    with pytest.raises(DiscoveryError):
        project.run(project.job())
    assert "Failed in discover" in words(report_of(project), ".verdict")[0]


def test_a_skipped_run_says_why(project, box):
    box.set(pages=3, lastmod=None)
    with pytest.raises(Skip):
        project.run(project.job(), later(days=-9))
    assert "Set backfill: live" in words(report_of(project), ".verdict")[0]


def test_a_report_that_cannot_be_written_changes_nothing(project, box, monkeypatch, caplog):
    monkeypatch.setattr(run_report, "REPORT_FILE", "summary.json/report.html")
    box.set(pages=3)
    assert project.run(project.job()).state == "published"
    with pytest.raises(ChecksFailed):
        project.run(project.job("other", expect={"contains": "no such text"}))
    assert caplog.text.count("Could not write the run's report") == 2


def row(number, sent_at, latency=0.1, status=200, segment="1-a"):
    check = None if status == 200 else f"status_{status}"
    return Attempt(
        f"{segment}:{number}", sent_at, 0, "api", "answered", sent_at=sent_at, latency=latency, status=status,
        check=check,
    )  # fmt: skip


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.floats(0, 1e8), st.floats(0, 1e4), st.sampled_from([200, 429, 503])),
        min_size=1,
        max_size=300,
    )
)
def test_every_request_is_drawn_once_inside_the_chart(tmp_path_factory, requests):
    log = AttemptLog(Folder.local(tmp_path_factory.mktemp("log")))
    rows = [row(number, 1.8e9 + at, *rest) for number, (at, *rest) in enumerate(requests)]
    # As a merge that was cut short leaves them.
    log.append("1-a", rows, [])
    log.append("2-b", rows, [])

    traffic = Traffic.of(log)
    timeline = Timeline(traffic)

    kinds = {200: "good", 429: "throttled", 503: "failed"}
    assert traffic.whole.kinds == Counter(kinds[status] for *_, status in requests)
    assert len(traffic.buckets) <= MOST_BUCKETS
    slowest = max(0.001, *(latency for _, latency, _ in requests))
    assert traffic.whole.latency(1) == pytest.approx(min(slowest, 5700), rel=0.03)
    assert timeline.latency().ticks
    for bar in timeline.rate().bars:
        assert LEFT <= bar.x < bar.x + bar.width <= RIGHT and TOP - 2 <= bar.y < BOTTOM


def test_the_days_before_a_replay_do_not_squash_the_charts(tmp_path):
    log = AttemptLog(Folder.local(tmp_path))
    log.append("1-a", [row(n, 1.8e9 + n + 3 * 86400 * (n >= 50)) for n in range(60)], [])
    timeline = Timeline(Traffic.of(log))
    assert len(timeline.rate().bars) == 60
    assert [band.kind for band in timeline.bands()] == ["idle"]
