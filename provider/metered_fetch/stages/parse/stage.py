"""The parse stage: checks and reads one lane's stored pages, with the job as it now is. Sends no request."""

from __future__ import annotations

import uuid
from array import array
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.model import RECORD_COLUMNS, TAKEN_NAMES, Job
from metered_fetch.job.step_checks import kept_columns
from metered_fetch.parsing.columns import arrow_fields, field_columns
from metered_fetch.policy.checks import Miss, landing
from metered_fetch.policy.envelope import Outcome
from metered_fetch.policy.findings import Findings
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.scope import Scope
from metered_fetch.runs.replays import current_round
from metered_fetch.runs.results import parse_settings
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import check_job
from metered_fetch.stages.parse.examiner import Examined, Examiner, StoredPage
from metered_fetch.stages.parse.records import RecordWriter
from metered_fetch.stages.parse.steps import StepResults
from metered_fetch.steps.stored_steps import stored_steps
from metered_fetch.store.files.attempts import Attempt, PageStore, among
from metered_fetch.store.files.documents import Discovery, Parsed, Plan, StepCount
from metered_fetch.store.files.pages import PackedBody
from metered_fetch.store.files.tables import RESULT, Result, lane_shards, read_planned
from metered_fetch.traffic.runner import Runner

_TIME = pa.timestamp("us", "UTC")
_ROWS_AT_ONCE = 256
_FIXED_TYPES = {
    "status": pa.int32(),
    "bytes": pa.int64(),
    "lastmod": _TIME,
    "logical_date": _TIME,
    "fetched_at": _TIME,
    "late": pa.bool_(),
}


def record_schema(job: Job, found: Discovery) -> pa.Schema:
    fields = field_columns(job)
    columns = {name: _FIXED_TYPES.get(name, pa.string()) for name in RECORD_COLUMNS}
    for name in found.carried:
        # Warehouses fold case, so `Status` would clash with `status`.
        while name.lower() in {each.lower() for each in (*columns, *fields, *TAKEN_NAMES)}:
            name = f"file_{name}"
        columns[name] = pa.string()
    return pa.schema([*columns.items(), *arrow_fields(job, found.step_files)])


def parse(run: Run, lane: int, runner: Runner) -> int:
    """Return how many records the lane has."""
    check_job(run.job, None)
    folder, name = run.files.folder, f"parsed/{lane}-{uuid.uuid4().hex[:8]}"
    earlier = Parsed.load(run.files, str(lane))
    parsed = Parsed(
        settings=parse_settings(run.job), round=current_round(run.files),
        records=f"{name}-records.parquet", results=f"{name}-results.parquet",
    )  # fmt: skip
    found = Discovery.require(run.files)
    schema = record_schema(run.job, found)
    with (
        folder.row_writer(parsed.records, schema) as records,
        folder.row_writer(parsed.results, RESULT) as results,
    ):
        parser = _LaneParser(run, lane, found, collected := RecordWriter(records, schema))
        parsed.last_step = count = StepCount(name=found.steps[-1].name) if found.steps else None
        for result in parser.step_results(count, runner) if count else parser.results():
            results.add(result)
            runner.check_stop()
            if not results.count % 256:
                runner.observer.lane_progress("parse", lane, results.count, parser.total)
        collected.flush()
    runner.observer.lane_progress("parse", lane, results.count, parser.total)
    parsed.problems = parser.problems.sorted()
    parsed.save(run.files, str(lane))
    for stale in (earlier.records, earlier.results) if earlier else ():
        folder.remove(stale)
    return records.count


