"""What the benchmarks share: a sandbox in its own process, a job to run, and a meter for commands."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

PEERS = Path(__file__).parent / "peers"


class Figure(NamedTuple):
    name: str
    value: str
    target: str = ""
    holds: bool | None = None


class Usage(NamedTuple):
    seconds: float
    cpu: float
    peak_mb: float
    output: Path


@dataclass
class Site:
    url: str

    def get(self, name: str) -> Any:
        with urllib.request.urlopen(f"{self.url}/_sandbox/{name}") as reply:
            return json.load(reply)

    def post(self, name: str, **arguments: object) -> None:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{self.url}/_sandbox/{name}", json.dumps(arguments).encode(), headers
        )
        urllib.request.urlopen(request).close()


def site(**settings: object) -> AbstractContextManager[Site]:
    """Serve the sandbox's shop, which has faults and limits."""
    return _served("metered_fetch.sandbox", "--settings", json.dumps(settings))


def fast_site(**settings: object) -> AbstractContextManager[Site]:
    return _served("benchmarks.server", json.dumps(settings))


@contextmanager
def _served(*command: str) -> Iterator[Site]:
    """Serve from another process, so that its CPU is never counted."""
    with subprocess.Popen([sys.executable, "-m", *command], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Site(json.loads(process.stdout.readline())["site_url"])
        finally:
            process.terminate()


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="metered-fetch-bench-") as folder:
        yield Path(folder)


def write_job(folder: Path, shop: Site, name: str = "shop", **settings: Any) -> Path:
    fetch = {"rate": "unlimited", "concurrency": 64, **settings.pop("fetch", {})}
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"id": name, "discover": {"site": shop.url}, "fetch": fetch, **settings}))
    return path


def metered_fetch(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "metered_fetch", *map(str, arguments)]


def environment(folder: Path, extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return {**os.environ, "AIRFLOW_HOME": str(folder / "airflow"), **(extra or {})}


def measure(command: list[str], folder: Path, extra: Mapping[str, str] | None = None) -> Usage:
    """Run a command to its end, and return the kernel's account of it, start-up included."""
    output, errors = folder / "stdout", folder / "stderr"
    with output.open("w") as out, errors.open("w") as err:
        started = time.monotonic()
        process = subprocess.Popen(
            command, cwd=folder, env=environment(folder, extra), stdout=out, stderr=err
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed:\n{errors.read_text()[-3000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak / 1e6, output)


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def require(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what}: {found}, where {wanted} was due. The figure would mean nothing.")


def records_in(folder: Path) -> list[dict[str, Any]]:
    """Return the records of the latest run."""
    return pq.read_table(max(folder.rglob("records/*/records.parquet"))).to_pylist()
