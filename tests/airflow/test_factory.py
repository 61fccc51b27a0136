import json
import sys
from datetime import datetime, timedelta, timezone

import pytest
from airflow.serialization import serialized_objects

from metered_fetch import add_stages, build_dag, load_dags, records_asset, report_broken_jobs
from metered_fetch.airflow.loader_files import LOADER_FILES
from metered_fetch.airflow.sdk import DAG, AirflowFailException, TaskGroup
from metered_fetch.airflow.version_compat import cadence
from metered_fetch.errors import JobError
from tests.support.project import ROOT

pytestmark = pytest.mark.airflow

STAGES = ["discover", "extract", "fetch", "parse", "verify", "publish"]
SITE = "discover: {site: 'https://shop.example'}\n"


def job(**settings):
    return {"id": "shop", "discover": {"site": "https://shop.example"}, **settings}


def loaded(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.yaml").write_text(text)
    namespace = {}
    load_dags(namespace, folder)
    return {dag.dag_id: dag for dag in namespace.values()}


def stored(dag):
    """What Airflow keeps of a DAG in its database."""
    serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
    return json.dumps(serializer.to_dict(dag), default=str)


def test_the_dag_takes_the_jobs_settings():
    fetch = {"concurrency": 12, "workers": 3, "pool": "own"}
    settings = {"owner": "prices", "tags": ["daily"], "description": "All prices", "queue": "slow"}
    times = {"schedule": "0 2 * * *", "timezone": "Europe/Berlin", "end_date": "2030-01-31"}
    dag = build_dag(job(fetch=fetch, task_retries=1, priority=7, **settings, **times))

    assert [sorted(dag.get_task(name).downstream_task_ids) for name in STAGES] == [
        [s] for s in STAGES[1:]
    ] + [[]]
    assert {(t.owner, t.queue, t.retries, t.priority_weight) for t in dag.tasks} == {("prices", "slow", 1, 7)}
    assert {t.task_id: t.pool_slots for t in dag.tasks if t.pool == "own"} == {"discover": 4, "fetch": 4}
    assert dag.get_task("fetch").expand_input.value == {"lane": [0, 1, 2]}
    assert (type(dag.timetable).__name__, cadence(dag.timetable)[0]) == ("CronTriggerTimetable", "0 2 * * *")
    assert dag.end_date == datetime(2030, 1, 31, 22, 59, 59, tzinfo=timezone.utc)
    assert (dag.description, set(dag.tags), dag.catchup) == ("All prices", {"daily", "metered-fetch"}, False)
    assert dag.get_task("publish").outlets == [records_asset("shop")]
    assert records_asset("shop").uri == "metered-fetch://shop/records"


def test_durations_and_assets_schedule_a_job():
    assert cadence(build_dag(job(schedule="90m")).timetable) == (None, timedelta(minutes=90))
    assert "_any" in stored(build_dag(job(schedule={"assets": ["first", "second"]})))


def test_there_is_room_for_the_runs_that_an_outage_queues(monkeypatch):
    dated = job(schedule="@hourly", discover={"urls": "https://shop.example/{{ ts }}"})
    plain = build_dag(job(schedule="@hourly")).max_active_runs
    assert build_dag(dated).max_active_runs == plain + 7 * 24
    assert build_dag({**dated, "retry": {"give_up_after": "30d"}}).max_active_runs == plain + 30 * 24
    monkeypatch.setattr(sys, "argv", ["airflow", "dags", "backfill", "shop"])
    assert 1 < build_dag(dated).max_active_runs < plain


def test_airflow_is_shown_the_job_without_its_secrets():
    dag = build_dag(
        job(
            description="``` <script>",
            discover={"sitemaps": "https://shop.example/sitemap.xml?page=2&api_key=SECRET1"},
            fetch={"headers": {"X-Pass": "SECRET2"}, "params": {"token": "SECRET3", "currency": "EUR"}},
            hosts={"cdn.example": {"fetch": {"headers": {"Cookie": "SECRET4"}}}},
            alerts={"notify": {"notifier": "chat.Notifier", "args": {"url": "https://chat.example/SECRET5"}}},
            output="s3://user:SECRET6@bucket/folder",
        )
    )
    assert "SECRET" not in stored(dag)
    assert "currency: EUR" in dag.doc_md
    assert "sitemap.xml?page=2" in dag.doc_md
    assert dag.doc_md.startswith("````yaml\n")


def test_a_broken_file_gives_an_unscheduled_dag_and_spares_the_others(tmp_path, context_of):
    dags = loaded(
        tmp_path,
        good=f"id: good\n{SITE}",
        copy=f"id: good\n{SITE}",
        typo=f"id: mistyped\nschedule: '@daily'\nfetch: {{rte: 1/s}}\n{SITE}",
        greedy=f"id: greedy\n{SITE}fetch:\n  concurrency: 65\n",
        tagged=f"id: tagged\n{SITE}tags: [{'x' * 101}]\n",
        **{"not yaml é": "{{{"},
    )
    assert "broken" not in dags.pop("good").tags
    assert sorted(dags) == ["broken.copy_yaml", "greedy", "mistyped", "not_yaml_", "tagged"]
    for dag in dags.values():
        assert "broken" in dag.tags
        assert (type(dag.timetable).__name__, sorted(dag.task_ids)) == ("NullTimetable", sorted(STAGES))
        stored(dag)
    task = dags["mistyped"].get_task("verify")
    with pytest.raises(AirflowFailException, match=r"typo.yaml:3:9: .*did you mean 'rate'"):
        task.execute(context_of(task))
    with pytest.raises(JobError) as raised:
        report_broken_jobs(tmp_path)
    for part in (
        "copy.yaml:1:5",
        "typo.yaml:3:9",
        "greedy.yaml:4:16",
        "pool_size",
        "tagged.yaml",
        "not yaml é.yaml",
    ):
        assert part in str(raised.value)


def test_a_larger_pool_admits_a_larger_job(monkeypatch):
    monkeypatch.setenv("AIRFLOW__METERED_FETCH__POOL_SIZE", "100")
    assert build_dag(job(fetch={"concurrency": 100})).get_task("fetch").pool_slots == 100


def test_a_running_task_builds_only_its_own_dag(tmp_path, monkeypatch):
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "second")
    assert list(loaded(tmp_path, a=f"id: first\n{SITE}", b=f"id: second\n{SITE}", c="broken")) == ["second"]
    assert "broken" in loaded(tmp_path, b="id: second\n")["second"].tags


