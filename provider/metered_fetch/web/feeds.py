"""How each job is doing, from the shared state and its DAG."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from metered_fetch.actions.fill import why_not
from metered_fetch.job.money import Price
from metered_fetch.policy.findings import Explanation
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.report.rendering import ago
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.health import RECENT_TIMES, Health
from metered_fetch.runs.liveness import as_they_are
from metered_fetch.runs.run import now
from metered_fetch.runs.spend import Spend
from metered_fetch.store.files.layout import stamp_of
from metered_fetch.store.state import run_queries
from metered_fetch.store.state.database import Transaction
from metered_fetch.store.state.job_entries import AccountEntry, JobEntry
from metered_fetch.store.state.ledger import debits_since
from metered_fetch.store.state.run_queries import Progress, RunRow
from metered_fetch.web.limits import Limit, limits_of
from metered_fetch.web.retirement import retirement
from metered_fetch.web.visit import DagState

PROGRESS_LIFE = 60.0
SEVERE = ("broken", "unloaded", "failed", "stale", "down")
_ORDER = (
    *SEVERE, "stalled", "interrupted", "gaps", "budget", "running", "waiting", "paused", "healthy", "new",
    "inactive", "deleted",
)  # fmt: skip


class Trouble(NamedTuple):
    kind: str
    explanation: Explanation
    run: RunRow | None = None


class Activity(NamedTuple):
    run: RunRow
    progress: Progress | None


class Mark(NamedTuple):
    """A run in the overview's strip, or a date that has none."""

    date: datetime
    run: RunRow | None


@dataclass
class Feed:
    health: Health
    dag: DagState
    active: list[Activity]
    spend: Spend
    limits: list[Limit] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.health.job

    @property
    def entry(self) -> JobEntry:
        return self.health.entry

    @property
    def published(self) -> RunRow | None:
        return self.health.published

    @property
    def recent(self) -> list[RunRow]:
        """Newest first."""
        return self.health.runs[:RECENT_TIMES]

    @cached_property
    def strip(self) -> list[Mark]:
        marks = [Mark(run.date, run) for run in self.recent]
        marks += (Mark(slot.date, None) for slot in self.health.lacking if slot.run is None)
        return sorted(marks, key=attrgetter("date"))[-RECENT_TIMES:]

    @property
    def lacking_before_strip(self) -> int:
        return sum(slot.run_stamp < stamp_of(self.strip[0].date) for slot in self.health.lacking)

    @property
    def failed_gaps(self) -> list[RunRow]:
        """The runs that left a gap, but for those that are a trouble of their own."""
        runs = (slot.run for slot in self.health.gaps if slot.run)
        return [run for run in runs if run not in (self.health.failed, self.health.stopped)]

    @cached_property
    def retired(self) -> str | None:
        return retirement(self.health, self.dag)

    @cached_property
    def troubles(self) -> list[Trouble]:
        if self.retired:
            return []
        found = [*self._of_dag(), *self._of_runs(), *self._outages(), *self._overspend()]
        return sorted(found, key=lambda each: _ORDER.index(each.kind))

    @cached_property
    def status(self) -> str:
        if self.troubles:
            return self.troubles[0].kind
        if self.active:
            return min((each.run.state for each in self.active), key=_ORDER.index)
        return self.retired or ("paused" if self.dag == "paused" else "healthy" if self.recent else "new")

    def _of_dag(self) -> Iterator[Trouble]:
        if self.dag == "broken":
            yield Trouble("broken", Explanation())  # The card quotes the DAG, which has the file and line.
        elif self.dag == "unloaded":
            ways_out = [
                "Look at Airflow's import errors, and check that it can reach the job's folder.",
                "If you have deleted the job, do nothing. It stops asking for attention after 30 days.",
            ]
            yield Trouble(
                "unloaded", Explanation("Airflow no longer has its DAG, so no run starts.", [], ways_out)
            )

    def _of_runs(self) -> Iterator[Trouble]:
        health = self.health
        for kind, text in health.problems.items():
            if kind == "failed" and health.failed:
                yield Trouble(kind, health.failed.explanation, health.failed)
            elif kind == "stale":
                yield Trouble(kind, self._staleness())
            elif kind == "gaps":
                reason = why_not(health)
                yield Trouble(
                    kind, Explanation(text, ways_out=[f"They cannot be filled. {reason}"] * bool(reason))
                )
            elif run := health.stopped:
                cause = f"{text} {run.reason or ''}".strip()
                yield Trouble(kind, Explanation(cause, remedies=[Remedy.RESUME]), run)

    def _staleness(self) -> Explanation:
        cause = (
            f"Its newest data is from {ago(self.published.date)}." if self.published else "It has no data."
        )
        if any(run.partial and run.has_records for run in self.recent[:1]):
            cause += " A partial run since then does not count."
        if self.dag == "paused":
            ways_out = ["The DAG is paused. Unpause it."]
        elif self.health.failed or self.health.stopped or self.active or self.dag in ("broken", "unloaded"):
            ways_out = []
        else:
            ways_out = ["Check that the scheduler is running, and that the job's pool has free slots."]
        return Explanation(cause, ways_out=ways_out)

    def _outages(self) -> Iterator[Trouble]:
        down = [f"{limit.name} {limit.detail}" for limit in self.limits if limit.state == "down"]
        if down and self.active:
            way_out = "Nothing, unless it is yours to fix. The run probes, and goes on by itself."
            yield Trouble(
                "down", Explanation("It is waiting out an outage.", down, [way_out]), self.active[0].run
            )

    def _overspend(self) -> Iterator[Trouble]:
        budget, projection = self.entry.budget, self.spend.projection.total()
        for period, cap, spent in (
            ("per_month", budget.per_month, self.spend.month.total()),
            ("per_day", budget.per_day, self.spend.today.total()),
        ):
            if cap and spent >= self.entry.budget_at * cap:
                cause = f"{spent:,} of the {cap:,} units in `budget.{period}` are spent."
            elif cap and period == "per_month" and projection > cap:
                cause = f"At this rate the month takes {projection:,} units, and its budget is {cap:,}."
            else:
                continue
            way_out = f"Raise `budget.{period}`, or fetch less. A run that does not fit is refused."
            yield Trouble("budget", Explanation(cause, ways_out=[way_out]))


