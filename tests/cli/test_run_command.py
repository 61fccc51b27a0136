import signal
from datetime import timedelta

import pytest

from tests.support.project import NOW, later, wait_for

DAYS = [NOW.date() - timedelta(days) for days in (6, 5, 4)]
RANGE = "--from", DAYS[0], "--to", DAYS[-1]


def archive(project, **settings):
    urls = f"{project.box.site_url}/archive/{{{{ ds }}}}"
    return project.job(**{"schedule": "0 3 * * *", "discover": {"urls": urls}, **settings})


def test_a_run_publishes_and_the_same_day_again_is_free(cli, project, box):
    job = project.job()

    first = cli("run", job, "--json")
    again = cli("run", job, "--date", first.json["logical_date"][:10])

    assert (first.json["state"], first.json["records"], first.err) == ("published", 5, "")
    assert [first.json["records_file"]] == list(map(str, project.published(job)))
    assert "Sent now   0 requests" in again.out
    assert box.bill().total == 7


def test_a_job_is_found_by_its_id(cli, project):
    project.job()

    assert "published 5 records" in cli("run", "shop").out
    assert "no job with that id" in cli("run", "shops", code=1).err


def test_a_day_with_several_times_is_an_error_that_lists_them(cli, project, box):
    done = cli("run", project.job(schedule="0 2,14 * * *"), "--date", DAYS[0], code=1)

    assert f"{DAYS[0]}T02:00:00Z, {DAYS[0]}T14:00:00Z" in done.err
    assert not box.log()


def test_a_skipped_run_says_so_and_succeeds(cli, project, box):
    box.set(lastmod=None)

    assert "skipped. " in cli("run", project.job(), "--date", DAYS[0]).out


def test_a_range_goes_on_past_a_failed_date_and_sums_up(cli, project, box):
    job = archive(project)
    box.fail(f"/archive/{DAYS[1]}", 403)

    done = cli("run", job, *RANGE, code=1)

    assert "2 published, 1 failed" in done.out
    assert "got 403" in done.err
    assert [path.parent.name for path in project.published(job)] == [
        f"run={day:%Y%m%d}T030000Z" for day in DAYS[::2]
    ]


def test_a_range_stops_at_a_bad_key(cli, project, box):
    project.connect("api", key="wrong")

    assert cli("run", archive(project), *RANGE, "--json", code=1).json["not_tried"] == 2


def test_a_range_takes_existing_runs_and_no_time_that_is_still_to_come(cli, project):
    job = archive(project, schedule=None)
    cli("run", job, "--date", f"{DAYS[1]}T15:30")

    runs = cli("run", job, *RANGE, "--json").json["runs"]

    assert [run["logical_date"][11:16] for run in runs] == ["00:00", "15:30", "00:00"]
    assert "no scheduled time that has passed" in cli("run", job, "--from", later(days=2), code=1).err


def test_a_range_adds_no_second_run_to_an_interval_that_has_one(cli, project):
    job = archive(project, schedule="36h")
    cli("run", job, "--date", f"{DAYS[0]}T07:00")

    runs = cli("plan", job, *RANGE, "--json").json["runs"]

    assert [run["logical_date"][:13] for run in runs] == [f"{DAYS[0]}T07", f"{DAYS[1]}T12"]


def test_reparse_fills_a_new_field_with_no_request_and_no_new_run(cli, project, box):
    for day in DAYS[::2]:
        cli("run", archive(project), "--date", day)
    job = archive(project, fields={"day": {"json": "date"}})
    box.reset_books()

    assert cli("reparse", job, *RANGE, "--json").json["published"] == 2

    assert cli("export", job, "--columns", "day").out.split() == ["day", *map(str, DAYS[::2])]
    assert not box.log()


def test_reparse_leaves_a_run_whose_pages_are_deleted(cli, project):
    job = project.job(keep_pages="0")
    project.run(job)
    project.run(job, later(hours=1))

    assert "have been deleted" in cli("reparse", job, "--date", NOW).out
    assert project.summary(job).state == "published"


