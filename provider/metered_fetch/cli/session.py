"""What surrounds a command: its streams, its logs, and the signals that stop it."""

from __future__ import annotations

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from metered_fetch.airflow.settings import ignoring_warnings
from metered_fetch.cli.console import Console, note, warn
from metered_fetch.cli.startup import import_arrow

DEBUG_VARIABLE = "METERED_FETCH_DEBUG"
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A supervisor may signal a process and then its group, which is still one request.
_SAME_REQUEST = 1.0


class Stopped(BaseException):
    """A signal asked the command to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.exit_code = 128 + number


def is_debugging() -> bool:
    return os.environ.get(DEBUG_VARIABLE, "0") not in ("", "0")


@contextmanager
def session(as_json: bool = False) -> Iterator[Console]:
    console = Console(sys.stdout, as_json)
    with ExitStack() as stack:
        # What a library or a user's parser prints must not end up among the results.
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.enter_context(_stopping_on_signals())
        if not is_debugging():
            stack.enter_context(_only_our_warnings())
        import_arrow()
        yield console


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


@contextmanager
def _only_our_warnings() -> Iterator[None]:
    ours, handler = logging.getLogger("metered_fetch"), _Warnings()
    level, propagate = ours.level, ours.propagate
    ours.addHandler(handler)
    ours.setLevel(logging.WARNING)
    ours.propagate = False
    try:
        with ignoring_warnings():
            yield
    finally:
        ours.removeHandler(handler)
        ours.setLevel(level)
        ours.propagate = propagate


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    asked_at: list[float] = []

    def stop(number: int, frame: object) -> None:
        asked_at.append(time.monotonic())
        if len(asked_at) == 1:
            raise Stopped(number)
        if asked_at[-1] - asked_at[0] > _SAME_REQUEST:
            note("Stopped at once.")
            os._exit(Stopped(number).exit_code)

    # One that is ignored, as under nohup, stays ignored.
    earlier = {
        each: signal.signal(each, stop) for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
