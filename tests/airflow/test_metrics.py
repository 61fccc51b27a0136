"""Metrics, as a StatsD server on loopback receives them, and the task's log."""

import logging
import socket
from collections import defaultdict

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from statsd import StatsClient

from metered_fetch.airflow import metrics
from metered_fetch.errors import ChecksFailed
from metered_fetch.operators import observer as observer_module
from metered_fetch.operators.observer import TaskObserver
from metered_fetch.traffic.runner import Runner
from tests.support.airflow import AIRFLOW_3
from tests.support.project import NOW, later

pytestmark = pytest.mark.airflow

if AIRFLOW_3:
    from airflow.sdk._shared.observability.metrics.otel_logger import SafeOtelLogger
    from airflow.sdk._shared.observability.metrics.statsd_logger import SafeStatsdLogger
else:
    from airflow.metrics.otel_logger import SafeOtelLogger
    from airflow.metrics.statsd_logger import SafeStatsdLogger


def collect(project, job, date=NOW, **how):
    observer = TaskObserver(job, {})
    project.run(job, date, runner=Runner(observer=observer), **how)
    observer.close()


@pytest.fixture
def project(project):
    project.box.set(pages=300)
    return project


@pytest.mark.parametrize("with_tags", [False, True])
def test_metrics_agree_with_the_bill_in_far_fewer_datagrams_than_requests(
    project, box, monkeypatch, with_tags
):
    box.fail("/product/7", 503, times=2)
    box.fail("/product/9", 404)
    box.fail_api("drop")
    monkeypatch.setenv("AIRFLOW__METRICS__STATSD_INFLUXDB_ENABLED", str(with_tags))
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        client = StatsClient(*listener.getsockname())
        # Airflow sets its backend up once for a process. test_web_servers.py hears a real task's.
        backend = SafeStatsdLogger(client, influxdb_tags_enabled=with_tags)
        backend.statsd_influxdb_enabled = with_tags
        monkeypatch.setattr(metrics, "Stats", backend)
        collect(project, project.job("shop.eu", fetch={"rate": "2000/s"}))
        client.incr("end")
        client.close()
        heard = defaultdict(list)
        listener.settimeout(30)
        while "end" not in heard:
            name, _, value = listener.recv(1024).decode().partition(":")
            heard[name].append(float(value.partition("|")[0]))

    def values(name, **tags):
        if with_tags:
            return heard[
                f"metered_fetch.{name},job_id=shop.eu" + "".join(f",{k}={v}" for k, v in tags.items())
            ]
        return heard[".".join(["metered_fetch.shop_eu", name, *tags.values()])]

    bill = box.bill()
    assert [sum(values(name)) for name in ("requests", "units", "replays")] == [bill.calls, bill.total, 1]
    assert sum(values("retries", reason="status_503")) == sum(values("success_after_retry")) == 2
    assert sum(values("backoff_ms")) > 0 and min(values("latency")) > 0 and 0 < values("pace")[-1] <= 2000
    assert (values("breaker_open")[-1], values("dead_letters"), values("runs", state="published")) == (
        0,
        [1],
        [1],
    )
    assert sum(map(len, heard.values())) < bill.calls / 2


def test_a_partial_run_quiets_no_monitor_of_a_failure(project, box, monkeypatch):
    box.set(pages=3)
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        client = StatsClient(*listener.getsockname())
        monkeypatch.setattr(metrics, "Stats", SafeStatsdLogger(client))
        with pytest.raises(ChecksFailed):
            collect(project, project.job(expect={"contains": "Sold out"}))
        collect(project, project.job(), later(minutes=1), urls=[f"{box.site_url}/product/1"])
        client.incr("end")
        client.close()
        listener.settimeout(30)
        lines = iter(lambda: listener.recv(1024).decode().removeprefix("metered_fetch.shop."), "end:1|c")
        last = dict(line.split(":") for line in lines)

    assert (last["failed"], last["dead_letters"], last["runs.partial"]) == ("1|g", "3|g", "1|c")
    assert "runs.published" not in last


def test_opentelemetry_gets_tags_and_sees_the_breaker_open_and_close(project, box, monkeypatch):
    reader, states = InMemoryMetricReader(), []
    monkeypatch.setenv("AIRFLOW__METRICS__OTEL_ON", "True")
    monkeypatch.setattr(metrics, "Stats", SafeOtelLogger(MeterProvider([reader]), prefix="airflow"))
    monkeypatch.setattr(observer_module, "METRICS_EVERY", 0)

    def point(name):
        (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
        (metric,) = (each for each in scope.metrics if each.name == f"airflow.metered_fetch.{name}")
        return metric.data.data_points[0]

    class EndsTheOutage(TaskObserver):
        def attempt(self, attempt):
            super().attempt(attempt)
            if attempt.down_since or (attempt.purpose == "page" and attempt.settled):
                states.append(point("breaker_open").value)
                box.set(outage=None)

    job = project.job(discover={"urls": [f"{box.site_url}/product/{n}" for n in range(1, 21)]})
    box.set(outage="503", outage_spares_robots=True)
    project.run(job, runner=Runner(observer=EndsTheOutage(job, {})))

    assert (states[0], states[-1]) == (1, 0)
    assert (point("units").value, point("units").attributes) == (box.bill().total, {"job_id": "shop"})


def test_the_log_has_progress_and_a_summary_but_no_line_per_url(project, box, monkeypatch):
    monkeypatch.setattr(observer_module, "PROGRESS_EVERY", 0.2)
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    monkeypatch.setattr(observer_module, "log", logging.Logger("task"))
    observer_module.log.addHandler(handler)
    box.set(pages=100)

    collect(project, project.job(fetch={"rate": "100/s"}))

    assert any(line.startswith("fetch: ") and " of 100 " in line and "left" in line for line in lines)
    assert lines[-2].startswith(
        "Run published: 100 discovered, 100 planned, 100 good, 0 dead letters, 102 units"
    )
    assert lines[-1].startswith("This task sent 102 requests")
    assert not any("/product/" in line for line in lines) and len(lines) < 50
