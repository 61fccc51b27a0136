"""What a release stored opens whole, and its runs go on without paying again."""

import json

import httpx
import pytest

from metered_fetch import Dataset
from metered_fetch.store.state import run_queries
from tests.store.releases import unpack
from tests.support.command import Command
from tests.support.project import deployment_from
from tests.support.views import assert_changes_fold, stored_changes

PUBLISHED = ["changed", "drifted", "listed", "archive"]


@pytest.fixture
def seen(release, project, box, postgres_url):
    """What the release itself read from the files that are now in the project's folder."""
    seen = unpack(release, project.folder, postgres_url)
    if postgres_url:
        project.env["AIRFLOW__METERED_FETCH__STATE_URL"] = postgres_url
        project.deployment = deployment_from(project.env)
    box.set(**seen["shop"])
    box.change([1, 2, 3, 4], lastmod="2026-01-14T00:00:00Z")
    box.remove([30])
    return seen


@pytest.fixture
def cli(project, seen):
    return Command(project)


def stamps(project, job):
    return sorted(path.name for path in (project.output / job / "runs").iterdir())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_exports(cli, expected, *words):
    """Later releases may add columns, and order rows in their own way."""
    rows = map(json.loads, cli("export", *words, "--format", "jsonl").out.splitlines())
    rows = [{name: row[name] for name in expected[0]} for row in rows]
    assert sorted(rows, key=json.dumps) == sorted(expected, key=json.dumps)


def test_readers_get_what_the_release_got_and_write_nothing(project, cli, seen, tmp_path):
    before = contents(project.output)
    for job in PUBLISHED:
        assert_exports(cli, seen["records"][job], job)
        assert_exports(cli, seen["current"][job], job, "--current")
        data = Dataset(project.output, job)
        assert len(data.runs()) == len(stamps(project, job))
        assert len(data.current()) == len(seen["current"][job])
        for record in data.records().to_pylist():
            page = data.page(record)
            assert len(page.body) == record["bytes"]
            assert record.get("name", "items") in page.text
        assert len(data.attempts()) >= sum(run.requests for run in data.runs()) > 0
        cli("status", job)

    assert Dataset(project.output, "changed").dead_letters()["url"].to_pylist() == [
        "http://shop.example/product/3"
    ]
    assert "product/3" in cli("dead-letters", "changed", "--date", stamps(project, "changed")[-1]).out
    cli("trace", "changed", "http://shop.example/product/7", "--save", tmp_path / "page.html")
    assert b"Add to basket" in (tmp_path / "page.html").read_bytes()
    assert (
        cli("usage", "--from", "2026-01-01", "--to", "2026-01-31", "--json").json["rows"]
        == seen["usage"]["rows"]
    )
    assert cli("status", "killed").out
    assert contents(project.output) == before


def test_a_killed_run_finishes_with_no_page_paid_twice(project, box, cli, seen):
    # Give the vendor the keys that it held when the run was killed.
    with httpx.Client(base_url=box.api_url, headers={"X-API-Key": box.key}, trust_env=False) as vendor:
        for call in seen["paid"]:
            vendor.post(
                "/v2/proxy/fetch",
                params={"region": call["region"]},
                json={"url": call["url"]},
                headers={"Idempotency-Key": call["key"]},
            ).raise_for_status()
    job = project.folder / "dags/killed.yaml"
    job.write_text(job.read_text().replace("5/s", "unlimited"))

    cli("run", "killed", "--date", *stamps(project, "killed"))
    pages = {url: units for url, units in box.bill().by_url.items() if "/product/" in url}
    assert list(pages.values()) == [1] * 29
    assert 0 < box.bill().replays < len(seen["paid"]) - 2
    data = Dataset(project.output, "killed")
    assert sorted(data.records()["url"].to_pylist()) == sorted(pages)
    # By now a vendor could have forgotten the keys, so the run counts what was in doubt as spent.
    assert data.runs()[0].units >= box.bill().total


