"""What can be known of docker/ without a Docker engine."""

import json
import shutil
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

import pytest

from metered_fetch.job.loader import load_job
from tests.support.airflow import free_port
from tests.support.cluster import DOCKER, cluster_settings, compose_command, program
from tests.support.command import Command
from tests.support.project import ROOT

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def services():
    command = [program("docker-compose"), "-f", DOCKER / "compose.yaml", "config", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_ports_are_published_on_localhost_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }


def test_airflow_gets_the_settings_that_the_cluster_test_runs_with(services):
    for name in ("migrate", "api-server", "scheduler", "dag-processor", "triggerer", "worker"):
        assert services[name]["environment"].items() >= cluster_settings().items()


def test_the_settings_lead_to_its_services(services):
    settings = cluster_settings()
    urls = [value for value in settings.values() if value.startswith(("http", "postgres", "db+", "redis"))]
    for url in map(urlsplit, [*urls, json.loads(settings["AIRFLOW_CONN_SANDBOX"])["host"]]):
        service = services[url.hostname]
        if "postgres" in url.scheme:
            assert service["environment"] == {"POSTGRES_DB": url.path[1:], "POSTGRES_PASSWORD": url.password}


def test_the_workers_share_only_the_jobs(services):
    assert services["worker"]["deploy"]["replicas"] == 2
    mounts = [(mount["source"], mount["read_only"]) for mount in services["worker"]["volumes"]]
    assert mounts == [(str(ROOT / "dags"), True)]


def test_the_build_context_is_enough_for_the_package(tmp_path):
    for line in (ROOT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            source, target = ROOT / line[1:], tmp_path / line[1:]
            target.parent.mkdir(exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert "metered_fetch/report/templates/run_report.html" in zipfile.ZipFile(wheel).namelist()


def test_a_template_collects_a_sandbox_that_is_on_another_address(project):
    """As in a container, the job's 127.0.0.1 is not where the sandbox listens."""
    cli, port = Command(project), free_port()
    words = [word.replace("0.0.0.0", "127.0.0.2") for word in compose_command("sandbox")]
    sandbox = cli.spawn(*words, "--pages", 20, "--port", port, "--api-port", 0, "--json")
    try:
        api = urlsplit(json.loads(sandbox.stdout.readline())["api_url"])
        assert api.hostname == "127.0.0.2"
        project.env["AIRFLOW_CONN_SANDBOX"] = cluster_settings()["AIRFLOW_CONN_SANDBOX"].replace(
            "sandbox:8900", api.netloc
        )
        path = project.folder / "daily_prices.yaml"
        shutil.copy(ROOT / "dags/defaults.yaml", project.folder)
        path.write_text((ROOT / "dags" / path.name).read_text().replace(":8901", f":{port}"))
        cli("run", path)
    finally:
        sandbox.kill()
        sandbox.communicate()
    assert len(project.published(load_job(path))) == 1
