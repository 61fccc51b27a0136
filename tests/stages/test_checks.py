"""Only good data is published, and every URL is accounted for."""

import random
import threading
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from metered_fetch.actions.repair import refused_run
from metered_fetch.actions.reparse import reparse
from metered_fetch.errors import ChecksFailed, JobError, MeteredFetchError, PlanRefused, Skip
from metered_fetch.runs.health import Health
from metered_fetch.sandbox.messages import Page
from tests.support.project import later

FIELDS = {"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal"}}


def redirect(box, path, to):
    box.route(path, "", 301, {"Location": to})


@pytest.mark.parametrize(
    ("trouble", "settings", "message"),
    [
        ({"failure_share": 1, "failure_status": 403}, {}, "status on 30 URLs: expected 2xx, got 403"),
        (
            {"failover_region": "asia"},
            {"fetch": {"region": "europe"}},
            "region_used on 30 URLs: expected europe, got asia",
        ),
        ({"consent_wall": True}, {}, "final_url on 30 URLs.*landing on .*/consent"),
        ({"challenge": True}, {}, "challenge on 30 URLs.*Checking your browser"),
        ({"challenge": True}, {"expect": {"allow": "challenge"}}, "identical_bodies on 30 URLs"),
        ({"pages": 20}, {}, "max_gone: expected at most 20%.*got 10 of 30"),
        ({}, {"expect": {"status": 201}}, "expected 201, got 200"),
        (
            {},
            {"expect": {"content_type": "application/json"}},
            "content_type.*application/json, got text/html",
        ),
        ({}, {"expect": {"final_url": "/item/"}}, "final_url.*/item/, got .*/product/"),
        ({}, {"expect": {"min_bytes": 9000}}, r"bytes.*at least 9000, got \d+"),
        ({}, {"expect": {"contains": "Sold out"}}, "contains.*'Sold out'"),
        ({}, {"expect": {"not_contains": "basket"}}, "contains.*no text 'basket'"),
        (
            {"price_moved": True},
            {"fields": {"price": {"css": ".price", "required": True}}},
            "price on 30 URLs",
        ),
    ],
)
def test_a_failed_check_is_named_with_examples_and_nothing_is_published(
    project, box, trouble, settings, message
):
    box.set(pages=30)
    job = project.job(**settings)
    project.pipeline(job).discover()
    box.set(**trouble)
    with pytest.raises(ChecksFailed, match=message) as failure:
        project.run(job)
    assert f"such as {box.site_url}/product/" in str(failure.value)
    assert project.published(job) == []
    summary = project.summary(job)
    assert (summary.state, summary.good + sum(summary.unpublished.values())) == ("failed", 30)


@pytest.mark.parametrize("connection", ["api", "direct"])
def test_ordinary_redirects_pass_and_one_off_the_site_fails(project, box, connection):
    box.set(pages=40)
    elsewhere = box.add_hosts(1)[0]
    for number in range(1, 40):
        redirect(box, f"/product/{number}", f"/item.php?id={number}")
    box.route("/item.php", lambda hit: f"<h1>{hit.target}</h1>")
    redirect(box, "/product/40", f"{elsewhere}/product/1")
    job = project.job(connection=connection)
    assert project.run(job).unpublished == {"final_url": 1}
    assert all(
        record["final_url"].endswith(f"id={record['url'].split('/')[-1]}") for record in project.records(job)
    )


def test_a_wall_that_points_back_at_each_url_is_still_one_page(project, box):
    box.set(pages=300)
    for number in range(1, 13):
        redirect(box, f"/product/{number}", f"/gate?wanted=%2Fproduct%2F{number}")
    box.route("/gate", lambda hit: f"<h1>Join the club to see {hit.target}</h1>")
    job = project.job()
    assert project.run(job).unpublished == {"final_url": 12}
    assert len(project.records(job)) == 288


@pytest.mark.parametrize(("failing", "gone", "published"), [(1, 2, True), (2, 0, False), (0, 3, False)])
def test_small_runs_tolerate_one_failure_and_two_gone(project, box, failing, gone, published):
    box.set(pages=6)
    for number in range(1, failing + gone + 1):
        box.fail(f"/product/{number}", 403 if number <= failing else 410, times=None)
    job = project.job()
    if published:
        project.run(job)
    else:
        with pytest.raises(ChecksFailed):
            project.run(job)
    assert bool(project.published(job)) == published
    assert box.bill().pages == 6


