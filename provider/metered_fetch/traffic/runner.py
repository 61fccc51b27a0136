"""Whatever drives a stage: an Airflow task, the command, or a hook."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TypeVar

from metered_fetch.errors import Interrupted, Wait
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.store.files.documents import AirflowTask, Summary

T = TypeVar("T")


@dataclass(frozen=True)
class Incident:
    """Something that a person should hear of, once."""

    kind: str
    """`failed`, `rerun_failed`, `budget`, `outage`, `stale` or `gaps`."""
    job: str
    run: str | None
    subject: str
    text: str


class Observer:
    """Hears what a stage does. Calls may come from any thread."""

    takes_incidents = False
    """Only an observer that passes incidents on may use up their one announcement."""

    def progress(self, stage: str, done: int, total: int | None) -> None:
        """Called often; an observer that prints should thin the calls out."""

    def lane_progress(self, stage: str, lane: int, done: int, total: int | None) -> None:
        """For an observer of several lanes, which must tell them apart."""
        self.progress(stage, done, total)

    def attempt(self, attempt: Attempt) -> None:
        """Called for each attempt row, on the path of the requests, so it must be quick."""

    def waiting(self, reason: str, seconds: float) -> None:
        """Called when a wait of more than a few seconds begins."""

    def incident(self, incident: Incident) -> None:
        """Called once for each incident. May be slow."""

    def ended(self, summary: Summary) -> None:
        """Called when the run has been published, has failed or was skipped."""

    def health(self, problems: Collection[str]) -> None:
        """Called with the statuses of what is wrong with the job, whenever that has been worked out."""


@dataclass
class Runner:
    task: str = "command"
    observer: Observer = field(default_factory=Observer)
    longest_wait: float | None = None
    """Raise Wait rather than sit idle for longer than this. None: always wait in place."""
    slice: float | None = None
    """Raise Wait after fetching for this long, so that others get a turn at the pool."""
    last_try: bool = True
    """False while Airflow will retry an unexpected error, which is then no incident yet."""
    stop: threading.Event = field(default_factory=threading.Event)
    handed_on: dict[str, object] = field(default_factory=dict, repr=False)
    """Tokens and cookies, by run, for later stages in this process. They are never stored."""
    airflow_task: AirflowTask | None = None

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Interrupted("Stopped on request. What was fetched is stored, and the run can be resumed.")

    def sleep(self, seconds: float) -> None:
        self.stop.wait(seconds)
        self.check_stop()

    def wait_until(self, attempt: Callable[[], str | None], *, step: float = 0.5) -> None:
        """Call `attempt` until it returns None instead of a reason to wait."""
        waited = 0.0
        while (reason := attempt()) is not None:
            if self.longest_wait is not None and waited >= self.longest_wait:
                raise Wait(self.longest_wait, reason)
            if not waited:
                self.observer.waiting(reason, 0)
            self.sleep(step)
            waited += step

    def shielded(self, action: Callable[[], T]) -> T:
        """Run `action` on a thread of its own, where no signal handler's exception can land inside it.

        Airflow and Ctrl-C stop a task by raising in the main thread. That becomes a request to stop.
        """
        results: list[T] = []
        errors: list[BaseException] = []
        done = threading.Event()

        def run() -> None:
            try:
                results.append(action())
            except BaseException as error:
                errors.append(error)
            finally:
                done.set()

        threading.Thread(target=run, name="metered-fetch", daemon=True).start()
        try:
            done.wait()
        except BaseException:
            self.stop.set()
            done.wait()
            raise
        if errors:
            raise errors[0]
        return results[0]
