"""Sends a task's figures through Airflow's Stats, added up so that a request costs no datagram of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from metered_fetch.airflow.sdk import Stats, conf
from metered_fetch.policy.run_states import RunState
from metered_fetch.policy.urls import host_of
from metered_fetch.store.files.attempts import OUTAGE, Attempt
from metered_fetch.store.files.documents import Summary

LATENCY_SAMPLES = 20


class Metrics:
    def __init__(self, job: str) -> None:
        self.totals: Counter[str] = Counter()
        self._job, self._takes_tags = job, _takes_tags()
        self._down: set[str] = set()

    def send(self, attempts: Sequence[Attempt]) -> None:
        self._send_breaker(attempts)
        if not (sent := [attempt for attempt in attempts if attempt.sent_at is not None]):
            return
        retried = [each for each in sent if each.backoff is not None or each.down_since is not None]
        counts = {
            "requests": len(sent),
            # A key that goes again after an unclear outcome is billed once, when it is spent.
            "units": sum(each.units for each in sent if each.next_generation > each.generation),
            "replays": sum(each.replayed for each in sent),
            "success_after_retry": sum(each.is_retry and each.check is None for each in sent),
            "backoff_ms": round(1000 * sum(each.backoff or 0 for each in retried)),
        }
        self.totals.update(counts, retries=len(retried))
        for name, count in counts.items():
            self._emit(Stats.incr, name, count)
        for reason, count in Counter(each.check for each in retried).items():
            self._emit(Stats.incr, "retries", count, reason=str(reason))
        self._send_latency(sent)
        if paces := [each.pace for each in sent if each.pace is not None]:
            self._emit(Stats.gauge, "pace", min(paces))

    def run_ended(self, summary: Summary) -> None:
        # A monitor that waits for a published run, or for dead letters to go, must not be quieted by a few pages.
        is_partial = bool(summary.partial) and summary.state is RunState.PUBLISHED
        self._emit(Stats.incr, "runs", 1, state="partial" if is_partial else summary.state)
        for name in () if summary.partial or summary.past else ("good", "dead_letters"):
            self._emit(Stats.gauge, name, getattr(summary, name))

    def health(self, problems: Collection[str]) -> None:
        for name in ("failed", "stale", "gaps"):
            self._emit(Stats.gauge, name, int(name in problems))

    def _send_latency(self, sent: Sequence[Attempt]) -> None:
        # Evenly spaced by rank, which keeps the percentiles.
        ordered = sorted(each.latency or 0.0 for each in sent)
        count = min(len(ordered), LATENCY_SAMPLES)
        for number in range(count):
            seconds = ordered[int((number + 0.5) * len(ordered) / count)]
            self._emit(Stats.timing, "latency", timedelta(seconds=seconds))

    def _send_breaker(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            if attempt.down_since is not None:
                self._down.add(str(attempt.detail) if attempt.outcome == OUTAGE else host_of(attempt.url))
            elif self._down and attempt.settled:
                self._down.discard(host_of(attempt.url))
        if attempts:
            self._emit(Stats.gauge, "breaker_open", int(bool(self._down)))

    def _emit(self, how: Any, name: str, value: object, **tags: str) -> None:
        if self._takes_tags:
            how(f"metered_fetch.{name}", value, tags={"job_id": self._job, **tags})
        else:
            how(".".join(["metered_fetch", self._job.replace(".", "_"), name, *tags.values()]), value)


def _takes_tags() -> bool:
    """Plain StatsD drops tags, and every job's figures would run together."""
    options = ("otel_on", "statsd_datadog_enabled", "statsd_influxdb_enabled")
    return any(conf.getboolean("metrics", option, fallback=False) for option in options)
