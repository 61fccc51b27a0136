"""One request to the pages and its answer, free of any web framework."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Literal, NamedTuple, Protocol
from urllib.parse import quote

from metered_fetch.report.rendering import POLICY, allowing

DagState = Literal["on", "paused", "broken", "absent", "dropped", "unloaded"]
"""A DAG that Airflow once had is `dropped` if its Python file now makes only others, and else `unloaded`."""

SCRIPT = (files(__package__) / "templates" / "page.js").read_text(encoding="utf-8")
PAGE_POLICY = f"{POLICY}; script-src {allowing(SCRIPT)}"


class Request(NamedTuple):
    """A DAG run that a button has started for a run. Its id is `<action>__<the run's stamp>__...`."""

    run_id: str
    state: str
    at: float

    @property
    def action(self) -> str:
        return self.run_id.partition("__")[0]


class Viewer(Protocol):
    """A user who has logged in to Airflow."""

    @property
    def id(self) -> str: ...

    @property
    def factory_dags(self) -> Mapping[str, str]:
        """The description of each DAG that was made from a job's file, and so takes the buttons' parameters."""

    def jobs(self, indexed: Collection[str]) -> Mapping[str, DagState]:
        """Return the jobs that they may read, with or without a run yet, and the state of each one's DAG."""

    def may_replay(self, job: str) -> bool: ...

    def wrong_connections(self) -> list[str]:
        """Say what is wrong with the connections that they may read."""

    def last_request(self, job: str, stamp: str) -> Request | None: ...

    def requested(self, job: str) -> set[str]:
        """Return the stamps of the runs for which a button's DAG run is queued or running."""

    def trigger(self, job: str, run_id: str, conf: dict[str, object]) -> bool:
        """Start a DAG run. Return False if one that was started under this id has yet to end."""


@dataclass(frozen=True)
class Visit:
    viewer: Viewer
    method: str
    path: str
    """Below `root`, with no slash in front."""
    root: str
    """The path of the overview, with Airflow's own prefix, and no slash at the end."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The query of a GET, or the form of a POST."""
    airflow_major: int = 3


@dataclass(frozen=True)
class Answer:
    body: str | Iterator[bytes]
    """A page, or a download that is sent as it is made."""
    status: int = 200
    more_headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"{PAGE_POLICY}; frame-ancestors 'self'",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
            **self.more_headers,
        }


def redirect(url: str) -> Answer:
    """Answer a form with a page that can be reloaded."""
    return Answer("", 303, {"Location": url})


def attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{quote(name, safe="")}"'}
