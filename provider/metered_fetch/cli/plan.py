"""`plan`: what a run, or a range of runs, would fetch and cost."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from metered_fetch.actions.plan import Preview, open_size, preview
from metered_fetch.actions.plan_range import Forecast, forecast
from metered_fetch.cli.console import Console, counted, facts, indented, iso, priced, table, warn
from metered_fetch.cli.lookup import deployed, logical_date, open_job
from metered_fetch.cli.progress import watching
from metered_fetch.errors import DiscoveryError, MeteredFetchError, Skip
from metered_fetch.job.values import format_duration, format_rate
from metered_fetch.runs.ranges import range_dates
from metered_fetch.runs.run import Run
from metered_fetch.traffic.robots_cache import robots_url
from metered_fetch.traffic.runner import Runner

MONTH_DAYS = 30
_MOST_DATES_SHOWN = 62

_OF_A_CAP = "holder", "period", "cap", "spent", "reserved", "left"


def plan(console: Console, name: str, date: str | None, *, only_urls: bool, full: bool) -> None:
    job = open_job(name)
    with deployed() as deployment:
        with watching() as watcher:
            run = deployment.run(job, logical_date(job, deployment, date), full=full)
            seen = preview(run, deployment, Runner(observer=watcher))
        warn_of_gaps(seen)
        if only_urls:
            _list_urls(console, seen)
            return
        data = _figures(run, seen) | _one_run(run, seen)
        console.report(data, _run_lines(data))
    _raise_objection(seen)


def plan_range(console: Console, name: str, start: str, end: str | None) -> None:
    job = open_job(name)
    with deployed() as deployment:
        dates = range_dates(job, deployment.files(job), start, end)
        with watching() as watcher:
            run = deployment.run(job, dates[-1])
            result = forecast(run, deployment, Runner(observer=watcher), dates)
        warn_of_gaps(result.preview)
        data = _figures(run, result.preview) | _range(result)
        console.report(data, _range_lines(data))
    _raise_objection(result.preview)


def warn_of_gaps(seen: Preview) -> None:
    for url, why in seen.found.skipped.items():
        warn(f"Skipped the sitemap {url}: {why}")
    for origin in seen.unreadable_robots:
        warn(f"{robots_url(origin)} could not be read, so that host's pages may not be fetched.")
    for text in (*seen.found.notes, *seen.draft.plan.notes):
        warn(text)


def _list_urls(console: Console, seen: Preview) -> None:
    if seen.is_cut_off:
        raise seen.objection or DiscoveryError("Every URL is on a host beyond extract.allow_hosts.")
    console.write(
        f"{row.url}\t{'' if row.lastmod is None else iso(row.lastmod, 'auto')}" for row in seen.urls()
    )


def _raise_objection(seen: Preview) -> None:
    if isinstance(seen.objection, MeteredFetchError):
        raise seen.objection


def _figures(run: Run, seen: Preview) -> dict[str, Any]:
    """Return what a run's plan and a range's have in common."""
    plan, found, pacing = seen.draft.plan, seen.found, seen.draft.pacing
    return {
        "job": run.job.id,
        **_step_figures(run, seen),
        **plan.model_dump(
            include={"discovered", "eligible", "left_out", "left_out_examples", "left_sitemap"}
        ),
        "discovery": {
            "requests": found.requests,
            "units": found.units,
            "cost": seen.discovery_account.money(found.units),
            "skipped_sitemaps": found.skipped,
        },
        "rate": pacing.rate or None,
        "concurrency": pacing.concurrency,
        "limited_by": pacing.limit if pacing.seconds else None,
        "budgets": [{name: getattr(each, name) for name in _OF_A_CAP} for each in seen.caps],
        "objection": str(seen.objection) if isinstance(seen.objection, MeteredFetchError) else None,
        "notes": [f"Skipped: {seen.objection}"] if isinstance(seen.objection, Skip) else [],
    }


def _spend(seen: Preview, *, pages: float, units: float, discoveries: float) -> dict[str, Any]:
    """Discovery through another account has another price, and is stated apart."""
    account, found = seen.draft.account, seen.found
    units = math.ceil(units + discoveries * found.units * (seen.discovery_account.name == account.name))
    requests = math.ceil(pages + discoveries * found.requests)
    return {"pages": math.ceil(pages), "requests": requests, "units": units, "cost": account.money(units)}


def _one_run(run: Run, seen: Preview) -> dict[str, Any]:
    plan, daily = seen.draft.plan, run.schedule.runs_per_day(run.logical_date)

    def times(runs: float) -> dict[str, Any]:
        return _spend(
            seen, pages=runs * (plan.planned - plan.reread), units=runs * plan.units, discoveries=runs
        )

    return {
        "logical_date": run.logical_date,
        **plan.model_dump(include={"past", "coverage"}),
        "planned": plan.planned - plan.reread,
        "already_started": run.is_frozen,
        "seconds": seen.draft.pacing.seconds,
        "runs_per_day": daily,
        "per_run": times(1),
        "per_day": times(daily) if daily else None,
        "per_month": times(daily * MONTH_DAYS) if daily else None,
    }


def _range(result: Forecast) -> dict[str, Any]:
    pages, units = (sum(getattr(each, name) for each in result.runs) for name in ("pages", "units"))
    return {
        "runs": [each._asdict() for each in result.runs],
        "seconds": sum(each.seconds for each in result.runs),
        "discoveries": result.discoveries,
        "total": _spend(result.preview, pages=pages, units=units, discoveries=result.discoveries),
    }


def _run_lines(data: dict[str, Any]) -> Iterator[str]:
    size = "at least " * bool(data["open_size"]) + counted(data["planned"], "page")
    yield f"{data['job']} {iso(data['logical_date'])}: {size} to fetch"
    yield from _funnel(data)
    yield from facts(
        [("Coverage", data["coverage"] + ", as the run is in the past" * data["past"]), *_pace(data)]
    )
    yield ""
    periods = {"A run": "per_run", "A day": "per_day", f"A month ({MONTH_DAYS} days)": "per_month"}
    yield from _spend_table({label: data[key] for label, key in periods.items() if data[key]})
    yield from _budgets(data)
    if data["per_day"] and data["coverage"] != "full":
        yield "\nThe day and the month assume that every run is of this size."
    for cap in data["budgets"]:
        if cap["period"] != "per_run" and data[cap["period"]] and data[cap["period"]]["units"] > cap["cap"]:
            yield f"\nAt this size the job will exceed budget.{cap['period']} of {cap['holder']}."
    if data["already_started"]:
        yield "\nThis run has begun already. It keeps the plan that it has, and pays only for what it lacks."
    yield from (f"\n{text}" for text in data["notes"])


def _range_lines(data: dict[str, Any]) -> Iterator[str]:
    runs = data["runs"]
    span = f"{iso(runs[0]['logical_date'])} to {iso(runs[-1]['logical_date'])}"
    yield f"{data['job']} {span}: {counted(data['total']['pages'], 'page')} to fetch in {counted(len(runs), 'run')}"
    yield from _funnel(data)
    yield from facts([("Discoveries", data["discoveries"]), *_pace(data)])
    yield ""
    if len(runs) <= _MOST_DATES_SHOWN:
        rows = [
            (each["logical_date"], each["pages"], each["units"], "begun already" * each["started"])
            for each in runs
        ]
        yield from indented(table(rows, ("Run", "Pages", "Units", "")))
        yield ""
    yield from _spend_table({"In all": data["total"]})
    yield from _budgets(data)
    yield from (f"\n{text}" for text in data["notes"])


def _funnel(data: dict[str, Any]) -> Iterator[str]:
    rows = [("Discovered", data["discovered"], "")]
    for reason, count in data["left_out"].items():
        examples = data["left_out_examples"].get(reason)
        rows.append((f"Left out: {reason}", count, f"such as {examples[0]}" if examples else ""))
    if data["left_sitemap"]:
        rows.append(("No longer listed", data["left_sitemap"], ""))
    yield from indented(table(rows))
    yield ""
    yield from _step_lines(data)


def _pace(data: dict[str, Any]) -> list[tuple[str, object]]:
    discovery = data["discovery"]
    return [
        (
            "Discovery",
            f"{counted(discovery['requests'], 'request')}, {priced(discovery['units'], discovery['cost'])}",
        ),
        ("Rate", data["rate"] and format_rate(data["rate"])),
        ("Concurrency", data["concurrency"]),
        ("Duration", f"about {format_duration(data['seconds'])}" if data["seconds"] else None),
        ("Limited by", data["limited_by"]),
    ]


def _spend_table(spends: dict[str, dict[str, Any]]) -> Iterator[str]:
    rows = [
        (label, each["pages"], each["requests"], each["units"], each["cost"])
        for label, each in spends.items()
    ]
    header = "", "Pages", "Requests", "Units", "Cost" if rows[0][-1] else ""
    return indented(table(rows, header, right=[4]))


def _budgets(data: dict[str, Any]) -> Iterator[str]:
    if not data["budgets"]:
        yield "\nNo budget caps this job. Set budget.per_run in the job file."
        return
    rows = [
        (f"{each['period']} of {each['holder']}", each["cap"], each["spent"], each["reserved"], each["left"])
        for each in data["budgets"]
    ]
    yield ""
    yield from indented(table(rows, ("Budget", "Cap", "Spent", "Reserved", "Left")))


def _step_figures(run: Run, seen: Preview) -> dict[str, Any]:
    size, money = open_size(run, seen.draft.plan), seen.draft.account.money
    counts = [count for count in seen.found.steps[:-1] if count.requests or count.rows]
    return {
        "steps": [
            count.model_dump(include={"name", "requests", "pages", "rows", "failed", "gone"})
            for count in counts
        ],
        "open_size": size
        and size._asdict() | {"most_cost": money(size.most_units), "last_cost": money(size.last_units or 0)},
    }


def _step_lines(data: dict[str, Any]) -> Iterator[str]:
    if steps := data["steps"]:
        rows = [
            (
                each["name"].title(),
                each["requests"],
                each["pages"],
                each["rows"],
                each["failed"] + each["gone"],
            )
            for each in steps
        ]
        yield from indented(table(rows, ("", "Requests", "Pages", "Rows", "Failed")))
        yield ""
    if size := data["open_size"]:
        last = (
            size["last_run"]
            and f"{counted(size['last_requests'], 'request')} in all, {priced(size['last_units'], size['last_cost'])}"
        )
        most = priced(size["most_units"], size["most_cost"])
        yield "How many pages there are is known only once they are fetched. The figures below count first pages only."
        yield from facts(
            [
                ("Known", f"at least {counted(size['at_least'], 'page')}"),
                ("Last run", last or "none yet"),
                ("Bound", f"at most {counted(size['at_most'], 'page')}, {most} ({size['bound']})"),
            ]
        )
        yield ""
