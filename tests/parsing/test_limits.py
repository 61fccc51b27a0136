"""No page costs more than itself."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from metered_fetch.job.loader import job_from_mapping
from metered_fetch.parsing import worker
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.envelope import Envelope

GOOD = "<h1>Lamp</h1>"


def page(body):
    return Envelope("https://a.example/", 200, content_type="text/html", body=body.encode())


def reader_of(**fields):
    job = {"id": "a", "discover": {"site": "https://a.example"}, "fields": {"name": {"css": "h1"}, **fields}}
    return PageReader(job_from_mapping(job))


@pytest.mark.parametrize(
    ("body", "spec"),
    [
        ("<div>" * 400_000, {"css": "p"}),
        ("<a " + " ".join(f"a{n}=1" for n in range(200_000)) + ">", {"css": "p"}),
        ("<p>" + "".join(f"<b a={n}>" for n in range(9000)) + "<p>x" * 9000, {"css": "p"}),
        (f"<p>{'7' * 40}</p>", {"css": "p", "regex": r"((?:\d+,?)+) left"}),
        ("<p>" * 3000, {"xpath": "//p[count(//p[count(//p) > 0]) > 0]"}),
        ("<div>" * 2000, {"css": "div:has(div:has(div:has(div:has(p))))"}),
    ],
    ids=["nesting", "attributes", "formatting", "regex", "xpath", "css"],
)
def test_a_page_that_would_take_hours_fails_alone(monkeypatch, body, spec):
    monkeypatch.setattr(worker, "SECONDS", 0.3)
    monkeypatch.setattr(worker, "SECONDS_PER_MB", 0)
    reader = reader_of(x=spec)
    check, _, actual = reader.read(page(body), None).failure
    assert (check, "took over" in actual) == ("unreadable", True)
    assert reader.read(page(GOOD), None).rows == [{"name": "Lamp", "x": None}]


@pytest.mark.parametrize(
    "block",
    [
        '{"@type": "Product", "name": "&#' + "9" * 5000 + ';"}',
        "[" * 100_000,
        '{"a":' * 100_000,
        "[" + "9" * 5000 + "]",
    ],
    ids=["entity", "lists", "objects", "number"],
)
def test_odd_structured_data_does_not_even_cost_its_page(block):
    reading = reader_of(x={"jsonld": "Product.name"}).read(
        page(f'{GOOD}<script type="application/ld+json">{block}</script>'), None
    )
    assert (reading.failure, reading.rows[0]["name"]) == (None, "Lamp")


def misbehave(envelope):
    if envelope.body == b"crash":
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGSEGV)
    while envelope.body == b"hang":
        pass
    return 6 // int(envelope.body), os.getpid()


def test_a_crash_or_an_exception_is_the_pages_and_a_killed_child_is_not():
    each = worker.Worker()
    for body, why in (("crash", "crashed"), ("0", "ZeroDivisionError")):
        with pytest.raises(worker.GaveUp, match=why):
            each.call(misbehave, page(body))
    os.kill(each.call(misbehave, page("1"))[1], signal.SIGKILL)
    result, child = each.call(misbehave, page("2"))
    assert result == 3
    del each
    assert not psutil.pid_exists(child)


def in_a_batch(each, bodies):
    calls = [worker.Call(len(body), (page(body),)) for body in bodies]
    return each.call_each(misbehave, calls)


@pytest.mark.parametrize("seed", range(4))
def test_in_a_batch_each_page_gets_its_own_result_whichever_others_fail(monkeypatch, seed):
    monkeypatch.setattr(worker, "SECONDS", 0.05)
    due = {"1": "6", "2": "3", "3": "2", "0": "ZeroDivisionError", "crash": "crashed", "hang": "took over"}
    bodies = random.Random(seed).choices(list(due), [9, 9, 9, 2, 1, 1], k=25)
    for body, result in zip(bodies, in_a_batch(worker.Worker(), bodies), strict=True):
        assert due[body] in str(result if isinstance(result, worker.GaveUp) else result[0])


def test_a_batch_that_is_left_half_read_gives_its_results_to_no_other():
    each = worker.Worker()
    results = in_a_batch(each, "111")
    _, child = next(results)
    results.close()
    assert not psutil.pid_exists(child)
    assert [value for value, _ in in_a_batch(each, "23")] == [3, 2]


def test_pages_that_do_not_fit_in_shared_memory_arrive_whole(monkeypatch):
    monkeypatch.setattr(worker, "_SHARED_BYTES", 100_000)
    reader = reader_of()
    for size in (10, 99_000, 100_000, 300_000, 10):
        assert reader.read(page(f"{' ' * size}<h1>{size}</h1>"), None).rows == [{"name": str(size)}]


def test_a_page_is_let_go_once_it_is_read():
    reader, before = reader_of(sku={"schema": "Product.sku"}), set(psutil.Process().children())
    large = page(f"{GOOD}<script>{'x' * 4_000_000}</script>")
    reader.read(large, None)
    (child,) = set(psutil.Process().children()) - before
    first = child.memory_info().rss
    for _ in range(25):
        assert reader.read(large, None).rows == [{"name": "Lamp", "sku": None}]
    assert child.memory_info().rss - first < 60e6


def test_threads_get_their_own_pages():
    reader = reader_of()
    with ThreadPoolExecutor(4) as pool:
        rows = pool.map(lambda n: reader.read(page(f"<h1>{n}</h1>" + " " * 50 * n), None).rows, range(200))
    assert list(rows) == [[{"name": str(n)}] for n in range(200)]


STUCK = """
import re, signal, sys
from metered_fetch.parsing import worker
from metered_fetch.policy.envelope import Envelope
worker.SECONDS = 120
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
worker.Worker().call(lambda _: re.match("(a+)+b", "a" * 60), Envelope("", 200))
"""


def test_sigterm_is_honoured_in_the_midst_of_a_page():
    with subprocess.Popen([sys.executable, "-c", STUCK]) as process:
        while not (children := psutil.Process(process.pid).children()) or children[0].cpu_times().user < 0.1:
            time.sleep(0.02)
        process.terminate()
        assert process.wait(60) == 143
    assert not children[0].is_running()
