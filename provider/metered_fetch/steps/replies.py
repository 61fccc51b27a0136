"""The replies to steps that a run has stored, by their request's identity."""

from __future__ import annotations

import pickle
from collections.abc import Callable

import pyarrow.compute as pc

from metered_fetch.policy.envelope import Envelope, Outcome
from metered_fetch.steps.rows import scratch_database
from metered_fetch.store.files.attempts import DISCOVERY_LANE, Attempt, AttemptLog, PageStore
from metered_fetch.traffic.queued_request import LISTING, PAGE, SESSION, STEP, QueuedRequest
from metered_fetch.traffic.reply_handler import FetchResult


class Replies:
    """On disk, as a step may make millions of requests."""

    def __init__(self, log: AttemptLog, *, since_round: int = 0) -> None:
        """`since_round` is the first discovery whose replies still serve."""
        self.flush: Callable[[], None] = lambda: None
        """Stores what has been added, so that it can be read back."""
        self._pages: list[PageStore] = []
        self._unflushed_since: float | None = None
        self._database = scratch_database()
        self._database.executescript(
            "CREATE TABLE replies (id TEXT PRIMARY KEY, url TEXT, at REAL, log INTEGER, attempt BLOB);"
            "CREATE INDEX by_url ON replies (url, at);"
        )
        self._take(log, (pc.field("lane") != DISCOVERY_LANE) | (pc.field("round") >= since_round))

    def close(self) -> None:
        self._database.close()

    def borrow(self, log: AttemptLog, round_number: int) -> None:
        """Take the good replies of another run's discovery, rather than pay for them again."""
        is_good = pc.field("settled") & (pc.field("status") < 300) & (pc.field("purpose") != SESSION)
        self._take(log, is_good & (pc.field("lane") == DISCOVERY_LANE) & (pc.field("round") == round_number))

    def add(self, attempt: Attempt) -> None:
        self._unflushed_since = self._unflushed_since or attempt.at
        self._insert(attempt, 0)

    def last_try(self, url: str) -> Attempt | None:
        """Return the latest attempt at a request, whether or not it settled it."""
        query = "SELECT attempt FROM replies WHERE url = ? ORDER BY at DESC LIMIT 1"
        found = self._database.execute(query, (url,)).fetchone()
        return Attempt._make(pickle.loads(found[0])) if found else None

    def tries(self, url: str) -> int:
        stored = self._database.execute("SELECT attempt FROM replies WHERE url = ?", (url,))
        return sum(Attempt._make(pickle.loads(each)).sent_at is not None for (each,) in stored)

    def joined(self, url: str) -> Attempt | None:
        """Return the row that last settled a planned request. A replay may have moved it in the plan."""
        return self.last_try(name_of(url, PAGE))

    def by_id(self, attempt_id: str) -> Attempt:
        query = "SELECT attempt FROM replies WHERE id = ?"
        return Attempt._make(pickle.loads(self._database.execute(query, (attempt_id,)).fetchone()[0]))

    def settled(self, attempt: Attempt) -> FetchResult:
        """Raises FileNotFoundError if its body has been deleted."""
        page = self._envelope(attempt) if attempt.outcome == Outcome.ANSWERED else None
        return FetchResult(QueuedRequest(attempt.url, purpose=attempt.purpose), attempt, page, None)

    def _envelope(self, attempt: Attempt) -> Envelope:
        if self._unflushed_since is not None and attempt.at >= self._unflushed_since:
            self.flush()
            self._unflushed_since = None
        (log,) = self._database.execute(
            "SELECT log FROM replies WHERE id = ?", (attempt.attempt_id,)
        ).fetchone()
        return self._pages[int(log)].envelope(attempt)

    def _take(self, log: AttemptLog, wanted: pc.Expression) -> None:
        self._pages.append(PageStore(log))
        for attempt in log.rows(wanted & pc.field("purpose").isin([STEP, LISTING, SESSION, PAGE])):
            self._insert(attempt, len(self._pages) - 1)

    def _insert(self, attempt: Attempt, log: int) -> None:
        name = name_of(attempt.url, attempt.purpose)
        values = attempt.attempt_id, name, attempt.at, log, pickle.dumps(tuple(attempt))
        self._database.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?, ?)", values)


def name_of(url: str, purpose: str) -> str:
    """A planned row's closing attempt, and a request that is made for its cookies, hold no reply."""
    return f"{purpose} {url}" if purpose in (SESSION, PAGE) else url
