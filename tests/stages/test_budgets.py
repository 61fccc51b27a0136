"""Caps hold by the sandbox's bill, and our own count agrees with it."""

import random

import pytest

from metered_fetch.errors import BudgetExceeded, PlanRefused, SetupError
from metered_fetch.store.files.spend import Tally
from metered_fetch.store.ownership import adopt
from metered_fetch.store.state import ledger
from metered_fetch.store.state.database import RESERVATIONS
from tests.support.project import NOW, deployment_from, later, wait_for


def debited(project):
    return sum(ledger.debits_since(project.deployment.database, NOW.date()).values())


def test_of_five_jobs_at_once_those_that_fit_finish(project, box):
    box.set(pages=200, latency=0.01)
    project.connect("api", budget={"per_day": 500})
    jobs = [project.job(f"job{number}") for number in range(5)]
    processes = [project.spawn(job) for job in jobs]
    assert sorted(process.wait() for process in processes) == [0, 0, 1, 1, 1]
    assert sum(bool(project.published(job)) for job in jobs) == 2
    assert (box.bill().pages, box.bill().total, debited(project)) == (400, 410, 410)


def test_a_run_that_does_not_fit_pays_for_discovery_alone(project, box):
    with pytest.raises(
        BudgetExceeded, match=r"300 more units.*per_run of job shop.*cap is 100.*at least 302"
    ):
        project.run(project.job(budget={"per_run": 100}))
    assert (box.bill().pages, box.bill().discovery) == (0, 2)
    assert project.run(project.job(budget={"per_run": 304})).good == 300


def test_retries_never_take_a_run_past_its_cap_and_raising_it_resumes(project, box):
    box.set(pages=200)
    for number in range(1, 41):
        box.fail(f"/product/{number}", 500)
    with pytest.raises(BudgetExceeded, match="32 URLs still need a retry"):
        project.run(project.job(budget={"per_run": 210}))
    assert box.bill().total == 210
    assert project.run(project.job(budget={"per_run": 300})).good == 200
    assert box.bill().total == debited(project) == 242


def test_a_run_that_can_spare_its_unaffordable_retries_is_published(project, box):
    box.set(pages=200)
    for number in range(1, 6):
        box.fail(f"/product/{number}", 500)
    assert project.run(project.job(budget={"per_run": 204})).unpublished == {"budget": 3}
    assert box.bill().total == 204


def test_a_reservation_holds_until_it_ages_out(project, box, monkeypatch):
    box.set(pages=100)
    project.connect("api", budget={"per_month": 150})
    abandoned = project.pipeline(project.job("abandoned"))
    abandoned.discover()
    abandoned.extract()
    with pytest.raises(BudgetExceeded, match="100 reserved"):
        project.run(project.job())

    monkeypatch.setattr(ledger, "RESERVATION_LIFE", -1)
    abandoned.extract()
    monkeypatch.undo()
    assert project.run(project.job()).good == 100
    with pytest.raises(BudgetExceeded):
        project.run(abandoned.run.job)
    assert box.bill().total <= 150


def test_rendering_is_budgeted_at_its_price_and_spares_discovery(project, box):
    box.set(pages=20)
    project.connect("bee", "scrapingbee")
    with pytest.raises(BudgetExceeded, match="100 more units"):
        project.run(project.job(connection="bee", fetch={"render": True}, budget={"per_run": 50}))
    summary = project.run(project.job(connection="bee", fetch={"render": True}, budget={"per_run": 104}))
    assert summary.units == box.bill().total == 104


def test_direct_discovery_costs_a_vendor_job_nothing(project, box):
    box.set(pages=20)
    summary = project.run(
        project.job(discover={"site": box.site_url, "connection": "direct"}, budget={"per_run": 20})
    )
    assert summary.units == box.bill().total == 20


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["roamingproxy", "zyte", "scrapingbee"])
def test_under_faults_and_kills_the_count_covers_the_bill_and_the_cap_holds(project, box, vendor):
    box.set(pages=400, latency=0.02, failure_share=0.04, api_drop_share=0.02, api_error_share=0.02, seed=3)
    project.connect("api", vendor)
    job, dice = project.job(budget={"per_run": 412}, expect={"min_success": "100%"}), random.Random(5)
    for _ in range(3):
        process, mark = project.spawn(job), box.bill().calls + dice.randrange(60, 200)
        wait_for(lambda: box.bill().calls >= mark or process.poll() is not None)  # noqa: B023
        process.kill()
        process.wait()
        assert box.bill().total <= min(412, debited(project) + reserved(project))
    project.spawn(job).wait()
    assert box.bill().total <= 412

    assert project.run(project.job(budget={"per_run": 2000})).good == 400
    counted = Tally(project.attempts(job)).units
    assert counted == debited(project)
    assert counted == box.bill().total if vendor == "roamingproxy" else counted >= box.bill().total


def reserved(project):
    return sum(
        row.units for row in project.deployment.database.read(lambda each: each.rows(RESERVATIONS.select()))
    )


def test_a_job_with_no_budget_stops_at_a_sudden_growth_until_accepted(project, box):
    box.set(pages=100)
    job = project.job()
    project.run(job)
    box.set(pages=1200)
    box.reset_books()
    with pytest.raises(PlanRefused, match=r"plan_growth.*about 100 pages.*1,200[\s\S]*metered-fetch accept"):
        project.run(job, later(hours=1))
    assert box.bill().total == 2
    assert project.run(job, later(hours=1), accept=True).good == 1200
    assert box.bill().total == 1202


def test_plan_pays_for_a_fresh_discovery_and_stores_no_run(project, box):
    job = project.job(budget={"per_day": 301})
    assert project.plan(job).draft.plan.planned == 300
    box.set(pages=10)
    second = project.plan(job)
    assert (second.draft.plan.planned, second.found.units, second.objection) == (10, 2, None)
    assert box.bill().total == debited(project) == 4
    assert project.deployment.files(job).run_stamps() == []


def test_losing_the_shared_state_does_not_reset_the_months_spend(project, box):
    box.set(pages=100)
    project.connect("api", budget={"per_month": 150})
    project.run(project.job("first"))
    project.deployment.database.close()
    for path in project.folder.glob("state.db*"):
        path.unlink()
    project.deployment = deployment_from(project.env)
    with pytest.raises(BudgetExceeded, match="104 are spent"):
        project.run(project.job("second"))


def test_another_state_is_refused_until_it_is_adopted(project, box):
    box.set(pages=100)
    job = project.job(budget={"per_day": 150})
    project.run(job)
    project.env["AIRFLOW__METERED_FETCH__STATE_URL"] = f"sqlite:///{project.folder / 'laptop.db'}"
    project.deployment = deployment_from(project.env)
    with pytest.raises(SetupError, match=r"state_url.*metered-fetch adopt"):
        project.run(job, later(hours=1))
    assert adopt(project.deployment.files(job).output, project.deployment.database) == 102
    with pytest.raises(BudgetExceeded):
        project.run(job, later(hours=1))


def test_fewer_workers_after_a_kill_still_fit_the_budget(project, box):
    box.set(pages=200)
    process = project.spawn(project.job(fetch={"workers": 2, "rate": "50/s"}, budget={"per_run": 210}))
    wait_for(lambda: box.bill().pages > 20)
    process.kill()
    process.wait()
    with pytest.raises(BudgetExceeded):
        project.run(project.job(budget={"per_run": 100}))
    assert debited(project) >= box.bill().total
    assert project.run(project.job(budget={"per_run": 240})).good == box.bill().pages == 200
