"""The run files, the stages and the command on a real S3 server, opened as Airflow opens it."""

import csv
import json
import os
import random
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from metered_fetch.airflow.deployment import current_deployment
from metered_fetch.errors import SetupError, StoreUnavailable
from metered_fetch.sandbox import Page
from metered_fetch.store.files.layout import stamp_of
from tests.support.airflow import Airflow
from tests.support.command import Command
from tests.support.project import NOW, later, wait_for

pytestmark = pytest.mark.cluster

FIELDS = {"name": {"css": "h1"}}


def unique():
    """Airflow keeps a connection's filesystem for the life of the process, so each test needs a new id."""
    return f"store_{uuid.uuid4().hex[:8]}"


def connection(s3, **changes):
    return json.dumps(
        {
            "conn_type": "aws",
            "login": s3.env["AWS_ACCESS_KEY_ID"],
            "password": s3.env["AWS_SECRET_ACCESS_KEY"],
            "extra": {
                "endpoint_url": s3.env["AWS_ENDPOINT_URL"],
                # So that it is our own patience that outlasts a short outage.
                "config_kwargs": {"retries": {"total_max_attempts": 1}},
            },
            **changes,
        }
    )


def s3_error(status, code):
    body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
    return (
        f"HTTP/1.1 {status} Error\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()
    )


@pytest.fixture
def connect(s3, monkeypatch):
    def add(**changes):
        monkeypatch.setenv(f"AIRFLOW_CONN_{(name := unique()).upper()}", connection(s3, **changes))
        return name

    return add


@pytest.fixture
def prefix():
    return uuid.uuid4().hex


@pytest.fixture
def folder(s3, connect, prefix):
    return current_deployment(outage_timeout=30).open_folder(f"s3://{s3.bucket}/{prefix}/", connect())


@pytest.fixture
def cli(project, s3, connect, prefix):
    project.box.set(pages=20)
    project.env["AIRFLOW__METERED_FETCH__OUTPUT"] = f"s3://{connect()}@{s3.bucket}/{prefix}"
    return Command(project)


def test_a_folder_behaves_as_on_a_disk(folder, s3, prefix):
    assert (folder.names(), folder.read_json("a.json"), folder.exists("a.json")) == ([], None, False)
    folder.write_json("a.json", {"é": 1})
    folder.write_text("empty", "")
    (folder / "run=1 b").write_text("report.html", "<p>")
    # What a web console's "create folder" leaves.
    s3.client().put_object(Bucket=s3.bucket, Key=f"{prefix}/")
    assert folder.names() == ["a.json", "empty", "run=1 b"]
    assert (folder.read_json("a.json"), folder.read_bytes("empty")) == ({"é": 1}, b"")
    report = s3.client().head_object(Bucket=s3.bucket, Key=f"{prefix}/run=1 b/report.html")
    assert report["ContentType"] == "text/html"
    for _ in range(2):
        folder.remove("a.json")
    assert not folder.exists("a.json")
    assert str(folder) == f"s3://{s3.bucket}/{prefix}"


def test_another_workers_file_is_seen_at_once_while_other_threads_list(folder, s3, prefix):
    folder.write_text("first", "")
    client, done = s3.client(), threading.Event()

    def keep_listing():
        while not done.is_set():
            folder.names()

    with ThreadPoolExecutor(2) as pool:
        listers = [pool.submit(keep_listing) for _ in range(2)]
        try:
            for name in map(str, range(25)):
                client.put_object(Bucket=s3.bucket, Key=f"{prefix}/{name}", Body=b"1")
                assert folder.exists(name) and folder.read_json(name) == 1 and name in folder.names()
        finally:
            done.set()
    assert [lister.result() for lister in listers] == [None, None]


def test_a_read_is_one_request_whether_or_not_the_file_is_there(folder, s3):
    folder.write_json("there", 1)
    assert (folder.read_json("there"), folder.read_json("absent")) == (1, None)
    assert [method for method, _ in s3.relay.requests] == ["PUT", "GET", "GET"]


