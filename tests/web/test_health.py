"""A job's health, on which the pages, `status`, the alerts and the metrics must agree."""

import shutil
import time
from contextlib import nullcontext
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from metered_fetch.actions.run import interrupted_run
from metered_fetch.actions.status import find_gaps, health_of
from metered_fetch.errors import ChecksFailed, MeteredFetchError, Skip
from metered_fetch.job.schedule import Schedule
from metered_fetch.policy.pace import Claim, Gate
from metered_fetch.policy.run_states import RunState
from metered_fetch.policy.throttle import Throttle
from metered_fetch.runs.claims import require_same_urls
from metered_fetch.runs.incidents import check_freshness
from metered_fetch.runs.turns import turn_of
from metered_fetch.store.files.documents import AirflowTask, Summary
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.state import gates, run_index
from metered_fetch.store.state.database import RUNS
from metered_fetch.traffic.runner import Observer, Runner
from tests.support.command import Command
from tests.support.project import NOW, later
from tests.web.test_pages import RUN, Person, fail, visit, words

MIDNIGHT = NOW.replace(hour=0, minute=0, second=0)
TASK = AirflowTask(dag_id="shop", run_id="manual", task_id="extract", map_index=-1)


class Listener(Observer):
    takes_incidents = True

    def __init__(self):
        self.kinds, self.problems = [], None

    def incident(self, incident):
        self.kinds.append(incident.kind)

    def health(self, problems):
        self.problems = list(problems)


def day(age):
    return MIDNIGHT - timedelta(days=age)


def archive(project, box, **settings):
    urls = f"{box.site_url}/archive/{{{{ ds }}}}"
    return project.job(**{"schedule": "@daily", "discover": {"urls": urls}, **settings})


def post(project, date, state="published", job="shop", **more):
    summary = Summary(job=job, logical_date=date, state=state, **{"updated_at": time.time(), **more})
    run_index.post_run(project.deployment.database, summary)


def badge(project, person=None):
    (shown,) = words(visit(project, person=person), "#jobs .badge")
    assert words(visit(project, "jobs/shop", person), "h1 .badge") == [shown]
    return shown


def status(project, job):
    """Return the status that the pages and the command both give."""
    shown = badge(project)
    assert shown == next(iter(health_of(job, project.deployment).problems), "healthy")
    return shown


@pytest.mark.slow
def test_a_run_over_given_urls_clears_neither_a_failure_nor_its_alert(project, box):
    box.set(pages=3, challenge=True)
    job, heard = project.job(expect={"contains": "Add to basket"}), Listener()

    def run(hours, **how):
        project.run(job, later(hours=hours), runner=Runner(observer=heard), **how)

    with pytest.raises(ChecksFailed):
        run(0)
    box.set(challenge=False)
    run(1, urls=[f"{box.site_url}/product/1"])
    assert status(project, job) == "failed" and heard.problems == ["failed"]
    assert words(visit(project, "jobs/shop"), ".tile b")[:2] == ["none", "0 of 1"]
    assert (
        "A partial run, over given URLs"
        in visit(project, f"jobs/shop/runs/{stamp_of(later(hours=1))}").text()
    )

    box.set(challenge=True)
    with pytest.raises(ChecksFailed):
        run(2)
    assert heard.kinds == ["failed"]
    box.set(challenge=False)
    run(3)
    assert status(project, job) == "healthy" and heard.problems == []


def test_given_urls_cannot_take_the_place_of_a_run_that_failed(project, box):
    box.fail("/sitemap.xml", 403, times=None)
    with pytest.raises(MeteredFetchError):
        project.run(job := project.job())
    with pytest.raises(MeteredFetchError, match="is for all its pages"):
        require_same_urls(project.pipeline(job, urls=[f"{box.site_url}/product/1"]).run, way_out="")


