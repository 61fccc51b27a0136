"""`check --live --probe`: a few billed requests that test an adapter's assumptions on a real account."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from metered_fetch.actions.probe import Probe
from metered_fetch.cli.console import note, priced
from metered_fetch.cli.lookup import logical_date, typed_url
from metered_fetch.cli.progress import watching
from metered_fetch.job.model import Job
from metered_fetch.runs.deployment import Deployment
from metered_fetch.traffic.runner import Runner


def probe(job: Job, deployment: Deployment, url: str) -> tuple[dict[str, Any], list[str]]:
    """Return the result as data, and as lines."""
    trial = Probe(deployment.run(job, logical_date(job, deployment, None)), deployment, typed_url(url))
    vendor, money = trial.vendor.name, trial.vendor.account.money
    quote = priced(trial.most_units, money(trial.most_units))
    note(f"Probing {vendor} with {trial.requests} requests, for at most {quote}.")
    with watching() as watcher:
        seen = trial.send(Runner(observer=watcher))
    spent = {"requests": watcher.requests, "units": watcher.units, "cost": money(watcher.units)}
    lines = [f"{each.verdict:<8}{each.subject:<12}{each.detail}" for each in seen]
    return (
        {"vendor": vendor, **spent, "observations": [asdict(each) for each in seen]},
        ["", *lines, "", f"The probe cost {priced(watcher.units, money(watcher.units))}."],
    )