def test_the_trigger_forms_parameters_are_stored_once_and_not_with_each_task():
    dag = build_dag(job())
    assert {"date", "replay", "accept", "urls"} <= set(dag.params)
    assert stored(dag).count(dag.params.get_param("replay").description) == 1


def test_the_stages_join_a_hand_written_dag():
    with DAG("mine", schedule=None) as dag, TaskGroup("shop"):
        tasks = add_stages(job())
    assert list(tasks) == STAGES
    assert set(dag.task_ids) == {f"shop.{name}" for name in STAGES}


def test_parsing_imports_nothing_heavy_and_connects_to_nothing(tmp_path, python):
    (tmp_path / "shop.yaml").write_text(
        f"id: shop\nschedule: '@daily'\nconnection: api\n{SITE}fields: {{a: {{css: h1}}}}"
    )
    code = """
import sys
from metered_fetch.airflow.sdk import DAG, BaseOperator, BaseSensorOperator
before = set(sys.modules)
def audit(event, arguments):
    assert event not in ("socket.connect", "sqlite3.connect"), event
sys.addaudithook(audit)
from metered_fetch import MeteredFetchOperator, SitemapChangedSensor, load_dags
found = {}
load_dags(found, ".")
assert [dag.dag_id for dag in found.values() if "broken" not in dag.tags] == ["shop"]
heavy = {"pyarrow", "lxml", "selectolax", "aiohttp", "httpx", "requests"} & (set(sys.modules) - before)
assert not heavy, heavy
"""
    python(code)


def test_the_loaders_in_dags_are_those_that_init_writes():
    assert {name: (ROOT / "dags" / name).read_text() for name in LOADER_FILES} == LOADER_FILES
    # Airflow skips a file that lacks either word.
    assert all("airflow" in text.lower() and "dag" in text.lower() for text in LOADER_FILES.values())