def test_the_replay_that_a_run_suggests_fetches_only_its_dead_letters(cli, project, box):
    project.folder = project.folder / "my jobs"
    project.folder.mkdir()
    job = project.job()
    box.fail("/product/2", 403)
    ran = cli("run", job, "--date", NOW)
    (letter,) = cli("dead-letters", job, "--date", NOW, "--json").json
    box.reset_books()

    cli(*ran.suggested("metered-fetch replay")[1:])

    assert (letter["check"], letter["status"]) == ("status", 403)
    assert box.bill().by_url == {letter["url"]: 1}
    assert len(project.records(job)) == 5
    assert cli("dead-letters", job, "--date", NOW).out == "No dead letters.\n"


def test_accept_publishes_a_refused_run_without_a_request(cli, project, box):
    box.set(pages=25)
    job = project.job()
    for hours in range(3):
        project.run(job, later(hours=hours))
    box.set(halved=True)
    refused = cli.ahead("run", job, "--date", later(hours=3), code=1)
    box.reset_books()

    accepted = cli(*refused.suggested("metered-fetch accept")[1:])

    assert "published 25 records" in accepted.out
    assert not box.log()
    assert "nothing to accept" in cli("accept", job, "--date", NOW, code=1).err


@pytest.mark.parametrize("command", ["replay", "accept", "reparse", "dead-letters"])
def test_a_command_about_a_run_never_starts_one(cli, project, command):
    assert "has no run of" in cli(command, project.job(), "--date", NOW, code=1).err
    assert not (project.output / "shop").exists()


def test_a_parser_beside_the_job_and_a_backoff_among_the_plugins_are_imported(cli, project):
    plugins = project.folder / "plugins"
    project.env["AIRFLOW__CORE__PLUGINS_FOLDER"] = str(plugins)
    job = project.job(
        parser="beside.read", fields={"size": {"type": "integer"}}, retry={"backoff": "plugged.none"}
    )
    plugins.mkdir()
    (plugins / "plugged.py").write_text("def none(*arguments): return 0")
    (job.path.parent / "beside.py").write_text(
        "def read(page):\n print('noise')\n return {'size': page.bytes}"
    )

    assert cli("run", job, "--date", NOW, "--json").json["records"] == 5
    assert all(record["size"] == record["bytes"] for record in project.records(job))


def test_a_missing_connection_leaves_no_failed_run(cli, project):
    project.env["AIRFLOW_CONN_API"] = '{"conn_type": "metered_fetch"}'

    assert "names no vendor" in cli("run", project.job(), code=1).err
    assert not project.output.exists()


def test_an_unwritable_output_is_named_before_anything_is_paid(cli, project, box):
    (project.folder / "taken").write_text("a file")

    done = cli("run", project.job(output=str(project.folder / "taken" / "out")), code=1)

    assert "taken" in done.err
    assert not box.log()


@pytest.mark.slow
def test_a_replay_that_was_stopped_goes_on_without_paying_twice(cli, project, box):
    box.set(pages=12)
    job = project.job(fetch={"concurrency": 2})
    for number in range(1, 9):
        box.fail(f"/product/{number}", 403)
    cli("run", job, "--date", NOW, code=1)
    box.reset_books()
    box.set(latency=0.4)
    process = cli.spawn("replay", job, "--date", NOW)
    wait_for(lambda: len(project.page_visits()) > 2)
    process.terminate()
    cli.finish(process, code=143)

    assert "published 12 records" in cli("replay", job, "--date", NOW).out
    assert box.bill().pages == 8


@pytest.mark.slow
def test_usage_is_not_below_the_bill_after_a_kill(cli, project, box):
    box.set(pages=200, latency=0.05)
    project.connect("api", vendor="zyte")
    process = cli.spawn("run", project.job())
    wait_for(lambda: len(project.page_visits()) > 20)
    process.kill()
    cli.finish(process, code=-9)

    total = cli("usage", "--json").json["total"]

    assert total["units"] >= box.bill().total and total["in_doubt"]


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_stops_a_run_that_then_resumes_at_no_extra_cost(cli, project, box, number):
    box.set(pages=30, latency=0.3)
    job = project.job(fetch={"concurrency": 2})
    # A test runner in the background ignores Ctrl-C, and its children would too.
    process = cli.spawn("run", job, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: len(project.page_visits()) > 2)

    process.send_signal(number)
    stopped = cli.finish(process, code=128 + number)
    assert "To resume: metered-fetch run" in stopped.err
    assert not project.published(job)
    box.set(latency=0)

    assert "Resuming the run" in cli("run", job).err
    assert len(project.published(job)) == 1
    assert box.bill().pages == 30
