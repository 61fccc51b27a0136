"""No crash, retry or rerun pays for a page that the run already has. The sandbox's bill is the judge."""

import threading

import pytest

from metered_fetch.actions.run import interrupted_run
from metered_fetch.errors import AccountError, ChecksFailed, FetchStopped, Interrupted, Wait
from metered_fetch.runs.turns import turn_of
from metered_fetch.traffic.runner import Runner
from tests.support.project import later, wait_for


@pytest.mark.parametrize("outer_status", [False, True])
def test_each_page_is_paid_once_and_a_retry_once_more(project, box, outer_status):
    box.set(outer_status=outer_status)
    for number in (7, 150, 299):
        box.fail(f"/product/{number}", 503)
    job = project.job()

    project.run(job)
    assert len({record["url"] for record in project.records(job)}) == len(project.records(job)) == 300
    assert box.bill().pages == 303

    box.forget_keys()
    box.reset_books()
    project.run(job)
    assert box.bill().calls == 0

    project.run(job, later(hours=1))
    assert (box.bill().pages, box.bill().replays) == (300, 0)


@pytest.mark.slow
def test_nine_kills_cost_nothing_and_show_nothing_early(project, box):
    box.set(pages=2000, failure_share=0.02, latency=0.02)
    project.run(project.job("undisturbed"))
    undisturbed = box.bill()

    with type(box)(pages=2000, failure_share=0.02, latency=0.02) as second:
        project.box = second
        project.connect("api")
        job = project.job()
        run_folder = project.output / "shop" / "runs"
        points = [
            lambda: second.bill().total >= 1,
            lambda: second.bill().total >= 2,
            *(lambda pages=pages: second.bill().pages >= pages for pages in (1, 300, 900, 1500, 1990)),
            lambda: (
                any(run_folder.glob("*/parsed/.*"))
                or (any(run_folder.glob("*/.*draft")) and second.bill().pages > 1990)
            ),
            lambda: any(run_folder.glob("*/parsed/lane-0.json")),
        ]
        for reached in points:
            process = project.spawn(job)
            wait_for(reached)
            process.kill()
            assert process.wait() == -9
            assert project.published(job) == []
        assert project.spawn(job).wait() == 0
        assert second.bill().total == undisturbed.total == project.summary(job).units
        assert second.bill().replays > 0

    urls = [record["url"] for record in project.records(job)]
    assert len(urls) == len(set(urls)) == 2000


@pytest.mark.parametrize("fault", ["drop", "gateway", "garbled"])
def test_a_lost_answer_is_asked_for_again_with_the_same_key(project, box, fault):
    box.set(pages=30)
    job = project.job()
    run = project.pipeline(job)
    run.discover()
    box.fail_api(fault, times=3)
    summary = project.run(job)
    assert (summary.good, box.bill().pages, box.bill().replays) == (30, 30, 3)
    assert summary.units == box.bill().total


def test_a_vendor_error_stored_under_the_key_is_not_replayed_for_ever(project, box):
    box.set(pages=60, store_api_errors=True, api_error_share=0.1)
    assert project.run(project.job()).good == 60
    assert box.bill().pages == 60


@pytest.mark.parametrize("trouble", [{"key": "another"}, {"suspended": True}])
def test_a_refused_account_stops_at_once_and_resumes(project, box, trouble):
    job = project.job()
    project.pipeline(job).discover()
    box.set(**trouble)
    box.reset_books()
    with pytest.raises(AccountError, match="'api'"):
        project.run(job)
    assert box.bill().calls <= 8

    box.set(key="sandbox-key", suspended=False)
    assert project.run(job).good == box.bill().pages == 300


@pytest.mark.parametrize(
    ("trouble", "settings", "check"),
    [
        ({"consent_wall": True}, {}, "final_url"),
        ({"challenge": True}, {"expect": {"contains": "basket"}}, "contains"),
        ({"challenge": True}, {}, "challenge"),
        ({"challenge": True}, {"expect": {"allow": "challenge"}}, "identical_bodies"),
    ],
)
def test_a_hopeless_run_stops_after_its_sample_and_can_be_finished(project, box, trouble, settings, check):
    box.set(pages=1000, **trouble)
    job = project.job(**settings)
    with pytest.raises(FetchStopped, match=check):
        project.run(job)
    wasted = box.bill().pages
    assert 150 <= wasted <= 210

    box.set(consent_wall=False, challenge=False)
    assert project.run(job, replay="once").good == 1000
    assert box.bill().pages == 1000 + wasted


