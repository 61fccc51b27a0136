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
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from operator import attrgetter
from typing import Any, Generic, NoReturn, TypeVar

from metered_fetch.policy.envelope import Envelope

T = TypeVar("T")

SECONDS = 3.0
SECONDS_PER_MB = 0.5
_EXTRA_MEMORY = 3 * 2**30
# A child that waits for a lock which another thread held at the fork uses no CPU.
_STUCK_SECONDS = 300
_FULL_COLLECTION_EVERY = 1000
_LABEL_BYTES = 256
_SHARED_FROM, _SHARED_BYTES = 4096, 32 * 2**20
# A list of its values is pickled several times as fast as an Envelope.
_NAMES = [each.name for each in fields(Envelope)]
_values_of = attrgetter(*_NAMES)

# Set in a child: where it says what it is doing, and the time that a step has.
_limit: tuple[mmap.mmap, float] | None = None


class GaveUp(Exception):
    """The page cannot be read. The message says why."""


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
        with self._lock:
            for is_last_try in (False, True):
                if self._child is None or self._child.parent != os.getpid():
                    self._child = _Child(function)
                child, self._child = self._child, None
                try:
                    result = child.call(envelope, arguments)
                except (EOFError, OSError, pickle.UnpicklingError):
                    # Only the timer is sure to be the page's doing.
                    if child.end() == signal.SIGPROF:
                        raise GaveUp(f"{child.label} took over {_seconds(envelope):.0f} s") from None
                    if is_last_try:
                        raise GaveUp(f"{child.label} crashed, or ran out of memory") from None
                    continue
                except BaseException:
                    child.end()
                    raise
                self._child = child
                break
        if isinstance(result, GaveUp):
            raise GaveUp(*result.args)
        return result  # type: ignore[no-any-return]


class _Child:
    def __init__(self, function: Callable[..., object]) -> None:
        self.parent = os.getpid()
        # A body is passed in shared memory, as a pipe would cost a fifth as much as parsing it.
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

    def call(self, envelope: Envelope, arguments: tuple[Any, ...]) -> Any:
        values, size = list(_values_of(envelope)), len(envelope.body)
        if _SHARED_FROM <= size <= _SHARED_BYTES - _LABEL_BYTES:
            self._shared[_LABEL_BYTES : _LABEL_BYTES + size] = envelope.body
            values[_NAMES.index("body")] = None
        self._output.write(pickle.dumps((values, size, arguments), pickle.HIGHEST_PROTOCOL))
        self._output.flush()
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


def _seconds(envelope: Envelope) -> float:
    return SECONDS + SECONDS_PER_MB * envelope.bytes / 2**20


def _serve(function: Callable[..., object], shared: mmap.mmap, input_fd: int, output_fd: int) -> NoReturn:
    """Answer until the parent closes its pipe, or dies."""
    global _limit
    try:
        _detach([input_fd, output_fd])
        # Once it has freed a block this large, glibc keeps a page's memory for the next one. That saves 40%.
        bytes(30 * 2**20)
        requests, results = os.fdopen(input_fd, "rb"), os.fdopen(output_fd, "wb")
        for number in itertools.count(1):
            values, size, arguments = pickle.load(requests)
            envelope = Envelope(*values)
            if envelope.body is None:
                envelope.body = shared[_LABEL_BYTES : _LABEL_BYTES + size]
            _limit = shared, _seconds(envelope)
            begin_step("reading it")
            signal.alarm(_STUCK_SECONDS)
            try:
                result = attempt(function, envelope, *arguments)
            except GaveUp as error:
                result = error
            signal.alarm(0)
            results.write(pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
            results.flush()
            del result
            # A page refers to itself. The collector counts objects, not bytes, and would let gigabytes of trees wait.
            gc.collect(0 if number % _FULL_COLLECTION_EVERY else 2)
    finally:
        os._exit(0)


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
