"""The validated job."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from metered_fetch.job.auto import AutoKind, with_auto
from metered_fetch.job.cron import parse_schedule
from metered_fetch.job.fields import FieldSpec, Items
from metered_fetch.job.sections import (
    Alerts,
    Budget,
    Discover,
    Expect,
    Extract,
    Fetch,
    HostFetch,
    PageExpect,
    Retry,
)
from metered_fetch.job.templates import carries_date
from metered_fetch.job.values import Duration, ImportPath, Moment, OneOrMany, Section, Zone
from metered_fetch.job.web import Host

S = TypeVar("S", bound=BaseModel)

RECORD_COLUMNS = (
    "url", "final_url", "status", "content_type", "bytes", "region_used", "lastmod", "logical_date",
    "fetched_at", "late", "coverage", "attempt_id",
)  # fmt: skip
# Readers make a column of the folder's name, which would hide one of the file's own.
TAKEN_NAMES = (*RECORD_COLUMNS, "run")
_names_the_client = re.compile(
    r"(?i)user-agent|authorization|date|.*(request|trace|correlation|run)-?id"
).fullmatch


class AssetSchedule(Section):
    """Run when an Airflow asset is updated."""

    assets: OneOrMany[str]
    """Asset URIs. An event on any of them starts a run."""

    @field_validator("assets")
    @classmethod
    def _names_an_asset(cls, assets: list[str]) -> list[str]:
        if not assets or not all(assets):
            raise ValueError("give at least one asset URI, and no empty one")
        return assets


def _checked_timing(text: str) -> str:
    parse_schedule(text)
    return text


When = Annotated[
    Annotated[str, AfterValidator(_checked_timing), Tag("timed")]
    | Annotated[AssetSchedule, Tag("on assets")],
    Discriminator(lambda value: "on assets" if isinstance(value, dict | AssetSchedule) else "timed"),
]


class HostOverrides(Section):
    """Settings for one host. Each key replaces the job's; `fields`, `params` and `headers` merge by name."""

    fetch: HostFetch = HostFetch()
    """How its requests are made."""
    retry: Retry = Retry()
    """How they are tried again."""
    expect: PageExpect = PageExpect()
    """The checks on its pages."""
    fields: dict[str, FieldSpec] = {}
    """How its pages are read."""
    items: Items | None = None
    """Selects the items on its pages."""


@dataclass(frozen=True)
class HostRules:
    """The job's settings with one host's overrides applied."""

    fetch: Fetch
    retry: Retry
    expect: Expect
    fields: dict[str, FieldSpec]
    items: Items | None