@pytest.mark.slow
def test_neither_given_urls_nor_the_pages_of_one_date_make_a_job_fresh(project, box):
    box.set(pages=3)
    box.change([1], lastmod=(day(1) - timedelta(hours=1)).isoformat())
    project.run(project.job(schedule="@daily", backfill="live"), day(5))
    job, heard = project.job(schedule="@daily"), Listener()
    assert check_freshness(job, project.deployment, heard)

    project.run(job, urls=[f"{box.site_url}/product/1"], runner=Runner(observer=heard))
    assert project.run(job, day(1), runner=Runner(observer=heard)).good == 1

    assert check_freshness(job, project.deployment, heard) and status(project, job) == "stale"
    assert heard.kinds == ["stale"]
    project.run(job, later(seconds=1))
    assert not check_freshness(job, project.deployment, heard)


@pytest.mark.slow
def test_a_lower_limit_clears_a_failure_only_once_it_is_the_job_s_own(project, box):
    box.set(pages=4)
    fail(project)
    job = project.job(extract={"limit": 1})
    for minutes in (1, 2):
        assert project.run(job, later(minutes=minutes)).partial == "limit"
    assert status(project, job) == "failed"

    project.run(job, later(minutes=3), kind="scheduled")
    assert status(project, job) == "healthy"
    assert not project.run(job, later(minutes=4)).partial


def test_a_limit_that_cuts_nothing_leaves_a_run_whole(project, box):
    box.set(pages=3)
    fail(project)
    project.run(job := project.job(extract={"limit": 3}), later(minutes=1))
    assert status(project, job) == "healthy"


@pytest.mark.slow
def test_the_replay_of_an_earlier_run_leaves_a_later_failure(project, box):
    box.set(pages=3)
    box.fail("/product/1", 403)
    job, heard = project.job(expect={"min_success": "50%"}), Listener()
    project.run(job)
    with pytest.raises(ChecksFailed):
        project.run(project.job(expect={"contains": "Sold out"}), later(hours=1))
    project.run(job, replay="again", runner=Runner(observer=heard))
    assert status(project, job) == "failed" and heard.problems == ["failed"]


def test_given_urls_are_the_usual_work_of_a_job_that_events_start(project):
    entry = {"schedule": {"assets": ["s3://lists/new"]}, "stale_after": 3600}
    run_index.post_job(project.deployment.database, "shop", entry)
    post(project, day(3))
    post(project, later(minutes=-9), "failed", partial="urls")
    assert badge(project) == "failed"
    post(project, later(minutes=-5), partial="urls")
    assert badge(project) == "healthy"


def test_a_failure_is_not_lost_behind_hundreds_of_partial_runs(project):
    run_index.post_job(project.deployment.database, "shop", {})
    post(project, day(3))
    post(project, day(2), "failed")
    for minutes in range(120):
        post(project, later(minutes=-minutes), partial="urls")
    assert badge(project) == "failed"
    assert f"{day(3):%F}" in words(visit(project, "jobs/shop"), ".tile")[0]


@pytest.mark.slow
def test_missing_days_and_a_failed_backfill_show_until_they_are_filled(project, box):
    job, heard = archive(project, box), Listener()
    box.fail(f"/archive/{day(18).date()}", 403)
    with pytest.raises(ChecksFailed):
        project.run(job, day(18), kind="backfill")
    for age in {*range(21)} - {18, 16, 15}:
        project.run(job, day(age), kind="backfill")

    told = Command(project)("status", job, "--json").json
    assert told["health"] == status(project, job) == "gaps"
    assert told["recent"] == {"published": 18, "expected": 21} and "18 of 21" in visit(project).text()
    assert "3 dates have no data (2 missing, 1 failed)" in told["problems"]["gaps"]
    assert told["problems"]["gaps"] in words(visit(project), ".verdict")[0]
    (cause,) = visit(project).css(".causes li")
    assert "min_success" in cause.text() and cause.css_first("a").attrs["href"].endswith(stamp_of(day(18)))
    for _ in range(2):
        check_freshness(job, project.deployment, heard)
    assert heard.kinds == heard.problems == ["gaps"]

    project.run(job, day(18), replay="again")
    for age in (16, 15):
        project.run(job, day(age))
    assert status(project, job) == "healthy" and "21 of 21" in visit(project).text()