def test_a_run_stopped_by_a_wrong_expectation_keeps_its_sample(project, box):
    box.set(pages=500)
    with pytest.raises(FetchStopped):
        project.run(project.job(expect={"contains": "Add to cart"}))
    assert project.run(project.job(expect={"contains": "Add to basket"})).good == box.bill().pages == 500


def test_a_stop_stores_what_was_fetched(project, box):
    """Without keys, a clean stop still repeats nothing."""
    box.set(latency=0.02)
    job, runner = project.job(connection="direct"), Runner()
    threading.Thread(target=lambda: (wait_for(lambda: len(box.log()) > 100), runner.stop.set())).start()
    with pytest.raises(Interrupted):
        project.run(job, runner=runner)
    assert project.summary(job).state == "interrupted"
    assert len(project.page_visits()) < 300
    assert project.run(job).good == len(project.page_visits()) == 300


def test_fetch_gives_the_pool_back_in_slices(project, box):
    box.set(latency=0.02)
    run = project.pipeline(project.job(connection="direct"), runner=Runner(longest_wait=30, slice=0.2))
    run.discover()
    run.extract()
    slices = 1
    while True:
        try:
            run.fetch()
            break
        except Wait:
            slices += 1
    assert slices > 2
    assert len(project.page_visits()) == 300


def test_lanes_share_the_plan_and_may_change_in_number(project, box):
    box.set(latency=0.01)
    run = project.pipeline(project.job(connection="direct", fetch={"workers": 4}))
    run.discover()
    run.extract()
    run.fetch(1)
    assert len(project.page_visits()) == 75
    assert project.run(project.job(connection="direct", fetch={"workers": 3})).good == 300
    assert len(project.page_visits()) == 300
    assert box.bill().peak_in_flight <= 8


def test_the_plan_and_its_options_are_frozen_once_fetching_has_begun(project, box):
    box.set(pages=40)
    run = project.pipeline(
        project.job(fetch={"workers": 2, "region": "europe", "params": {"currency": "EUR"}})
    )
    run.discover()
    run.extract()
    run.fetch(0)
    box.set(pages=80)
    job = project.job(fetch={"workers": 2, "region": "asia", "params": {"currency": "USD"}})
    assert project.run(job).good == 40
    assert {record["region_used"] for record in project.records(job)} == {"europe"}
    assert all(visit.path.endswith("?currency=EUR") for visit in project.page_visits())


def test_the_key_is_in_no_file_and_never_reaches_the_site(project, box):
    box.set(pages=20, key="s3cret-key-1234")
    project.connect("api")
    box.fail("/product/3", 500, times=None)
    job = project.job()
    project.run(job)
    stored = [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    seen = [repr(project.attempts(job)), repr(project.records(job)), repr(box.log())]
    assert not any(b"s3cret" in data for data in stored)
    assert not any("s3cret" in text for text in seen)


def test_a_required_field_that_no_page_has_stops_pipeline(project, box):
    box.set(pages=600)
    with pytest.raises(FetchStopped, match="price on 170 URLs"):
        project.run(project.job(fields={"price": {"css": ".cost", "required": True}}))
    assert box.bill().pages <= 210


def test_a_replay_of_a_run_with_no_good_page_takes_the_mended_requests(project, box, caplog):
    box.set(pages=30, failover_region="asia")
    with pytest.raises(ChecksFailed):
        project.run(project.job(fetch={"region": "europe"}))
    mended = project.job(fetch={"region": "asia"})
    with pytest.raises(ChecksFailed):
        project.run(mended)
    assert "keeps the plan that it began with" in caplog.text
    assert project.run(mended, replay="mended").good == 30


def test_an_interrupted_run_is_not_taken_up_for_a_job_that_asks_for_something_else(project, box):
    box.set(pages=20)
    job = project.job(fetch={"workers": 2, "params": {"currency": "USD"}})
    run = project.pipeline(job, runner=Runner(longest_wait=30))
    run.discover()
    run.extract()
    run.fetch(0)
    turn_of(project.deployment.database, job.id, run.run.stamp).release()
    assert interrupted_run(job, project.deployment) is not None
    assert interrupted_run(project.job(fetch={"params": {"currency": "EUR"}}), project.deployment) is None


def test_a_failed_replay_does_not_hide_pages_that_pass_a_mended_expectation(project, box):
    box.set(pages=30)
    typo = project.job(expect={"contains": "Add to baskte"})
    with pytest.raises(ChecksFailed):
        project.run(typo)
    box.set(failure_share=1, failure_status=403)
    with pytest.raises(ChecksFailed):
        project.run(typo, replay="in vain")
    assert project.run(project.job(expect={"contains": "Add to basket"})).good == 30
