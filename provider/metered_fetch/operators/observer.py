"""What a task shows of a stage: a few lines in its log, metrics, and alerts."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from metered_fetch.airflow import alerts
from metered_fetch.airflow.links import ReportLink, page_url
from metered_fetch.airflow.metrics import Metrics
from metered_fetch.job.model import Job
from metered_fetch.job.values import format_duration, format_rate
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.store.files.documents import Summary
from metered_fetch.traffic.runner import Incident, Observer

if TYPE_CHECKING:
    from metered_fetch.runs.run import Run

log = logging.getLogger("airflow.task.metered_fetch")

PROGRESS_EVERY = 5.0
STANDSTILL_EVERY = 60.0
METRICS_EVERY = 5.0


class TaskObserver(Observer):
    def __init__(self, job: Job, context: Any) -> None:
        self.takes_incidents = bool(job.alerts.notify)
        self._job, self._context, self._metrics = job, context, Metrics(job.id)
        self._started = self._logged = self._sent = time.monotonic()
        self._unsent: list[Attempt] = []
        self._lock = threading.Lock()
        self._stamp: str | None = None
        self._done = 0
        self._baseline: tuple[str, int, float] = "", 0, 0.0
        """Where the stage stood when this task took it up, and when."""

    def follow(self, run: Run) -> Run:
        """Link the task to the run that it works on."""
        self._stamp = run.stamp
        ReportLink().leave(self._context, run.job.id, run.stamp)
        return run

    def attempt(self, attempt: Attempt) -> None:
        with self._lock:
            self._unsent.append(attempt)
        if time.monotonic() - self._sent >= METRICS_EVERY:
            self._send_metrics()

    def progress(self, stage: str, done: int, total: int | None) -> None:
        moment = time.monotonic()
        if stage != self._baseline[0]:
            self._baseline = stage, done, moment
        if moment - self._logged >= (STANDSTILL_EVERY if done == self._done else PROGRESS_EVERY):
            self._logged, self._done = moment, done
            self._send_metrics()
            log.info("%s: %s", stage, self._progress_text(done, total, moment))
        elif moment - self._sent >= METRICS_EVERY:
            self._send_metrics()

    def waiting(self, reason: str, seconds: float) -> None:
        log.info("Waiting%s: %s", f" {format_duration(seconds)}" if seconds else "", reason)

    def incident(self, incident: Incident) -> None:
        alerts.send(self._job, incident, self._context)

    def ended(self, summary: Summary) -> None:
        self._metrics.run_ended(summary)
        log.info(
            f"Run {summary.state}: {summary.discovered:,} discovered, {summary.planned:,} planned, "
            f"{summary.good:,} good, {summary.dead_letters:,} dead letters, {summary.units:,} units"
            f"{f' ({summary.cost})' if summary.cost else ''}. Report: {page_url(summary.job, self._stamp)}"
        )

    def health(self, problems: Collection[str]) -> None:
        self._metrics.health(problems)

    def close(self) -> None:
        """Called once, when the task's work has ended in any way."""
        self._send_metrics()
        if (totals := self._metrics.totals)["requests"]:
            log.info(
                f"This task sent {totals['requests']:,} requests in "
                f"{format_duration(time.monotonic() - self._started)}: {totals['units']:,} units, "
                f"{totals['replays']:,} free replays, {totals['retries']:,} retries, "
                f"{totals['success_after_retry']:,} good after a retry."
            )

    def _progress_text(self, done: int, total: int | None, moment: float) -> str:
        _, done_before, since = self._baseline
        parts = [f"{done:,} of {total:,} ({done * 100 // total}%)" if total else f"{done:,}"]
        if done > done_before and moment > since:
            rate = (done - done_before) / (moment - since)
            parts.append(format_rate(rate))
            if total and done < total:
                parts.append(f"about {format_duration(round((total - done) / rate) or 1)} left")
        if retries := self._metrics.totals["retries"]:
            parts.append(f"{retries:,} retries")
        return ", ".join(parts)

    def _send_metrics(self) -> None:
        with self._lock:
            attempts, self._unsent, self._sent = self._unsent, [], time.monotonic()
            self._metrics.send(attempts)
