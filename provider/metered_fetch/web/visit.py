"""One request to the pages and its answer, free of any web framework."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol
from urllib.parse import quote

from metered_fetch.report.rendering import POLICY

DagState = Literal["on", "paused", "broken", "absent"]


class Viewer(Protocol):
    """A user who has logged in to Airflow."""

    @property
    def id(self) -> str: ...

    def jobs(self, indexed: Collection[str]) -> Mapping[str, DagState]:
        """Return the jobs that they may read, with or without a run yet, and the state of each one's DAG."""

    def may_replay(self, job: str) -> bool: ...

    def trigger(self, job: str, run_id: str, conf: dict[str, object]) -> bool:
        """Start a DAG run. Return False if it exists already."""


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
    is_framed: bool = False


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
            "Content-Security-Policy": f"{POLICY}; frame-ancestors 'self'",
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
