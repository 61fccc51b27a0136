"""Runs the benchmarks named, or all, and prints their figures as Markdown. Fails if a target is missed."""

import os
import pkgutil
import platform
import sys

BENCHMARKS = {
    "throughput": "throughput:run",
    "paginated": "throughput:paginated",
    "many-hosts": "many_hosts:run",
    "cores": "cores:run",
    "many-jobs": "dag_parsing:serialised",
    "features": "features:run",
    "changed": "changed:run",
    "ten-million": "changed:at_scale",
    "auto-product": "auto_product:run",
    "repair": "repair:run",
    "scheduler": "scheduler:run",
    "large-run": "scale:run",
    "record-changes": "record_changes:run",
    "dag-parsing": "dag_parsing:run",
    "shared-pace": "shared_pace:run",
    "hidden-limit": "hidden_limit:run",
    "freshness": "freshness:run",
    "pages": "pages:run",
    "data-pages": "data_pages:run",
    "storage": "storage:run",
}

names = sys.argv[1:] or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"No benchmark is called {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")

print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores\n")
print("| Benchmark | Of | Measured | Target |\n|---|---|---|---|")
missed = 0
for name in names:
    for figure in pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}")():
        missed += figure.holds is False
        print(
            f"| {name} | {figure.name} | {figure.value} | {figure.target}{' MISSED' * (figure.holds is False)} |",
            flush=True,
        )
sys.exit(1 if missed else 0)
