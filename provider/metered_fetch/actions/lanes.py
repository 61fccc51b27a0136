"""Works on a stage's lanes side by side. As with Airflow's tasks, one that fails does not stop the others."""

from __future__ import annotations

import gc
import io
import multiprocessing
import os
import pickle
import signal
import stat
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait

from metered_fetch.errors import Interrupted
from metered_fetch.store.files.attempts import Attempt
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.state import leases
from metered_fetch.traffic.runner import Incident, Observer, Runner

LaneWork = Callable[[int, Runner], object]

# Elsewhere a forked process may crash in the system's resolver.
CAN_FORK = sys.platform == "linux"
_STOP_POLL = 0.1


def in_threads(work: LaneWork, lanes: int, runner: Runner) -> None:
    def run() -> None:
        with ThreadPoolExecutor(lanes, thread_name_prefix="metered-fetch-lane") as pool:
            done = [pool.submit(work, lane, runner) for lane in range(lanes)]
        for each in done:
            each.result()

    runner.shielded(run)


def in_processes(work: LaneWork, lanes: int, runner: Runner) -> None:
    """Give each lane a core. The processes stop when this one is told to, and die if it does."""

    def run() -> None:
        # The children inherit this, so a signal to the whole group reaches them only as our request to stop.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
        children: list[_Child] = []
        try:
            children.extend(_Child(work, lane, runner) for lane in range(lanes))
            while working := {child.pipe: child for child in children if not child.pipe.closed}:
                ready = wait(working, _STOP_POLL)
                for pipe, child in working.items():
                    if runner.stop.is_set():
                        child.stop()
                    if pipe in ready:
                        child.pass_on(runner.observer)
        finally:
            for child in children:
                child.end()
        for child in children:
            child.raise_its_error()

    runner.shielded(run)


class _Child:
    """A lane's process, as its parent sees it."""

    def __init__(self, work: LaneWork, lane: int, runner: Runner) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._lane, self._was_stopped = lane, False
        self._error: BaseException | None = None
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(work, lane, runner, theirs)
        )
        self._process.start()
        theirs.close()

    def pass_on(self, observer: Observer) -> None:
        try:
            calls = self.pipe.recv()
        except (EOFError, OSError):
            self.pipe.close()
            return
        for name, *arguments in calls:
            if name == "failed":
                self._error, where = arguments
                self._error.__cause__ = RuntimeError(f"In partition {self._lane}:\n{where}")
            elif name == "write":
                with suppress(OSError):
                    sys.stderr.write(*arguments)
            else:
                getattr(observer, name)(*arguments)

    def stop(self) -> None:
        if not self._was_stopped:
            self._was_stopped = True
            with suppress(OSError):
                self.pipe.send_bytes(b"stop")

    def end(self) -> None:
        """If it is still at work, let it store what it has paid for."""
        while not self.pipe.closed:
            self.stop()
            self.pass_on(Observer())
        self._process.join()

    def raise_its_error(self) -> None:
        if self._error:
            raise self._error
        if code := self._process.exitcode:
            how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
            raise Interrupted(f"The process of partition {self._lane} {how}. Running it again resumes.")


class _Parent(Observer, io.TextIOBase):
    """The parent, as a lane's process sees it: its observer and its standard error."""

    def __init__(self, pipe: Connection, *, takes_incidents: bool) -> None:
        self.takes_incidents = takes_incidents
        self._pipe, self._lock = pipe, threading.RLock()
        self._calls: list[tuple[object, ...]] = []

    def send(self, *calls: tuple[object, ...]) -> None:
        with self._lock:
            pending, self._calls = [*self._calls, *calls], []
            self._pipe.send(pending)

    def attempt(self, attempt: Attempt) -> None:
        # These go with the next word of progress.
        with self._lock:
            self._calls.append(("attempt", attempt))

    def progress(self, stage: str, done: int, total: int | None) -> None:
        self.send(("progress", stage, done, total))

    def lane_progress(self, stage: str, lane: int, done: int, total: int | None) -> None:
        self.send(("lane_progress", stage, lane, done, total))

    def waiting(self, reason: str, seconds: float) -> None:
        self.send(("waiting", reason, seconds))

    def incident(self, incident: Incident) -> None:
        self.send(("incident", incident))

    def ended(self, summary: Summary) -> None:
        self.send(("ended", summary))

    def write(self, text: str) -> int:
        self.send(("write", text))
        return len(text)


def _serve(work: LaneWork, lane: int, runner: Runner, pipe: Connection) -> None:
    gc.freeze()  # The parent's garbage is not ours to finalise.
    _drop_sockets(but=pipe.fileno())
    leases.hold_for(os.getppid())  # The run's turn must outlast this lane.
    parent = _Parent(pipe, takes_incidents=runner.observer.takes_incidents)
    sys.stdout = sys.stderr = parent
    runner = replace(runner, observer=parent, stop=threading.Event())
    threading.Thread(target=_follow_parent, args=(pipe, runner.stop), daemon=True).start()
    try:
        work(lane, runner)
    except BaseException as error:
        parent.send(("failed", _picklable(error), traceback.format_exc()))
    else:
        parent.send()


def _follow_parent(pipe: Connection, stop: threading.Event) -> None:
    with suppress(EOFError, OSError):
        while pipe.recv_bytes():
            stop.set()
    os._exit(1)


def _drop_sockets(*, but: int) -> None:
    """Two lanes must not talk on one inherited connection. Its pool finds it dead, and opens another."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, but}:
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.dup2(nowhere, descriptor)
    os.close(nowhere)


def _picklable(error: BaseException) -> BaseException:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
