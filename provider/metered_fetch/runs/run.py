"""One run of a job: its date, its files, and how it was asked for. It can send nothing, and holds no connection."""

from __future__ import annotations

import hashlib
import json
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cached_property
from typing import Literal

from pydantic_core import to_jsonable_python

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.model import Job
from metered_fetch.job.schedule import Schedule
from metered_fetch.job.sections import Discover, Extract
from metered_fetch.job.templates import date_variables
from metered_fetch.runs.dates import spelled
from metered_fetch.store.files.documents import Acceptance, Fetching, Summary
from metered_fetch.store.files.layout import JobFiles, RunFiles, stamp_of


def now() -> datetime:
    return datetime.now(timezone.utc)


def digest(*settings: object) -> str:
    """Digests are stored, so a job that has not been edited must keep its own from release to release."""
    stated = [_without_later_defaults(each) if isinstance(each, Discover) else each for each in settings]
    return hashlib.sha256(json.dumps(to_jsonable_python(stated), sort_keys=True).encode()).hexdigest()[:16]


def _without_later_defaults(discover: Discover) -> object:
    in_format_1 = {"site", "sitemaps", "urls", "file", "listing", "connection", "skip_failed", "max_urls"}
    keys = in_format_1 | set(discover.model_dump(exclude_defaults=True))
    return discover.model_dump(mode="json", by_alias=True, include=keys)


@dataclass
class Run:
    job: Job
    logical_date: datetime
    job_files: JobFiles
    macros: object = None
    kind: Literal["scheduled", "manual", "backfill"] = "manual"
    urls: Sequence[str] | None = None
    """Fetch these instead of discovering. They are never rendered as templates."""
    urls_are_trusted: bool = False
    """The user's own code named them. An event's URLs must be on the job's own sites."""
    full: bool = False
    """Fetch every page in full, whatever the history says."""
    next_due: datetime | None = None
    """When its records become `late`, if not at the job's next scheduled time."""

    began_on_time: bool = field(default=False, init=False)
    """A run by hand that was live when it started stays so, as a delayed scheduled one does."""

    def __post_init__(self) -> None:
        self.logical_date = datetime.fromtimestamp(int(self.logical_date.timestamp()), timezone.utc)

    @property
    def stamp(self) -> str:
        return stamp_of(self.logical_date)

    @property
    def job_option(self) -> str:
        return shlex.quote(str(self.job.path or "JOB"))

    @property
    def date_option(self) -> str:
        """How to name this run on the command line."""
        return f"{self.job_option} --date {spelled(self.logical_date)}"

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.job)

    @cached_property
    def files(self) -> RunFiles:
        return self.job_files.run(self.stamp)

    @cached_property
    def extract(self) -> Extract:
        """How this run chooses among its URLs."""
        if not (self.full and self.job.extract.is_incremental):
            return self.job.extract
        return self.job.extract.model_copy(
            update={"select": "all", "max_age": None, "tiers": [], "limit": None}
        )

    @cached_property
    def window_start(self) -> datetime:
        return self.schedule.previous(self.logical_date)

    @cached_property
    def variables(self) -> dict[str, object]:
        return date_variables(self.logical_date, self.window_start, self.job.timezone, self.macros)

    @property
    def is_frozen(self) -> bool:
        return Fetching.load(self.files) is not None

    @property
    def carries_date(self) -> bool:
        return self.job.carries_date

    @property
    def is_only_delayed(self) -> bool:
        """A scheduled run that is late is still meant to be a snapshot, not a backfill."""
        return self.kind == "scheduled" and not self.job.catchup and not self.job.is_wholly_dated

    @property
    def is_past(self) -> bool:
        if (
            self.urls is not None
            or self.is_only_delayed
            or (self.began_on_time and not self.job.is_wholly_dated)
        ):
            return False
        return self.schedule.is_past(self.logical_date, now())

    def accepts(self, check: str) -> bool:
        acceptance = Acceptance.load(self.files)
        return acceptance is not None and check in acceptance.checks

    def summary(self) -> Summary:
        return Summary.load(self.files) or Summary(
            job=self.job.id, logical_date=self.logical_date, started_at=time.time()
        )

    def require_summary(self) -> Summary:
        """Return the summary of a run that the user has named, and which must exist."""
        if (summary := Summary.load(self.files)) is None:
            raise MeteredFetchError(
                f"{self.job.id} has no run of {spelled(self.logical_date)}. "
                f"To list its runs: metered-fetch status {self.job_option}"
            )
        return summary
