"""What a task's log shows of a stage."""

from __future__ import annotations

import logging
import time
from typing import Any

from metered_fetch.job.model import Job
from metered_fetch.job.values import format_duration
from metered_fetch.traffic.runner import Observer

log = logging.getLogger("airflow.task.metered_fetch")

PROGRESS_EVERY = 5.0


class TaskObserver(Observer):
    def __init__(self, job: Job, context: Any) -> None:
        self._logged = time.monotonic()

    def progress(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._logged >= PROGRESS_EVERY:
            self._logged = time.monotonic()
            log.info("%s: %s", stage, f"{done:,}" if total is None else f"{done:,} of {total:,}")

    def waiting(self, reason: str, seconds: float) -> None:
        log.info("Waiting%s: %s", f" {format_duration(seconds)}" if seconds else "", reason)

    def close(self) -> None:
        """Called once, when the task's work has ended in any way."""
