"""Ties an output to one shared state, and rebuilds that state from the run files."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator

from metered_fetch.errors import SetupError
from metered_fetch.job.account import Account
from metered_fetch.job.sections import Budget
from metered_fetch.job.values import DAY
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import FORMAT_VERSION, JobFiles
from metered_fetch.store.files.segments import segment_time
from metered_fetch.store.files.spend import Tally
from metered_fetch.store.state import run_index
from metered_fetch.store.state.database import Database
from metered_fetch.store.state.ledger import Ledger

log = logging.getLogger(__name__)

MARKER = "_state.json"


def require_owner(output: Folder, database: Database) -> None:
    """Refuse an output that belongs to another state: two would each allow the whole pace and budget."""
    marker = output.read_json(MARKER)
    if marker and marker["id"] == database.id:
        return
    if marker and marker["location"] != database.location:
        raise SetupError(
            f"{output} belongs to the shared state in {marker['location']}, but this process uses "
            f"{database.location}. Two states would double every rate and budget. Point [metered_fetch] "
            "state_url at the first, or use another `output`; if the first no longer exists, run "
            "`metered-fetch adopt JOB`."
        )
    if marker:
        log.warning("The shared state is new. Rebuilding this month's spend from %s.", output)
    adopt(output, database)


def adopt(output: Folder, database: Database) -> int:
    """Hand `output` over to `database`, carrying over its runs and recent spend. Return those units."""
    carried = 0
    for files in jobs_in(output):
        for name, tally in tallies(files, since=time.time() - 32 * DAY):
            ledger = Ledger(database, files.job_id, name, Budget(), Account())
            for lane in {item.lane for item in tally.items()}:
                spent = tally.debits(lane)
                # Another worker may have rebuilt this lane already, and be spending on it.
                if ledger.debited(lane)[0] < sum(spent.values()):
                    ledger.settle(lane, spent)
            carried += tally.units
        for stamp in files.run_stamps():
            if summary := Summary.load(files.run(stamp)):
                run_index.post_run(database, summary)
    output.write_json(
        MARKER, {"format_version": FORMAT_VERSION, "id": database.id, "location": database.location}
    )
    return carried


def jobs_in(output: Folder) -> list[JobFiles]:
    return [JobFiles(output, name) for name in output.names() if name != MARKER]


def tallies(files: JobFiles, *, since: float) -> Iterator[tuple[str, Tally]]:
    """Yield the spend of each of a job's logs that has been written to since then."""
    for name, attempts in files.logs():
        # A segment is named for its beginning, so allow for its length.
        if any(segment_time(segment) >= since - 3600 for segment in attempts.attempts.names()):
            summary = Summary.load(files.run(name))
            yield name, Tally.of(attempts, summary.old_price if summary else None)
