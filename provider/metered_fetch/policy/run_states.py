"""The states that a run can be in, and every move between them."""

from __future__ import annotations

import enum

from metered_fetch.policy.reasons import Name


class Stage(Name):
    DISCOVER = "discover"
    EXTRACT = "extract"
    FETCH = "fetch"
    PARSE = "parse"
    VERIFY = "verify"
    PUBLISH = "publish"

    @property
    def sends(self) -> bool:
        """Requests may still be sent in it, or after it."""
        return self in (Stage.DISCOVER, Stage.EXTRACT, Stage.FETCH)


class RunState(Name):
    RUNNING = "running"
    WAITING = "waiting"
    INTERRUPTED = "interrupted"
    PUBLISHED = "published"
    FAILED = "failed"
    SKIPPED = "skipped"
    STALLED = "stalled"
    """Never stored: how a run is shown whose process died while it was `running`."""

    @property
    def is_active(self) -> bool:
        """Something is working on the run, or will come back to it."""
        return self in (RunState.RUNNING, RunState.WAITING)

    def is_refused(self, reason: str | None) -> bool:
        """Its last try failed. Only then has a published run a reason."""
        return self is RunState.FAILED or (self is RunState.PUBLISHED and bool(reason))

    @property
    def has_ended(self) -> bool:
        return self in (RunState.PUBLISHED, RunState.FAILED, RunState.SKIPPED)


class Event(enum.Enum):
    START = enum.auto()
    """A stage begins."""
    JOIN = enum.auto()
    """Another lane begins the stage that the run is in."""
    WAIT = enum.auto()
    INTERRUPT = enum.auto()
    FAIL = enum.auto()
    KEEP = enum.auto()
    """A published run fails to be read again, and keeps its records."""
    SKIP = enum.auto()
    PUBLISH = enum.auto()
    ACCEPT = enum.auto()
    """The user overrules what the run was refused for."""


_UNDER_WAY = {
    Event.START: RunState.RUNNING,
    Event.JOIN: RunState.RUNNING,
    Event.WAIT: RunState.WAITING,
    Event.INTERRUPT: RunState.INTERRUPTED,
    Event.FAIL: RunState.FAILED,
    Event.KEEP: RunState.PUBLISHED,
    Event.SKIP: RunState.SKIPPED,
    Event.PUBLISH: RunState.PUBLISHED,
}

# Lanes and rival processes report in any order, so an event that a state does not list leaves the run as it is.
MOVES: dict[RunState, dict[Event, RunState]] = {
    RunState.RUNNING: _UNDER_WAY,
    RunState.WAITING: _UNDER_WAY,
    RunState.INTERRUPTED: _UNDER_WAY,
    # One lane going on, or waiting, must not hide that another has failed.
    RunState.FAILED: {
        Event.START: RunState.RUNNING,
        Event.FAIL: RunState.FAILED,
        Event.PUBLISH: RunState.PUBLISHED,
        Event.ACCEPT: RunState.WAITING,
    },
    RunState.PUBLISHED: {
        Event.START: RunState.RUNNING,
        Event.PUBLISH: RunState.PUBLISHED,
        Event.ACCEPT: RunState.WAITING,
    },
    RunState.SKIPPED: {Event.START: RunState.RUNNING, Event.PUBLISH: RunState.PUBLISHED},
}
