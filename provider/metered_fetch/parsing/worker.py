"""A child process in which pages are read, so that one page cannot hang or crash a run.

Lexbor, lxml and `re` can each take hours on the wrong input, and none can be interrupted. A child can: the kernel
ends it when a step has used up its CPU time, which a busy machine does not shorten.
"""

from __future__ import annotations

import gc
import itertools
import mmap
import os
import pickle
import resource
import signal
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.memory import reuse_freed_memory

T = TypeVar("T")

SECONDS = 3.0
SECONDS_PER_MB = 0.5
_EXTRA_MEMORY = 3 * 2**30
# A child that waits for a lock which another thread held at the fork uses no CPU.
_STUCK_SECONDS = 300
_FULL_COLLECTION_EVERY = 1000
_LABEL_BYTES = 256
_SHARED_BYTES = 64 * 2**20
# Results are sent together, but none waits longer than this and the page after it.
_SEND_SECONDS = 0.02

# Set in a child: where it says what it is doing, and the time that a step has.
_limit: tuple[mmap.mmap, float] | None = None


class GaveUp(Exception):
    """The page cannot be read. The message says why."""


class Call(NamedTuple):
    size: int
    """Of the page in bytes, which sets the time that it gets."""
    arguments: tuple[Any, ...]


def begin_step(label: str) -> None:
    """Say what is being read, and start its time anew. Outside a child this does nothing."""
    if _limit:
        shared, seconds = _limit
        shared[:_LABEL_BYTES] = label.encode()[:_LABEL_BYTES].ljust(_LABEL_BYTES)
        signal.setitimer(signal.ITIMER_PROF, seconds)


