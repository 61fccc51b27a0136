"""What the stages need from the installation that they run in. The Airflow surface supplies it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from metered_fetch import __version__
from metered_fetch.job.account import Account
from metered_fetch.job.model import Job
from metered_fetch.job.sections import DIRECT
from metered_fetch.policy.scope import Scope
from metered_fetch.runs.run import Run
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import JobFiles
from metered_fetch.store.outages import OUTAGE_TIMEOUT
from metered_fetch.store.ownership import require_owner
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.ledger import Ledger

if TYPE_CHECKING:
    from metered_fetch.vendors.base import Vendor

DEFAULT_USER_AGENT = f"metered-fetch/{__version__}"

DagRunState = Literal["working", "idle", "ended"]
"""Whether a task of it is running, none is for now, or none will."""


@dataclass
class Deployment:
    state_url: str
    default_output: str
    find_account: Callable[[str], Account]
    open_folder: Callable[[str, str | None], Folder]
    """Takes a path or URL, and the id of the connection that holds its credentials."""
    user_agent: str = DEFAULT_USER_AGENT
    connections: object = None
    """`conn` in header templates."""
    macros: object = None
    hide: Callable[[str], None] = lambda secret: None
    """Keeps a value out of the logs."""
    outage_timeout: float = OUTAGE_TIMEOUT
    """How long to wait for a shared state that does not answer."""
    dag_runs: Callable[[Collection[tuple[str, str]]], Mapping[tuple[str, str], DagRunState]] = lambda asked: {}
    """Tells what it knows of DAG runs, by their DAG's id and their own."""

    @cached_property
    def database(self) -> Database:
        return Database(self.state_url, outage_timeout=self.outage_timeout)

    def account(self, conn_id: str | None) -> Account:
        return Account() if conn_id in (None, DIRECT) else self.find_account(str(conn_id))

    def vendor(self, account: Account, scope: Scope | None = None) -> Vendor:
        # Imported here, as reading a job's files needs no HTTP client.
        from metered_fetch.vendors.registry import make_vendor

        return make_vendor(account, user_agent=self.user_agent, trusts=(scope or Scope((), ())).trusts)

    def discovery_account(self, job: Job) -> Account:
        return self.account(job.discover.connection or job.connection)

    def ledger(self, job: Job, name: str, account: Account) -> Ledger:
        """Return the budgets of a run, by its stamp, or of requests outside any run."""
        return Ledger(self.database, job.id, name, job.budget, account)

    def run(self, job: Job, logical_date: datetime, **how: Any) -> Run:
        """Return a run to work on. `how` are its optional fields."""
        return Run(job, logical_date, self.writable_files(job), self.macros, **how)

    def files(self, job: Job) -> JobFiles:
        """Return a job's files, for reading."""
        return JobFiles(self.open_folder(job.output or self.default_output, job.output_connection), job.id)

    def writable_files(self, job: Job) -> JobFiles:
        """Return a job's files, for work that sends requests or writes."""
        files = self.files(job)
        require_owner(files.output, self.database)
        return files
