"""Jobs under a real scheduler, with no triggerer unless a scenario starts one.

The scenarios share one Airflow and run side by side, each against a sandbox of its own. A scenario writes its
files, yields while Airflow starts, and then drives it.
"""

import json
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone

import pyarrow.parquet as pq
import pytest

from metered_fetch.sandbox import Sandbox
from metered_fetch.store.files.layout import moment_of, stamp_of
from tests.support.airflow import AIRFLOW_3, Airflow
from tests.support.postgres import Postgres
from tests.support.project import NOW, Project

pytestmark = [pytest.mark.slow, pytest.mark.airflow, pytest.mark.timeout(1500)]

SCENARIOS = {}
SETTINGS = {
    "AIRFLOW__METERED_FETCH__FETCH_SLICE": "12s",
    "AIRFLOW__METERED_FETCH__LONGEST_WAIT": "3s",
    "AIRFLOW__CORE__PARALLELISM": "6",
}
DAG_HEADER = """\
import pendulum
from metered_fetch.airflow.sdk import DAG, Asset, task
from metered_fetch import MeteredFetchHook, MeteredFetchOperator, SitemapChangedSensor, load_dags, records_asset
"""


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


class World(Project):
    """One scenario's sandbox and connection, in the shared folder."""

    def __init__(self, name, airflow, box):
        super().__init__(airflow.home.parent, box)
        self.airflow, self.conn_id = airflow, name
        self.connect(name)

    def job(self, id, **settings):
        settings["fetch"] = {"jitter": "0s", **settings.get("fetch", {})}
        return super().job(id, **{"connection": self.conn_id, **settings})

    def python(self, name, code):
        (self.airflow.dags / f"{name}.py").write_text(DAG_HEADER + textwrap.dedent(code))

    def pool(self, name, slots):
        self.airflow.api("POST", "pools", {"name": name, "slots": slots, "include_deferred": False})

    def finish(self, dag_id, run_id, expected="success"):
        state = self.airflow.wait_for_run(dag_id, run_id)
        assert state == expected, (
            f"{self.airflow.states(dag_id, run_id)}\n{self.airflow.task_logs(dag_id)[-6000:]}"
        )
        return run_id

    def collect(self, dag_id, conf=None, expected="success"):
        return self.finish(dag_id, self.airflow.trigger(dag_id, conf), expected)

    def backfill(self, dag_id, first, last, runs):
        if AIRFLOW_3:
            self.airflow.wait_for_dag(dag_id)
            command = ("backfill", "create", "--dag-id", dag_id, "--from-date", first, "--to-date", last)
            self.airflow.cli(*command, timeout=900)
        else:
            self.airflow.cli("dags", "backfill", dag_id, "-s", first, "-e", last, timeout=900)
        assert [run["state"] for run in self.airflow.wait_for_runs(dag_id, runs)] == ["success"] * runs

    def partitions(self, job_id):
        paths = sorted((self.output / job_id / "records").glob("run=*/*"))
        return {
            path.parent.name.removeprefix("run="): pq.ParquetFile(path).read().to_pylist() for path in paths
        }

    def returned(self, dag_id, task_id):
        query = "select value from xcom where dag_id = :dag and task_id = :task and key = 'return_value' order by map_index"
        values = [row["value"] for row in self.airflow.sql(query, dag=dag_id, task=task_id)]
        return values if AIRFLOW_3 else [json.loads(bytes(value)) for value in values]

    def times_rescheduled(self, dag_id):
        source = "task_reschedule" + (" join task_instance t on t.id = ti_id" if AIRFLOW_3 else "")
        return len(self.airflow.sql(f"select 1 from {source} where dag_id = :dag", dag=dag_id))


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    names = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    folder = tmp_path_factory.mktemp("scheduler")
    with ThreadPoolExecutor(len(names)) as threads, ExitStack() as stack:
        # On SQLite, Airflow's components lock each other out under this much work.
        database = {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": stack.enter_context(Postgres()).database("airflow")
        }
        airflow = stack.enter_context(Airflow(folder / "airflow", SETTINGS | database, dags=folder / "dags"))
        worlds = {name: World(name, airflow, stack.enter_context(Sandbox(pages=10))) for name in names}
        for world in worlds.values():
            airflow.env |= world.env
            stack.callback(world.close)
        airflow.migrate()
        steps = {name: SCENARIOS[name](world) for name, world in worlds.items()}
        for step in steps.values():
            next(step)
        airflow.start()
        yield {name: threads.submit(next, step, None) for name, step in steps.items()}