@pytest.mark.parametrize(
    "answer",
    [b"", s3_error(500, "InternalError"), s3_error(429, "TooManyRequests"), s3_error(400, "RequestTimeout")],
    ids=["reset", "500", "429", "slow upload"],
)
def test_an_outage_is_waited_out_and_never_taken_for_a_missing_file(folder, s3, answer):
    folder.write_json("a", 1)
    s3.relay.cut(answer)
    hasty = replace(folder, outage_timeout=0)
    calls = (lambda: hasty.read_json("a"), hasty.names, lambda: hasty.write_json("a", 2))
    with ThreadPoolExecutor(4) as pool:
        patient = pool.submit(folder.write_json, "b", 3)
        errors = [each.exception() for each in [pool.submit(call) for call in calls]]
        s3.relay.mend()
        patient.result()
    assert [type(error) for error in errors] == [StoreUnavailable] * 3
    assert (folder.read_json("a"), folder.read_json("b")) == (1, 3)


def test_a_refusal_is_not_waited_out(folder, s3):
    s3.relay.cut(s3_error(400, "InvalidToken"))
    with pytest.raises(SetupError, match="InvalidToken"):
        folder.write_json("a", 1)
    assert len(s3.relay.requests) == 1


def test_the_commands_work_on_s3(cli, project, box, s3, prefix):
    rows = "\n".join(["url", *(f"{box.site_url}/product/{number}" for number in range(1, 16))])
    s3.client().put_object(
        Bucket=s3.bucket, Key=f"{prefix}-lists/our urls.csv", Body=rows.encode("utf-8-sig")
    )
    listed = {"file": f"s3://{s3.bucket}/{prefix}-lists/our urls.csv"}
    job = project.job(discover=listed, fields=FIELDS, fetch={"workers": 2}, keep_pages="1ms")
    for date in (NOW, NOW, later(hours=1)):
        cli.ahead("run", job, "--date", date)
    assert box.bill().pages == 30
    assert [run["state"] for run in cli("status", job, "--json").json["runs"]] == ["published"] * 2
    assert cli("usage", "--json").json["total"]["units"] == box.bill().total
    cli("export", job, "--current", "-o", "out.csv")
    assert len(list(csv.DictReader((project.folder / "out.csv").read_text().splitlines()))) == 15
    cli("trace", job, f"{box.site_url}/product/3", "--save", "page.html")
    assert "Add to basket" in (project.folder / "page.html").read_text()
    assert not s3.keys(f"{prefix}/shop/runs/{stamp_of(NOW)}/pages/")
    assert not project.output.exists()

    project.env["AIRFLOW__METERED_FETCH__STATE_URL"] = f"sqlite:///{project.folder / 'other.db'}"
    assert "adopt" in cli("run", job, code=1).err
    cli("adopt", job)
    assert cli("usage", "--json").json["total"]["units"] == box.bill().total


def test_the_calls_to_the_store_do_not_grow_with_earlier_runs(cli, project, s3, monkeypatch):
    # Or a view that happens to be kept saves one call.
    monkeypatch.setattr("metered_fetch.runs.view.publishing._KEPT_EVERY", 2**62)
    job, counts = project.job(fields=FIELDS), []
    for hours in range(7):
        s3.relay.requests.clear()
        cli.ahead("run", job, "--date", later(hours=hours))
        # The number of segments depends on how long the run took.
        counts.append(
            sum("/attempts/" not in path and "/pages/" not in path for _, path in s3.relay.requests)
        )
    # The checks look back over five runs.
    assert counts[-1] == counts[-2] < 230


def test_a_run_waits_for_the_store_and_pays_once(cli, project, box, s3):
    box.set(pages=150)
    process = cli.spawn("run", project.job(fetch={"rate": "30/s"}))
    wait_for(lambda: box.bill().pages > 10, 120)
    s3.relay.cut()
    wait_for(lambda: box.bill().pages == 150)
    assert process.poll() is None
    s3.relay.mend()
    cli.finish(process)
    assert (box.bill().pages, box.bill().replays) == (150, 0)


