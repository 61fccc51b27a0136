"""What the stages need from their surroundings. The Airflow surface supplies it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from metered_fetch import __version__
from metered_fetch.job.account import Account
from metered_fetch.job.model import Job
from metered_fetch.job.sections import DIRECT
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import JobFiles
from metered_fetch.store.governance import require_governed
from metered_fetch.store.outages import OUTAGE_TIMEOUT
from metered_fetch.store.state.database import Database

DEFAULT_USER_AGENT = f"metered-fetch/{__version__}"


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

    @cached_property
    def database(self) -> Database:
        return Database(self.state_url, outage_timeout=self.outage_timeout)

    def account(self, conn_id: str | None) -> Account:
        return Account() if conn_id in (None, DIRECT) else self.find_account(str(conn_id))

    def files(self, job: Job) -> JobFiles:
        """Return a job's files, for reading."""
        return JobFiles(self.open_folder(job.output or self.default_output, job.output_connection), job.id)

    def governed_files(self, job: Job) -> JobFiles:
        """Return a job's files, for work that sends requests or writes."""
        files = self.files(job)
        require_governed(files.output, self.database)
        return files
