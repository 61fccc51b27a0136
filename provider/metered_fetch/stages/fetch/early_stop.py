"""Stops fetching when a site has put up a wall, before the rest of the pages are paid for."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress

from metered_fetch.errors import FetchStopped, StoreUnavailable
from metered_fetch.parsing.reader import PageReader
from metered_fetch.policy.checks import Miss, crowded_body, crowded_landing, landing
from metered_fetch.policy.drift import USUAL
from metered_fetch.policy.early_stop import ALL_HOSTS, STOP_SCORE, WORTH_STOPPING_FOR, FailureScores, Repeats
from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.findings import Findings, refusal_of
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.reasons import Check, Remedy
from metered_fetch.policy.urls import host_of
from metered_fetch.runs.history import History
from metered_fetch.runs.run import Run
from metered_fetch.store.files.attempts import DISCOVERY_LANE
from metered_fetch.store.state.failure_scores import SharedScores, update_scores
from metered_fetch.traffic.reply_handler import FetchResult
from metered_fetch.traffic.session import LaneLog, Session

# While all is well, parsing every page here as well would double its cost.
PARSE_ONE_IN = 40
PARSE_THE_FIRST = 8
_NO_RECORD = Miss(Check.BLANK, "values, as other pages have had", "none of the job's fields")


class EarlyStop:
    """Watches one lane's pages, or discovery's requests for steps and crawls.

    :param left: The lane's unsettled URLs, by host.
    :param total: All of the lane's URLs.
    """

    def __init__(self, run: Run, lane_log: LaneLog, session: Session, left: Counter[str], total: int) -> None:
        self._run, self._lane_log, self._session, self._left, self._total = (
            run,
            lane_log,
            session,
            left,
            total,
        )
        # Discovery has no other lanes, and its pages need not hold the job's fields.
        self._is_discovery = lane_log.lane == DISCOVERY_LANE
        self._lanes, self._reader = 1 if self._is_discovery else run.job.fetch.workers, PageReader(run.job)
        self._scores = FailureScores(run.job.expect, self._lanes)
        allowed = math.ceil((run.job.expect.max_same or 1) / self._lanes)
        self._repeats = {
            check: Repeats(allowed)
            for check in (Check.FINAL_URL, Check.IDENTICAL_BODIES)
            if not run.accepts(check)
        }
        self._latest: deque[tuple[str, Miss]] = deque(maxlen=STOP_SCORE)
        self._failed, self._gone = session.resumed.failed, 0
        self._answering: set[str] = set()
        """The hosts whose last page was good."""
        self._unparsed = self._parsed = self._blank = 0
        self._smallest, self._largest = math.inf, -math.inf
        self._with_records: Counter[str] = Counter()
        self._usually_with_records = _hosts_usually_with_records(run, left)
        self._accepts_blank, self._has_stopped = run.accepts(Check.BLANK), False
        self._shared = self._update(self._resume)
        self._scores.scores = dict(self._shared.by_lane.get(lane_log.lane, {}))

    def expect(self, more: Counter[str]) -> None:
        """Take further URLs, by host, that replies have led to."""
        self._left.update(more)
        self._total += more.total()

    def add(self, settled: FetchResult) -> None:
        """Take a settled page, and halt the session if it shows a wall."""
        row, host = settled.attempt, host_of(settled.queued.url)
        self._left[host] -= 1
        # A URL that failed in earlier runs, or was given up unasked, says nothing about the pages to come.
        is_untried = row.sent_at is None and row.check not in (Check.ATTEMPTS, Check.ROBOTS_ON_REDIRECT)
        if self._has_stopped or is_untried or not settled.queued.url_count:
            return
        if miss := self._judge(settled, host):
            self._scores.add_failure(host, gone=miss.check == Check.GONE)
            self._latest.append((row.url, miss))
            self._gone += miss.check == Check.GONE
            self._failed += miss.check != Check.GONE
            self._answering.discard(host)
        else:
            self._scores.add_good(host)
            self._answering.add(host)
        if self._lanes > 1:
            self._share()
        if miss:
            self._stop_if_walled(host, miss)

    def close(self) -> None:
        with suppress(StoreUnavailable):
            self._share()

    def _share(self) -> None:
        """Tell the other lanes, and the task that takes this lane up, of any run of failures."""
        scores = self._scores.notable() if self._left.total() or self._has_stopped else {}
        if scores != self._shared.by_lane.get(self._lane_log.lane, {}):
            self._shared = self._update(lambda shared: self._post(shared, scores))

    def _judge(self, settled: FetchResult, host: str) -> Miss | None:
        """Judge a page as parse and verify will."""
        if (page := settled.envelope) is None:
            return settled.miss
        landed = landing(settled.queued.url, page.final_url)
        if (repeats := self._repeats.get(Check.FINAL_URL)) and (count := repeats.add(landed)):
            return crowded_landing(count, landed)
        if settled.miss:
            return settled.miss
        is_repeat = (repeats := self._repeats.get(Check.IDENTICAL_BODIES)) and repeats.add(
            fingerprint(page.body)
        )
        is_read = not self._is_discovery and (is_repeat or self._is_worth_parsing(page, host))
        miss = self._parse(page, host) if is_read else None
        return miss or (crowded_body(is_repeat) if is_repeat else None)

    def _is_worth_parsing(self, page: Envelope, host: str) -> bool:
        self._unparsed += 1
        return (
            host in self._scores.scores
            or ALL_HOSTS in self._scores.scores
            or not self._smallest <= page.bytes <= self._largest
            or self._unparsed >= max(PARSE_ONE_IN // self._lanes, 5)
            or self._parsed < PARSE_THE_FIRST
        )

    def _parse(self, page: Envelope, host: str) -> Miss | None:
        self._unparsed, self._parsed = 0, self._parsed + 1
        # A wall is small. A large page without values is mostly of another kind, and would be parsed twice each time.
        self._largest = max(self._largest, page.bytes)
        reading = self._reader.read(page, self._run.job.host_key(host))
        if reading.failure:
            return Miss(*reading.failure)
        if any(value not in (None, []) for record in reading.rows for value in record.values()):
            self._with_records[host] += 1
        elif self._expects_records(host):
            return _NO_RECORD
        else:
            self._with_records[host] = 0
        self._smallest = min(self._smallest, page.bytes)
        return None

    def _expects_records(self, host: str) -> bool:
        if self._accepts_blank:
            return False
        if self._with_records[host] >= PARSE_THE_FIRST // 2 or host in self._usually_with_records:
            return True
        self._blank += 1
        # A lane that began late has seen no good page itself. It asks the others, ever more seldom.
        if self._lanes > 1 and self._blank.bit_count() == 1:
            self._shared = self._update(lambda shared: None)
        return host in self._shared.hosts_with_records

    def _stop_if_walled(self, host: str, miss: Miss) -> None:
        others = self._shared.of_others(self._lane_log.lane)
        if self._scores.is_walled(host, others):
            behind_the_wall = self._left[host]
        elif self._scores.is_walled(ALL_HOSTS, others):
            host, behind_the_wall = (
                ALL_HOSTS,
                sum(n for each, n in self._left.items() if each not in self._answering),
            )
        else:
            return
        if behind_the_wall * self._lanes <= WORTH_STOPPING_FOR:
            return
        expect, is_gone = self._run.job.expect, miss.check == Check.GONE
        lost, tolerated = (self._gone, expect.max_gone) if is_gone else (self._failed, 1 - expect.min_success)
        if lost + behind_the_wall > tolerated * self._total:
            self._stop(host)
        elif host != ALL_HOSTS and not is_gone:
            # The run can do without this host. Its other URLs become dead letters, unpaid.
            self._scores.scores.pop(ALL_HOSTS, None)
            self._session.give_up_host(
                host, Check.OUTAGE, f"nearly every page of {host} failed ({miss.check})"
            )

    def _stop(self, host: str) -> None:
        self._has_stopped = True
        self._shared = self._update(lambda shared: self._post(shared, self._scores.notable()))
        recent = list(self._latest)[-self._scores.scores[host] :]
        findings = Findings(each for each in recent if host in (ALL_HOSTS, host_of(each[0]))).sorted()
        cause = f"Fetching stopped, as nearly all of the latest pages{f' of {host}' if host else ''} failed"
        remedies = (Remedy.RESUME,) if self._is_discovery else (Remedy.CORRECT_JOB, Remedy.REPLAY)
        self._session.dispatcher.halt(
            refusal_of(FetchStopped, cause, findings, remedies, self._run.date_option)
        )

    def _resume(self, shared: SharedScores) -> None:
        if self._lane_log.lane in shared.stopped_lanes:
            shared.by_lane, shared.stopped_lanes = {}, set()

    def _post(self, shared: SharedScores, scores: dict[str, int]) -> None:
        shared.by_lane[self._lane_log.lane] = scores
        shared.hosts_with_records |= {
            host for host in scores if self._with_records[host] >= PARSE_THE_FIRST // 2
        }
        if self._has_stopped:
            shared.stopped_lanes.add(self._lane_log.lane)

    def _update(self, change: Callable[[SharedScores], None]) -> SharedScores:
        if self._is_discovery:
            return SharedScores()
        ledger = self._lane_log.ledger
        return update_scores(ledger.database, f"{ledger.job} {ledger.run} {self._lane_log.round}", change)


def _hosts_usually_with_records(run: Run, left: Counter[str]) -> set[str]:
    """Where nearly all pages had values in earlier runs, a host with a good share of them cannot have had none."""
    if run.carries_date or left.total() * run.job.fetch.workers <= STOP_SCORE:
        return set()
    if History(run.job_files, run.job).overview.levels.reached.get(Check.BLANK, 0) < USUAL:
        return set()
    good_share = 2 * (1 - USUAL) * left.total()
    return {host for host, urls in left.items() if urls > good_share}
