import json
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metered_fetch.airflow.connections import Connection, find_account
from metered_fetch.airflow.deployment import current_deployment
from metered_fetch.airflow.sdk import redact
from metered_fetch.errors import JobError, MeteredFetchError, SetupError
from metered_fetch.job.templates import render
from metered_fetch.runs.dates import read_date, resolve_date
from metered_fetch.store.files.layout import stamp_of

pytestmark = pytest.mark.airflow


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({}, None),
        ({"host": "api.example"}, "https://api.example"),
        ({"host": "api.example/v1", "schema": "http", "port": 81}, "http://api.example:81/v1"),
        ({"host": " http://api.example:81 ", "port": 82}, "http://api.example:81"),
    ],
)
def test_the_base_url_is_built_from_its_parts(parts, expected):
    assert replace(Connection("api"), **parts).base_url == expected


def test_the_environment_and_the_config_file_need_no_airflow(tmp_path, python):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/airflow.cfg").write_text(
        "[metered_fetch]\noutput = data/100%%\nstate_url = sqlite:///s.db\n"
    )
    code = """
import sys
from metered_fetch.airflow.deployment import current_deployment
found = current_deployment()
print(found.default_output, found.state_url, found.account("api").vendor, "airflow" in sys.modules)
"""
    connection = json.dumps({"conn_type": "metered_fetch", "extra": '{"vendor": "zyte"}'})
    printed = python(code, AIRFLOW_CONN_API=connection).stdout.split()
    assert printed == [f"{tmp_path}/home/data/100%", f"sqlite:///{tmp_path}/home/s.db", "zyte", "False"]


def test_without_a_database_errors_are_plain_and_airflow_is_silent(python):
    code = """
from metered_fetch.airflow.connections import find_account
from metered_fetch.errors import SetupError
from metered_fetch.airflow.pools import create_default_pool
for action in (lambda: find_account("nowhere"), create_default_pool):
    try:
        action()
    except SetupError as error:
        print(error)
print(find_account("uri").base_url)
"""
    done = python(code, AIRFLOW_CONN_URI="metered-fetch://:key@api.example:81?vendor=zyte")
    missing, no_database, url = done.stdout.splitlines()
    assert "AIRFLOW_CONN_NOWHERE" in missing
    assert "airflow db migrate" in no_database
    assert (url, done.stderr) == ("https://api.example:81", "")


def test_proxy_passwords_are_masked(project):
    project.connect("pool", "direct", proxies=["http://user:pass%40word-1@127.0.0.1:9"])
    find_account("pool")
    assert redact("pass%40word-1 pass@word-1") == "*** ***"


def test_templates_reach_documented_macros_and_connection_values_only(project):
    deployment = current_deployment()
    names = {"macros": deployment.macros, "conn": deployment.connections}
    assert (
        render("{{ macros.ds_add('2026-01-31', 1) }} {{ conn.api.password }}", names)
        == "2026-02-01 sandbox-key"
    )
    month = "macros.datetime(2026, 1, 31) + macros.dateutil.relativedelta.relativedelta(months=1)"
    assert render(f"{{{{ ({month}) | ds }}}}", names) == "2026-02-28"
    for name in (
        "macros.uuid.os",
        "macros.yaml",
        "macros.time.sleep",
        "macros.ds_add.func",
        "conn.api.get_hook",
    ):
        with pytest.raises(JobError):
            render(f"{{{{ {name} }}}}", names)


def test_a_relative_output_is_beside_the_job_file(project):
    job = project.job(output="collected")
    assert current_deployment().files(job).folder.path == str(job.path.parent / "collected/shop")


def test_an_unknown_object_store_says_what_to_do(project):
    with pytest.raises(SetupError, match=r"s4:// paths.*install"):
        current_deployment().files(project.job(output="s4://bucket/folder"))


@pytest.mark.parametrize("name", ["state_url", "output"])
@pytest.mark.parametrize("executor", ["CeleryExecutor", "LocalExecutor, edge:my.module.EdgeExecutor"])
def test_several_machines_need_shared_stores(project, monkeypatch, name, executor):
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", executor)
    current_deployment().writable_files(project.job())
    monkeypatch.delenv(f"AIRFLOW__METERED_FETCH__{name.upper()}")
    with pytest.raises(SetupError, match=rf"several machines.*\[metered_fetch\] {name}"):
        current_deployment().writable_files(project.job())


@given(st.integers(0, 2**32), st.integers(-12 * 60, 14 * 60))
def test_a_time_with_an_offset_means_the_same_in_any_jobs_timezone(seconds, offset):
    moment = datetime.fromtimestamp(seconds + 86400, timezone(timedelta(minutes=offset)))
    assert read_date(moment.isoformat(), "Asia/Tokyo") == read_date(stamp_of(moment), "UTC") == moment


def test_a_day_means_its_one_run_or_scheduled_time(project):
    def resolve(text, **settings):
        job = project.job(timezone="Europe/Berlin", **settings)
        return f"{resolve_date(job, project.deployment.files(job), text):%F %T}"

    assert resolve("2026-12-01", schedule="0 2 * * *") == "2026-12-01 01:00:00"
    assert resolve("2026-12-01") == "2026-11-30 23:00:00"
    assert resolve(" 2026-07-01 02:00") == resolve("20260701T000000Z") == "2026-07-01 00:00:00"
    with pytest.raises(MeteredFetchError, match="2026-11-30T23:00:00Z, 2026-12-01T11:00:00Z"):
        resolve("2026-12-01", schedule="12h")
    with pytest.raises(MeteredFetchError, match="next scheduled one: 2026-12-05T23:00:00Z"):
        resolve("2026-12-01", schedule="@weekly")
    for text in ("now", "2026-12", "01/12/2026", "2026-02-30", "12:00:00"):
        with pytest.raises(MeteredFetchError, match="is not a date"):
            resolve(text)
    project.run(project.job(backfill="live"), datetime(2025, 6, 1, 14, tzinfo=timezone.utc))
    assert resolve("2025-06-01", schedule="0 2 * * *") == "2025-06-01 14:00:00"
