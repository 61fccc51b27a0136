"""The errors this package raises on purpose. Each message gives the cause and the way out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class MeteredFetchError(Exception):
    """Base class. Trying again unchanged would fail the same way."""


class JobError(MeteredFetchError):
    """A job file, or a file that it names, is wrong."""


class SetupError(MeteredFetchError):
    """A connection, a pool, the output or the shared state is set up wrongly."""


class AccountError(MeteredFetchError):
    """The vendor refuses the account: a bad key, a suspension, no credit left."""


class DiscoveryError(MeteredFetchError):
    """The list of URLs is missing, empty or incomplete."""


class Refusal(MeteredFetchError):
    """A failure with findings, which the run's summary keeps."""

    def __init__(self, message: str, findings: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)
        # The parts of the message, where `policy.findings.refusal_of` has worded it.
        self.cause = ""
        self.remedies: list[Any] = []
        self.proposals: list[str] = []


class PlanRefused(Refusal):
    """The plan was refused before any page was paid for."""


class BudgetExceeded(MeteredFetchError):
    """The work does not fit in a budget."""


class FetchStopped(Refusal):
    """Fetching stopped early. The run keeps its pages and can be resumed."""


class ChecksFailed(Refusal):
    """What was fetched is not good enough to publish."""


class StoreUnavailable(MeteredFetchError):
    """The shared state or the output did not answer. Unlike the others, this may pass by itself."""


class Signal(Exception):
    """Not a failure: a stage telling its runner what to do next."""


class Skip(Signal):
    """The run has nothing to do."""


class Wait(Signal):
    """Give the worker back, and call the stage again in `seconds`."""

    def __init__(self, seconds: float, reason: str) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Interrupted(Signal):
    """The stage was told to stop, and has stored what it had."""
