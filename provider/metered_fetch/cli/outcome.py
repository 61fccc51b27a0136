"""Carries out `run`, `replay`, `accept` or `reparse` in this process, and reports how each run ended."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from metered_fetch.actions.run import Pipeline
from metered_fetch.cli.console import Console, counted, facts, indented, iso, note, priced, table
from metered_fetch.cli.lookup import deployed, open_job
from metered_fetch.cli.progress import watching
from metered_fetch.cli.session import Stopped
from metered_fetch.cli.startup import import_http_client
from metered_fetch.errors import AccountError, JobError, MeteredFetchError, SetupError, Skip, StoreUnavailable
from metered_fetch.job.model import Job
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import RunState
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import check_job
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import RECORDS
from metered_fetch.store.outages import OUTAGE_TIMEOUT
from metered_fetch.traffic.runner import Runner

# No other date would fare better after one of these.
_FATAL = AccountError, JobError, SetupError, StoreUnavailable


@dataclass
class _Ending:
    """How a run ended this time."""

    run: Run
    summary: Summary
    sent: int
    error: MeteredFetchError | None = None

    def data(self) -> dict[str, Any]:
        files = self.run.job_files.records(self.run.stamp)
        return {
            **self.summary.model_dump(exclude={"verified", "profile", "lane", "explanation", "task"}),
            "requests_now": self.sent,
            "records_file": f"{files}/{RECORDS}" if self.summary.state is RunState.PUBLISHED else None,
            "folder": str(self.run.files.folder),
        }


@contextmanager
def opened(name: str, *, sends: bool = True) -> Iterator[tuple[Job, Deployment]]:
    """Fail quickly and with no failed run on record if something is unusable now. Work under way waits outages out."""
    job = open_job(name)
    if sends:
        import_http_client()
    with deployed() as quick:
        check_job(job, quick.vendor(quick.account(job.connection)) if sends else None)
        quick.writable_files(job)
    with deployed(OUTAGE_TIMEOUT) as deployment:
        yield job, deployment


def _carry_out(run: Run, deployment: Deployment, action: Callable[[Pipeline], Summary]) -> _Ending:
    try:
        with watching() as watcher:
            pipeline = Pipeline(run, deployment, Runner(observer=watcher), may_fork=True)
            return _Ending(run, action(pipeline), watcher.requests)
    except Stopped:
        note(f"What was fetched is stored. To resume: metered-fetch run {run.date_option}")
        raise
    except StoreUnavailable:
        raise
    except (Skip, MeteredFetchError) as error:
        failure = None if isinstance(error, Skip) else error
        summary = run.summary()
        summary.state, summary.reason = RunState.FAILED if failure else RunState.SKIPPED, str(error)
        return _Ending(run, summary, watcher.requests, failure)


def run_one(
    console: Console, run: Run, deployment: Deployment, action: Callable[[Pipeline], Summary]
) -> None:
    ending = _carry_out(run, deployment, action)
    console.report(ending.data(), _lines(ending))
    if ending.error:
        raise ending.error


def run_each(
    console: Console,
    job: Job,
    deployment: Deployment,
    dates: list[datetime],
    action: Callable[[Pipeline], Summary],
) -> None:
    endings: list[_Ending] = []
    for number, moment in enumerate(dates, 1):
        ending = _carry_out(deployment.run(job, moment), deployment, action)
        endings.append(ending)
        reason = f": {ending.summary.reason}" if ending.summary.reason else ""
        note(f"[{number}/{len(dates)}] {iso(moment)} {ending.summary.state}{reason}")
        if isinstance(ending.error, _FATAL):
            break
    states = Counter(str(ending.summary.state) for ending in endings)
    totals = {
        **{state: states[state] for state in ("published", "skipped", "failed")},
        "not_tried": len(dates) - len(endings),
        "requests_now": sum(ending.sent for ending in endings),
    }
    console.report(
        {"job": job.id, **totals, "runs": [each.data() for each in endings]}, _sum_up(endings, totals)
    )
    if isinstance(endings[-1].error, _FATAL):
        raise endings[-1].error
    if states["failed"]:
        raise MeteredFetchError(
            f"{states['failed']:,} of {counted(len(dates), 'run')} failed, each for the reason above. "
            "The same command again pays only for what is missing."
        )


def _sum_up(endings: list[_Ending], totals: dict[str, int]) -> Iterator[str]:
    rows = [
        (each.logical_date, each.state, each.planned, each.good, each.records, each.dead_letters, each.units)
        for each in (ending.summary for ending in endings)
    ]
    yield from table(rows, ("Run", "State", "Planned", "Good", "Records", "Dead letters", "Units"))
    states = (state for state in ("published", "skipped", "failed", "not_tried") if totals[state])
    outcome = ", ".join(f"{totals[state]:,} {state.replace('_', ' ')}" for state in states)
    yield f"\n{outcome}; {counted(totals['requests_now'], 'request')} sent now."


def _lines(ending: _Ending) -> Iterator[str]:
    summary, data = ending.summary, ending.data()
    heading = f"{summary.job} {iso(summary.logical_date)}"
    if summary.state is RunState.SKIPPED:
        yield f"{heading}: skipped. {summary.reason}"
        return
    is_published = summary.state is RunState.PUBLISHED
    failed = "failed, and its published records stand" if ending.run.files.is_published else "failed"
    yield f"{heading}: " + (f"published {counted(summary.records, 'record')}" if is_published else failed)
    changes = ", ".join(f"{count:,} {kind}" for kind, count in summary.changes.items() if count) or "none"
    others = ", ".join(f"{count:,} {reason}" for reason, count in summary.unpublished.items())
    yield from facts(
        [
            (
                "URLs",
                f"{summary.discovered:,} discovered, {summary.planned:,} planned, {summary.good:,} good",
            ),
            ("Not published", others or None),
            ("Coverage", summary.coverage),
            ("Changes", changes if is_published else None),
            ("No longer listed", summary.left_sitemap or None),
            ("Spent", f"{priced(summary.units, summary.cost)} in {counted(summary.requests, 'request')}"),
            ("Sent now", counted(ending.sent, "request")),
            ("Records", data["records_file"]),
            ("Run files", data["folder"]),
        ]
    )
    if not is_published:
        return
    sections: dict[str, list[Any]] = {
        "Pages that failed": summary.page_failures,
        "Values that could not be read": summary.field_problems,
        "Accepted": summary.accepted,
        "Sitemaps skipped": [f"{url}: {why}" for url, why in summary.skipped_sitemaps.items()],
        "Notes": summary.notes,
    }
    for title, items in sections.items():
        if items:
            yield f"\n{title}:"
            yield from indented(map(str, items))
    if summary.dead_letters:
        yield f"\n{Remedy.REPLAY.advice(ending.run.date_option)}"
