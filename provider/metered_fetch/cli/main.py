"""The entry point: runs a command, and turns whatever ends it into a message and an exit code."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from metered_fetch.cli.app import app
from metered_fetch.cli.console import note
from metered_fetch.cli.session import DEBUG_VARIABLE, Stopped, is_debugging
from metered_fetch.cli.startup import tune_process, with_stack_room
from metered_fetch.errors import Interrupted, MeteredFetchError
from metered_fetch.policy.secrets import mask


def main(arguments: Sequence[str] | None = None) -> int:
    tune_process()
    return with_stack_room(lambda: _run(arguments))


def _run(arguments: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="metered-fetch")
    except SystemExit as done:
        return int(done.code or 0)
    except Stopped as stopped:
        note(f"Stopped by {signal.Signals(stopped.args[0]).name}.")
        return stopped.exit_code
    except Exception as error:
        if is_debugging():
            raise
        note(f"Error: {mask(explained(error))}")
        return 1
    finally:
        _drop_unwritable_output()
    return 0


def explained(error: Exception) -> str:
    if isinstance(error, MeteredFetchError | Interrupted):
        return str(error)
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return (
            f"{where}{error.strerror or error}. Check that the output and any file named here can be "
            "written, and have room. Then run this again."
        )
    return f"An unexpected {type(error).__name__}: {error}. For the traceback, set {DEBUG_VARIABLE}=1."


def _drop_unwritable_output() -> None:
    """Python flushes again as it exits, and would complain of a full disk or a closed pipe once more."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
