"""What jobs have spent, by account and day."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, time, timezone
from typing import NamedTuple

from metered_fetch.job.money import Price
from metered_fetch.store.files.layout import JobFiles
from metered_fetch.store.ownership import tallies
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.ledger import debits_since

IN_DOUBT = "in_doubt"
KINDS = "fresh", "replayed", "retried", "failed", IN_DOUBT


class Heading(NamedTuple):
    job: str
    account: str
    day: date
    price: Price | None
    """None for what an older release spent, where no run's cost tells it."""


def spending(jobs: Iterable[JobFiles], database: Database, since: date) -> dict[Heading, Counter[str]]:
    """Return the units of each kind, from the jobs' attempt rows and from every job's debits.

    A debit that no row shows yet may have been sent by a worker that is still going, or that was killed.
    """
    # The debits first: a lane that settles meanwhile then adds rows, and takes nothing away.
    debits = debits_since(database, since)
    spent: dict[Heading, Counter[str]] = {}
    for files in jobs:
        for _, tally in tallies(files, since=datetime.combine(since, time.min, timezone.utc).timestamp()):
            for item, units in tally.items().items():
                if item.day >= since:
                    heading = Heading(files.job_id, item.account, item.day, item.price)
                    spent.setdefault(heading, Counter())[item.kind] += units
    # Prices aside, as an older release's debits have none.
    unseen: Counter[tuple[object, ...]] = Counter()
    for key, units in debits.items():
        unseen[key[:3]] += units
    for heading, kinds in spent.items():
        unseen[heading[:3]] -= kinds.total()
    for key, units in debits.items():
        beyond_rows = units - spent.get(heading := Heading(*key), Counter()).total()
        if (in_doubt := min(beyond_rows, unseen[key[:3]])) > 0:
            spent.setdefault(heading, Counter())[IN_DOUBT] = in_doubt
            unseen[key[:3]] -= in_doubt
    return spent