@scenario
def two_jobs_stay_within_their_pool(w):
    w.box.set(pages=120, api_latency=0.3)
    w.job("left", connection="stored", fetch={"pool": "eight", "workers": 2})
    w.job("right", connection="stored", fetch={"pool": "eight"})
    w.box.set(key="key-that-must-stay-secret")
    yield
    stored = {
        "connection_id": "stored",
        "conn_type": "metered_fetch",
        "host": w.box.api_url,
        "password": w.box.key,
    }
    w.airflow.api("POST", "connections", {**stored, "extra": '{"vendor": "roamingproxy"}'})
    w.pool("eight", 8)
    for dag_id, run_id in [(dag_id, w.airflow.trigger(dag_id)) for dag_id in ("left", "right")]:
        w.finish(dag_id, run_id)
        assert [len(rows) for rows in w.partitions(dag_id).values()] == [120]
    assert w.box.bill().pages == 240
    # The sandbox counts a call to the API once, though it then asks the shop.
    assert 4 < w.box.bill().peak_in_flight <= 8

    key = w.box.key.encode()
    for path in [*(w.airflow.home / "logs").rglob("*.log"), *w.airflow.home.glob("*.out")]:
        assert key not in path.read_bytes(), path
    for path in (path for job in ("left", "right") for path in (w.output / job).rglob("*") if path.is_file()):
        assert key not in (
            str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        )
    xcom = "value" if AIRFLOW_3 else "encode(value, 'escape')"
    assert w.box.key not in str(w.airflow.sql(f"select {xcom} from xcom")) + str(w.box.log())
    assert all(isinstance(count, int) for counts in w.returned("left", "fetch") for count in counts.values())


@scenario
def a_scheduled_run_is_filed_under_the_time_it_fired_beside_a_broken_file(w):
    fired = (NOW - timedelta(minutes=1)).replace(second=0)
    w.job("daily", schedule=f"{fired.minute} {fired.hour} * * *", description="{{ 7 * 7 }}")
    (w.airflow.dags / "typo.yaml").write_text(
        "id: mistyped\nshedule: '@daily'\ndiscover: {urls: 'http://127.0.0.1/'}\n"
    )
    yield
    (run,) = w.airflow.wait_for_runs("daily", 1)
    assert (run["run_type"], run["state"]) == ("scheduled", "success")
    ((stamp, rows),) = w.partitions("daily").items()
    assert stamp == stamp_of(fired)
    assert [(row["coverage"], row["late"]) for row in rows] == [("full", False)] * 10
    assert w.airflow.sql("select slots from slot_pool where pool = 'metered_fetch'") == [{"slots": 64}]

    (error,) = w.airflow.api("GET", "importErrors")["import_errors"]
    assert "typo.yaml:2:1" in error["stack_trace"]
    shown = w.airflow.api("GET", "dags/mistyped")
    assert "broken" in [tag["name"] for tag in shown["tags"]]
    assert "schedule" in shown["description"]
    run_id = w.collect("mistyped", expected="failed")
    assert w.airflow.tasks("mistyped", run_id)["discover"]["try_number"] == 1
    assert "typo.yaml:2:1" in w.airflow.task_logs("mistyped")


@scenario
def a_backfill_gives_each_day_its_own_pages_across_a_clock_change(w):
    url = w.box.site_url + "/archive/{{ ds }}"
    times = {"schedule": "30 0 * * *", "timezone": "Europe/Berlin", "end_date": "2025-03-31"}
    w.job("archive", discover={"urls": [url]}, fields={"day": {"json": "date"}}, **times)
    yield
    w.backfill("archive", "2025-03-28T12:00:00+00:00", "2025-03-31T12:00:00+00:00", 3)
    assert {stamp: [row["day"] for row in rows] for stamp, rows in w.partitions("archive").items()} == {
        "20250328T233000Z": ["2025-03-29"],
        "20250329T233000Z": ["2025-03-30"],
        "20250330T223000Z": ["2025-03-31"],
    }
    assert w.box.bill().pages == 3
    weights = w.airflow.sql("select distinct priority_weight from task_instance where dag_id = 'archive'")
    assert weights == [{"priority_weight": 0 if AIRFLOW_3 else 1}]


