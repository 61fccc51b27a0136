import gzip
import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from metered_fetch.sandbox.messages import Page
from tests.support.project import NOW

CASES = sorted((Path(__file__).parents[1] / "sources" / "sitemap_cases").glob("*.json"))


def days_ago(days):
    return NOW.date() - timedelta(days)


def instant(text):
    return text and datetime.fromisoformat(text.replace("Z", "+00:00"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_sample_site(cli, project, box, path):
    case = json.loads(path.read_text(encoding="utf-8").replace("{origin}", box.site_url))
    for own in ("/robots.txt", "/sitemap.xml", "/sitemap.xml.gz", "/sitemap-1.xml", "/feed.xml"):
        box.route(own, status=404)
    for where, route in case["routes"].items():
        body = route["text"].encode(route["encoding"])
        for _ in range(route["gzip"]):
            body = gzip.compress(body)
        box.route(where, body[: len(body) - route.get("truncate", 0)], route["status"], route["headers"])
    source = {"site": box.site_url} if case["start"] == "/" else {"sitemaps": box.site_url + case["start"]}
    job = project.job(connection="direct", discover=source)

    done = cli("plan", job, "--urls", code=int("error" in case["expect"]))

    lines = [line.split("\t") for line in done.out.splitlines()]
    assert sorted(url for url, _ in lines) == sorted(case["expect"].get("urls", []))
    assert case["expect"].get("error", "") in done.err
    for url, lastmod in case.get("lastmod", {}).items():
        assert instant(dict(lines)[url] or None) == instant(lastmod)


def test_a_plan_prices_a_run_a_day_and_a_month_and_pays_for_discovery_alone(cli, project, box):
    box.set(pages=100)
    project.connect("api", price="0.01")
    job = project.job(
        schedule="0 */6 * * *",
        extract={"exclude": r"/\d$"},
        fetch={"rate": "50/s"},
        budget={"per_month": 5000},
    )

    plan = cli("plan", job, "--json").json

    assert (plan["planned"], plan["left_out"]) == (91, {"excluded": 9})
    assert plan["discovery"]["units"] == box.bill().total == 2
    assert [plan[each]["requests"] for each in ("per_run", "per_day", "per_month")] == [93, 372, 11_160]
    assert plan["per_month"]["cost"] == "111.60 USD"
    assert (plan["budgets"][0]["spent"], plan["budgets"][0]["left"]) == (2, 4998)
    assert not project.page_visits()
    assert not (project.output / "shop" / "runs").exists()
    assert "will exceed budget.per_month" in cli("plan", job).out


@pytest.mark.slow
def test_fifty_thousand_urls_over_45_exits_take_37_minutes(cli, project, box):
    box.set(pages=50_240, crawl_delay=2)

    out = cli("plan", project.job(fetch={"exits": 45, "concurrency": 45, "rate": "30/s"}), "--json").json

    assert (out["planned"], round(out["seconds"] / 60)) == (50_240, 37)
    assert "Crawl-delay of 2s" in out["limited_by"]


def test_a_plan_that_would_be_refused_prints_its_figures_and_fails(cli, project):
    job = project.job(budget={"per_run": 4})

    done = cli("plan", job, code=1)

    assert "5 pages to fetch" in done.out
    assert "Raise budget.per_run in the job file to at least 7" in done.err
    assert len(cli("plan", job, "--urls").out.splitlines()) == 5


def test_a_run_that_would_be_skipped_is_a_note(cli, project, box):
    box.set(lastmod=None)

    assert "backfill: live" in cli("plan", project.job(), "--date", days_ago(5)).out


def test_a_list_that_is_empty_only_because_of_hosts_is_an_error(cli, project, box):
    box.route("/sitemap.xml", "<urlset><url><loc>https://elsewhere.example/a</loc></url></urlset>")

    done = cli("plan", project.job(), "--urls", code=1)

    assert not done.out
    assert "elsewhere.example" in done.err


def test_skipped_sitemaps_and_unreadable_robots_are_warned_of(cli, project, box):
    (other,) = box.add_hosts(1, same_address=True)
    box.route("/robots.txt", lambda hit: Page("", 500), host=other)
    sitemaps = [f"{box.site_url}/sitemap.xml", f"{box.site_url}/none.xml"]
    discover = {"sitemaps": sitemaps, "skip_failed": "none", "urls": f"{other}/product/1"}

    done = cli("plan", project.job(discover=discover, retry={"attempts": 1}), "--urls")

    assert len(done.out.splitlines()) == 5
    assert f"Skipped the sitemap {sitemaps[1]}" in done.err
    assert f"{other}/robots.txt could not be read" in done.err


@pytest.mark.parametrize(
    "settings",
    [
        {},
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ({"extract": {"limit": 3}}, {"backfill": "live"})
        ),
    ],
    ids=["by lastmod", "limited", "live"],
)
def test_a_range_is_priced_from_one_discovery_as_running_it_then_bills(cli, project, box, settings):
    box.set(pages=12)
    box.change([1, 2], lastmod=f"{days_ago(6)}T12:00:00Z")
    box.change([3, 4, 5, 6], lastmod=f"{days_ago(3)}T00:00:00Z")
    discover = {"site": box.site_url, "urls": f"{box.site_url}/archive/{{{{ ds }}}}"}
    job, dates = (
        project.job(schedule="@daily", discover=discover, **settings),
        ("--from", days_ago(5), "--to", days_ago(3)),
    )

    plan = cli("plan", job, *dates, "--json").json
    assert box.bill().total == 2
    box.reset_books()
    runs = cli("run", job, *dates, "--json").json["runs"]

    assert [each["pages"] for each in plan["runs"]] == [each["planned"] for each in runs]
    assert plan["total"]["units"] == box.bill().total
    assert cli("plan", job, *dates, "--json").json["total"]["units"] == 0


def test_a_range_beyond_the_daily_budget_is_refused(cli, project):
    job = project.job(schedule="@daily", backfill="live", budget={"per_run": 10, "per_day": 20})

    done = cli("plan", job, "--from", days_ago(9), "--to", days_ago(2), code=1)

    assert "40 pages to fetch in 8 runs" in done.out
    assert "budget.per_day" in done.err
