"""Decides which pages a lane asks for conditionally, and catches the hosts whose validators are false."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import pyarrow.compute as pc

from metered_fetch.errors import SetupError
from metered_fetch.job.values import DAY
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.urls import host_of
from metered_fetch.policy.validators import Candidate, sample_of, would_confirm
from metered_fetch.runs.run import Run
from metered_fetch.store.files import pages
from metered_fetch.store.files.attempts import Attempt, PageStore
from metered_fetch.store.files.tables import Planned
from metered_fetch.store.state.leases import Lease
from metered_fetch.traffic.queued_request import PAGE, QueuedRequest
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog, Session

log = logging.getLogger(__name__)

DISTRUSTED_FOR = 30 * DAY


class ValidatorCheck:
    def __init__(self, run: Run, lane_log: LaneLog, session: Session) -> None:
        self._run, self._lane_log, self._session = run, lane_log, session
        self._caught = run.job_files.history / "false_validators"
        self._done = f"validators-checked-{lane_log.lane}.json"
        self._candidates: dict[str, list[Candidate]] = defaultdict(list)
        self._queued_by_position: dict[int, QueuedRequest] = {}
        self._sample: dict[int, tuple[str | None, str | None]] = {}
        """By position: the stored version's address and validator."""
        config = session.config
        passes_them_on = config.vendor.passes_on_304 and not config.vendor.request_problems(
            headers={"if-none-match": '""', "if-modified-since": "0"}, reads_headers=True
        )
        # A rendered page changes with its scripts' data, of which the validator knows nothing.
        self._allowed = {
            key: passes_them_on and profile.rules.fetch.conditional and not (profile.render or lane_log.round)
            for key, profile in config.profiles.items()
        }

    def add(self, planned: Planned, queued: QueuedRequest) -> None:
        """Take each of the lane's pages, fetched or not, so that a resumed lane draws the same sample."""
        if planned.validator and self._allowed[self._run.job.host_key(host := host_of(planned.url))]:
            queued.validator, self._queued_by_position[planned.position] = planned.validator, queued
            candidate = Candidate(planned.downloaded or 0.0, planned.position, bool(planned.lastmod_moved))
            self._candidates[host].append(candidate)

    def draw_sample(self, pending: list[QueuedRequest]) -> list[QueuedRequest]:
        """Take the pages to fetch first, and in full, out of `pending`."""
        for candidates in self._candidates.values():
            for position in sample_of(candidates):
                queued = self._queued_by_position[position]
                self._sample[position], queued.validator = (queued.earlier, queued.validator), None
        self._candidates.clear()
        self._queued_by_position.clear()
        if not self._sample:
            return []
        sample = [queued for queued in pending if queued.position in self._sample]
        pending[:] = (queued for queued in pending if queued.position not in self._sample)
        return sample

    def cleared(self, rest: Iterable[QueuedRequest]) -> Iterator[QueuedRequest]:
        """Judge the fetched sample, and yield the other pages with only the validators that can be trusted."""
        distrusted = self._judge_sample() if self._sample else set()
        for queued in rest:
            if distrusted and host_of(queued.url) in distrusted:
                queued.validator = None
            yield queued

    def refetch_doubtful(self, runner: Runner) -> None:
        """Fetch in full what any lane took a 304 for before another caught its host."""
        if not self._sample:
            return
        # This lane's rows first and the hosts second, and the reverse in a lane that catches one: so one of the
        # two sees the other's.
        self._session.journal.flush()
        if not (distrusted := self._distrusted()):
            return
        lease = Lease(self._lane_log.ledger.database, f"refetch {self._run.job.id} {self._run.stamp}")
        with lease.held(runner.wait_until, "another task is fetching pages again in full"):
            doubtful = {
                row.position: QueuedRequest(
                    row.url, row.position, generation=row.next_generation, reserved=False
                )
                for row in self._settled(pc.field("not_modified") & pc.field("sent_at").is_valid())
                if host_of(row.url) in distrusted
            }
            for row in self._settled(~pc.field("not_modified")) if doubtful else ():
                doubtful.pop(row.position, None)
            # The lane has reported its own pages as done.
            self._session.on_page, self._session.on_tick = lambda settled: None, []
            self._session.pages(doubtful.values())
            self._session.journal.flush()

    def _settled(self, where: pc.Expression) -> Iterator[Attempt]:
        return self._lane_log.log.rows(pc.field("settled") & (pc.field("purpose") == PAGE) & where)

    def _judge_sample(self) -> set[str]:
        if not self._run.files.folder.exists(self._done):
            self._session.journal.flush()
            for host, url in self._false_validators().items():
                log.warning(
                    "%s changed, but its ETag or Last-Modified did not, so the pages of %s are fetched in full.",
                    url,
                    host,
                )
                self._caught.write_json(
                    f"{fingerprint(host.encode()):x}.json", {"host": host, "shown_by": url, "at": time.time()}
                )
            self._run.files.folder.write_json(self._done, len(self._sample))
        return self._distrusted()

    def _false_validators(self) -> dict[str, str]:
        """Return, by host, a page of the sample whose record has changed while its validator has not."""
        fresh, stored = PageStore(self._lane_log.log), pages.PageReader(self._lane_log.log.page_files)
        found: dict[str, str] = {}
        for row in self._settled(pc.field("check").is_null() & pc.field("position").isin(list(self._sample))):
            address, validator = self._sample[row.position]
            if (
                would_confirm(validator, row.validator)
                and address
                and (host := host_of(row.url)) not in found
            ):
                try:
                    before = row.envelope(stored.body(address))
                except (FileNotFoundError, SetupError):
                    continue
                if self._differs(before, fresh.envelope(row), self._run.job.host_key(host)):
                    found[host] = row.url
        return found

    def _differs(self, before: Envelope, now: Envelope, key: str | None) -> bool:
        """A new token or banner under the same validator does no harm."""
        if before.body == now.body:
            return False
        if not self._run.job.rules(key).fields:
            return True
        return self._reader.read(before, key).rows != self._reader.read(now, key).rows

    @cached_property
    def _reader(self) -> PageReader:
        return PageReader(self._run.job)

    def _distrusted(self) -> set[str]:
        notes = map(self._caught.read_json, self._caught.names())
        return {note["host"] for note in notes if note and time.time() - note["at"] < DISTRUSTED_FOR}