@dataclass
class AccountRow:
    entry: AccountEntry
    spend: Spend


@dataclass
class Overview:
    feeds: list[Feed]
    """Those that need attention first."""
    accounts: list[AccountRow]

    @classmethod
    def of(cls, deployment: Deployment, jobs: Mapping[str, DagState]) -> Overview:
        def read(transaction: Transaction) -> tuple[list[Health], dict[tuple[str, str], Progress]]:
            entries = run_queries.entries(transaction, jobs)
            fetching = {
                (job, each.run): each
                for job, runs in run_queries.progress_by_job(transaction).items()
                for each in runs
                if transaction.now - each.updated < PROGRESS_LIFE
            }
            return Health.read_all(transaction, entries), fetching

        healths, fetching = deployment.database.read(read)
        seen: defaultdict[str, list[RunRow]] = defaultdict(list)
        for run in as_they_are((run for each in healths for run in each.active), deployment):
            seen[run.job].append(run)
        feeds = {}
        for stored in healths:
            health = stored.with_runs(seen[stored.job]) if stored.active else stored
            active = [
                Activity(run, fetching.get((run.job, run.run)) if run.stage is Stage.FETCH else None)
                for run in health.active
            ]
            feeds[health.job] = Feed(health, jobs[health.job], active, Spend())
        running = {
            feed.id
            for feed in feeds.values()
            if any(each.run.state is RunState.RUNNING for each in feed.active)
        }
        for limit in limits_of(
            deployment.database, {feed.id: feed.entry for feed in feeds.values()}, running
        ):
            for job in limit.jobs:
                feeds[job].limits.append(limit)
        accounts = _add_spend(feeds, deployment)
        return cls(sorted(feeds.values(), key=lambda feed: (_ORDER.index(feed.status), feed.id)), accounts)

    @property
    def limits(self) -> list[Limit]:
        return list({id(limit): limit for feed in self.feeds for limit in feed.limits}.values())

    def spent(self, figure: str) -> Counter[Price]:
        """Add up a figure of `Spend` over the jobs."""
        total: Counter[Price] = Counter()
        for feed in self.feeds:
            total.update(getattr(feed.spend, figure))
        return total


def _add_spend(feeds: dict[str, Feed], deployment: Deployment) -> list[AccountRow]:
    # The job that ran last knows its account's newest price.
    by_last_run = sorted(
        feeds.values(), key=lambda feed: max((run.updated for run in feed.recent), default=0)
    )
    entries = {feed.entry.account.name: feed.entry.account for feed in by_last_run}
    for feed in feeds.values():
        feed.spend.price = entries[feed.entry.account.name].unit_price
    rows = {name: AccountRow(entry, Spend(entry.unit_price)) for name, entry in entries.items()}
    shared_with_others = set()
    since = (now().date() - timedelta(days=7), now().date().replace(day=1))
    for (job, account, day, price), units in debits_since(deployment.database, min(since)).items():
        if job not in feeds:
            shared_with_others.add(account)
        elif account in rows:
            for spend in (feeds[job].spend, rows[account].spend):
                spend.add(day, price, units)
        else:
            feeds[job].spend.add(day, price or "", units)
    # An account's total would give away what the jobs that this viewer may not read have spent.
    return [row for name, row in sorted(rows.items()) if row.spend.units and name not in shared_with_others]