def test_an_option_that_the_vendor_lacks_is_refused_before_any_request(project, box):
    with pytest.raises(JobError, match=r"fetch\.headers: roamingproxy cannot"):
        project.run(project.job(fetch={"headers": {"X-Team": "prices"}}))
    assert box.bill().calls == 0


def test_records_are_typed_and_a_new_field_is_free(project, box):
    box.set(pages=30)
    job = project.job(fields={"name": {"css": "h1"}})
    project.run(job)
    box.reset_books()
    project.run(project.job(fields=FIELDS))
    assert box.bill().calls == 0
    record = project.records(job)[0]
    assert isinstance(record["price"], Decimal)
    assert list(record) == [
        "url", "final_url", "status", "content_type", "bytes", "region_used", "lastmod", "logical_date",
        "fetched_at", "late", "coverage", "attempt_id", "name", "price",
    ]  # fmt: skip
    assert record["lastmod"].isoformat() == "2026-01-01T00:00:00+00:00"
    assert (record["late"], record["coverage"]) == (False, "full")


def test_a_failed_reparse_leaves_the_records_and_publish_takes_only_what_passed(project, box):
    box.set(pages=30)
    job = project.job(fields=FIELDS)
    project.run(job)
    before = project.records(job)
    broken = project.pipeline(project.job(fields=FIELDS, expect={"contains": "nothing like it"}))
    broken.parse()
    with pytest.raises(MeteredFetchError, match="has not passed verify"):
        broken.publish()
    with pytest.raises(ChecksFailed):
        project.run(broken.run.job)
    assert project.records(job) == before


@pytest.mark.parametrize(
    ("change", "check"),
    [
        ({"halved": True}, "bytes: expected a median"),
        ({"pages": 30}, "url_count: expected about 60 URLs"),
        ({"price_moved": True}, "price: expected a fill rate of about 100%"),
        ({"challenge": True}, "identical_bodies"),
    ],
)
def test_drift_is_refused_stays_out_of_the_baseline_and_can_be_accepted(project, box, change, check):
    box.set(pages=60, page_bytes=8000)
    job = project.job(fields=FIELDS, expect={"allow": "challenge"})
    for hour in range(3):
        project.run(job, later(hours=hour))
    box.set(**change)
    for hour in range(3, 7):
        with pytest.raises((ChecksFailed, PlanRefused), match=check):
            project.run(job, later(hours=hour))
    assert len(project.published(job)) == 3
    if "challenge" in change:
        return
    box.reset_books()
    assert project.run(job, later(hours=6), accept=True).accepted
    assert box.bill().total == (30 if "pages" in change else 0)
    assert not project.run(job, later(hours=7)).accepted


def test_accepting_one_change_does_not_accept_another_unseen(project, box):
    box.set(pages=60)
    job = project.job(fields=FIELDS)
    project.run(job)
    box.set(pages=30, price_moved=True)
    with pytest.raises(PlanRefused):
        project.run(job, later(hours=1))
    with pytest.raises(ChecksFailed, match="price"):
        project.run(job, later(hours=1), accept=True)
    assert project.run(job, later(hours=1), accept=True).good == 30


@pytest.mark.parametrize("select", ["all", "changed"])
def test_a_numeric_fields_median_shift(project, box, select):
    box.set(pages=40)
    job = project.job(fields=FIELDS, expect={"max_shift": {"price": "30%"}}, extract={"select": select})
    project.run(job)
    box.change(range(1, 31), lastmod="2026-02-01")
    for number in range(1, 31):
        box.route(
            f"/product/{number}", f"<h1>{number}</h1><p class=price>$99999.{number:02}</p>" + " " * 3000
        )
    with pytest.raises(ChecksFailed, match="price: expected a median"):
        project.run(job, later(hours=1))


def test_incremental_runs_are_compared_on_the_same_urls(project, box):
    box.set(pages=100, page_bytes=20_000)
    for number in range(1, 26):
        box.route(f"/product/{number}", f"<h1>A short page without a price, number {number}</h1>")
    job = project.job(fields=FIELDS, extract={"select": "changed"})
    project.run(job)
    box.change(range(1, 26), lastmod="2026-02-01")
    assert project.run(job, later(hours=1)).good == 25
    box.change(range(26, 51), lastmod="2026-02-01")
    box.set(price_moved=True)
    with pytest.raises(ChecksFailed, match="price: expected a fill rate"):
        project.run(job, later(hours=2))


