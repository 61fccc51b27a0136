"""What the dashboard knows of a job, as the web server cannot read job files or connections."""

from __future__ import annotations

from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from metered_fetch.job.account import Account
from metered_fetch.job.model import Job, When
from metered_fetch.job.sections import DIRECT, Alerts, Budget
from metered_fetch.job.values import Moment


class AccountEntry(BaseModel):
    name: str = DIRECT
    price: Decimal | None = None
    currency: str = "USD"
    budget: Budget = Budget()

    def money(self, units: int) -> str | None:
        return Account(price=self.price, currency=self.currency).money(units)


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

    def as_job(self, job_id: str) -> Job:
        """Return a job that is good for its schedule and its files, and for nothing else."""
        settings = {name: value for name, value in self if name in Job.model_fields}
        alerts = Alerts.model_construct(stale_after=self.stale_after)
        job = Job.model_construct(id=job_id, alerts=alerts, **settings)
        job._path = Path(self.path) if self.path else None  # A relative `output` counts from it.
        return job