@pytest.mark.parametrize("command", ["run", "status", "usage", "export"])
@pytest.mark.parametrize(
    ("bucket", "changes", "cause"),
    [
        ("no-such-bucket", {}, "bucket of s3://no-such-bucket/"),
        ("not a name", {}, "Invalid bucket name"),
        ("collect", {"password": "wrong-secret"}, "denies access"),
        ("collect", {"login": "nobody"}, "denies access"),
    ],
)
def test_a_wrong_output_is_named_before_anything_is_paid(
    cli, project, box, connect, command, bucket, changes, cause
):
    job = project.job(output=f"s3://{bucket}/out", output_connection=connect(**changes))
    error = cli(command, job, code=1).err
    assert cause in error
    assert "wrong-secret" not in error
    assert not box.log()


def test_a_missing_list_or_connection_is_named(cli, project, s3):
    job = project.job(discover={"file": f"s3://{s3.bucket}/absent.csv"})
    assert f"s3://{s3.bucket}/absent.csv" in cli("run", job, code=1).err
    job = project.job(output=f"s3://misspelt@{s3.bucket}/out")
    assert "There is no connection 'misspelt'" in cli("run", job, code=1).err


def test_the_command_uses_a_connection_from_airflows_database(cli, project, s3, prefix):
    airflow = Airflow(project.env["AIRFLOW_HOME"])
    airflow.migrate()
    airflow.cli("connections", "add", "store", "--conn-json", connection(s3))
    # The machine's own credentials, which must not be used instead.
    project.env["AWS_SECRET_ACCESS_KEY"] = "wrong-secret"
    job = project.job(output=f"s3://{s3.bucket}/{prefix}", output_connection="store")
    cli.apart("run", job, "--date", NOW)
    assert s3.keys(f"{prefix}/shop/records/") == [
        f"{prefix}/shop/records/run={stamp_of(NOW)}/records.parquet"
    ]


FORK = """
import os, sys
from metered_fetch.airflow.deployment import current_deployment

def write(name):
    current_deployment(outage_timeout=0).open_folder(sys.argv[1], None).write_text(name, "")

write("parent")
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
write("child")
os._exit(0)
"""


def test_a_forked_process_can_use_a_store_that_its_parent_had_open(folder):
    done = subprocess.run(
        [sys.executable, "-c", FORK, str(folder)], env=os.environ, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert folder.names() == ["child", "parent"]


def test_unchanged_pages_are_neither_downloaded_nor_stored_again(cli, project, box, s3, prefix):
    def answer(hit):
        if {name.lower(): value for name, value in hit.headers.items()}.get("if-none-match") == '"1"':
            return Page(status=304)
        padding = random.Random(hit.path).randbytes(20_000).hex()
        return Page(f"<!-- {uuid.uuid4()} --><h1>{hit.path}</h1>{padding}", headers={"etag": '"1"'})

    for number in range(1, 21):
        box.route(f"/product/{number}", answer)
    job, sizes = project.job(connection="direct", fields=FIELDS, keep_pages="1d"), []
    for seconds in range(3):
        box.reset_books()
        cli.ahead("run", job, "--date", later(seconds=seconds))
        stored = s3.client().list_objects_v2(Bucket=s3.bucket, Prefix=f"{prefix}/shop/runs/")["Contents"]
        sizes.append(sum(each["Size"] for each in stored if "/pages/" in each["Key"]))
    assert sum(visit.status == 304 for visit in project.page_visits()) == 15
    assert sizes[0] > 400_000 and sizes[2] - sizes[0] < 40_000
    cli("trace", job, f"{box.site_url}/product/3", "--save", "page.html")
    assert (
        (project.folder / "page.html")
        .read_text()
        .endswith(random.Random("/product/3").randbytes(20_000).hex())
    )

    fed = project.job("fed", discover={"file": f"{project.env['AIRFLOW__METERED_FETCH__OUTPUT']}/shop"})
    assert len(cli("plan", fed, "--urls").out.splitlines()) == 20