def test_a_failed_run_that_is_skipped_when_it_is_run_again_too_late_leaves_a_gap(project, box):
    post(project, day(2), "failed")
    job = project.job(discover={"urls": f"{box.site_url}/product/1"})
    with pytest.raises(Skip):
        project.run(job, day(2))
    assert status(project, job) == "gaps"
    project.run(job)
    assert status(project, job) == "healthy"


def test_a_failed_backfill_counts_whatever_its_date_but_not_for_ever(project):
    run_index.post_job(project.deployment.database, "shop", {"schedule": "@daily"})
    post(project, day(0))
    post(project, day(500), "failed", past=True)
    assert badge(project) == "gaps" and "1 of 2" in visit(project).text()
    post(project, day(500), "failed", past=True, updated_at=day(31).timestamp())
    assert badge(project) == "healthy"


def test_a_later_snapshot_makes_up_for_a_failed_one_unless_requests_carry_the_date(project):
    run_index.post_job(project.deployment.database, "shop", {"schedule": "@daily"})
    for age, state in {2: "published", 1: "failed", 0: "published"}.items():
        post(project, day(age), state)
    assert badge(project) == "healthy" and "2 of 3" in visit(project).text()
    run_index.post_job(project.deployment.database, "shop", {"carries_date": True})
    assert badge(project) == "gaps"


@pytest.mark.slow
def test_a_new_schedule_makes_no_gaps_of_the_days_before_it(project, box):
    for age in (2, 1):
        project.run(archive(project, box), day(age))
    project.run(job := archive(project, box, schedule="@hourly"))
    assert status(project, job) == "healthy"


@pytest.mark.slow
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.sampled_from(["0 2 * * *", "0 */6 * * *", "30 5,23 * * 1-5", "7h"]), st.sets(st.integers(1, 60)))
def test_the_calendar_and_status_find_exactly_the_missed_times(project, box, cron, missed):
    job = archive(project, box, schedule=cron, timezone="Europe/Berlin")
    shutil.rmtree(project.output, ignore_errors=True)
    project.deployment.database.write([], lambda transaction: transaction.delete(RUNS))
    run_index.post_job(project.deployment.database, "shop", {"schedule": cron, "timezone": job.timezone})
    times = list(Schedule.of(job).between(day(20), later(minutes=30)))
    times = [each for each in times if each.timestamp() <= time.time()]
    for moment in (each for number, each in enumerate(times) if number not in missed):
        post(project, moment)
        project.deployment.files(job).records(stamp_of(moment)).write_text("records.parquet", "")

    # The newest time is only due.
    expected = [each for number, each in enumerate(times[:-1]) if number in missed]
    assert find_gaps(health_of(job, project.deployment), None, None).missing == expected
    gaps = words(visit(project, "jobs/shop"), ".day.gap")
    assert {note[:10] for note in gaps} == {f"{each:%F}" for each in expected}


@pytest.mark.parametrize(
    ("stored", "dag_run", "shown"),
    [
        ("running", "working", "running"),
        ("running", "idle", "waiting"),
        ("running", "ended", "interrupted"),
        ("waiting", "ended", "interrupted"),
    ],
)
def test_a_run_reads_running_only_while_airflow_works_on_it(project, box, stored, dag_run, shown):
    box.set(pages=3)
    pipeline = project.pipeline(job := project.job(), runner=Runner(airflow_task=TASK, longest_wait=60))
    pipeline.discover()
    pipeline.extract()
    (summary := pipeline.run.summary().model_copy(update={"state": RunState(stored)})).save(
        pipeline.run.files
    )
    run_index.post_run(project.deployment.database, summary)
    project.deployment.dag_runs = lambda asked: dict.fromkeys(asked, dag_run)

    assert badge(project) == health_of(job, project.deployment).runs[0].state == shown
    assert (
        words(visit(project, "jobs/shop"), "#runs .badge")
        == words(visit(project, RUN), "h1 .badge")
        == [shown]
    )
    assert f"{shown.capitalize()} in" in visit(project, RUN).text()
    assert ("Its DAG run was ended" in visit(project).text()) == (dag_run == "ended")


