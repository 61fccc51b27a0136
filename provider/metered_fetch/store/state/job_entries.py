"""What the dashboard knows of a job, as the web server cannot read job files or connections."""

from __future__ import annotations

from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from metered_fetch.job.model import Job, When
from metered_fetch.job.money import Price, price_of
from metered_fetch.job.sections import DIRECT, Alerts, Budget
from metered_fetch.job.values import Moment


class AccountEntry(BaseModel):
    name: str = DIRECT
    price: Decimal | None = None
    currency: str = "USD"
    budget: Budget = Budget()

    @property
    def unit_price(self) -> Price:
        return price_of(self.price, self.currency)


class Sizes(BaseModel):
    """What the job's last plan showed, from which a backfill is priced."""

    pages: int
    """The most that a run would fetch."""
    page_units: int
    discovery_units: int
    has_lastmods: bool


class JobEntry(BaseModel):
    """The settings that a job last ran with. It holds no secret."""

    description: str | None = None
    schedule: When | None = None
    timezone: str = "UTC"
    start_date: Moment | None = None
    end_date: Moment | None = None
    output: str | None = None
    output_connection: str | None = None
    budget: Budget = Budget()
    connection: str = DIRECT
    path: str = ""
    stale_after: float | None = None
    budget_at: float = Alerts().budget_at
    account: AccountEntry = AccountEntry()
    source_hosts: list[str] = []
    planned_hosts: list[str] = []
    scheduled_since: str | None = None
    """The stamp at which its schedule was last changed."""
    backfill: str = "dated"
    carries_date: bool = False
    is_wholly_dated: bool = False
    sizes: Sizes | None = None

    @property
    def why_no_backfill(self) -> str | None:
        """Say why a run for an earlier date could not fetch that date's data."""
        if self.is_wholly_dated:
            return None
        if self.backfill == "live":
            return "With `backfill: live`, today's pages would be filed under an earlier date."
        if not self.carries_date and self.sizes and not self.sizes.has_lastmods:
            return (
                "Its requests carry no date and its URLs have no lastmod, so it can fetch only today's pages."
            )
        return None

    def as_job(self, job_id: str) -> Job:
        """Return a job that is good for its schedule and its files, and for nothing else."""
        settings = {name: value for name, value in self if name in Job.model_fields}
        alerts = Alerts.model_construct(stale_after=self.stale_after)
        job = Job.model_construct(id=job_id, alerts=alerts, **settings)
        job._path = Path(self.path) if self.path else None  # A relative `output` counts from it.
        return job