@scenario
def a_backfill_pays_only_for_each_days_changes(w):
    w.box.set(pages=100, lastmod="2020-01-01T00:00:00Z")
    for day in (1, 2, 3):
        w.box.change(range(10 * day, 10 * day + 10), lastmod=f"2025-06-0{day}T12:00:00Z")
    w.job("changes", schedule="@daily", end_date="2025-06-04")
    yield
    w.backfill("changes", "2025-06-02", "2025-06-04", 3)
    numbers = {
        stamp: sorted(int(row["url"].rpartition("/")[2]) for row in rows)
        for stamp, rows in w.partitions("changes").items()
    }
    assert numbers == {f"2025060{day + 1}T000000Z": list(range(10 * day, 10 * day + 10)) for day in (1, 2, 3)}
    assert w.box.bill().pages == 30


@scenario
def a_backfill_without_lastmods_is_skipped_and_emits_no_event(w):
    w.box.set(lastmod=None)
    w.job("undated", schedule="@daily", end_date="2025-06-04")
    yield
    w.backfill("undated", "2025-06-02", "2025-06-04", 3)
    for run in w.airflow.runs("undated"):
        assert w.airflow.states("undated", run["run_id"])["publish"] == "skipped"
    assert (w.box.bill().pages, w.partitions("undated")) == (0, {})
    assert "backfill: live" in w.airflow.task_logs("undated", "extract")
    assert not w.airflow.sql(
        f"select 1 from {'asset' if AIRFLOW_3 else 'dataset'}_event where source_dag_id = 'undated'"
    )


@scenario
def catchup_fills_missed_dates(w):
    dates = {"start_date": "2025-06-01", "end_date": "2025-06-02", "catchup": True}
    w.job("missed", schedule="@daily", discover={"urls": [w.box.site_url + "/archive/{{ ds }}"]}, **dates)
    yield
    w.airflow.wait_for_runs("missed", 2)
    assert {stamp: row["url"][-10:] for stamp, (row,) in w.partitions("missed").items()} == {
        "20250601T000000Z": "2025-06-01",
        "20250602T000000Z": "2025-06-02",
    }


@scenario
def an_outage_gives_the_slots_back_and_the_run_goes_on(w):
    w.box.set(outage="503", retry_after=20)
    w.job("patient", task_retries=0)
    yield
    run_id = w.airflow.trigger("patient")
    w.airflow.wait_for(lambda: w.airflow.states("patient", run_id).get("discover") == "up_for_reschedule")
    w.box.set(outage=None, retry_after=None)
    for number in range(1, 11):
        w.box.fail(f"/product/{number}", 503, times=None, retry_after=20)
    w.airflow.wait_for(lambda: w.airflow.states("patient", run_id).get("fetch[0]") == "up_for_reschedule")
    w.box.heal()
    w.finish("patient", run_id)
    assert [len(rows) for rows in w.partitions("patient").values()] == [10]
    # Airflow kept to the times asked for, instead of starting the tasks again every few seconds.
    assert w.times_rescheduled("patient") <= 4


@scenario
def a_killed_fetch_stops_and_a_clear_pays_only_for_the_rest(w):
    w.box.set(pages=300)
    files = w.deployment.files(w.job("killed", fetch={"rate": "2/s"}, task_retries=0))
    yield
    run_id = w.airflow.trigger("killed")

    def kill_until_interrupted():
        # The slice may end before the task hears of the kill, so this can take a second go.
        before = w.box.bill().pages
        w.airflow.wait_for(lambda: w.box.bill().pages > before)
        w.airflow.api(
            "PATCH",
            f"dags/killed/dagRuns/{run_id}/taskInstances/fetch/0",
            {"new_state": "failed"} | ({} if AIRFLOW_3 else {"dry_run": False}),
        )
        w.finish("killed", run_id, "failed")
        w.airflow.wait_for(lambda: state() != "running")
        return state() == "interrupted" or w.airflow.clear("killed", run_id, "fetch")

    def state():
        return files.run(files.run_stamps()[0]).read("summary")["state"]

    w.airflow.wait_for(kill_until_interrupted)
    paid = w.box.bill().pages
    time.sleep(3)
    assert w.box.bill().pages == paid < 300
    assert not w.partitions("killed")

    w.box.forget_keys()
    w.job("killed", task_retries=0)
    w.airflow.clear("killed", run_id, "fetch")
    w.finish("killed", run_id)
    assert w.box.bill().pages == 300
    assert [len(rows) for rows in w.partitions("killed").values()] == [300]


