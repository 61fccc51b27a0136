"""Runs a job: one stage at a time for Airflow's tasks, or all six in this process."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta

from metered_fetch.actions.lanes import CAN_FORK, in_processes, in_threads
from metered_fetch.errors import MeteredFetchError, Refusal, Skip
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.policy.run_states import Event, RunState, Stage
from metered_fetch.runs import incidents
from metered_fetch.runs.change_alerts import announce_changes
from metered_fetch.runs.dates import spelled
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.index import index_plan
from metered_fetch.runs.lifecycle import Lifecycle
from metered_fetch.runs.retention import has_lost_pages, prune_pages
from metered_fetch.runs.run import Run, now
from metered_fetch.runs.turns import RunLock, free_abandoned_turn, turn_of
from metered_fetch.stages.discover.stage import discover
from metered_fetch.stages.extract.extend import extend_plan
from metered_fetch.stages.extract.stage import changed_since, extract
from metered_fetch.stages.fetch.stage import fetch
from metered_fetch.stages.parse.stage import parse
from metered_fetch.stages.publish.stage import publish
from metered_fetch.stages.verify.stage import verify
from metered_fetch.store.files.documents import Discovery, Plan, Summary
from metered_fetch.store.files.layout import moment_of
from metered_fetch.store.state.leases import Lease
from metered_fetch.traffic.runner import Runner

log = logging.getLogger(__name__)

PAGES_DELETED = "Its pages have been deleted (see keep_pages). Its records stay as they are."
# A scheduler's clock may be this far ahead of a worker's.
CLOCK_SKEW = timedelta(minutes=5)


@dataclass
class Pipeline:
    """The stages of one run. Each is given what it uses, inside the run's lifecycle."""

    run: Run
    deployment: Deployment
    runner: Runner = field(default_factory=Runner)
    may_fork: bool = False
    """Whether lanes may have processes of their own, which an Airflow task cannot allow."""
    run_lock: RunLock | None = None

    @property
    def lifecycle(self) -> Lifecycle:
        return Lifecycle(self.run, self.deployment, self.runner, self.run_lock)

    def run_all(self) -> Summary:
        """Start or resume the run, and publish it. Raises Skip if it has nothing to do."""
        if has_lost_pages(self.run.files) and (summary := self.run.summary()).state is RunState.PUBLISHED:
            log.warning("Run %s is published already. %s", self.run.stamp, PAGES_DELETED)
            return summary
        with self._alone() as pipeline:
            pipeline.discover()
            pipeline.extract()
            pipeline._each_lane(Pipeline.fetch)
            return pipeline.from_stored_pages()

    def from_stored_pages(self) -> Summary:
        """Parse, verify and publish, none of which can send a request."""
        with self._alone() as pipeline:
            pipeline._each_lane(Pipeline.parse)
            pipeline.verify()
            return pipeline.publish()

    def discover(self) -> dict[str, int]:
        self._skip_if_pruned()
        if _lacks_its_urls(self.run):
            raise Skip("It was started for an event's own URLs. Clear it in Airflow, which still has them.")
        if self.run.full and self.run.is_frozen and not Plan.require(self.run.files).full:
            raise MeteredFetchError(
                f"Run {self.run.stamp} has begun to fetch, and its plan stays as it is. For a full run, give no date."
            )
        with self.lifecycle.stage(Stage.DISCOVER):
            return {"entries": discover(self.run, self.deployment, self.runner).entries}

    def extract(self) -> dict[str, int]:
        self._skip_if_pruned()
        run, deployment = self.run, self.deployment
        with self.lifecycle.stage(Stage.EXTRACT):
            if not run.is_frozen:
                account = deployment.account(run.job.connection)
                ledger = deployment.ledger(run.job, run.stamp, account)
                draft = extract(run, vendor := deployment.vendor(account), ledger, self.runner)
                index_plan(run, deployment.database, vendor, draft.origins)
            elif run.job.discover.follows_replies:
                extend_plan(run, deployment.vendor(deployment.account(run.job.connection)), self.runner)
            return {"planned": Plan.require(run.files).planned}

    def fetch(self, lane: int = 0) -> dict[str, int]:
        self._skip_if_pruned()
        with self.lifecycle.stage(Stage.FETCH, lane), _offering_repair(self.run):
            return fetch(self.run, lane, self.deployment, self.runner)

    def parse(self, lane: int = 0) -> dict[str, int]:
        self._skip_if_pruned()
        with self.lifecycle.stage(Stage.PARSE, lane):
            return {"records": parse(self.run, lane, self.runner)}

    def verify(self) -> dict[str, int]:
        with self.lifecycle.stage(Stage.VERIFY), _offering_repair(self.run):
            summary = verify(self.run)
            return {"good": summary.good, "dead_letters": summary.dead_letters}

    def publish(self) -> Summary:
        run, database, lifecycle = self.run, self.deployment.database, self.lifecycle
        with lifecycle.stage(Stage.PUBLISH):
            summary = run.summary()
            lifecycle.count_spend(summary)
            history = Lease(database, f"history {run.job.id}")
            with history.held(self.runner.wait_until, "another run is publishing"):
                publish(run, summary)
            lifecycle.release_budget()
            lifecycle.move(summary, Event.PUBLISH, Stage.PUBLISH)
            incidents.run_published(database, self.runner.observer, run.job.id)
            announce_changes(run, summary, database, self.runner.observer)
            prune_pages(run)
            return summary

    @contextmanager
    def _alone(self) -> Iterator[Pipeline]:
        if self.run_lock:
            yield self
            return
        run_lock = RunLock(self.deployment.database, self.run.job.id, self.run.stamp)
        with run_lock.held(self.runner):
            self._skip_if_pruned()
            yield replace(self, run_lock=run_lock)

    def _each_lane(self, stage: Callable[[Pipeline, int], object]) -> None:
        def work(lane: int, runner: Runner) -> None:
            stage(replace(self, runner=runner), lane)

        lanes = self.run.job.fetch.workers
        # An object store's client does not survive a fork.
        if lanes > 1 and self.may_fork and CAN_FORK and self.run.files.folder.is_local:
            self.deployment.database.close()  # Nor do its connections. Each process opens its own.
            in_processes(work, lanes, self.runner)
        else:
            in_threads(work, lanes, self.runner)

    def _skip_if_pruned(self) -> None:
        """Before the run's state moves, as a published run stays published. Under the run lock, once is enough."""
        if not self.run_lock and has_lost_pages(self.run.files):
            raise Skip(PAGES_DELETED)