def test_an_incremental_job_goes_on_from_its_history(project, box, cli, seen):
    box.change([9], lastmod="2026-01-16T00:00:00Z")
    cli("run", "changed")
    # 3 had failed, and 1, 2 and 4 were fetched before the day of their lastmod was over everywhere.
    assert sorted(visit.path for visit in project.page_visits()) == [f"/product/{n}" for n in (1, 2, 3, 4, 9)]
    before = {row["url"]: row["price"] for row in seen["current"]["changed"]}
    now = {
        row["url"]: float(row["price"]) for row in Dataset(project.output, "changed").current().to_pylist()
    }
    assert now.keys() == before.keys()
    assert sorted(url[-2:] for url in now if now[url] != before[url]) == ["/3", "/9"]


def test_old_runs_have_changes_and_views_before_and_after_the_next_publish(project, box, cli, seen):
    data, (first, second) = Dataset(project.output, "changed"), stamps(project, "changed")
    before = data.changes().to_pylist()
    told = sorted((row["change"], row["url"][-2:]) for row in data.changes(second).to_pylist())
    assert told == [("changed", "/1"), ("changed", "/2"), ("changed", "/4"), ("removed", "30")]
    assert len(data.current(as_of=first)) == 30
    assert [row["url"][-2:] for row in data.current().to_pylist() if row["failed_since"]] == ["/3"]

    cli("run", "changed")

    assert stored_changes(project, "changed")[: len(before)] == before
    assert_changes_fold(data)


def test_a_job_keeps_its_levels(project, box, cli, seen):
    box.set(pages=15)
    assert "url_count: expected about 30 URLs" in cli("run", "changed", code=1).err
    assert box.bill().pages == 0


def test_a_new_field_is_read_from_the_pages_that_the_release_stored(project, box, cli, seen):
    path = project.folder / "dags/changed.yaml"
    job = json.loads(path.read_text())
    job["fields"]["button"] = {"css": "button"}
    path.write_text(json.dumps(job))
    assert cli("plan", "changed", "--json").json["planned"] == 4
    cli("run", "changed")
    assert sorted(visit.path for visit in project.page_visits()) == [f"/product/{n}" for n in (1, 2, 3, 4)]
    assert Dataset(project.output, "changed").current()["button"].to_pylist() == ["Add to basket"] * 29


def test_old_runs_are_reparsed_replayed_and_accepted(project, box, cli, seen):
    cli("adopt", "changed")
    for job in ("archive", "listed"):
        cli("reparse", job)
        assert_exports(cli, seen["records"][job], job)
    cli("accept", "drifted", "--date", stamps(project, "drifted")[-1])
    assert [run.state for run in Dataset(project.output, "drifted").runs()] == ["published"] * 3
    assert box.bill().pages == 0

    cli("replay", "changed", "--date", stamps(project, "changed")[-1])
    assert [visit.path for visit in project.page_visits()] == ["/product/3"]
    assert not Dataset(project.output, "changed").dead_letters()


@pytest.mark.slow
def test_an_old_run_keeps_its_cost_under_a_new_price(project, box, cli, seen):
    stamp = stamps(project, "changed")[-1]
    path = project.output / f"changed/runs/{stamp}/summary.json"
    stored = json.loads(path.read_text())
    # The release's connection had no price. This is what it would have written at 0.50.
    cost = f"{stored['units'] / 2:.2f} USD"
    path.write_text(json.dumps(stored | {"cost": cost}))
    project.connect("api", price="100", currency="EUR")

    def indexed():
        rows = project.deployment.database.read(lambda each: run_queries.runs_since(each, "changed", stamp))
        return rows[-1].cost

    cli("run", "changed")
    assert indexed() == cost
    box.reset_books()
    cli("replay", "changed", "--date", stamp)
    assert indexed() == f"{100 * box.bill().total}.00 EUR + {cost}"
    assert (
        cli("usage", "changed", "--from", "2026-01-01", "--json")
        .json["total"]["cost"]
        .endswith(f"EUR + {cost}")
    )