class Job(Section):
    """A collection job. Only `id` and `discover` are required."""

    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=200)]
    """The DAG id, and the job's folder under `output`."""
    description: str | None = None
    """Shown in Airflow."""
    owner: str | None = None
    """The DAG's owner."""
    tags: OneOrMany[str] = []
    """The DAG's tags."""
    queue: str | None = None
    """The executor queue of every task."""
    task_retries: Annotated[int, Field(ge=0)] = 3
    """Airflow's retries of a task that crashed. A retry resumes, and does not reset a URL's attempts."""
    schedule: When | None = None
    """A cron expression, a preset such as `@daily`, a duration, or assets."""
    timezone: Zone = "UTC"
    """The zone of the schedule, of the dates below, and of `ds` in templates."""
    start_date: Moment | None = None
    """No run is scheduled before this."""
    end_date: Moment | None = None
    """No run is scheduled after this. A date includes that whole day."""
    catchup: bool = False
    """Make the runs that were missed since `start_date`."""
    overrun: Literal["queue", "skip"] = "queue"
    """What a live run does while another is running. Setting it also allows a plan longer than the interval."""
    priority: int = 1
    """Higher goes first, for pool slots and for a shared rate limit."""
    connection: str | None = None
    """The Airflow connection of the vendor. Default: fetch directly."""
    output: str | None = None
    """A folder or object-store path. Default: `[metered_fetch] output`."""
    output_connection: str | None = None
    """The Airflow connection with the credentials for `output`."""
    keep_pages: Duration | None = None
    """Delete page bodies older than this, unless they are current. Records stay. Default: keep everything."""
    backfill: Literal["dated", "live"] = "dated"
    """What a historical run fetches: what belongs to its date, or everything as it is now."""
    discover: Discover
    """Where the URLs come from."""
    extract: Extract = Extract()
    """Which of them are fetched."""
    fetch: Fetch = Fetch()
    """How requests are made."""
    retry: Retry = Retry()
    """How failed requests are tried again."""
    expect: Expect = Expect()
    """What must hold before the run is published."""
    auto: AutoKind | None = None
    """Adds the columns of a product or an article, read with no selectors."""
    fields: dict[str, FieldSpec] = {}
    """The columns to read from each page. They replace or add to those of `auto`."""
    items: Items | None = None
    """Makes one record per match instead of one per page."""
    key: OneOrMany[str] = []
    """The columns that identify a record. A run then has one row for each key."""
    parser: ImportPath | None = None
    """A Python function that reads a page, for what selectors cannot."""
    hosts: dict[Host, HostOverrides] = {}
    """Overrides for a host and its subdomains. The most specific name wins."""
    budget: Budget = Budget()
    """Hard caps on what the job spends."""
    alerts: Alerts = Alerts()
    """Who is alerted, and when."""

    _path: Path | None = PrivateAttr(default=None)

    @field_validator("schedule", mode="before")
    @classmethod
    def _read_schedule(cls, value: object) -> object:
        if isinstance(value, list):
            raise ValueError("give one cron expression, or write a list of assets as {assets: [...]}")
        return None if value in ("none", "None") else value

    @field_validator("hosts", mode="wrap")
    @classmethod
    def _hosts_are_distinct(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        hosts = handler(value)
        if len(hosts) < len(value):
            raise ValueError("two of these are spellings of the same host; merge them")
        return hosts

    @property
    def path(self) -> Path | None:
        """The file the job was read from."""
        return self._path

    def host_key(self, host: str) -> str | None:
        """Return the entry of `hosts` that applies to `host`, which may carry a port."""
        if not self.hosts:
            return None
        labels = host.split(".")
        bare = (host.rpartition(":")[0] if host[-1:] != "]" and ":" in host else host).split(".")
        names = (".".join(parts[start:]) for start in range(len(labels)) for parts in (labels, bare))
        return next((name for name in names if name in self.hosts), None)

    def rules(self, host_key: str | None) -> HostRules:
        """Return the settings in force under an entry of `hosts`, or the job's own for None."""
        if host_key is None:
            return HostRules(self.fetch, self.retry, self.expect, self.with_auto(self.fields), self.items)
        own = self.hosts[host_key]
        return HostRules(
            fetch=_overlay(self.fetch, own.fetch),
            retry=_overlay(self.retry, own.retry),
            expect=_overlay(self.expect, own.expect),
            fields=self.with_auto(self.fields | own.fields),
            items=own.items or self.items,
        )

    def with_auto(self, fields: dict[str, FieldSpec]) -> dict[str, FieldSpec]:
        return with_auto(self.auto, fields, has_parser=bool(self.parser)) if self.auto else fields

    def all_rules(self) -> dict[str | None, HostRules]:
        return {key: self.rules(key) for key in (None, *self.hosts)}

    def extracting(self, **settings: object) -> Job:
        """Return the job with other settings under `extract`."""
        return self.model_copy(update={"extract": self.extract.model_copy(update=settings)})

    def params_carry_date(self, host_key: str | None) -> bool:
        return any(map(carries_date, self.rules(host_key).fetch.params.values()))

    @property
    def has_dated_params(self) -> bool:
        return any(map(self.params_carry_date, (None, *self.hosts)))

    @property
    def has_dated_headers(self) -> bool:
        """A reply may then hold only that date's records. No historical run relies on it, as nothing proves it."""
        headers = (pair for rules in self.all_rules().values() for pair in rules.fetch.headers.items())
        return any(carries_date(value) and not _names_the_client(name) for name, value in headers)

    @property
    def carries_date(self) -> bool:
        """Some request depends on the run's date."""
        sources = self.discover
        return self.has_dated_params or bool(sources.dated_steps) or any(map(carries_date, sources.templates))

    @property
    def is_wholly_dated(self) -> bool:
        """Every request does, so a run is as good late as on time."""
        sources = self.discover
        if self.params_carry_date(None) or sources.dated_steps:
            return True
        return not (sources.steps or sources.site or sources.file) and all(
            map(carries_date, sources.templates)
        )


def _overlay(base: S, override: BaseModel) -> S:
    stated = {name: getattr(override, name) for name in override.model_fields_set}
    merged = {name: getattr(base, name) | value for name, value in stated.items() if isinstance(value, dict)}
    if "headers" in merged:
        # Header names ignore case, so the host's spelling must not stand beside the job's.
        merged["headers"] = dict({name.lower(): (name, v) for name, v in merged["headers"].items()}.values())
    return base.model_copy(update=stated | merged)
