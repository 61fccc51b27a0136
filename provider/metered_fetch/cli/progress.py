"""Shows a stage's progress on standard error: bars on a terminal, a line now and then elsewhere."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from metered_fetch.cli.console import note
from metered_fetch.job.values import format_duration
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.traffic.runner import Observer

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

LINE_EVERY = 10.0


class Watcher(Observer):
    """Adds up the lanes, and counts the requests that this process sends."""

    def __init__(self) -> None:
        self.requests = 0
        self.units = 0
        self._lock = threading.Lock()
        self._stage = ""
        self._lanes: dict[int, tuple[int, int | None]] = {}
        self._shown_at = time.monotonic()
        self._waiting_for = ""

    def progress(self, stage: str, done: int, total: int | None) -> None:
        self.lane_progress(stage, 0, done, total)

    def lane_progress(self, stage: str, lane: int, done: int, total: int | None) -> None:
        with self._lock:
            if stage != self._stage:
                self._stage, self._lanes = stage, {}
            self._lanes[lane] = done, total
            dones, totals = zip(*self._lanes.values(), strict=True)
            self._show(stage, sum(dones), None if total is None else sum(totals))

    def attempt(self, attempt: Attempt) -> None:
        with self._lock:
            self.requests += attempt.sent_at is not None
            self.units += attempt.units * (not attempt.replayed)

    def waiting(self, reason: str, seconds: float) -> None:
        if reason != self._waiting_for:
            self._waiting_for = reason
            note(f"Waiting{f' {format_duration(seconds)}' if seconds else ''}: {reason}")

    def _show(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._shown_at >= LINE_EVERY:
            self._shown_at = time.monotonic()
            note(f"{stage}: {_figures(done, total)}")


class _Bars(Watcher):
    def __init__(self, bars: Progress) -> None:
        super().__init__()
        self._bars = bars
        self._tasks: dict[str, TaskID] = {"discover": bars.add_task("discover", total=None, figures="")}

    def _show(self, stage: str, done: int, total: int | None) -> None:
        if stage not in self._tasks:
            self._bars.update(self._tasks["discover"], visible=False)
            self._tasks[stage] = self._bars.add_task(stage, total=total, figures="")
        self._bars.update(self._tasks[stage], completed=done, total=total, figures=_figures(done, total))


@contextmanager
def watching() -> Iterator[Watcher]:
    if not sys.stderr.isatty():
        yield Watcher()
        return
    from rich.console import Console as Terminal
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    terminal = Terminal(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = TextColumn("{task.description:8}"), BarColumn(), TextColumn("{task.fields[figures]}")
    with Progress(*columns, TimeRemainingColumn(), console=terminal, transient=True) as bars:
        yield _Bars(bars)


def _figures(done: int, total: int | None) -> str:
    return f"{done:,} URLs" if total is None else f"{done:,} of {total:,}"