@scenario
def parameters_replay_a_run_once_and_clearing_parse_is_free(w):
    w.box.fail("/product/3", 403, times=None)
    w.box.fail("/product/4", 403)
    w.job("replayed", expect={"min_success": "50%"})
    yield
    w.collect("replayed")
    ((stamp, rows),) = w.partitions("replayed").items()
    assert (len(rows), w.box.bill().pages) == (8, 10)

    run_id = w.collect("replayed", {"date": f"{moment_of(stamp):%F}", "replay": True})
    assert (len(w.partitions("replayed")[stamp]), w.box.bill().pages) == (9, 12)

    w.box.forget_keys()
    bill = w.box.bill().total
    w.job("replayed", expect={"min_success": "50%"}, fields={"name": {"css": "h1"}})
    w.airflow.clear("replayed", run_id, "discover")
    w.finish("replayed", run_id)
    assert list(w.partitions("replayed")) == [stamp]
    assert all(row["name"] for row in w.partitions("replayed")[stamp])
    assert w.box.bill().total == bill


@scenario
def a_parameter_accepts_drift(w):
    w.box.set(pages=60)
    job = w.job("shrunk")
    w.run(job, NOW - timedelta(hours=1))
    w.box.set(pages=25)
    yield
    run_id = w.collect("shrunk", expected="failed")
    assert w.airflow.tasks("shrunk", run_id)["extract"]["try_number"] == 1
    assert "url_count" in w.airflow.task_logs("shrunk", "extract")
    refused = w.deployment.files(job).run_stamps()[-1]
    w.collect("shrunk", {"date": refused, "accept": True})
    assert len(w.partitions("shrunk")[refused]) == 25


@scenario
def an_event_passes_urls_and_publishing_starts_a_consumer(w):
    w.job("pushed", schedule={"assets": ["shop-webhook"]})
    w.python(
        "consumer",
        f"""
        with DAG("consumer", schedule=[records_asset("pushed")], start_date=pendulum.datetime(2020, 1, 1)):
            @task
            def read(**context):
                events = context["triggering_{"asset" if AIRFLOW_3 else "dataset"}_events"]
                return [event.extra for each in events.values() for event in each]
            read()
        """,
    )
    yield
    w.airflow.wait_for_dag("consumer")
    w.airflow.wait_for_dag("pushed")
    urls = [
        f"{w.box.site_url}/product/2",
        w.box.site_url + "/product/3?q={{7*7}}",
        "http://127.0.0.9:9/other",
    ]
    w.airflow.send_event("shop-webhook", {"urls": urls})
    w.airflow.wait_for_runs("consumer", 1)
    ((stamp, rows),) = w.partitions("pushed").items()
    assert sorted(row["url"] for row in rows) == urls[:2]
    ((extra,),) = w.returned("consumer", "read")
    assert (extra["run"], extra["records"], extra["coverage"]) == (stamp, 2, "partial")
    assert pq.ParquetFile(extra["path"]).metadata.num_rows == 2


@scenario
def a_job_of_higher_priority_gets_the_pool_from_long_ones(w):
    w.box.set(pages=3000)
    for name in ("long", "longer"):
        w.job(name, fetch={"pool": "narrow", "concurrency": 2, "rate": "2/s"})
    urls = [f"{w.box.site_url}/news/1"]
    w.job("urgent", priority=5, discover={"urls": urls}, fetch={"pool": "narrow", "concurrency": 2})
    yield
    w.pool("narrow", 2)
    runs = {name: w.airflow.trigger(name) for name in ("long", "longer")}
    w.airflow.wait_for(lambda: w.box.bill().pages)
    w.collect("urgent")
    for name, run_id in runs.items():
        assert w.airflow.states(name, run_id)["publish"] is None
        w.airflow.api("PATCH", f"dags/{name}/dagRuns/{run_id}", {"state": "failed"})
    assert max(w.box.bill().by_url[url] for url in w.box.bill().by_url if "product" in url) <= 2


