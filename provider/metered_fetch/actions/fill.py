"""Prices the runs that would fill a job's gaps, from what its last runs left.

`plan_range` is exact, but needs the job's file and pays for a discovery, and a web server can do neither.
"""

from __future__ import annotations

import logging
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from statistics import median_high
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.account import Account
from metered_fetch.policy.budget import range_shortfall
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.health import RECENT_TIMES, Health
from metered_fetch.runs.slots import Slot
from metered_fetch.store.files.layout import moment_of
from metered_fetch.store.files.tables import ENTRIES_FILE, Found
from metered_fetch.store.state.job_entries import Sizes
from metered_fetch.store.state.run_queries import RunRow

log = logging.getLogger(__name__)


class Fill(NamedTuple):
    date: datetime
    units: int
    replay: bool
    """Its run was refused for its dead letters, which only a replay fetches again."""


@dataclass
class Quote:
    fills: list[Fill]
    cost: str | None
    objection: str | None
    """Why a budget would stop them."""

    @property
    def units(self) -> int:
        return sum(each.units for each in self.fills)


def why_not(health: Health) -> str | None:
    """Say why none of the job's gaps can be filled from here."""
    if reason := health.entry.why_no_backfill:
        return reason
    judged = next((run for run in _by_update(health) if run.past and run.state.has_ended), None)
    if judged and any(finding.startswith(Check.DATE_IGNORED) for finding in judged.explanation.findings):
        return "Its last backfill found that the site ignores the date, and gives today's pages for any."
    if health.entry.sizes is None and not _usual_units(health):
        return "It has made no plan from which to tell the price. Run it once."
    return None


def can_fill(health: Health, slot: Slot) -> bool:
    """A plan that was frozen on time is for the pages as they then were, unless its requests carry the date."""
    if slot.run is None:
        # A run over given URLs may have taken the date.
        return all(run.run != slot.stamp for run in health.runs)
    return bool(slot.run.past) or health.entry.is_wholly_dated or not _has_fetched(slot)


def quote(health: Health, deployment: Deployment, gaps: Sequence[Slot]) -> Quote:
    entry, sizes, usual = health.entry, health.entry.sizes, _usual_units(health)
    dates = [moment_of(slot.run_stamp) for slot in gaps]
    pages_of = _pages_by_lastmod(health, deployment, sizes, dates) if sizes else None

    def fill(slot: Slot, date: datetime) -> Fill:
        if (run := slot.run) and _has_fetched(slot):
            left = run.planned if run.stage is Stage.FETCH else run.dead_letters
            replay = run.state is RunState.FAILED and left > 0
            return Fill(date, left * (sizes.page_units if sizes else 1), replay)
        units = sizes.discovery_units + pages_of(date) * sizes.page_units if sizes and pages_of else 0
        return Fill(date, max(units, usual), replay=False)

    fills = list(map(fill, gaps, dates))
    account = Account.model_construct(conn_id=entry.account.name, **dict(entry.account))
    # The price may have changed since the job last ran.
    with suppress(MeteredFetchError):
        account = deployment.account(entry.connection)
    caps = deployment.ledger(entry.as_job(health.job), "estimate", account).caps()
    units = [each.units for each in fills]
    return Quote(fills, account.money(sum(units)), range_shortfall(caps, max(units, default=0), sum(units)))


def _by_update(health: Health) -> list[RunRow]:
    return sorted(health.runs, key=lambda run: run.updated, reverse=True)


def _has_fetched(slot: Slot) -> bool:
    return slot.run is not None and slot.run.stage not in (Stage.DISCOVER, Stage.EXTRACT)


def _usual_units(health: Health) -> int:
    """Where every request carries the date, any date costs what the others did, with their lists' pages."""
    spent = [run.units for run in health.runs if run.state is RunState.PUBLISHED and not run.partial]
    return median_high(spent[:RECENT_TIMES]) if spent and health.entry.is_wholly_dated else 0


def _pages_by_lastmod(
    health: Health, deployment: Deployment, sizes: Sizes, dates: Sequence[datetime]
) -> Callable[[datetime], int]:
    """Count in the newest discovery, before the job's filters. Without its file, any page might be due."""
    if health.published is None or health.entry.is_wholly_dated or not dates:
        return lambda date: sizes.pages
    first, last = health.schedule.previous(min(dates)).timestamp(), max(dates).timestamp()
    in_range = (pc.field("lastmod") > first) & (pc.field("lastmod") <= last) & ~pc.field("dated")
    always, lastmods = 0, []
    try:
        folder = deployment.files(health.entry.as_job(health.job)).run(health.published.run).folder
        for batch in folder.row_batches(ENTRIES_FILE, Found, ["lastmod", "dated"]):
            always += batch["dated"].true_count
            lastmods += pa.table(batch).filter(in_range)["lastmod"].to_pylist()
    except (OSError, MeteredFetchError) as error:
        log.warning("Could not read the entries of run %s of %s: %s", health.published.run, health.job, error)
        return lambda date: sizes.pages
    lastmods.sort()

    def pages(date: datetime) -> int:
        start, end = (
            bisect_right(lastmods, each.timestamp()) for each in (health.schedule.previous(date), date)
        )
        return min(always + end - start, sizes.pages)

    return pages
