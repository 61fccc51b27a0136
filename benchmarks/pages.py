"""Times the pages over 100 jobs with a year of runs, and the report of a run with 500,000 requests."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from benchmarks.harness import Figure, scratch
from metered_fetch.job.account import Account
from metered_fetch.report.run_report import write_report
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import now
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import JobFiles, stamp_of
from metered_fetch.store.state import run_index
from metered_fetch.store.state.database import DEBITS, RUNS, Transaction
from metered_fetch.web.pages import respond
from metered_fetch.web.visit import Visit

JOBS, REQUESTS, SEGMENT = 100, 500_000, 10_000


class Admin:
    id = "admin"

    def jobs(self, indexed: Collection[str]) -> dict[str, str]:
        return dict.fromkeys(indexed, "on")


def run() -> Iterator[Figure]:
    for schedule, hours in (("@daily", 24), ("@hourly", 1)):
        with scratch() as folder:
            yield from time_pages(str(folder), schedule, hours)
    with scratch() as folder:
        yield time_report(str(folder))


def time_pages(folder: str, schedule: str, hours: int) -> Iterator[Figure]:
    deployment = Deployment(
        f"sqlite:///{folder}/state.db", folder, lambda _: Account(), lambda url, _: Folder.local(url)
    )
    newest = now().replace(minute=0, second=0, **({"hour": 0} if hours == 24 else {}))
    moments = {stamp_of(at := newest - timedelta(hours=age)): at for age in range(0, 365 * 24, hours)}

    def fill(transaction: Transaction, job: str) -> None:
        common = {"job": job, "units": 1000}
        figures = {"state": "published", "stage": "publish", "planned": 1000, "good": 1000, "dead_letters": 0}
        runs = [
            {**common, **figures, "run": run, "updated": at.timestamp(), "has_records": True}
            for run, at in moments.items()
        ]
        debit = {**common, "lane": 0, "ref": "settled", "account": "vendor", "at": 0}
        transaction.connection.execute(RUNS.insert(), runs)
        transaction.connection.execute(
            DEBITS.insert(), [{**debit, "run": run, "day": at.date()} for run, at in moments.items()]
        )

    for job in (f"job_{number}" for number in range(JOBS)):
        run_index.post_job(deployment.database, job, {"schedule": schedule, "budget": {"per_month": 10**6}})
        deployment.database.write(["fill"], lambda transaction, job=job: fill(transaction, job))
    for name, path in (("overview", ""), ("job page", "jobs/job_7")):
        visit = Visit(Admin(), "GET", path, "/metered-fetch")
        seconds = min(cpu_seconds(respond, visit, deployment, "secret") for _ in range(3))
        yield Figure(f"{name}, {JOBS * len(moments):,} runs", f"{seconds:.2f} s of CPU")


def time_report(folder: str) -> Figure:
    files, chance = JobFiles(Folder.local(folder), "job").run("20260101T000000Z"), random.Random(0)
    for first in range(0, REQUESTS, SEGMENT):
        rows = [
            Attempt(
                f"{first}-a:{row}",
                at,
                0,
                "vendor",
                "answered",
                sent_at=at,
                latency=chance.lognormvariate(-1, 0.6),
            )
            for row in range(SEGMENT)
            if (at := 1.8e9 + (first + row) / 50)
        ]
        files.log.append(f"{first}-a", rows, [])
    summary = Summary(job="job", logical_date=now(), state="published")
    seconds = cpu_seconds(write_report, files, summary)
    size = Path(files.folder.path, "report.html").stat().st_size
    return Figure(f"report of {REQUESTS:,} requests", f"{seconds:.2f} s of CPU, {size // 1000} kB")


def cpu_seconds(action: Callable[..., Any], *arguments: Any) -> float:
    started = time.process_time()
    action(*arguments)
    return time.process_time() - started