@scenario
def the_operator_hook_and_sensor_serve_a_hand_written_dag(w):
    (w.airflow.dags / "mine").mkdir()
    w.job("sensed").path.rename(w.airflow.dags / "mine" / "sensed.yaml")
    w.python(
        "by_hand",
        f"""
        SITE, CONN = {w.box.site_url!r}, {w.conn_id!r}
        with DAG("by_hand", schedule=None, start_date=pendulum.datetime(2020, 1, 1)):
            SitemapChangedSensor(task_id="changed", job="mine/sensed.yaml")
            MeteredFetchOperator.partial(
                task_id="pages", conn_id=CONN, fields={{"name": {{"css": "h1"}}}}, fetch={{"rate": "unlimited"}}
            ).expand(urls=[SITE + "/product/1", [SITE + "/product/1", SITE + "/product/2"]])

            @task(retries=1, retry_delay=pendulum.duration(seconds=8))
            def flaky(ti=None):
                status = MeteredFetchHook(CONN).fetch(SITE + "/product/7").status
                assert ti.try_number > 1
                return status
            flaky()

        with DAG("hourly_by_hand", schedule="@hourly", catchup=False,
                 start_date=pendulum.datetime(2020, 1, 1), end_date=pendulum.datetime(2025, 7, 1)):
            MeteredFetchOperator(task_id="page", conn_id=CONN, urls=SITE + "/archive/{{{{ ds }}}}")
        """,
    )
    dates = ("hourly_by_hand", "2025-06-02T05:00:00+00:00", "2025-06-02T05:30:00+00:00", 1)
    if not AIRFLOW_3:
        # Before any scheduler has run, so the backfill must make the pool. Then the scheduler must.
        w.backfill(*dates)
        assert w.airflow.sql("delete from slot_pool where pool = 'metered_fetch' returning slots") == [
            {"slots": 64}
        ]
    yield
    if AIRFLOW_3:
        w.backfill(*dates)
    ((row,),) = w.partitions("hourly_by_hand.page").values()
    assert (row["url"][-10:], row["late"]) == ("2025-06-02", True)
    # On Airflow 2 that run covers the hour from five, and fires at its end.
    assert row["logical_date"] == datetime(2025, 6, 2, 5 if AIRFLOW_3 else 6, tzinfo=timezone.utc)

    w.collect("by_hand")
    assert w.returned("by_hand", "changed") == [{"listed": 10}]
    first, second = w.returned("by_hand", "pages")
    assert [pq.ParquetFile(each["path"]).metadata.num_rows for each in (first, second)] == [1, 2]
    assert w.returned("by_hand", "flaky") == [200]
    assert w.box.bill().by_url[f"{w.box.site_url}/product/7"] == 1
    assert w.box.bill().replays


@scenario
def the_connection_has_a_form_and_a_test(w):
    yield
    connection = {"connection_id": "tried", "conn_type": "metered_fetch", "host": w.box.api_url}
    connection["extra"] = json.dumps(
        {"vendor": "roamingproxy", "rate": "5/s", "budget": {"per_day": 5}, "price": None}
    )
    good, bad = (
        w.airflow.api("POST", "connections/test", {**connection, "password": key})
        for key in (w.box.key, "wrong-key")
    )
    assert good["status"], good
    assert not bad["status"]
    assert "API key" in bad["message"]
    assert w.box.bill().total == 0

    if AIRFLOW_3:
        forms = w.airflow.client().get("/ui/connections/hook_meta").json()
        (form,) = (each for each in forms if each["connection_type"] == "metered_fetch")
        assert form["standard_fields"]["password"]["title"] == "API key"
        assert {"rate", "price"} <= set(form["extra_fields"])
    else:
        page = w.airflow.browser().get("/connection/add").text
        assert 'name="extra__metered_fetch__rate"' in page
        assert "Metered Fetch" in page


def a_watcher_starts_a_job_when_its_sitemap_changes(w):
    (w.airflow.dags / "watched").mkdir()
    job = w.job("watched", schedule={"assets": ["shop-sitemap"]}, extract={"select": "changed"})
    job.path.rename(w.airflow.dags / "watched" / "watched.yaml")
    w.python(
        "watching",
        """
        from airflow.sdk import AssetWatcher
        from metered_fetch.triggers.sitemap import SitemapChangedTrigger

        trigger = SitemapChangedTrigger("watched/watched.yaml", poll_interval=3)
        load_dags(globals(), "watched", assets=[Asset("shop-sitemap", watchers=[AssetWatcher("poll", trigger)])])
        """,
    )
    yield
    # Last of all, since the outage is to be waited out with no triggerer.
    if (w.airflow.dags / "patient.yaml").exists():
        w.airflow.wait_for_runs("patient", 1)
    w.airflow.spawn("triggerer", "--skip-serve-logs")
    w.airflow.wait_for(lambda: w.partitions("watched"))
    w.box.change([4, 5], lastmod="2026-02-02T00:00:00Z")
    w.airflow.wait_for_runs("watched", 2)
    w.airflow.stop("triggerer")
    assert [len(rows) for rows in w.partitions("watched").values()] == [10, 2]
    assert len(w.airflow.runs("watched")) == 2


if AIRFLOW_3:
    scenario(a_watcher_starts_a_job_when_its_sitemap_changes)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, outcomes):
    outcomes[name].result()
