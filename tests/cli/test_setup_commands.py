"""`init`, `check`, `pools`, `schema` and `sandbox`."""

import json
import shlex

import jsonschema
import pytest
import yaml

from metered_fetch.airflow.loader_files import LOADER_FILES
from metered_fetch.job.loader import load_job
from tests.support.airflow import Airflow


def test_init_writes_a_job_that_runs_at_once(cli, project, box):
    box.set(pages=1)
    started = cli("init", box.site_url.removeprefix("http://"))

    ran = cli(*started.suggested("metered-fetch run")[1:])

    assert "published 1 record" in ran.out
    assert box.bill().calls == 0
    assert load_job(project.folder / "dags" / "first_job.yaml").budget.per_run
    assert {path.name for path in (project.folder / "dags").glob("*.py")} == set(LOADER_FILES)


@pytest.mark.parametrize(
    ("site", "job_id", "source"),
    [
        ("www.Shop.example", "shop_example", {"site": ["https://www.shop.example/"]}),
        ("https://a.example/map.xml?x=#", "a_example", {"sitemaps": ["https://a.example/map.xml?x="]}),
    ],
)
def test_init_names_the_job_after_the_site(cli, project, site, job_id, source):
    job = load_job(project.folder / cli("init", site, "--offline", "--json").json["job"])

    assert (job.id, job.discover.model_dump(exclude_unset=True)) == (job_id, source)


def test_init_overwrites_nothing(cli, project):
    files = [project.folder / name for name in cli("init", "--json").json["written"]]
    for file in files:
        file.write_text("mine")

    assert cli("init", "--json").json["written"] == []
    assert [file.read_text() for file in files] == ["mine"] * 3


def test_init_writes_nothing_for_what_is_no_site(cli, project):
    assert "is not a URL" in cli("init", "ftp://shop.example", code=1).err
    assert not (project.folder / "dags").exists()


def test_check_tells_every_file_s_problem_and_sends_nothing(cli, project, box):
    project.job("good")
    project.job("unknown", connection="only_in_airflow", fetch={"region": "mars"})
    project.job("region", fetch={"region": "europa"})
    project.job("pool", fetch={"concurrency": 65})
    project.job("list", discover={"file": "none.csv"})
    project.job("selector", fields={"name": {"css": "h1["}})
    (project.folder / "dags" / "typo.yaml").write_text(
        "id: typo\nshedule: '@daily'\ndiscover: {site: http://a.example}"
    )

    done = cli("check", "dags", "--json", code=1)

    assert {job["job"] for job in done.json["jobs"] if not job["errors"]} == {"good", "unknown"}
    for part in ("typo.yaml:2:1", "'schedule'", "'europe'", "65 slots", "none.csv", "h1[", "5 of 7 jobs"):
        assert part in done.err
    assert not box.log() and not box.bill().calls
    assert not project.output.exists()


@pytest.mark.airflow
def test_check_names_a_notifier_that_cannot_be_imported(cli, project):
    job = project.job(alerts={"notify": {"notifier": "no_such_package.Notifier"}})

    assert "no_such_package" in cli("check", job, code=1).err


def test_check_refuses_a_path_with_no_job(cli, project):
    (project.folder / "empty").mkdir()

    assert "no job file" in cli("check", "empty", code=1).err
    assert "none.yaml" in cli("check", "none.yaml", code=1).err


@pytest.mark.airflow
def test_check_live_tries_the_key_and_the_output(cli, project):
    project.connect("bad", key="wrong")
    (project.folder / "taken").write_text("a file")

    assert "accepts the key" in cli("check", "--live", project.job()).out
    done = cli("check", "--live", project.job(connection="bad", output="../taken/out"), code=1)

    assert "Check the API key" in done.err
    assert "cannot be written" in done.err


@pytest.mark.slow
@pytest.mark.airflow
def test_pools_creates_what_is_missing_and_resizes_nothing(cli, project):
    project.job("new", fetch={"pool": "fresh", "concurrency": 6})
    assert "airflow db migrate" in cli.apart("pools", "dags", code=1).err
    with Airflow(project.env["AIRFLOW_HOME"]) as airflow:
        airflow.migrate()
        assert "pools --apply" in cli.apart("pools", "dags", code=1).err

        created = cli.apart("pools", "--apply", "dags")
        job = project.job("new", fetch={"pool": "fresh", "concurrency": 7})

        assert ("6 (created)" in created.out, created.err) == (True, "")
        assert "would never start" in cli.apart("pools", "--apply", "dags", code=1).err
        assert "would never start" in cli.apart("check", "--live", job, code=1).err
        assert airflow.sql("select slots from slot_pool where pool = 'fresh'") == [{"slots": 6}]


def test_the_schema_accepts_the_first_job(cli, project):
    job = project.folder / cli("init", "--json").json["job"]

    jsonschema.validate(yaml.safe_load(job.read_text()), cli("schema").json)


@pytest.mark.slow
def test_the_sandbox_prints_a_connection_that_works(cli, project):
    process = cli.spawn("sandbox", "--port", 0, "--api-port", 0, "--pages", 4, "--set", "key=other")
    try:
        lines = [process.stdout.readline() for _ in range(7)]
        name, _, value = shlex.split(lines[-1])[1].partition("=")
        project.env[name] = value
        job = project.job(connection="sandbox", discover={"site": lines[1].split()[-1]})

        assert cli("run", job, "--json").json["records"] == 4
        assert json.loads(value)["password"] == "other"
    finally:
        process.terminate()
        cli.finish(process)


def test_the_sandbox_names_a_taken_port_and_a_wrong_setting(cli, box):
    taken = box.api_url.rpartition(":")[2]

    assert "Choose another port" in cli("sandbox", "--port", 0, "--api-port", taken, code=1).err
    assert "latency" in cli("sandbox", "--set", "latency=slow", code=1).err
