"""Where a lane left off, read back from its attempt rows."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable

from metered_fetch.policy.envelope import Outcome
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.urls import host_of
from metered_fetch.store.files.attempts import LOST, NOT_IN_PLAN, OUTAGE, STOPPED, Attempt
from metered_fetch.store.files.spend import Tally
from metered_fetch.traffic.queued_request import PAGE, REDIRECT, ROBOTS, STREAMED, QueuedRequest

NEVER = -1


class ResumeState:
    """Pages are known by their position in the plan, and other documents by their URL."""

    def __init__(self, rows: Iterable[Attempt], *, lane: int, round_number: int, tally: Tally) -> None:
        self.documents: dict[str, Attempt] = {}
        self.failed = 0
        self.last_sent_at: float | None = None
        self.stopped_at = 0.0
        self.last_good: dict[str, float] = defaultdict(float)
        self._round = round_number
        self._settled_in, self._unused_generation = array("i"), array("i")
        self._failures: dict[int | str, list[Attempt]] = defaultdict(list)
        self._outages: dict[str, dict[float, float]] = defaultdict(dict)
        for row in rows:
            if row.lane == lane:
                tally.add(row)
            if row.outcome == STOPPED:
                self.stopped_at = max(self.stopped_at, row.at)
            elif row.outcome == OUTAGE:
                self._note_outage(str(row.detail), row)
            elif row.outcome not in (LOST, REDIRECT):
                self._add(row)

    def is_settled(self, position: int, since_round: int = 0) -> bool:
        return position < len(self._settled_in) and self._settled_in[position] >= since_round

    def was_sent(self, position: int) -> bool:
        return position < len(self._unused_generation) and self._unused_generation[position] > 0

    def retries_used(self) -> Iterable[str]:
        """Yield the URL of each retry that the retry budget has paid for."""
        for rows in self._failures.values():
            yield from (row.url for row in rows if row.backoff is not None and self.counts(row))

    def restore(self, queued: QueuedRequest) -> list[Attempt]:
        """Bring the request up to date, and return its failures in this round, oldest first."""
        if NOT_IN_PLAN < queued.position < len(self._unused_generation):
            queued.generation = max(queued.generation, self._unused_generation[queued.position])
        if queued.purpose in STREAMED:
            # Taken, as the same request may be made once more after it has been settled.
            rows = self._failures.pop(queued.url, None)
        else:
            rows = self._failures.get(queued.position if queued.purpose == PAGE else queued.url)
        if not rows:
            return []
        rows.sort(key=lambda row: row.at)
        counted = [row for row in rows if self.counts(row)]
        last = rows[-1]
        queued.generation, queued.tries, queued.is_retry = last.next_generation, len(counted), True
        if last.keyed and last.next_generation == last.generation:
            queued.debited = queued.maybe_billed = last.units
        queued.reserved = queued.reserved and not any(row.units for row in rows)
        return rows

    def counts(self, row: Attempt) -> bool:
        """Say whether a failure used an attempt. One that proved to be the start of an outage did not."""
        return row.uses_attempt and not self.in_outage(row)

    def in_outage(self, row: Attempt) -> bool:
        outages = self._outages.get(host_of(row.url), {})
        return any(since <= row.at <= until for since, until in outages.items())

    def _note_outage(self, host: str, row: Attempt) -> None:
        if row.down_since is not None:
            since = round(row.down_since - 0.005, 2)
            self._outages[host][since] = max(row.at, self._outages[host].get(since, 0.0))

    def _add(self, row: Attempt) -> None:
        if row.purpose == PAGE:
            if (missing := row.position + 1 - len(self._settled_in)) > 0:
                self._settled_in.extend([NEVER] * missing)
                self._unused_generation.extend([0] * missing)
            if row.key is not None:
                self._unused_generation[row.position] = max(
                    self._unused_generation[row.position], row.generation + 1
                )
            if row.settled:
                self._settled_in[row.position] = max(self._settled_in[row.position], row.round)
        if row.position != NOT_IN_PLAN:
            self.last_sent_at = max(self.last_sent_at or 0.0, row.sent_at or 0.0) or None
        if row.round != self._round:
            return
        host = host_of(row.url)
        self._note_outage(host, row)
        if not row.settled:
            self._failures[row.position if row.purpose == PAGE else row.url].append(row)
            return
        if row.outcome == Outcome.ANSWERED and row.purpose != ROBOTS:
            self.last_good[host] = max(self.last_good[host], row.sent_at or 0.0)
        if row.purpose == PAGE:
            self.failed += row.check not in (None, Check.GONE, Check.ROBOTS)
        elif row.purpose in STREAMED:
            self._failures.pop(row.url, None)
        elif row.url not in self.documents or row.at > self.documents[row.url].at:
            self.documents[row.url] = row
