"""Building 200 six-task DAGs from YAML, beside dag-factory. Airflow is already imported, as in its processor."""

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


def _seconds(folder: Path, loader: str, dags: int, extra: dict[str, str] | None = None) -> float:
    samples = []
    for _ in range(3):
        output = measure([sys.executable, "-c", TIMED.format(loader)], folder, extra).output
        seconds, count = output.read_text().split()[-2:]
        require(int(count), dags, "DAGs built")
        samples.append(float(seconds))
    return median(samples)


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