def test_a_broken_file_is_not_mistaken_for_the_runs_own_failure(project, box):
    box.set(pages=3)
    fail(project)
    person = Person(dags={"shop": "broken"})
    assert words(visit(project, person=person), ".verdict h2") == ["broken shop"]
    assert "was not published" in words(visit(project, person=person), ".verdict")[0]
    assert visit(project, RUN, person).css("#broken") and not visit(project, RUN).css("#broken")


@pytest.mark.parametrize(
    ("dag_run", "is_at_work", "is_free"),
    [("ended", False, True), ("ended", True, False), ("idle", False, False), (None, False, False)],
)
def test_a_dag_run_that_has_ended_keeps_no_other_run_waiting(project, box, dag_run, is_at_work, is_free):
    box.set(pages=3)
    job, deployment = project.job(overrun="skip"), project.deployment
    first = project.pipeline(job, runner=Runner(airflow_task=TASK, longest_wait=60))
    first.discover()
    if is_at_work:
        turn_of(deployment.database, job.id, first.run.stamp).take()
    deployment.dag_runs = lambda asked: dict.fromkeys(asked, dag_run) if dag_run else {}

    with nullcontext() if is_free else pytest.raises(Skip, match="still running"):
        project.pipeline(job, later(seconds=1)).discover()


def test_the_command_resumes_a_run_whose_dag_run_has_ended(project, box):
    box.set(pages=3)
    job, deployment = project.job(), project.deployment
    project.pipeline(job, runner=Runner(airflow_task=TASK, longest_wait=60)).discover()
    assert interrupted_run(job, deployment) is None
    deployment.dag_runs = lambda asked: dict.fromkeys(asked, "ended")
    assert interrupted_run(job, deployment).logical_date == NOW


@pytest.mark.slow
def test_a_failed_rerun_is_told_as_one_and_does_not_silence_a_failed_run(project, box):
    box.set(pages=3)
    project.run(project.job())
    job, heard = project.job(expect={"contains": "Sold out"}), Listener()
    with pytest.raises(ChecksFailed):
        project.run(job, runner=Runner(observer=heard))

    note = health_of(job, project.deployment).note
    assert (
        heard.kinds == ["rerun_failed"] and status(project, job) == "healthy" and "failed in verify" in note
    )
    assert words(visit(project, "jobs/shop"), "#note") == [f"{note} See why"]

    with pytest.raises(ChecksFailed):
        project.run(job, later(hours=1), runner=Runner(observer=heard))
    assert heard.kinds == ["rerun_failed", "failed"] and status(project, job) == "failed"


def test_the_overviews_strip_accounts_for_every_date_without_data(project, box):
    project.run(archive(project, box), day(0))
    for age in set(range(1, 21)) - {3, 4, 17}:
        post(project, day(age), "failed" if age == 18 else "published")

    page = visit(project)
    earlier, *marks = page.css(".strip a")
    assert earlier.text() == "+2" and "17 of 21" in page.text()
    assert [each.attrs["class"] for each in marks] == [*["published"] * 9, "gap", "gap", *["published"] * 3]
    assert marks[9].attrs["href"].endswith(f"?day={day(4):%F}#day")


