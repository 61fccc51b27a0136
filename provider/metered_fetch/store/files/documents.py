"""The JSON documents that the stages leave in a run's folder for each other."""

from __future__ import annotations

from datetime import datetime
from itertools import accumulate, pairwise
from typing import ClassVar, Literal, TypeVar

from pydantic import BaseModel

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.money import Price, price_behind
from metered_fetch.policy.drift import Profile
from metered_fetch.policy.findings import Explanation, Finding
from metered_fetch.policy.levels import Listed
from metered_fetch.policy.reasons import LeftOut
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.policy.sources import Source
from metered_fetch.store.files.layout import RunFiles

D = TypeVar("D", bound="Document")
S = TypeVar("S", bound="Summary")

Coverage = Literal["full", "changed", "partial", "dated"]
Partial = Literal["", "urls", "limit", "window"]


class Document(BaseModel):
    name: ClassVar[str]
    made_by: ClassVar[str]

    @classmethod
    def load(cls: type[D], files: RunFiles, part: str = "") -> D | None:
        document = files.read(cls.name + part)
        return None if document is None else cls.model_validate(document)

    @classmethod
    def require(cls: type[D], files: RunFiles, part: str = "") -> D:
        if document := cls.load(files, part):
            return document
        raise MeteredFetchError(
            f"Run {files.stamp} has no {cls.name}{part}.json in {files.folder}. Run its {cls.made_by} stage "
            "first. If that has run, the workers do not share this `output`."
        )

    def save(self, files: RunFiles, part: str = "") -> None:
        files.write(self.name + part, self.model_dump(mode="json"))

    @classmethod
    def discard(cls, files: RunFiles) -> None:
        files.folder.remove(f"{cls.name}.json")


class RunStart(Document):
    """Written when a run first starts."""

    name, made_by = "run", "discover"

    started_at: float
    live: bool
    """It takes turns with the job's other live runs, which a backfill does not."""
    dated_by_fire_time: bool = False
    """Otherwise a hand-written DAG's run is filed under the start of its data interval."""


class StepCount(BaseModel):
    """How the requests of one step, or of a crawl, ended. A list of many pages is one request."""

    name: str
    requests: int = 0
    done: int = 0
    pages: int = 0
    rows: int = 0
    empty: int = 0
    """Replies that state an empty list."""
    failed: int = 0
    gone: int = 0
    cut: int = 0
    """Lists that go on beyond a bound that the job states."""
    left_out: dict[str, int] = {}
    examples: dict[str, str] = {}

    def leave_out(self, reason: str, example: str) -> None:
        self.left_out[str(reason)] = self.left_out.get(reason, 0) + 1
        self.examples.setdefault(str(reason), example)


class Discovery(Document):
    name, made_by = "discovery", "discover"

    round: int
    """How many discoveries the run has had before. Each has idempotency keys of its own."""
    settings: str
    """A digest of the settings behind it."""
    started_at: float
    state: Literal["started", "complete", "failed", "refused", "accepted"] = "started"
    """`refused` is complete, with a plan that was refused, and `accepted` once the user has overruled that."""
    entries: int = 0
    invalid: int = 0
    named_hosts: list[str] = []
    https_only: bool = False
    carried: list[str] = []
    skipped: dict[str, str] = {}
    """Sitemaps left out, with why."""
    sources: list[Source] = []
    notes: list[str] = []
    from_event: bool = False
    file_has_secrets: bool = False
    """They are masked in the plan, so each task reads `discover.file` again."""
    units: int = 0
    requests: int = 0
    latency: float | None = None
    steps: list[StepCount] = []
    """Empty unless the pages come by steps or a crawl."""
    steps_settings: str = ""
    step_files: dict[int, list[str]] = {}
    """The headers of each `for_each.file`, by the step's index."""
    step_problems: list[Finding] = []
    since_round: int = 0
    """The first discovery whose replies to steps this one takes over."""
    replay: int = 0
    """The last replay for which the steps were walked again."""


class RequestOptions(BaseModel):
    """What shapes the requests to one group of hosts."""

    region: str | None = None
    render: bool = False
    params: dict[str, str] = {}
    headers: dict[str, str] = {}
    """Only headers that cannot hold a secret."""