@pytest.mark.slow
def test_thirty_runs_with_ordinary_noise_raise_no_false_alarm(project, box):
    dice = random.Random(1)

    def page(hit):
        if dice.random() < 0.02:
            return Page("gone", 404)
        sale = "<b>Sale</b>" * (dice.random() < 0.1)
        price = "<p class=price>$9.99</p>" * (dice.random() < 0.9)
        return f"<h1>{hit.path}</h1>{sale}{price}" + "." * int(dice.lognormvariate(8, 0.4))

    for number in range(1, 60):
        box.route(f"/product/{number}", page)
    job = project.job(fields=FIELDS | {"sale": {"css": "b"}})
    for hour in range(30):
        box.set(pages=dice.randrange(45, 60))
        project.run(job, later(hours=hour))
    assert len(project.published(job)) == 30


def test_a_reader_sees_the_old_run_or_the_new_during_publishes_and_kills(project, box):
    box.set(pages=400)
    narrow = project.job(fields={"name": {"css": "h1"}})
    project.run(narrow)
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.001):
            files = project.published(narrow)
            seen.add((len(files), pq.ParquetFile(files[0]).read().shape))

    reader = threading.Thread(target=read)
    reader.start()
    wide = project.job(fields=FIELDS)
    process = project.spawn(wide)
    while process.poll() is None and project.summary(wide).stage != "verify":
        pass
    while process.poll() is None and project.summary(wide).stage != "publish":
        pass
    process.kill()
    process.wait()
    project.run(wide)
    done.wait(0.05)
    done.set()
    reader.join()
    assert seen == {(1, (400, 13)), (1, (400, 14))}


def test_retention_prunes_old_bodies_and_never_records(project, box):
    box.set(pages=20)
    job = project.job(keep_pages="1ms")
    project.run(job)
    project.run(job, later(hours=1))
    assert len({path.parent for path in project.output.glob("shop/runs/*/pages/*")}) == 1
    box.reset_books()
    assert project.run(job).state == project.summary(job).state == "published"
    with pytest.raises(MeteredFetchError, match="keep_pages"):
        project.run(job, replay="in vain")
    for stage in (project.pipeline(job).discover, project.pipeline(job).parse):
        with pytest.raises(Skip, match="keep_pages"):
            stage()
    assert project.summary(job).state == "published"
    assert (len(project.records(job)), box.bill().calls) == (20, 0)


def test_a_login_that_robots_txt_forbids_fails_the_pages_behind_it(project, box):
    box.set(pages=40)
    for number in range(1, 31):
        redirect(box, f"/product/{number}", "/private/login")
    with pytest.raises(ChecksFailed, match="robots_on_redirect on 30 URLs"):
        project.run(project.job(connection="direct"))
    assert not [visit for visit in box.log() if "private" in visit.path]


def test_a_wall_with_a_session_id_is_caught_in_a_small_incremental_run(project, box):
    box.set(pages=100)
    job = project.job(extract={"select": "changed"})
    project.run(job)
    box.change(range(1, 9), lastmod="2026-02-01")
    for number in range(1, 9):
        redirect(box, f"/product/{number}", f"/wall?id={random.Random(number).getrandbits(96):x}")
    box.route("/wall", lambda hit: f"<h1>Consent</h1>{hit.target}")
    with pytest.raises(ChecksFailed, match="8 URLs landing on"):
        project.run(job, later(hours=1))


def test_a_refused_reparse_leaves_the_run_published_and_can_still_be_accepted(project, box):
    box.set(pages=30)
    job = project.job(fields=FIELDS)
    published = project.run(job)
    broken = project.job(fields=FIELDS, expect={"contains": "nothing like it"}, fetch={"workers": 2})
    for _ in range(2):
        with pytest.raises(ChecksFailed, match="not published again"):
            reparse(project.pipeline(broken))
        summary = project.summary(job)
        assert (summary.state, summary.good, summary.dead_letters) == ("published", 30, 0)
        assert summary.changes == published.changes and "contains" in summary.reason
        assert project.deployment.database.read(lambda each: Health.read(each, job.id)).problems == {}

    emptied = project.job(fields=FIELDS | {"price": {"css": ".nowhere", "type": "decimal"}})
    with pytest.raises(ChecksFailed, match="price"):
        reparse(project.pipeline(emptied))
    assert refused_run(emptied, project.deployment.files(job)).logical_date == summary.logical_date
    assert project.run(emptied, accept=True).reason is None
    assert {record["price"] for record in project.records(job)} == {None}
