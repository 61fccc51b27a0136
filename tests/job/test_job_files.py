"""A file as people type it gives the job that a clean one gives."""

import subprocess
import sys
from contextlib import suppress
from datetime import date, datetime, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metered_fetch.errors import JobError
from metered_fetch.job.loader import job_from_mapping, load_job

CLEAN = """\
id: shop
schedule: "0 2 * * *"
start_date: 2026-12-01
catchup: true
discover:
  sitemaps: [https://shop.example/sitemap.xml]
fetch:
  params: {day: "{{ ds }}"}
  headers:
    X-Team: prices
expect:
  contains: "Größe wählen"
fields:
  price: {css: .price, type: decimal}
"""


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}...\n---\n".encode(),
        f"{CLEAN}\t\n\t# a note\nretry:\nbudget: ~\ntags:\n".encode(),
        CLEAN.replace(": true", ":\tYes\xa0").encode(),
        CLEAN.replace("2026-12-01", "'2026/12/1'").encode(),
        CLEAN.replace("[", "").replace("]", "").encode(),
        CLEAN.replace('"Größe wählen"', "\u201cGröße wählen\u201d").encode(),
        CLEAN.replace("{css: .price,", "{<<: {css: .price, type: text},").encode(),
    ],
    ids=range(10),
)
def test_saved_differently_means_the_same(tmp_path, content):
    path = tmp_path / "shop.yml"
    path.write_text(CLEAN, encoding="utf-8")
    clean = load_job(path)
    path.write_bytes(content)
    assert load_job(path) == clean
    assert clean.expect.contains == ["Größe wählen"]
    assert clean.path == path


def test_text_stays_as_typed(load):
    typed = {"a": "007", "b": "1.10", "c": "True", "d": "2026-1-1", "e": "null", "f": "", "on": "12:30"}
    block = "".join(f"    {key}: {value}\n" for key, value in typed.items())
    job = load(f"fetch:\n  region: no\n  params:\n{block}  headers:\n{block}")
    assert (job.fetch.region, job.fetch.params, job.fetch.headers) == ("no", typed, typed)


def test_a_notifiers_arguments_get_yamls_types(load):
    job = load("alerts:\n  notify: {notifier: a.B, args: {port: 25, tls: false, to: no, pin: '25'}}")
    assert job.alerts.notify[0].args == {"port": 25, "tls": False, "to": "no", "pin": "25"}


def test_an_empty_key_is_not_stated(load):
    assert load("fetch:\n  jitter:\n").fetch.model_fields_set == set()


def test_a_date_and_midnight_stay_apart(load):
    job = load("start_date: 2026-12-01T00:00Z\nend_date: 2026-12-02")
    assert job.start_date == datetime(2026, 12, 1, tzinfo=timezone.utc)
    assert type(job.end_date) is date


def test_hosts_are_spelled_as_in_urls(load):
    job = load("hosts:\n  Bücher.Example: {fetch: {rate: 2/s}}\n  '127.0.0.1:8080':\n")
    assert list(job.hosts) == ["xn--bcher-kva.example", "127.0.0.1:8080"]
    assert job.rules(job.host_key("www.xn--bcher-kva.example")).fetch.rate == 2


def test_a_hosts_header_replaces_the_jobs_in_any_case(load):
    job = load("fetch: {headers: {X-Key: a}}\nhosts: {b.example: {fetch: {headers: {x-key: b}}}}")
    assert job.rules("b.example").fetch.headers == {"x-key": "b"}


def test_a_job_survives_being_dumped(load):
    job = load(
        "schedule: {assets: s3://a}\nfields: {a: {json: a, fallback: {css: b}, type: decimal}}"
        "\nfetch: {rate: 100/7m, spread: 125s, jitter: 1250ms}"
    )
    assert job_from_mapping(job.model_dump(mode="json")).model_dump() == job.model_dump()


def test_a_job_in_python_gets_the_same_checks():
    with pytest.raises(JobError, match=r"fetch\.rat: unknown key; did you mean 'rate'"):
        job_from_mapping({"id": "a", "discover": {"urls": "https://a.example"}, "fetch": {"rat": "1/s"}})


PIECES = [*"\n\t :-[]{},#*&!\"'|>?%@\0\u201c", "\n  ", "null", "<<: ", "&a ", "*a", "{{", "---\n", "hosts:"]


@settings(derandomize=True, max_examples=250, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 9), st.sampled_from(PIECES)), max_size=3)
)
def test_no_slip_crashes_the_loader(tmp_path_factory, edits):
    text = CLEAN
    for at, removed, piece in edits:
        text = text[:at] + piece + text[at + removed :]
    path = tmp_path_factory.getbasetemp() / "slip.yaml"
    path.write_text(text, encoding="utf-8")
    with suppress(JobError):
        assert load_job(path).id


def test_loading_imports_nothing_heavy():
    code = "import sys, metered_fetch.job.loader; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    heavy = {"airflow", "pyarrow", "lxml", "selectolax", "httpx", "aiohttp"}
    assert heavy.isdisjoint(imported.stdout.split())