def attempt(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in this process. Raises GaveUp."""
    try:
        return function(*arguments)
    except Exception as error:
        raise GaveUp(f"{type(error).__name__}: {error}") from None


class Worker(Generic[T]):
    """Calls a function of a page in a child, which is forked when first needed and again after it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: _Child | None = None

    def call(self, function: Callable[..., T], envelope: Envelope, *arguments: Any) -> T:
        """`function` must be the same each time. Raises GaveUp."""
        [result] = self.call_each(function, [Call(envelope.bytes, (envelope, *arguments))])
        if isinstance(result, GaveUp):
            raise GaveUp(*result.args)
        return result

    def call_each(self, function: Callable[..., T], calls: Sequence[Call]) -> Iterator[T | GaveUp]:
        """Yield each call's result, while the child goes on with the next. Until the last, the worker is busy."""
        with self._lock:
            done = 0
            if len(calls) > 1:
                with suppress(_Died):
                    for result in self._results(function, calls):
                        done += 1
                        yield result
            # Results that a dying child had yet to send are lost, so any of the rest may be the cause.
            for call in calls[done:]:
                yield self._result(function, call)

    def _result(self, function: Callable[..., T], call: Call, *, is_last_try: bool = False) -> T | GaveUp:
        try:
            [result] = self._results(function, [call])
        except _Died as died:
            label, cause = died.args
            # Only the timer is sure to be the page's doing.
            if cause == signal.SIGPROF:
                return GaveUp(f"{label} took over {_seconds(call):.0f} s")
            if is_last_try:
                return GaveUp(f"{label} crashed, or ran out of memory")
            return self._result(function, call, is_last_try=True)
        return result

    def _results(self, function: Callable[..., T], calls: Sequence[Call]) -> Iterator[T | GaveUp]:
        if self._child is None or self._child.parent != os.getpid():
            self._child = _Child(function)
        child, self._child = self._child, None
        try:
            child.send(calls)
            for _ in calls:
                yield child.receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            cause = child.end()
            raise _Died(child.label, cause) from None
        except BaseException:
            child.end()
            raise
        self._child = child


class _Died(Exception):
    """Has what the child was doing, and the signal that ended it."""


class _Child:
    def __init__(self, function: Callable[..., object]) -> None:
        self.parent = os.getpid()
        # Pages are passed in shared memory, as a pipe would cost a fifth as much as parsing them.
        self._shared = mmap.mmap(-1, _SHARED_BYTES)
        (their_input, our_output), (our_input, their_output) = os.pipe(), os.pipe()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # About threads; see _STUCK_SECONDS.
            pid = os.fork()
        if not pid:
            _serve(function, self._shared, their_input, their_output)
        os.close(their_input)
        os.close(their_output)
        self._input, self._output = os.fdopen(our_input, "rb"), os.fdopen(our_output, "wb")
        self.end = weakref.finalize(self, _end, self.parent, pid, self._input, self._output)

    @property
    def label(self) -> str:
        return self._shared[:_LABEL_BYTES].decode(errors="ignore").strip(" \0")

    def send(self, calls: Sequence[Call]) -> None:
        """The pipe carries the end of the calls in shared memory or, if they do not fit there, the calls."""
        message: Sequence[Call] | int = calls
        self._shared.seek(_LABEL_BYTES)
        with suppress(ValueError):
            pickle.dump(calls, self._shared, pickle.HIGHEST_PROTOCOL)
            message = self._shared.tell()
        pickle.dump(message, self._output, pickle.HIGHEST_PROTOCOL)
        self._output.flush()

    def receive(self) -> Any:
        return pickle.load(self._input)


def _end(parent: int, pid: int, *pipes: Any) -> int | None:
    """End a child and return the signal that it died of."""
    for pipe in pipes:
        with suppress(OSError):
            pipe.close()
    if parent == os.getpid():
        with suppress(ChildProcessError):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if not ended:
                os.kill(pid, signal.SIGKILL)
                status = os.waitpid(pid, 0)[1]
            return os.WTERMSIG(status)
    return None


def _seconds(call: Call) -> float:
    return SECONDS + SECONDS_PER_MB * call.size / 2**20


def _serve(function: Callable[..., object], shared: mmap.mmap, input_fd: int, output_fd: int) -> NoReturn:
    """Answer until the parent closes its pipe, or dies."""
    global _limit
    try:
        _detach([input_fd, output_fd])
        reuse_freed_memory()  # Saves 40% of the parsing.
        requests, results = os.fdopen(input_fd, "rb"), os.fdopen(output_fd, "wb", 2**16)
        served = itertools.count(1)
        while True:
            message, sent = pickle.load(requests), time.monotonic()
            calls = (
                pickle.loads(memoryview(shared)[_LABEL_BYTES:message]) if type(message) is int else message
            )
            for number, call in enumerate(calls, 1):
                _limit = shared, _seconds(call)
                results.write(_answer(function, call))
                if number == len(calls) or time.monotonic() - sent > _SEND_SECONDS:
                    results.flush()
                    sent = time.monotonic()
                # A page refers to itself. The collector counts objects, not bytes, and would let gigabytes of trees wait.
                gc.collect(0 if next(served) % _FULL_COLLECTION_EVERY else 2)
            del message, calls
    finally:
        os._exit(0)


def _answer(function: Callable[..., object], call: Call) -> bytes:
    begin_step("reading it")
    signal.alarm(_STUCK_SECONDS)
    try:
        result = attempt(function, *call.arguments)
    except GaveUp as error:
        result = error
    signal.alarm(0)
    return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)


def _detach(pipes: list[int]) -> None:
    """Let go of the parent's signals, sockets and locks on files."""
    gc.freeze()  # Its garbage is not ours to finalise.
    gc.disable()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGPROF, signal.SIGALRM))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in {0, 1, 2, *map(int, os.listdir("/dev/fd"))} - {nowhere, *pipes}:
        # Closed, its number could go to a new file while an object still holds it.
        os.dup2(nowhere, descriptor)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError), open("/proc/self/statm") as sizes:
        most = int(sizes.read().split()[0]) * mmap.PAGESIZE + _EXTRA_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
