"""Tells the dashboard how far a run's steps have come, as its discovery may take hours."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from metered_fetch.errors import StoreUnavailable
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Discovery
from metered_fetch.store.state import run_index
from metered_fetch.store.state.database import Database

EVERY = 2.0


@contextmanager
def posting_steps(run: Run, found: Discovery, database: Database) -> Iterator[None]:
    ended = threading.Event()

    def post() -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(EVERY)
            counts = [count.model_dump(exclude={"left_out", "examples"}) for count in found.steps]
            with suppress(StoreUnavailable):  # The work itself reports that.
                run_index.post_steps(database, run.job.id, run.stamp, counts)

    thread = threading.Thread(target=post, name="metered-fetch-steps", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
