"""How each job is doing, from the run index alone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from metered_fetch.actions.status import STALLED, state_of
from metered_fetch.policy.budget import month_projection
from metered_fetch.policy.findings import Explanation
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.report.rendering import ago
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.incidents import stale_from
from metered_fetch.runs.run import now
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import moment_of
from metered_fetch.store.state import run_queries
from metered_fetch.store.state.database import Transaction
from metered_fetch.store.state.job_entries import AccountEntry, JobEntry
from metered_fetch.store.state.ledger import debits_since
from metered_fetch.store.state.run_queries import Progress, RunRow
from metered_fetch.web.limits import Limit, limits_of
from metered_fetch.web.visit import DagState

RECENT_RUNS = 14
PROGRESS_LIFE = 60.0
SEVERE = ("broken", "failed", "stale", "down")
_ORDER = (*SEVERE, STALLED, "interrupted", "budget", "running", "waiting", "paused", "healthy", "new")


@dataclass
class Spend:
    """Units by UTC day, for this month and the week before it."""

    by_day: Counter[date] = field(default_factory=Counter)

    @property
    def today(self) -> int:
        return self.by_day[now().date()]

    @property
    def month(self) -> int:
        first = now().date().replace(day=1)
        return sum(units for day, units in self.by_day.items() if day >= first)

    @property
    def projection(self) -> int:
        return month_projection(self.by_day, now().date())


class Trouble(NamedTuple):
    kind: str
    explanation: Explanation
    run: RunRow | None = None


class Activity(NamedTuple):
    run: RunRow
    progress: Progress | None


@dataclass
class Feed:
    id: str
    entry: JobEntry
    dag: DagState
    recent: list[RunRow]
    """Newest first."""
    published: RunRow | None
    failed: RunRow | None
    """The newest run to be judged, if it failed."""
    first: str | None
    active: list[Activity]
    halted: Trouble | None = None
    spend: Spend = field(default_factory=Spend)
    limits: list[Limit] = field(default_factory=list)

    @cached_property
    def troubles(self) -> list[Trouble]:
        found = [*self._failure(), *self._staleness(), *self._outages(), *self._overspend()]
        return sorted([*found, *filter(None, [self.halted])], key=lambda each: _ORDER.index(each.kind))

    @property
    def status(self) -> str:
        if self.troubles:
            return self.troubles[0].kind
        if self.active:
            return self.active[0].run.state
        return "paused" if self.dag == "paused" else "healthy" if self.recent else "new"

    @property
    def success(self) -> tuple[int, int]:
        """Return how many recent runs were published, and how many were judged."""
        states = Counter(run.state for run in self.recent)
        return states[RunState.PUBLISHED], states[RunState.PUBLISHED] + states[RunState.FAILED]

    def _failure(self) -> Iterator[Trouble]:
        if self.dag == "broken":
            yield Trouble("broken", Explanation())  # The card quotes the DAG, which has the file and line.
        if self.failed:
            yield Trouble("failed", self.failed.explanation, self.failed)

    def _staleness(self) -> Iterator[Trouble]:
        since = self.published.run if self.published else self.first
        stale = stale_from(self.entry.as_job(self.id), moment_of(since)) if since else None
        if stale is None or now() < stale:
            return
        cause = (
            f"Its newest data is from {ago(self.published.date)}." if self.published else "It has no data."
        )
        if self.dag == "paused":
            ways_out = ["The DAG is paused. Unpause it."]
        elif self.failed or self.active or self.halted or self.dag == "broken":
            ways_out = []
        else:
            ways_out = ["Check that the scheduler is running, and that the job's pool has free slots."]
        yield Trouble("stale", Explanation(cause, ways_out=ways_out))

    def _outages(self) -> Iterator[Trouble]:
        down = [f"{limit.name} {limit.detail}" for limit in self.limits if limit.state == "down"]
        if down and self.active:
            way_out = "Nothing, unless it is yours to fix. The run probes, and goes on by itself."
            yield Trouble(
                "down", Explanation("It is waiting out an outage.", down, [way_out]), self.active[0].run
            )

    def _overspend(self) -> Iterator[Trouble]:
        budget, spend = self.entry.budget, self.spend
        for period, cap, spent in (
            ("per_month", budget.per_month, spend.month),
            ("per_day", budget.per_day, spend.today),
        ):
            if cap and spent >= self.entry.budget_at * cap:
                cause = f"{spent:,} of the {cap:,} units in `budget.{period}` are spent."
            elif cap and period == "per_month" and spend.projection > cap:
                cause = f"At this pace the month takes {spend.projection:,} units, and its budget is {cap:,}."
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
        def read(transaction: Transaction) -> list[Feed]:
            progress = run_queries.progress_by_job(transaction)
            return [_feed(transaction, job, dag, progress.get(job, [])) for job, dag in jobs.items()]

        feeds = {feed.id: feed for feed in deployment.database.read(read)}
        limits = limits_of(deployment.database, {feed.id: feed.entry for feed in feeds.values()})
        for feed in feeds.values():
            feed.limits = [limit for limit in limits if feed.id in limit.jobs]
            _see_through_dead_runs(feed, deployment)
        accounts = _add_spend(feeds, deployment)
        return cls(sorted(feeds.values(), key=lambda feed: (_ORDER.index(feed.status), feed.id)), accounts)

    @property
    def limits(self) -> list[Limit]:
        return list({id(limit): limit for feed in self.feeds for limit in feed.limits}.values())

    def money(self, figure: str) -> str | None:
        """Add up a figure of `Spend` over the feeds, if all that spend have a price, in one currency."""
        spent = [
            (feed.entry.account, getattr(feed.spend, figure)) for feed in self.feeds if feed.spend.by_day
        ]
        currencies = {account.currency for account, _ in spent}
        if len(currencies) != 1 or any(account.price is None for account, _ in spent):
            return None
        total = sum((account.price * units for account, units in spent), Decimal())
        return AccountEntry(price=total, currency=currencies.pop()).money(1)


def _feed(transaction: Transaction, job: str, dag: DagState, progress: list[Progress]) -> Feed:
    recent = run_queries.newest_runs(transaction, job, RECENT_RUNS)

    def newest(where: object) -> RunRow | None:
        return next(iter(run_queries.newest_runs(transaction, job, 1, where)), None)

    fetching = {each.run: each for each in progress if transaction.now - each.updated < PROGRESS_LIFE}
    # A backfill's runs have old dates, so they are found by their progress.
    older = fetching.keys() - {run.run for run in recent}
    runs = recent + [
        run for stamp in older for run in run_queries.newest_runs(transaction, job, 1, prefix=stamp)
    ]
    published, judged = newest(run_queries.WITH_RECORDS), newest(run_queries.JUDGED)
    return Feed(
        job,
        run_queries.entry_of(transaction, job),
        dag,
        recent,
        published,
        failed=judged if judged and judged.state is RunState.FAILED else None,
        first=None if published else run_queries.first_stamp(transaction, job),
        active=[
            Activity(run, fetching.get(run.run) if run.stage is Stage.FETCH else None)
            for run in runs
            if run.state.is_active
        ],
    )


def _see_through_dead_runs(feed: Feed, deployment: Deployment) -> None:
    def state(run: RunRow) -> str:
        summary = Summary(job=run.job, logical_date=run.date, state=run.state, updated_at=run.updated)
        return state_of(feed.entry.as_job(feed.id), deployment, summary)

    feed.active = [each for each in feed.active if each.progress or state(each.run) != STALLED]
    newest = next(iter(feed.recent), None)
    if newest and not feed.active and (kind := state(newest)) in (STALLED, RunState.INTERRUPTED):
        cause = f"Its newest run stopped in {newest.stage}, and nothing is working on it."
        feed.halted = Trouble(kind, Explanation(cause, remedies=[Remedy.RESUME]), newest)


def _add_spend(feeds: dict[str, Feed], deployment: Deployment) -> list[AccountRow]:
    by_account: defaultdict[str, Spend] = defaultdict(Spend)
    shared_with_others = set()
    since = (now().date() - timedelta(days=7), now().date().replace(day=1))
    for (job, account, day), units in debits_since(deployment.database, min(since)).items():
        if job in feeds:
            feeds[job].spend.by_day[day] += units
            by_account[account].by_day[day] += units
        else:
            shared_with_others.add(account)
    entries = {feed.entry.account.name: feed.entry.account for feed in feeds.values()}
    # An account's total would give away what the jobs that this viewer may not read have spent.
    shown = sorted(entries.keys() & by_account.keys() - shared_with_others)
    return [AccountRow(entries[name], by_account[name]) for name in shown]