@contextmanager
def _offering_repair(run: Run) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        # Only a refused run pays for this import.
        from metered_fetch.actions.repair import offer_repair

        offer_repair(refusal, run)
        raise


def refuse_future(run: Run) -> None:
    """Today's pages must not pass for those of a later date."""
    if run.logical_date > now() + CLOCK_SKEW and not run.is_frozen:
        raise MeteredFetchError(
            f"{spelled(run.logical_date)} has not come yet, so the pages as they are now would be filed under a "
            "false date. Run it when it has come, or with no date."
        )


def interrupted_run(job: Job, deployment: Deployment, *, full: bool = False) -> Summary | None:
    """Return the job's latest run if it was cut short, nobody is working on it, and it is still what is wanted."""
    job_files = deployment.writable_files(job)
    stamp = next((stamp for stamp in reversed(job_files.run_stamps()) if moment_of(stamp) <= now()), None)
    if stamp is None or Schedule.of(job).is_past(moment_of(stamp), now()):
        return None
    run = deployment.run(job, moment_of(stamp))
    summary, plan = Summary.load(run.files), Plan.load(run.files)
    free_abandoned_turn(job.id, job_files, deployment)
    if summary is None or turn_of(deployment.database, job.id).holder() == stamp:
        return None
    if _lacks_its_urls(run) or (plan and (changed_since(run, plan) or (full and not plan.full))):
        return None
    if summary.state is not RunState.FAILED:
        return None if summary.state.has_ended else summary
    # Its pages are paid for. Only a refusal of the pages themselves is a reason to buy new ones.
    was_judged = summary.stage is Stage.VERIFY and bool(summary.failed_checks)
    return summary if run.is_frozen and not was_judged and not has_lost_pages(run.files) else None


def _lacks_its_urls(run: Run) -> bool:
    found = Discovery.load(run.files)
    return found is not None and found.from_event and run.urls is None and not run.is_frozen