@pytest.mark.parametrize(
    ("change", "dag", "shown"),
    [
        ("delete", "dropped", "deleted"),
        ("delete", "unloaded", "deleted"),
        ("delete", "absent", "deleted"),
        ("rename", "dropped", "deleted"),
        ("unmount", "dropped", "deleted"),
        ("unmount", "unloaded", "no DAG"),
        ("unmount", "absent", "failed"),
        ("empty", "unloaded", "no DAG"),
        ("break", "unloaded", "no DAG"),
        ("break", "absent", "failed"),
        ("none", "dropped", "failed"),
        ("delete", "on", "failed"),
    ],
)
def test_only_a_job_that_is_gone_for_sure_stops_asking_for_attention(project, change, dag, shown):
    path = project.job().path
    run_index.post_job(project.deployment.database, "shop", {"path": str(path)})
    post(project, NOW, "failed")
    if change in ("delete", "empty"):
        path.rename(path.with_name("other.yaml")) if change == "delete" else path.unlink()
    elif change == "unmount":
        shutil.rmtree(path.parent)
    elif change != "none":
        path.write_text("{" if change == "break" else path.read_text().replace('"shop"', '"store"'))

    person = Person(dags={"shop": dag})
    assert badge(project, person) == shown
    assert words(visit(project, person=person), ".tile b")[0] == ("0" if shown == "deleted" else "1")


def test_a_job_with_no_dag_and_no_file_goes_quiet_after_a_month(project):
    run_index.post_job(
        project.deployment.database, "shop", {"path": "/nowhere/shop.yaml", "schedule": "@yearly"}
    )
    post(project, day(40), updated_at=day(40).timestamp())
    assert badge(project, Person(dags={"shop": "unloaded"})) == "inactive"
    assert badge(project, Person(dags={"shop": "absent"})) == "healthy"


@pytest.mark.parametrize(
    ("rate", "claim", "is_slowed"),
    [
        (20, Claim(50, 0, 9e9, demand=20), True),
        (40, Claim(50, 0, 9e9, demand=40), True),
        (50, Claim(50, 0, 9e9, demand=50), False),
        (90, Claim(float("inf"), 0, 9e9, demand=25), False),
        (20, Claim(50, 0, 0, demand=20), False),
        (20, None, False),
    ],
)
def test_slowed_shows_only_while_a_cut_holds_a_job_back(project, rate, claim, is_slowed):
    database, now = project.deployment.database, time.time()
    gate = Gate(
        now, throttle=Throttle(rate, refused_rate=30, cut_at=now), claims={"worker": claim} if claim else {}
    )
    database.write([], lambda transaction: gates._save(transaction, {"host shop.example": gate}))
    for job, state in (("shop", "running"), ("idle", "published")):
        run_index.post_job(database, job, {"source_hosts": ["shop.example"]})
        post(project, NOW, state, job)

    assert bool(visit(project, "jobs/shop").css(".slowed")) is is_slowed
    assert not visit(project, "jobs/idle").css(".slowed")


@pytest.mark.slow
def test_a_run_s_cost_stays_what_it_was_when_the_price_changes(project, box):
    box.set(pages=3)
    box.fail("/product/1", 403)
    project.connect("api", price="0.10")
    job, cli = project.job(expect={"min_success": "50%"}), Command(project)
    assert project.run(job).cost == "0.50 USD"
    project.connect("api", price="2")
    project.run(job, later(seconds=1))
    project.connect("api", price="7", currency="EUR")
    project.run(job, replay="again")
    assert box.bill().total == 11

    costs = ["10.00 USD", "7.00 EUR + 0.50 USD"]
    for _ in range(2):
        page = visit(project, "jobs/shop")
        assert words(page, "#runs td.n:nth-child(6)") == costs
        assert costs[1] in " ".join(words(visit(project, RUN), ".tile"))
        assert [run["cost"] for run in cli("status", job, "--json").json["runs"]] == costs[::-1]
        total = cli("usage", "--json").json["total"]
        assert (total["cost"], total["in_doubt"]) == ("7.00 EUR + 10.50 USD", 0)
        assert words(page, ".tile b")[3] == words(visit(project), ".tile b")[3] == total["cost"]
        # A state that is rebuilt from the run files says the same.
        project.env["AIRFLOW__METERED_FETCH__STATE_URL"] = url = f"sqlite:///{project.folder / 'second.db'}"
        project.deployment.database.close()
        project.deployment = replace(project.deployment, state_url=url)
        cli("adopt", job)
        project.run(job)
