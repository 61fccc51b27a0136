"""Building six-task DAGs from YAML, beside dag-factory and plain DAGs. Airflow is already imported, as in its processor."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import yaml

from benchmarks.harness import Figure, measure, require, scratch

JOBS = 200
TASKS = ("discover", "extract", "fetch", "parse", "verify", "publish")
TIMED = """
import time
import airflow.providers.standard.operators.python
from airflow.sdk import DAG
started = time.process_time()
{}
print(time.process_time() - started, sum(isinstance(each, DAG) for each in list(globals().values())))
"""
OURS = "from metered_fetch import load_dags; import os; load_dags(globals(), os.path.abspath('ours'))"
THEIRS = "from dagfactory import load_yaml_dags; load_yaml_dags(globals_dict=globals(), dags_folder='theirs')"
MANY_JOBS = 500
AIRFLOW2 = Path(__file__).parents[1] / ".venv-airflow2/bin/python"
SERIALISED = """
import os, time
from datetime import datetime
from airflow.serialization import serialized_objects as stored
try:
    from airflow.sdk import DAG, chain
    from airflow.providers.standard.operators.bash import BashOperator
except ImportError:
    from airflow import DAG
    from airflow.models.baseoperator import chain
    from airflow.operators.bash import BashOperator
serialise = (getattr(stored, "DagSerialization", None) or stored.SerializedDAG).to_dict

def plain(number):
    with DAG(f"job{{number}}", schedule=f"{{number % 60}} 2 * * *", start_date=datetime(2026, 1, 1)) as dag:
        chain(*(BashOperator(task_id=f"task{{each}}", bash_command="true") for each in range(6)))
    return dag

serialise(plain(0))
started, dags = time.process_time(), {{}}
{}
count = sum(1 for dag in dags.values() if serialise(dag))
print(time.process_time() - started, count)
"""


def _write(folder: Path, number: int) -> None:
    name, schedule = f"job{number}", f"{number % 60} 2 * * *"
    fields = {"name": {"css": "h1"}, "price": {"css": ".price", "type": "decimal"}}
    job = {
        "id": name,
        "schedule": schedule,
        "discover": {"site": f"https://shop{number}.example"},
        "fields": fields,
    }
    operator = "airflow.providers.standard.operators.bash.BashOperator"
    tasks = {task: {"operator": operator, "bash_command": "true"} for task in TASKS}
    for before, after in itertools.pairwise(TASKS):
        tasks[after]["dependencies"] = [before]
    dag = {name: {"schedule": schedule, "start_date": "2026-01-01", "tasks": tasks}}
    for side, data in (("ours", job), ("theirs", dag)):
        (folder / side).mkdir(exist_ok=True)
        (folder / side / f"{name}.yaml").write_text(yaml.safe_dump(data))


def _timed(command: list[str], folder: Path, dags: int, extra: dict[str, str] | None = None) -> float:
    seconds, count = measure(command, folder, extra).output.read_text().split()[-2:]
    require(int(count), dags, "DAGs built")
    return float(seconds)


def _seconds(folder: Path, loader: str, dags: int, extra: dict[str, str] | None = None) -> float:
    return median(_timed([sys.executable, "-c", TIMED.format(loader)], folder, dags, extra) for _ in range(3))


def run() -> Iterator[Figure]:
    with scratch() as folder:
        for number in range(JOBS):
            _write(folder, number)
        ours, theirs = _seconds(folder, OURS, JOBS), _seconds(folder, THEIRS, JOBS, {"DO_NOT_TRACK": "True"})
        in_a_task = _seconds(folder, OURS, 1, {"_AIRFLOW_PARSING_CONTEXT_DAG_ID": "job150"})
    yield Figure("metered-fetch", f"{ours:.2f} s of CPU; {in_a_task:.2f} s in a task, which builds one DAG")
    yield Figure(
        "dag-factory", f"{theirs:.2f} s; ours takes {ours / theirs:.2f}x that", "at most 1x", ours <= theirs
    )


def serialised() -> Iterator[Figure]:
    """On Airflow 2.11 too, if `make environments` has installed it."""
    loaders = (
        "from metered_fetch import load_dags; load_dags(dags, os.path.abspath('ours'))",
        f"dags = {{number: plain(number) for number in range({MANY_JOBS})}}",
    )
    pythons = {"Airflow 3": sys.executable} | ({"Airflow 2.11": str(AIRFLOW2)} if AIRFLOW2.exists() else {})
    for name, python in pythons.items():
        with scratch() as folder:
            for number in range(MANY_JOBS):
                _write(folder, number)
            rounds = [
                [_timed([python, "-c", SERIALISED.format(loader)], folder, MANY_JOBS) for loader in loaders]
                for _ in range(3)
            ]
        ours, plain = map(median, zip(*rounds, strict=True))
        value = f"{ours:.1f} s of CPU, {ours / plain:.2f}x that of plain DAGs"
        yield Figure(
            f"{MANY_JOBS} jobs loaded and serialised, {name}", value, "at most 2x", ours <= 2 * plain
        )
