"""`try`, `status`, `usage`, `trace` and `adopt`."""

import re
from contextlib import ExitStack
from datetime import datetime, time, timedelta, timezone

import pytest

from metered_fetch.cli.status import backfill_command
from metered_fetch.job.account import Account
from metered_fetch.store.files import attempts
from metered_fetch.store.files.layout import stamp_of
from tests.support.airflow import Airflow
from tests.support.postgres import Postgres
from tests.support.project import NOW, later

FIELDS = {"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal", "required": True}}


def at_three(days_ago):
    return datetime.combine(NOW.date() - timedelta(days_ago), time(3), timezone.utc)


def spelled(*days_ago):
    return [f"{at_three(days):%Y-%m-%dT%H:%M:%SZ}" for days in days_ago]


def test_try_shows_a_few_pages_and_publishes_nothing(cli, project, box):
    job = project.job(fields=FIELDS, extract={"select": "changed"})
    project.run(job)
    box.reset_books()

    data = cli("try", job, "--json").json

    assert [page["envelope"]["status"] for page in data["pages"]] == [200] * 3
    assert all(re.fullmatch(r"\d+\.\d\d?", page["records"][0]["price"]) for page in data["pages"])
    assert data["units"] == box.bill().total == 5
    assert len(project.published(job)) == 1


def test_try_fails_on_a_missing_field_and_still_shows_the_others(cli, project, box):
    box.set(price_moved=True)

    done = cli("try", project.job(fields=FIELDS), f"{box.site_url}/product/1", code=1)

    assert "FAILED price: expected a value, got nothing" in done.out
    assert re.search(r"name +\w+ \w+ 1  <- css: h1\n", done.out)


def test_try_says_where_each_value_came_from(cli, project, box):
    url = box.route(
        "/shelf", '<h1>Cups</h1><li><b>3</b></li><li><i data-price="4">Four</i></li><li>None</li>'
    )
    price = {"css": "b", "fallback": {"css": "i", "attr": "data-price"}}
    job = project.job(items={"css": "li"}, fields={"price": price, "shelf": {"css": "h1", "page": True}})

    sources = cli("try", job, url, "--json").json["pages"][0]["sources"]
    auto = cli("try", project.job(auto="product"), f"{box.site_url}/product/1").out

    assert [each.get("price") for each in sources] == [
        "css: b",
        "css: i, attr: data-price (a fallback)",
        None,
    ]
    assert {each["shelf"] for each in sources} == {"css: h1, page: true"}
    assert re.search(r"price +[\d.]+  <- JSON-LD", auto)


def test_try_obeys_robots(cli, project, box):
    assert "FAILED" in cli("try", project.job(), f"{box.site_url}/private/1", code=1).out
    assert not project.page_visits()


def test_a_site_s_text_and_long_urls_stay_as_they_are(cli, project, box):
    url = box.route(f"/{'long/' * 60}page", "<h1>[bold]a[/] :smile: \x1b[31mred\x07 \u202eend</h1>")

    out = cli("try", project.job(fields={"name": {"css": "h1"}}), url).out

    assert r"[bold]a[/] :smile: \x1b[31mred\x07 \u202eend" in out
    assert f"{url}\n" in out


def archive_job(project, box, *, days_ago):
    return project.job(
        schedule="0 3 * * *",
        start_date=str(at_three(days_ago).date()),
        end_date=str(at_three(2).date()),
        discover={"urls": f"{box.site_url}/archive/{{{{ ds }}}}"},
    )


def gappy(cli, project, box):
    """Of the days from eight to two ago, 6 and 3 are published, 5 has failed, and the others are missing."""
    job = archive_job(project, box, days_ago=8)
    box.fail("/robots.txt", 503, times=None)
    failing = job.path.read_text().replace('"retry": {', '"retry": {"give_up_after": "0", "attempts": 1,')
    (job.path.parent / "failing.txt").write_text(failing)
    cli("run", job.path.parent / "failing.txt", "--date", at_three(5), code=1)
    box.heal()
    for days in (6, 3):
        project.run(job, at_three(days))
    return job


@pytest.mark.slow
def test_status_lists_the_gaps_and_its_commands_fill_exactly_those(cli, project, box):
    job = gappy(cli, project, box)

    status = cli("status", job, "--json").json
    assert (status["missing"], status["failed"]) == (spelled(8, 7, 4, 2), spelled(5))
    assert status["backfill_commands"] == [
        backfill_command("shop", at_three(first), at_three(last)) for first, last in ((8, 7), (5, 4), (2, 2))
    ]
    for _ in range(3):
        cli(*cli("status", job).suggested("metered-fetch run /")[1:])

    assert "No missing or failed dates." in cli("status", job).out
    assert box.bill().pages == len(project.published(job)) == 7


@pytest.mark.slow
@pytest.mark.airflow
def test_the_backfill_command_that_status_prints_fills_its_gap_in_real_airflow(cli, project, box):
    job = gappy(cli, project, box)
    status = cli("status", job, "--from", at_three(5), "--to", at_three(4))

    with ExitStack() as stack:
        # On SQLite, Airflow's scheduler can lock its own backfill command out.
        url = stack.enter_context(Postgres()).database("airflow")
        env = project.env | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url}
        airflow = stack.enter_context(Airflow(project.env["AIRFLOW_HOME"], env, dags=job.path.parent))
        airflow.start(web=False).wait_for_dag("shop")
        airflow.cli(*status.suggested("  airflow ")[1:])
        airflow.wait_for(lambda: len(project.published(job)) >= 4, "the backfill")
        airflow.wait_for(lambda: all(run["state"] == "success" for run in airflow.runs("shop")), "its end")

    assert {f"run={at_three(days):%Y%m%dT%H%M%SZ}" for days in (5, 4)} < {
        path.parent.name for path in project.published(job)
    }


