"""`run`, `replay`, `accept` and `reparse`: the stages, in this process."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from metered_fetch.actions.reparse import reparse
from metered_fetch.actions.run import interrupted_run, run_all
from metered_fetch.cli.console import Console, counted, facts, indented, iso, note, priced, table, warn
from metered_fetch.cli.lookup import deployed, existing_run, logical_date, open_job
from metered_fetch.cli.progress import watching
from metered_fetch.cli.session import Stopped
from metered_fetch.errors import AccountError, JobError, MeteredFetchError, SetupError, Skip, StoreUnavailable
from metered_fetch.job.model import Job
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.ranges import existing_runs, range_dates, read_range
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.session_config import check_job, vendor_for
from metered_fetch.store.files.documents import Discovery, Replay, Summary
from metered_fetch.store.files.layout import RECORDS
from metered_fetch.store.outages import OUTAGE_TIMEOUT
from metered_fetch.traffic.runner import Runner

# No other date would fare better after one of these.
_FATAL = AccountError, JobError, SetupError, StoreUnavailable
_UNFINISHED = "running", "waiting", "interrupted"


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
            **self.summary.model_dump(exclude={"verified", "profile", "lane"}),
            "requests_now": self.sent,
            "records_file": f"{files}/{RECORDS}" if self.summary.state == "published" else None,
            "folder": str(self.run.files.folder),
        }


def run(console: Console, name: str, date: str | None) -> None:
    with _opened(name) as (job, deployment):
        if date is None and (unfinished := interrupted_run(job, deployment)):
            date = iso(unfinished.logical_date)
            note(f"Resuming the run of {date}.")
        moment = logical_date(job, deployment, date)
        if moment > now():
            warn(f"{iso(moment)} has not come yet, and its run will hold the pages as they are now.")
        _report_one(console, _carry_out(Run(job, moment, deployment), run_all))


def run_range(console: Console, name: str, start: str, end: str | None) -> None:
    with _opened(name) as (job, deployment):
        _run_each(console, job, deployment, range_dates(job, deployment.files(job), start, end), _run_own)


def reparse_runs(console: Console, name: str, date: str | None, start: str | None, end: str | None) -> None:
    with _opened(name, sends=False) as (job, deployment):
        if date is not None:
            _report_one(console, _carry_out(existing_run(job, deployment, date)[0], reparse))
        elif dates := existing_runs(deployment.files(job), *read_range(job.timezone, start, end)):
            _run_each(console, job, deployment, dates, reparse)
        else:
            raise MeteredFetchError(
                f"{job.id} has no run to parse again{' in that range' * bool(start or end)}."
            )


def replay(console: Console, name: str, date: str) -> None:
    with _opened(name) as (job, deployment):
        run, summary = existing_run(job, deployment, date)
        if not run.is_frozen:
            raise MeteredFetchError(
                f"That run has fetched nothing, so it has no dead letters. Try: metered-fetch run {run.date_option}"
            )
        # One that was cut short goes on under its own token, or its pages in flight would be bought twice.
        earlier = Replay.load(run.files) if summary.state in _UNFINISHED else None
        token = earlier.token if earlier else uuid.uuid4().hex
        _report_one(console, _carry_out(replace(run, replay=token), run_all))


def accept(console: Console, name: str, date: str) -> None:
    with _opened(name) as (job, deployment):
        run, summary = existing_run(job, deployment, date)
        # With no refusal on record, accepting would waive every check unseen.
        if summary.state != "failed" or not summary.failed_checks:
            raise MeteredFetchError(
                f"That run is {summary.state}, and no check has refused it, so there is nothing to accept. "
                f"To go on with it: metered-fetch run {run.date_option}"
            )
        _report_one(console, _carry_out(replace(run, accept=True), run_all))


@contextmanager
def _opened(name: str, *, sends: bool = True) -> Iterator[tuple[Job, Deployment]]:
    """Fail quickly and with no failed run on record if something is unusable now. Work under way waits outages out."""
    job = open_job(name)
    with deployed() as quick:
        check_job(job, vendor_for(quick, quick.account(job.connection)) if sends else None)
        quick.governed_files(job)
    with deployed(OUTAGE_TIMEOUT) as deployment:
        yield job, deployment


def _run_own(run: Run) -> Summary:
    found = Discovery.load(run.files)
    if found and found.from_event and not run.is_frozen:
        raise Skip("It was started for an event's own URLs. Clear it in Airflow, which still has them.")
    return run_all(run)


def _carry_out(run: Run, action: Callable[[Run], Summary]) -> _Ending:
    try:
        with watching() as watcher:
            run = replace(run, runner=Runner(observer=watcher))
            return _Ending(run, action(run), watcher.requests)
    except Stopped:
        note(f"What was fetched is stored. To resume: metered-fetch run {run.date_option}")
        raise
    except StoreUnavailable:
        raise
    except (Skip, MeteredFetchError) as error:
        failure = None if isinstance(error, Skip) else error
        summary = Summary.load(run.files) or Summary(job=run.job.id, logical_date=run.logical_date)
        summary.state, summary.reason = "failed" if failure else "skipped", str(error)
        return _Ending(run, summary, watcher.requests, failure)


def _report_one(console: Console, ending: _Ending) -> None:
    console.report(ending.data(), _lines(ending))
    if ending.error:
        raise ending.error


def _run_each(
    console: Console,
    job: Job,
    deployment: Deployment,
    dates: list[datetime],
    action: Callable[[Run], Summary],
) -> None:
    endings: list[_Ending] = []
    for number, moment in enumerate(dates, 1):
        ending = _carry_out(Run(job, moment, deployment), action)
        endings.append(ending)
        reason = f": {ending.summary.reason}" if ending.summary.reason else ""
        note(f"[{number}/{len(dates)}] {iso(moment)} {ending.summary.state}{reason}")
        if isinstance(ending.error, _FATAL):
            break
    states = Counter(ending.summary.state for ending in endings)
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
    if summary.state == "skipped":
        yield f"{heading}: skipped. {summary.reason}"
        return
    is_published = summary.state == "published"
    yield f"{heading}: " + (f"published {counted(summary.records, 'record')}" if is_published else "failed")
    others = ", ".join(f"{count:,} {reason}" for reason, count in summary.unpublished.items())
    yield from facts(
        [
            (
                "URLs",
                f"{summary.discovered:,} discovered, {summary.planned:,} planned, {summary.good:,} good",
            ),
            ("Not published", others or None),
            ("Coverage", summary.coverage),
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
        yield f"\nTo fetch the failed pages again: metered-fetch replay {ending.run.date_option}"