class Plan(Document):
    name, made_by = "plan", "extract"

    made_at: float
    past: bool
    coverage: Coverage
    next_due: datetime
    connection: str
    options: dict[str, RequestOptions]
    """By entry of `hosts`; the job's own under the empty name."""
    dated_params: bool = False
    dated_headers: bool = False
    discovered: int
    """Every entry found, repeats included."""
    eligible: int
    """Distinct URLs that passed the filters, before selection."""
    planned: int
    left_out: dict[str, int]
    left_out_examples: dict[str, list[str]] = {}
    shards: list[int] = []
    """The rows in each shard file."""
    units: int = 0
    is_baseline: bool = False
    """A live run over the job's own sources, which later runs are compared with."""
    scope: str = ""
    """A digest of the settings that decide `eligible`."""
    left_sitemap: int = 0
    left_sitemap_examples: list[str] = []
    listed: Listed | None = None
    share_left: float = 1.0
    """The share of the job's URLs that an edit, or an accepted fall, has left. Its counts are judged by that."""
    still_gone: int = 0
    """Listed URLs that were gone when last tried, and that this run does not try."""
    reread: int = 0
    """Planned pages that are read from earlier runs, and not fetched."""
    full: bool = False
    """Every page was asked for."""
    aged: int = 0
    """Pages that are due only for `max_age`."""
    notes: list[str] = []
    accepted: list[Finding] = []
    replay: int = 0
    """The last replay whose new pages it has taken in."""

    def positions(self, lane: int, lanes: int) -> list[range]:
        """Return the positions in each of a lane's shards."""
        return [range(*ends) for ends in pairwise([0, *accumulate(self.shards)])][lane::lanes]


class Acceptance(Document):
    """The refusals that the user has overruled for this run."""

    name, made_by = "acceptance", "discover"

    checks: list[str]
    tokens: list[str] = []
    """Name the requests for it, so that a retried task accepts nothing further."""


class Fetching(Document):
    """Its presence freezes the plan."""

    name, made_by = "fetching", "fetch"

    started_at: float
    lanes: int


class Replay(Document):
    name, made_by = "replay", "discover"

    round: int
    token: str
    """Names the request for it, so that a retried task does not start a second one."""


class Parsed(Document):
    """One lane's parsed output."""

    name, made_by = "parsed/lane-", "parse"

    settings: str
    round: int
    records: str
    results: str
    problems: list[Finding] = []
    last_step: StepCount | None = None


class AirflowTask(BaseModel):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int | None = None


class Summary(Document):
    """The account of a run, kept up to date for failed runs too."""

    name, made_by = "summary", "verify"

    job: str
    logical_date: datetime
    state: RunState = RunState.RUNNING
    stage: Stage = Stage.DISCOVER
    lane: int = 0
    reason: str | None = None
    """Why it failed, waits or was skipped, with the way out."""
    explanation: Explanation | None = None
    """The parts of a failed run's `reason`. Older releases stored none."""
    task: AirflowTask | None = None
    """The task that last changed its state, unless the command did."""
    started_at: float = 0.0
    updated_at: float = 0.0
    coverage: Coverage | None = None
    past: bool = False
    partial: Partial = ""
    """Set if it is over given URLs, under a trial limit, or over the pages that changed on an earlier date."""
    limit: int | None = None
    """The job's `extract.limit`."""
    discovered: int = 0
    eligible: int = 0
    planned: int = 0
    good: int = 0
    """URLs that passed every check."""
    records: int = 0
    unpublished: dict[str, int] = {}
    """Every other discovered URL, by reason. These and `good` add up to `discovered`."""
    dead_letters: int = 0
    failed_checks: list[Finding] = []
    """What stops publication."""
    page_failures: list[Finding] = []
    field_problems: list[Finding] = []
    accepted: list[Finding] = []
    """Drift that the user accepted."""
    skipped_sitemaps: dict[str, str] = {}
    left_sitemap: int = 0
    left_sitemap_examples: list[str] = []
    notes: list[str] = []
    profile: Profile | None = None
    site: Profile | None = None
    """The figures of the current view as this run leaves it."""
    changes: dict[str, int] = {}
    """The records that it added, changed and removed, as of when it was published."""
    published_again: bool = False
    requests: int = 0
    replays: int = 0
    units: int = 0
    cost: str | None = None
    old_price: Price | None = None
    """For its attempts that were stored without one."""
    verified: list[Parsed] = []
    """The parsed files that were judged, and the only ones that publish may take."""

    @classmethod
    def load(cls: type[S], files: RunFiles, part: str = "") -> S | None:
        summary = super().load(files, part)
        if summary and "partial" not in summary.model_fields_set:
            # An older release wrote it.
            summary.old_price = price_behind(summary.cost, summary.units)
            if (
                summary.coverage in (None, "partial")
                and (found := Discovery.load(files))
                and found.from_event
            ):
                summary.partial = "urls"
            elif summary.unpublished.get(LeftOut.LIMIT):
                summary.limit = summary.planned
        return summary


class Published(Summary):
    """The summary as it was when the records now in place were published."""

    name, made_by = "published", "publish"

    is_baseline: bool = False
    scope: str = ""