def test_status_tells_missing_dates_from_failed_ones(cli, project, box):
    job = archive_job(project, box, days_ago=5)
    box.fail(f"/archive/{at_three(4).date()}", 403)
    cli("run", job, "--from", at_three(4), "--to", at_three(3), code=1)

    out = cli("status", job).out

    assert f"Missing (2): {', '.join(spelled(5, 2))}\nFailed (1): {spelled(4)[0]}" in out
    assert backfill_command("shop", at_three(5), at_three(4)) in out


def test_a_snapshot_taken_by_hand_covers_its_scheduled_time(cli, project):
    job = project.job(schedule="@yearly", start_date=f"{NOW.year}-01-01")
    assert cli("status", job, "--json").json["due"] == f"{NOW.year}-01-01T00:00:00Z"

    project.run(job)

    assert cli("status", job, "--json").json["due"] is None


def test_status_sees_through_a_killed_run(cli, project):
    job = project.job()
    summary = project.run(job)
    project.published(job)[0].unlink()
    summary.state, summary.updated_at = "running", summary.updated_at - 3600
    summary.save(project.pipeline(job).run.files)

    status = cli("status", job, "--json").json

    assert status["runs"][0]["state"] == "stalled"
    assert status["run_commands"] == [f"metered-fetch run {job.path} --date {NOW:%Y-%m-%dT%H:%M:%SZ}"]


def test_usage_equals_the_bill_over_every_output_and_splits_it(cli, project, box):
    project.connect("api", price="0.5", account="main")
    box.fail("/product/1", 503)
    cli("run", project.job())
    cli("run", other := project.job("other", output="elsewhere"))
    cli("plan", other)

    usage = cli("usage", "--json").json

    assert usage["total"] == {
        "fresh": 15, "replayed": 0, "retried": 1, "failed": 1, "in_doubt": 0,
        "units": box.bill().total, "cost": "8.50 USD",
    }  # fmt: skip
    assert {row["job"]: row["units"] for row in usage["by_job"]} == {"other": 9, "shop": 8}
    assert [row["account"] for row in usage["by_account"]] == ["main"]
    assert cli("usage", other, "--json").json["total"]["units"] == 9
    assert "17 units (8.50 USD)" in cli("usage", "dags").out
    assert cli("usage", "--to", "2020-01-31", "--json").json["total"]["units"] == 0


def test_usage_counts_debits_without_a_row_as_in_doubt(cli, project):
    job = project.job()
    project.run(job)
    project.deployment.ledger(job, stamp_of(later(hours=1)), Account(conn_id="api")).debit(
        0, needed=4, wanted=4, planned=False
    )

    total = cli("usage", "--json").json["total"]

    assert (total["in_doubt"], total["units"]) == (4, 11)


def test_usage_names_a_job_whose_spend_has_jumped(cli, project):
    files = project.deployment.files(project.job())
    for days, units in ((3, 100), (2, 110), (1, 90), (0, 900)):
        segment = attempts.new_segment_name()
        row = attempts.Attempt(
            f"{segment}:0", later(days=-days).timestamp(), 0, "api", "answered", units=units
        )
        files.side_log(f"earlier-{days}").append(segment, [row], [None])

    assert f"The spend of shop jumped to 900 on {NOW.date()}, from about 100 a day." in cli("usage").out


@pytest.mark.airflow
def test_usage_shows_the_vendor_s_own_figure(cli, project, box):
    project.connect("api", vendor="scrapingbee")
    project.run(project.job())

    (account,) = cli("usage", "--json").json["by_account"]

    assert account["vendor_usage"].startswith(f"{box.bill().total} of ")
    assert account["units"] == box.bill().total


def test_trace_shows_every_attempt_and_writes_out_the_page(cli, project, box):
    job, url = project.job(connection="direct"), box.route("/product/2", b"<h1>caf\xe9</h1>")
    box.fail("/product/2", 503)
    project.run(job)

    failed, good = cli("trace", job, url, "--json").json["attempts"]
    cli(*cli("trace", job, url).suggested("metered-fetch trace")[1:])

    assert (failed["status"], good["status"], good["is_retry"]) == (503, 200, True)
    assert failed["key"] != good["key"]
    assert good["attempt_id"] in {record["attempt_id"] for record in project.records(job)}
    assert re.fullmatch(r".*T.*\.\d{3}Z", good["scheduled_at"]) and good["scheduled_at"] <= good["sent_at"]
    assert all(good[name] for name in ("run", "task", "worker", "key", "retry_policy"))
    assert (project.folder / "page.html").read_bytes() == b"<h1>caf\xe9</h1>"
    assert "no attempt" in cli("trace", job, f"{url}0", code=1).err


def test_adopt_moves_an_output_and_its_spend_to_another_state(cli, project):
    job = project.job(budget={"per_month": 100})
    project.run(job)
    project.env["AIRFLOW__METERED_FETCH__STATE_URL"] = f"sqlite:///{project.folder / 'second.db'}"
    assert "metered-fetch adopt" in cli("run", job, code=1).err
    assert "published" in cli("status", job).out

    assert cli("adopt", job, "--json").json["units"] == 7

    assert cli("plan", job, "--json").json["budgets"][0]["spent"] == 9
