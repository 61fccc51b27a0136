"""The DAG refuses what the command refuses, and dates its runs alike."""

from datetime import timedelta

import pendulum
import pyarrow.parquet as pq
import pytest

from metered_fetch import MeteredFetchOperator, build_dag
from metered_fetch.airflow.sdk import DAG, AirflowFailException
from metered_fetch.errors import ChecksFailed
from metered_fetch.operators.stages import FetchOperator, ParseOperator
from metered_fetch.store.files.documents import RunStart
from metered_fetch.store.files.layout import stamp_of
from tests.support.project import NOW

pytestmark = pytest.mark.airflow

FIELDS = {"price": {"css": ".price"}}
EARLIER, REFUSED = NOW - timedelta(minutes=2), NOW - timedelta(minutes=1)


@pytest.fixture
def trigger(project, context_of):
    def run_tasks(job, **how):
        dag = build_dag(job.path)
        lanes = {
            name: kind(task_id=f"{name}_0", job=job.path, dag=dag)
            for name, kind in (("fetch", FetchOperator), ("parse", ParseOperator))
        }
        for name in ("discover", "extract", "fetch", "parse", "verify", "publish"):
            task = lanes.get(name) or dag.get_task(name)
            task.outlets = []
            task.execute(context_of(task, **how))

    return run_tasks


@pytest.fixture
def refused(project, box):
    """A job whose latest run was refused for the size of its pages."""
    box.set(pages=25)
    job = project.job(fields=FIELDS)
    project.run(job, EARLIER)
    box.set(halved=True)
    with pytest.raises(ChecksFailed, match="bytes"):
        project.run(job, REFUSED)
    box.reset_books()
    return job


@pytest.mark.parametrize(
    ("date", "message"),
    [
        (None, "parameter `date`"),
        (NOW.isoformat(), "has no run of"),
        (EARLIER.isoformat(), "nothing to accept"),
    ],
    ids=["no date", "no such run", "published"],
)
def test_accept_applies_to_no_run_but_a_refused_one(project, box, refused, trigger, date, message):
    with pytest.raises(AirflowFailException, match=message):
        trigger(refused, conf={"accept": True, "date": date})
    assert not box.log()
    assert len(project.published(refused)) == 1
    assert len(project.deployment.files(refused).run_stamps()) == 2


def test_accept_takes_the_time_that_the_dashboard_prints_and_may_be_cleared(project, box, refused, trigger):
    for _ in range(2):
        trigger(refused, conf={"accept": True, "date": f"{REFUSED:%Y-%m-%d %H:%M:%S} UTC"})
    assert len(project.records(refused, REFUSED)) == 25
    assert not box.log()


def test_clearing_an_acceptance_waives_nothing_that_came_up_since(project, box, refused, trigger):
    conf = {"accept": True, "date": REFUSED.isoformat()}
    edited = project.job(fields={"price": {"css": ".no-such-class"}})
    for _ in range(2):
        with pytest.raises(AirflowFailException, match="price"):
            trigger(edited, conf=conf)
    assert len(project.published(refused)) == 1


def test_a_date_that_has_not_come_is_refused(project, box, trigger):
    with pytest.raises(AirflowFailException, match="has not come yet"):
        trigger(project.job(), conf={"date": (NOW + timedelta(days=1)).isoformat()})
    assert not box.log()


def daily_operator(box):
    dag = DAG("mine", schedule="@daily", start_date=pendulum.datetime(2020, 1, 1), catchup=False)
    urls = [f"{box.site_url}/product/1"]
    return MeteredFetchOperator(task_id="get", dag=dag, urls=urls, conn_id="api", fetch={"rate": "unlimited"})


@pytest.mark.parametrize(("run_type", "days_ago", "late"), [("scheduled", 0, False), ("backfill", 3, True)])
def test_under_an_interval_timetable_a_run_is_dated_by_when_it_fires(
    project, box, context_of, run_type, days_ago, late
):
    task, fired = daily_operator(box), NOW - timedelta(days=days_ago)
    context = context_of(task, date=fired - timedelta(days=1), interval_end=fired, run_type=run_type)
    (record,) = pq.ParquetFile(task.execute(context)["path"]).read().to_pylist()
    assert (record["logical_date"], record["late"]) == (fired, late)


def test_a_run_stored_under_the_start_of_its_interval_is_not_bought_again(project, box, context_of):
    task, start = daily_operator(box), NOW - timedelta(days=1)
    context = context_of(task, date=start, run_type="scheduled")
    task.execute(context)
    files = project.deployment.files(task.load_job(context)).run(stamp_of(start))
    RunStart.require(files).model_copy(update={"dated_by_fire_time": False}).save(files)

    result = task.execute(context_of(task, date=start, interval_end=NOW, run_type="scheduled"))

    assert (result["run"], box.bill().pages) == (stamp_of(start), 1)
