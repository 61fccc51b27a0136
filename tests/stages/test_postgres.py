"""The same promises with the shared state on PostgreSQL."""

import time

import pytest

from tests.stages.test_pace import busiest
from tests.support.postgres import Postgres
from tests.support.project import deployment_from, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.airflow]


@pytest.fixture
def postgres(project):
    with Postgres() as server:
        project.env["AIRFLOW__METERED_FETCH__STATE_URL"] = server.database("state")
        project.deployment = deployment_from(project.env)
        yield server
        project.deployment.database.close()


def test_processes_share_a_budget_and_a_pace(project, box, postgres):
    box.set(pages=200)
    project.connect("api", budget={"per_day": 500})
    processes = [project.spawn(project.job(f"job{number}", fetch={"rate": "60/s"})) for number in range(4)]
    errors = sorted(process.communicate()[1] for process in processes)
    assert [error.partition(":")[0] for error in errors] == ["", "", "BudgetExceeded", "BudgetExceeded"], (
        errors
    )
    assert box.bill().pages == 400
    assert busiest([visit.at for visit in box.log()], 2) <= 126


def test_without_its_state_a_worker_waits_and_then_goes_on(project, box, postgres):
    job = project.job(fetch={"rate": "50/s"})
    process = project.spawn(job)
    wait_for(lambda: box.bill().pages > 60)
    postgres.stop()
    stopped = time.time()
    time.sleep(3)
    restarted = time.time()
    postgres.start()
    assert process.wait() == 0
    assert not [visit for visit in box.log() if stopped + 0.5 < visit.at < restarted]
    assert busiest([visit.at for visit in box.log()], 2) <= 105
    assert box.bill().pages == len(project.records(job)) == 300
