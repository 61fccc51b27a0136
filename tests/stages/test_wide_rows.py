"""Memory does not grow with the size of the records."""

import os
import random
import subprocess
import sys

import pytest

from tests.support.command import Command

pytestmark = pytest.mark.slow


def peak_mb(cli, *words):
    process = cli.spawn(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def test_long_texts_are_collected_and_exported_in_bounded_memory(project, box):
    text = random.Random(0).randbytes(150_000).hex()
    box.set(pages=1000, keep_log=False)
    for number in range(1, 1001):
        box.route(f"/product/{number}", lambda hit: f"<h1>{hit.path}</h1><p>{hit.path} {text}</p>")
    job, cli = project.job(connection="direct", fields={"text": {"css": "p"}}), Command(project)
    exported = project.folder / "current.jsonl"
    assert peak_mb(cli, "run", job) < 500
    assert peak_mb(cli, "export", job, "--current", "-o", exported) < 500
    assert exported.stat().st_size > 1000 * len(text)
    exported.unlink()
