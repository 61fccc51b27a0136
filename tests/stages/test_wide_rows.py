"""Memory does not grow with the size of the records."""

import os
import random
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


# A process starts with its parent's peak, so a small one stands between it and the tests.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "metered_fetch", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_mb(project, *words):
    peak = subprocess.check_output(
        [sys.executable, "-c", LAUNCHER, *map(str, words)], env=os.environ | project.env
    )
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def test_long_texts_are_collected_and_exported_in_bounded_memory(project, box):
    text = random.Random(0).randbytes(150_000).hex()
    box.set(pages=1000, keep_log=False)
    for number in range(1, 1001):
        box.route(f"/product/{number}", lambda hit: f"<h1>{hit.path}</h1><p>{hit.path} {text}</p>")
    job = project.job(connection="direct", fields={"text": {"css": "p"}})
    exported = project.folder / "current.jsonl"
    assert peak_mb(project, "run", job.path) < 500
    assert peak_mb(project, "export", job.path, "--current", "-o", exported) < 500
    assert exported.stat().st_size > 1000 * len(text)
    exported.unlink()
