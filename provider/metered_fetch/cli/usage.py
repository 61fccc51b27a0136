"""`usage`: spend by job, account and day."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

from metered_fetch.actions.usage import IN_DOUBT, KINDS, Heading, spending
from metered_fetch.airflow.settings import using_airflow
from metered_fetch.cli.console import Console, counted, table, warn
from metered_fetch.cli.lookup import deployed, jobs_named
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.account import Account
from metered_fetch.job.model import Job
from metered_fetch.job.money import cost_of
from metered_fetch.policy.budget import spend_jumped
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.ranges import read_range
from metered_fetch.runs.run import now
from metered_fetch.runs.spend import Spend
from metered_fetch.store.files.layout import JobFiles
from metered_fetch.store.ownership import jobs_in
from metered_fetch.store.state.job_entries import JobEntry
from metered_fetch.store.state.run_queries import entry_of, job_ids

Spent = dict[Heading, Counter[str]]

# How far back a day's spend is compared, and the month's rate taken.
_RECENT = timedelta(days=14)


class _Sources(NamedTuple):
    files: list[JobFiles]
    connections: set[str]


def usage(console: Console, names: list[str], start: str | None, end: str | None) -> None:
    jobs, today = [job for name in names for job in jobs_named(name)], now().date()
    ends = read_range("UTC", start, end)
    last = ends[1].date() if ends[1] else today
    first = ends[0].date() if ends[0] else last.replace(day=1)
    with deployed() as deployment:
        sources = _of_jobs(deployment, jobs) if jobs else _of_everything(deployment)
        spent = spending(
            sources.files, deployment.database, min(first, today.replace(day=1), today - _RECENT)
        )
        if jobs:
            spent = {key: units for key, units in spent.items() if key.job in {job.id for job in jobs}}
        shown = {key: units for key, units in spent.items() if first <= key.day <= last}
        accounts = _accounts(deployment, sources.connections | {key.account for key in spent})
        by_account = [
            row | _outlook(deployment, accounts.get(row["account"]), spent, row["account"])
            for row in _grouped(shown, accounts, "account")
        ]
    data = {
        "from": first,
        "to": last,
        "total": _figures(shown, accounts),
        "by_job": [
            row | {"month_projection": _spend(spent, "job", row["job"]).projection.total()}
            for row in _grouped(shown, accounts, "job")
        ],
        "by_account": by_account,
        "by_day": _grouped(shown, accounts, "day"),
        "rows": _grouped(shown, accounts, "job", "account", "day"),
        "jumps": list(_jumps(spent, today)),
    }
    console.report(data, _lines(data))


def _of_jobs(deployment: Deployment, jobs: list[Job]) -> _Sources:
    files = {str(each.folder): each for each in map(deployment.files, jobs)}
    connections = {name for job in jobs for name in (job.connection, job.discover.connection) if name}
    return _Sources(list(files.values()), connections)


def _of_everything(deployment: Deployment) -> _Sources:
    jobs = deployment.database.read(lambda each: [entry_of(each, job).as_job(job) for job in job_ids(each)])
    outputs = {deployment.default_output: JobEntry().as_job("any")}
    outputs |= {f"{job.output} of {job.path or job.id}": job for job in jobs if job.output}
    folders: dict[str, list[JobFiles]] = {}
    for name, job in outputs.items():
        try:
            if str(output := deployment.files(job).output) not in folders:
                folders[str(output)] = jobs_in(output)
        except (MeteredFetchError, OSError) as error:
            warn(f"The output {name} cannot be read, so its spend is shown as in doubt: {error}")
    files = [each for found in folders.values() for each in found]
    return _Sources(files, {job.connection for job in jobs if job.connection})


def _accounts(deployment: Deployment, conn_ids: set[str]) -> dict[str, Account]:
    """Return the accounts by name. One whose connection is not at hand only lacks its price."""
    accounts: dict[str, Account] = {}
    for conn_id in sorted(conn_ids):
        with suppress(MeteredFetchError):
            account = deployment.account(conn_id)
            if account.name not in accounts or accounts[account.name].price is None:
                accounts[account.name] = account
    return accounts


def _grouped(spent: Spent, accounts: dict[str, Account], *by: str) -> list[dict[str, Any]]:
    groups: dict[tuple[Any, ...], Spent] = {}
    for heading, units in spent.items():
        groups.setdefault(tuple(getattr(heading, name) for name in by), {})[heading] = units
    return [dict(zip(by, key, strict=True)) | _figures(groups[key], accounts) for key in sorted(groups)]


def _figures(spent: Spent, accounts: dict[str, Account]) -> dict[str, Any]:
    units = sum(spent.values(), Counter())
    by_price: Counter[str] = Counter()
    for heading, each in spent.items():
        todays = accounts.get(heading.account, Account()).unit_price
        by_price[todays if heading.price is None else heading.price] += each.total()
    return {**{kind: units[kind] for kind in KINDS}, "units": units.total(), "cost": cost_of(by_price)}


def _spend(spent: Spent, field: str, name: str, price: str = "") -> Spend:
    spend = Spend(price)
    for heading, units in spent.items():
        if getattr(heading, field) == name:
            spend.add(heading.day, heading.price, units.total())
    return spend


def _outlook(deployment: Deployment, account: Account | None, spent: Spent, name: str) -> dict[str, Any]:
    projection = _spend(spent, "account", name, account.unit_price if account else "").projection
    return {
        "month_projection": projection.total(),
        "month_projection_cost": cost_of(projection) if account else None,
        "month_budget": account and account.budget.per_month,
        "vendor_usage": account and _vendor_usage(deployment, account),
    }


def _vendor_usage(deployment: Deployment, account: Account) -> str | None:
    try:
        if deployment.vendor(account).usage_call() is None:
            return None
        with using_airflow():
            from metered_fetch.hooks.fetch import MeteredFetchHook

            return MeteredFetchHook(account.conn_id).vendor_usage()
    except MeteredFetchError as error:
        warn(f"The vendor's own figure for {account.name} is not available: {error}")
        return None


def _jumps(spent: Spent, today: date) -> Iterator[dict[str, Any]]:
    for job in sorted({heading.job for heading in spent}):
        days = sorted(item for item in _spend(spent, "job", job).by_day.items() if item[0] >= today - _RECENT)
        # Yesterday too, as today may have only just begun.
        for at in reversed(range(len(days))[-2:]):
            (day, units), earlier = days[at], [each for _, each in days[:at]]
            if spend_jumped(units, earlier):
                yield {"job": job, "day": day, "units": units, "usual": sorted(earlier)[len(earlier) // 2]}
                break


def _lines(data: dict[str, Any]) -> Iterator[str]:
    total = data["total"]
    cost = f" ({total['cost']})" if total["cost"] else ""
    yield f"{counted(total['units'], 'unit')}{cost} from {data['from']} to {data['to']}, in UTC days"
    if not total["units"]:
        return
    for group in ("job", "account", "day"):
        rows = data[f"by_{group}"]
        titles = {name: name.replace("_", " ").capitalize() for name in (group, *KINDS, "units", "cost")}
        titles["month_projection"] = "Month, projected"
        columns = [name for name in titles if any(row.get(name) is not None for row in rows)]
        yield ""
        yield from table(
            ([row[name] for name in columns] for row in rows), [titles[name] for name in columns], right=[7]
        )
    if remarks := list(_remarks(data)):
        yield ""
        yield from remarks


def _remarks(data: dict[str, Any]) -> Iterator[str]:
    for row in data["by_account"]:
        if row["month_projection_cost"]:
            yield f"Account {row['account']} is heading for {row['month_projection_cost']} this month."
        if row["month_budget"] is not None and row["month_projection"] > row["month_budget"]:
            yield f"Account {row['account']} is on course to exceed its budget.per_month of {row['month_budget']:,}."
        if row["vendor_usage"]:
            yield f"Account {row['account']}, by the vendor's own count: {row['vendor_usage']}"
    for jump in data["jumps"]:
        yield f"The spend of {jump['job']} jumped to {jump['units']:,} on {jump['day']}, from about {jump['usual']:,} a day."
    if data["total"][IN_DOUBT]:
        yield "Units in doubt were debited and have no attempt row yet: a run is in progress, or was killed and not resumed."