class _LaneParser:
    def __init__(self, run: Run, lane: int, found: Discovery, records: RecordWriter) -> None:
        self.problems = Findings()
        self._run, self._plan, self._records = run, Plan.require(run.files), records
        self._pages = PageStore(run.files.log)
        self._fields, self._found = list(field_columns(run.job)), found
        self._no_carried = [None] * len([*found.carried, *kept_columns(run.job, found.step_files)])
        self._shards = lane_shards(len(self._plan.shards), lane, run.job.fetch.workers)
        spans = self._plan.positions(lane, run.job.fetch.workers)
        self.total = sum(map(len, spans))
        is_by_date = self._plan.coverage == "dated" and run.carries_date
        day = run.logical_date.astimezone(ZoneInfo(run.job.timezone)).date() if is_by_date else None
        scope = Scope(found.named_hosts, run.job.extract.allow_hosts)
        self._examiner = Examiner(run.job, self._plan, scope, day)
        self._mine = among(spans)
        self._attempts = array("i", bytes(4 * self._plan.planned))

    def results(self) -> Iterator[Result]:
        """Yield a result for each of the lane's URLs, in about the order that the pages are stored."""
        chosen, last_answers, rejected = self._choose_rows(), self._last_answers(), self._rejected_pages()
        lastmods: list[float | None] = [None] * self._plan.planned
        carried: dict[int, list[str]] = {}
        for planned in read_planned(self._run.files, self._shards):
            lastmods[planned.position] = planned.lastmod
            if planned.carried:
                carried[planned.position] = planned.carried
            if not chosen[planned.position]:
                yield Result(planned.position, planned.url, Check.NOT_FETCHED, "a page", "no answer yet")
        settled = self._run.files.log.rows(self._mine & pc.field("settled"))
        for row, examined in self._examined(
            row for row in settled if chosen[row.position] == hash(row.attempt_id)
        ):
            known = lastmods[row.position], [carried.get(row.position) or self._no_carried]
            if examined:
                result = self._record(row, examined, *known)
            else:
                last = last_answers.get(row.position, row)
                check = Check.STATUS if row.check == Check.ATTEMPTS and last.status else row.check
                result = self._result(last, Miss(check or Check.REFUSED, "a page", row.detail or "none"))
            # A page from before a replay may pass now that `expect` has been mended.
            if result.check and (earlier := rejected.get(row.position)) and earlier.round < row.round:
                again = self._read_page(earlier, self._packed(earlier), *known)
                result = min(result, again, key=lambda each: each.check is not None)
            yield result

    def step_results(self, count: StepCount, runner: Runner) -> Iterator[Result]:
        with stored_steps(self._run, self._found, runner) as stored:
            results = StepResults(self._run.job, stored, self._read_page, count)
            yield from results.of(read_planned(self._run.files, self._shards))

    def _rejected_pages(self) -> dict[int, Attempt]:
        """Return the first page of each URL that failed `expect` as it then was, in a run with replays."""
        if not current_round(self._run.files):
            return {}
        failed = pc.field("settled") & pc.field("status").is_valid() & pc.field("check").is_valid()
        rows = self._run.files.log.rows(self._mine & failed)
        return {row.position: row for row in sorted(rows, key=lambda row: -row.round)}

    def _choose_rows(self) -> array[int]:
        """Pick the row that decides each URL: the latest round's, and there a page before a failure."""
        chosen, ranks = array("q", bytes(8 * self._plan.planned)), array("i", bytes(4 * self._plan.planned))
        columns = "position", "round", "settled", "check", "status", "sent_at", "not_modified"
        for row in self._run.files.log.rows(self._mine, only=columns):
            self._attempts[row.position] += row.sent_at is not None
            # A page is asked for again after a 304 only if that has proved false.
            merit = 0 if row.not_modified else 1 + (row.status is not None) + (row.check is None)
            rank = 4 * row.round + 1 + merit
            if row.settled and rank > ranks[row.position]:
                chosen[row.position], ranks[row.position] = hash(row.attempt_id), rank
        return chosen

    def _last_answers(self) -> dict[int, Attempt]:
        """Return the last passing error of each URL that had any, for those that were then given up."""
        errors = self._run.files.log.rows(self._mine & ~pc.field("settled") & pc.field("status").is_valid())
        return {row.position: row for row in sorted(errors, key=lambda row: row.at)}

    def _examined(self, rows: Iterator[Attempt]) -> Iterator[tuple[Attempt, Examined | None]]:
        """Yield each row, with what its page gave if it has one."""
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            answered = [row for row in some if row.outcome == Outcome.ANSWERED]
            yield from ((row, None) for row in some if row.outcome != Outcome.ANSWERED)
            pages = ((row, self._packed(row)) for row in answered)
            yield from zip(answered, self._examiner.each(pages), strict=True)

    def _read_page(
        self, row: Attempt, page: StoredPage, lastmod: float | None, carried: Sequence[Sequence[object]]
    ) -> Result:
        return self._record(row, self._examiner.one(row, page), lastmod, carried)

    def _record(
        self, row: Attempt, examined: Examined, lastmod: float | None, carried: Sequence[Sequence[object]]
    ) -> Result:
        """Write the page's records once for each set of carried values."""
        reading, body_hash, miss = examined
        if miss:
            return self._result(
                row, miss._replace(actual=f"{miss.actual} ({row.detail})") if row.detail else miss
            )
        for problem in reading.problems:
            self.problems.add(
                row.url, Miss(problem.field, f"a value that can be read ({problem.why})", repr(problem.raw))
            )
        if reading.failure:
            return self._result(row, Miss(*reading.failure))
        fetched_at = datetime.fromtimestamp(row.sent_at or row.at, timezone.utc)
        fixed = (
            row.url, row.final_url, row.status, row.content_type, row.bytes, row.region_used,
            None if lastmod is None else round(lastmod * 1e6), self._run.logical_date, fetched_at,
            fetched_at >= self._plan.next_due, self._plan.coverage, row.attempt_id,
        )  # fmt: skip
        values = [list(map(record.get, self._fields)) for record in reading.rows]
        spelled = repr(values).encode()
        for each in carried:
            size = len(spelled) + len(values) * (len(row.url) + len(repr(each)))
            self._records.add((*fixed, *each), values, size)
        return self._result(
            row,
            None,
            landing=landing(row.url, row.final_url),
            body_hash=body_hash,
            content=fingerprint(spelled) if self._fields else body_hash,
            filled=[
                name
                for name in self._fields
                if any(record.get(name) not in (None, []) for record in reading.rows)
            ],
            records=len(values) * len(carried),
            fetched_at=fetched_at.timestamp(),
            validator=row.validator,
            not_modified=row.not_modified,
        )

    def _packed(self, row: Attempt) -> PackedBody:
        try:
            return self._pages.packed(row)
        except FileNotFoundError:
            raise MeteredFetchError(
                f"Run {self._run.stamp} cannot be parsed again, as its pages have been deleted (see keep_pages). "
                "Its published records are untouched."
            ) from None

    def _result(self, row: Attempt, miss: Miss | None, **figures: Any) -> Result:
        check, expected, actual = miss or (None, None, None)
        return Result(
            row.position, row.url, check, expected, actual, self._attempts[row.position], row.attempt_id,
            row.status, row.final_url, row.content_type, row.bytes, row.region_used, **figures,
        )  # fmt: skip
