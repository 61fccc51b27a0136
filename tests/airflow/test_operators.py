import gc
import json
from datetime import datetime, timedelta, timezone

import pendulum
import pyarrow.parquet as pq
import pytest
from airflow.exceptions import AirflowRescheduleException

from metered_fetch import MeteredFetchOperator, SitemapChangedSensor, build_dag
from metered_fetch.airflow.sdk import DAG, AirflowFailException, AirflowSkipException
from metered_fetch.operators.parameters import Parameters
from metered_fetch.traffic.runner import Runner

pytestmark = pytest.mark.airflow

FAST = {"rate": "unlimited"}


def operator(urls, schedule=None, **settings):
    dag = DAG("mine", schedule=schedule, start_date=pendulum.datetime(2020, 1, 1), catchup=False)
    return MeteredFetchOperator(
        task_id="get", dag=dag, urls=urls, **{"conn_id": "api", "fetch": FAST, **settings}
    )


def rows(result):
    return pq.ParquetFile(result["path"]).read().to_pylist()


@pytest.fixture
def discover(project):
    return build_dag(project.job().path).get_task("discover")


def test_the_operator_pays_once_and_returns_no_body(project, box, context_of):
    task = operator([f"{box.site_url}/product/{n}" for n in (1, 2)], fields={"name": {"css": "h1"}})
    result = task.execute(context_of(task))
    box.forget_keys()
    assert task.execute(context_of(task)) == result | {"published_again": True}
    assert [bool(row["name"]) and not row["late"] for row in rows(result)] == [True, True]
    assert (box.bill().pages, result["records"]) == (2, 2)
    assert "basket" not in json.dumps(result)

    task.urls = f"{box.site_url}/product/3"
    with pytest.raises(AirflowFailException, match="other URLs"):
        task.execute(context_of(task))
    assert len(rows(task.execute(context_of(task, index=1)))) == 1


def test_the_operator_takes_auto(project, box, context_of):
    task = operator(f"{box.site_url}/product/1", auto="product")

    (row,) = rows(task.execute(context_of(task)))

    assert row["name"] and row["price"] > 0


def test_a_task_that_fails_leaves_the_collector_as_it_found_it(project, context_of):
    task, before = operator("not a URL"), gc.get_threshold()
    gc.set_threshold(701, 11, 12)
    try:
        with pytest.raises(AirflowFailException):
            task.execute(context_of(task))
        assert gc.get_threshold() == (701, 11, 12)
    finally:
        gc.set_threshold(*before)


def test_the_operator_keeps_within_its_pool_slots(project, box, context_of):
    assert operator("u", fetch={"concurrency": 3, "pool": "own"}).pool_slots == 3
    assert (operator("u").pool, operator("u", default_args={"pool": "theirs"}).pool) == (
        "metered_fetch",
        "theirs",
    )
    box.set(api_latency=0.03)
    task = operator(
        [f"{box.site_url}/product/{n}" for n in range(1, 9)], fetch={**FAST, "concurrency": 8}, pool_slots=2
    )
    task.execute(context_of(task))
    assert box.bill().peak_in_flight <= 2


@pytest.mark.parametrize(("fired_hours_ago", "late"), [(0, False), (3, True)])
def test_a_record_is_late_by_the_dags_own_schedule(project, box, context_of, fired_hours_ago, late):
    task = operator(f"{box.site_url}/product/1", schedule=timedelta(hours=1))
    fired = datetime.now(timezone.utc) - timedelta(hours=fired_hours_ago)
    context = context_of(task, run_type="scheduled", date=fired - timedelta(hours=1), interval_end=fired)
    assert [row["late"] for row in rows(task.execute(context))] == [late]


def test_failures_skips_and_waits_become_task_states(project, box, context_of):
    task = operator(f"{box.site_url}/product/1", expect={"contains": "nowhere"})
    with pytest.raises(AirflowFailException, match="contains"):
        task.execute(context_of(task))
    with pytest.raises(AirflowSkipException):
        operator([]).execute(context_of(task))
    box.fail("/product/2", 429, retry_after=600)
    task = operator(f"{box.site_url}/product/2", job_id="waits", conn_id=None)
    with pytest.raises(AirflowRescheduleException) as raised:
        task.execute(context_of(task))
    assert raised.value.reschedule_date > datetime.now(timezone.utc) + timedelta(seconds=500)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([{"urls": ["b", "a"]}, {"payload": {"urls": "c"}}], ["a", "b", "c"]),
        ([{"urls": ["a"]}, {}], None),
        ([{"urls": []}], []),
    ],
)
def test_the_urls_of_several_events_are_merged(discover, context_of, events, expected):
    assert Parameters.of(context_of(discover, run_type="asset_triggered", events=events)).urls == expected


def test_two_events_in_one_second_get_a_run_each(project, box, discover, context_of):
    def run_for(run_id):
        events = [{"urls": [f"{box.site_url}/product/1"]}]
        context = context_of(discover, run_type="asset_triggered", run_id=run_id, events=events)
        return discover.make_run(project.job(), project.deployment, Runner(), context).logical_date

    first, second, first_again = map(run_for, ["first", "second", "first"])
    assert first == first_again == second - timedelta(seconds=1)


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"replay": True}, "parameter `date`"),
        ({"url": ["x"]}, "did you mean 'urls'"),
        ({"date": "soon"}, "not a date"),
    ],
)
def test_wrong_parameters_fail_before_any_request(box, discover, context_of, conf, message):
    with pytest.raises(AirflowFailException, match=message):
        discover.execute(context_of(discover, conf=conf))
    assert not box.log()


def test_the_sensor_fires_once_for_each_change(project, box, context_of):
    job = project.job(extract={"select": "changed"})

    def poke(run_id):
        sensor = SitemapChangedSensor(task_id="changed", job=job.path, dag=DAG("mine", schedule=None))
        return bool(sensor.poke(context_of(sensor, run_id=run_id)))

    assert [poke("first"), poke("first"), poke("second")] == [True, True, False]
    assert box.bill().pages == 0
    project.run(job)
    assert not poke("second")
    box.change(4, lastmod="2026-02-02")
    box.fail("/sitemap.xml", 404)
    assert [poke("second"), poke("second"), poke("third")] == [False, True, False]
