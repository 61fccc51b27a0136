"""`status`: a job's runs, its gaps, and the commands that fill them."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from metered_fetch.actions.status import Gaps, find_gaps, health_of
from metered_fetch.airflow.version_compat import AIRFLOW_V_3_0_PLUS
from metered_fetch.cli.console import Console, counted, indented, iso, table
from metered_fetch.cli.lookup import deployed, open_job
from metered_fetch.job.model import Job
from metered_fetch.policy.run_states import RunState
from metered_fetch.runs.ranges import read_range, stamps_within
from metered_fetch.store.files.documents import Summary

_MOST_DATES_SHOWN = 20
_FIGURES = {
    "logical_date", "stage", "reason", "coverage", "planned", "good", "records", "dead_letters", "units", "cost",
    "partial",
}  # fmt: skip


def status(console: Console, name: str, start: str | None, end: str | None, last: int | None) -> None:
    job = open_job(name)
    with deployed() as deployment:
        files, ends = deployment.files(job), read_range(job.timezone, start, end)
        stamps = stamps_within(files.run_stamps(), *ends)
        health = health_of(job, deployment)
        states = {run.run: run.state for run in health.runs}
        shown = (files.run(stamp) for stamp in (stamps[-last:] if last else stamps))
        runs = [
            summary.model_dump(include=_FIGURES)
            | {"state": states.get(each.stamp, summary.state), "is_published": each.is_published}
            for each in shown
            if (summary := Summary.load(each))
        ]
    gaps, (published, expected) = find_gaps(health, *ends), health.success
    no_backfill = health.entry.why_no_backfill if gaps.spans else None
    if no_backfill and job.backfill != "live":
        gaps.spans = []  # Their runs would be skipped.
    data = {
        "job": job.id,
        "folder": str(files.folder),
        "health": next(iter(health.problems), "healthy" if health.runs else "new"),
        "problems": dict(health.problems),
        "note": health.note,
        "recent": {"published": published, "expected": expected},
        "no_backfill": no_backfill,
        "run_count": len(stamps),
        "runs": runs,
        "missing": gaps.missing,
        "failed": gaps.failed,
        "due": gaps.due,
        "backfill_commands": [backfill_command(job.id, *span) for span in gaps.spans],
        "run_commands": list(_run_commands(job, gaps)),
    }
    console.report(data, _lines(data))


def backfill_command(dag_id: str, first: datetime, last: datetime) -> str:
    """With whole times, as Airflow takes a bare day for its midnight and would leave out the last run."""
    if not AIRFLOW_V_3_0_PLUS:
        return f"airflow dags backfill {dag_id} --start-date {iso(first)} --end-date {iso(last)} --reset-dagruns --yes"
    return (
        f"airflow backfill create --dag-id {dag_id} --from-date {iso(first)} --to-date {iso(last)} "
        "--reprocess-behavior completed"
    )


def _run_commands(job: Job, gaps: Gaps) -> Iterator[str]:
    command = f"metered-fetch run {shlex.quote(str(job.path))}"
    for first, last in sorted([*gaps.spans, *((each, each) for each in gaps.unscheduled)]):
        yield (
            f"{command} --date {iso(first)}"
            if first == last
            else f"{command} --from {iso(first)} --to {iso(last)}"
        )


def _lines(data: dict[str, Any]) -> Iterator[str]:
    runs = data["runs"]
    some = f"; the last {len(runs):,} are shown" if len(runs) < data["run_count"] else ""
    yield f"{data['job']}: {counted(data['run_count'], 'run')} in {data['folder']}{some}"
    if data["run_count"] or data["problems"]:
        yield "Health: {}. {published:,} of {expected:,} recent dates have data.".format(
            data["health"], **data["recent"]
        )
        yield from indented(filter(None, [*data["problems"].values(), data["note"]]))
    if runs:
        figures = "coverage", "planned", "good", "records", "dead_letters", "units"
        rows = ([run["logical_date"], _state(run), *(run[name] for name in figures)] for run in runs)
        yield ""
        yield from table(rows, ("Run", "State", *(name.replace("_", " ").capitalize() for name in figures)))
    for run in runs:
        if run["reason"]:
            state = _state(run) if run["state"] == RunState.PUBLISHED else run["state"]
            yield f"\n{iso(run['logical_date'])} {state}: {run['reason']}"
    yield ""
    for title, dates in (("Missing", data["missing"]), ("Failed", data["failed"])):
        if dates:
            more = ["..."] * (len(dates) > _MOST_DATES_SHOWN)
            yield f"{title} ({len(dates):,}): {', '.join([*more, *map(iso, dates[-_MOST_DATES_SHOWN:])])}"
    if not data["missing"] and not data["failed"]:
        yield "No missing or failed dates."
    if data["due"]:
        yield f"Due, and not yet started: {iso(data['due'])}"
    if data["no_backfill"]:
        yield f"A backfill cannot recover the data of those dates. {data['no_backfill']}"
    for title, key in (("through Airflow", "backfill_commands"), ("from here", "run_commands")):
        if data[key]:
            yield f"\nTo fill them {title}:"
            yield from indented(data[key])


def _state(run: dict[str, Any]) -> str:
    if run["state"] == RunState.PUBLISHED and run["reason"]:
        return f"published (a rerun failed at {run['stage']})"
    if run["state"] in (RunState.PUBLISHED, RunState.SKIPPED):
        return str(run["state"])
    return f"{run['state']} at {run['stage']}" + " (earlier records stand)" * bool(run["is_published"])
