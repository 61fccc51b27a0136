"""A job's runs, records, pages and attempts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from metered_fetch.dataset.current import STATUS_COLUMNS, current_batches, view_parts
from metered_fetch.dataset.pages import PageFinder
from metered_fetch.errors import MeteredFetchError, SetupError
from metered_fetch.job.loader import load_job
from metered_fetch.job.model import Job
from metered_fetch.policy.envelope import Envelope
from metered_fetch.runs.ranges import read_range, read_span, stamps_within
from metered_fetch.runs.view.identity import Identity
from metered_fetch.runs.view.schemas import conformed, unified
from metered_fetch.runs.view.timeline import Timeline
from metered_fetch.store.files import attempts
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.folder import BATCH_ROWS, Folder, to_batch
from metered_fetch.store.files.layout import FORMAT_VERSION, RECORDS, JobFiles, moment_of, stamp_of
from metered_fetch.store.files.tables import RESULT, read_dead_letters

When = str | date | datetime

_TIME = pa.timestamp("us", "UTC")
_KNOWN_SCHEMAS = 10_000
_ATTEMPT_TIMES = "at", "scheduled_at", "sent_at", "down_since"
_DEAD_LETTER_COLUMNS = [
    "logical_date", "url", "check", "expected", "actual", "attempts", "status", "final_url", "content_type",
    "bytes", "region_used", "attempt_id",
]  # fmt: skip


class Dataset:
    """What one job has collected.

    Wherever a method takes `date`, a time names one run and a day names all of that day's. `start` and
    `end` give a range instead, with both ends included. With none of them, every run is read.

    :param output: The job's `output`: a folder, or any URL that fsspec opens.
    :param job_id: The job's `id`.
    :param timezone: The zone of days, and of times that state none.
    :param storage_options: Passed to fsspec, such as an object store's credentials.
    """

    def __init__(
        self,
        output: str | os.PathLike[str] | Folder,
        job_id: str,
        *,
        timezone: str = "UTC",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(output, Folder):
            fs, path = fsspec.url_to_fs(os.fspath(output), **(storage_options or {}))
            output = Folder.remote(fs, path)
        self._files, self._timezone = JobFiles(output, job_id), timezone
        self._identity: Identity | None = None
        self._pages = PageFinder(self._files)

    @classmethod
    def of(cls, job: Job | str | os.PathLike[str]) -> Dataset:
        """Open the dataset of a job, or of a job file, where Airflow's configuration puts it."""
        from metered_fetch.airflow.deployment import current_deployment

        job = job if isinstance(job, Job) else load_job(os.fspath(job))
        return cls.at(current_deployment().files(job).output, job)

    @classmethod
    def at(cls, output: Folder, job: Job) -> Dataset:
        """Open a job's dataset in this output. The job's `key` counts for runs that were stored without one."""
        dataset = cls(output, job.id, timezone=job.timezone)
        dataset._identity = Identity.of(job)
        return dataset

    @classmethod
    def named(cls, job_id: str, *, timezone: str = "UTC") -> Dataset:
        """Open a dataset in the default output, `[metered_fetch] output`."""
        from metered_fetch.airflow.deployment import current_deployment

        deployment = current_deployment()
        return cls(deployment.open_folder(deployment.default_output, None), job_id, timezone=timezone)

    def runs(
        self, date: When | None = None, *, start: When | None = None, end: When | None = None
    ) -> list[Summary]:
        """Return each run's summary, oldest first, whether it was published or not."""
        stamps = self._chosen(self._files.run_stamps(), date, start, end)
        return [summary for stamp in stamps if (summary := Summary.load(self._files.run(stamp)))]

    def records(
        self,
        date: When | None = None,
        *,
        start: When | None = None,
        end: When | None = None,
        columns: Sequence[str] | None = None,
    ) -> pa.Table:
        """Return the published records. A field is null in the runs from before it was added."""
        return self.stream(date, start=start, end=end, columns=columns).read_all()

    def stream(
        self,
        date: When | None = None,
        *,
        start: When | None = None,
        end: When | None = None,
        columns: Sequence[str] | None = None,
    ) -> pa.RecordBatchReader:
        """Return the same as `records`, batch by batch."""
        published = self._published()
        stamps = self._chosen(published, date, start, end, what="published run")
        schema = unified(self._schemas(stamps or published[-1:]), columns)
        batches = (
            batch
            for stamp in stamps
            # With `url`, a run that has none of the columns still has its rows.
            for batch in self._files.records(stamp).batches(RECORDS, list({"url", *schema.names}))
        )
        return _reader(schema, batches)

    def current(
        self, *, columns: Sequence[str] | None = None, keep_unlisted: bool = False, as_of: When | None = None
    ) -> pa.Table:
        """Return the last good version of each record that is still there.

        :param keep_unlisted: Keep what the site no longer lists, as when old stories drop off a feed.
        :param as_of: Give the view as it stood after the last run up to this time, or to the end of this day.
        """
        return self.stream_current(columns=columns, keep_unlisted=keep_unlisted, as_of=as_of).read_all()

    def stream_current(
        self, *, columns: Sequence[str] | None = None, keep_unlisted: bool = False, as_of: When | None = None
    ) -> pa.RecordBatchReader:
        """Return the same as `current`, batch by batch."""
        timeline = Timeline(self._files, self._identity)
        stamps = self._up_to(timeline, as_of)
        stored = unified(self._schemas(stamps))
        status = pa.schema((name, _TIME) for name in STATUS_COLUMNS if name not in stored.names)
        schema = unified([stored, status], columns)
        batches = current_batches(timeline, stamps[-1], schema.names, keep_unlisted=keep_unlisted)
        return _reader(schema, batches)

    def count(self, *, keep_unlisted: bool = False, as_of: When | None = None) -> int:
        """Return how many records `current` has, without reading them."""
        timeline = Timeline(self._files, self._identity)
        return sum(
            map(len, view_parts(timeline, self._up_to(timeline, as_of)[-1], keep_unlisted=keep_unlisted))
        )

    def changes(
        self, date: When | None = None, *, start: When | None = None, end: When | None = None
    ) -> pa.Table:
        """Return what each run added to the current view, changed in it and removed from it, oldest run first."""
        return self.stream_changes(date, start=start, end=end).read_all()

    def stream_changes(
        self, date: When | None = None, *, start: When | None = None, end: When | None = None
    ) -> pa.RecordBatchReader:
        """Return the same as `changes`, batch by batch."""
        timeline = Timeline(self._files, self._identity)
        published = timeline.stamps or self._published()
        stamps = self._chosen(published, date, start, end, what="published run")
        # A removed record has its key in the type of an earlier run.
        typed_by = self._schemas(published) if timeline.identity.key else ()
        return _reader(timeline.identity.changes_schema(typed_by), timeline.changes(stamps))

    def to_sql(
        self, engine: Any, table: str, *, schema: str | None = None, keep_unlisted: bool = False
    ) -> int:
        """Make a table equal to the current view, in one transaction, and return its number of rows.

        :param engine: A SQLAlchemy engine. The table is created if need be, and gains the job's new fields.
        """
        from metered_fetch.dataset.sql import replace_rows

        return replace_rows(engine, table, schema, lambda: self.stream_current(keep_unlisted=keep_unlisted))

    def dead_letters(
        self, date: When | None = None, *, start: When | None = None, end: When | None = None
    ) -> pa.Table:
        """Return the URLs that failed, each with the check and the last answer."""
        stamps = self._chosen(self._files.run_stamps(), date, start, end)
        letters = ((stamp, read_dead_letters(self._files.run(stamp))) for stamp in stamps)
        return _dated_table(letters, RESULT).select(_DEAD_LETTER_COLUMNS)

    def attempts(
        self, date: When | None = None, *, start: When | None = None, end: When | None = None
    ) -> pa.Table:
        """Return a row for each request of the runs, in order of time."""
        stamps = self._chosen(self._files.run_stamps(), date, start, end)
        table = _dated_table(
            ((stamp, self._files.run(stamp).log.rows()) for stamp in stamps), attempts.SCHEMA
        )
        for name in _ATTEMPT_TIMES:
            microseconds = pc.round(pc.multiply(table[name], 1e6)).cast(pa.int64())
            table = table.set_column(table.column_names.index(name), name, microseconds.cast(_TIME))
        return table.sort_by("at")

    def page(self, record: Mapping[str, Any]) -> Envelope:
        """Return the stored page behind a record, a dead letter or an attempt.

        It goes by the row's `logical_date` and `attempt_id`. Rows are quickest in the order they come in.
        """
        if "logical_date" not in record or "attempt_id" not in record:
            raise MeteredFetchError("A page is found by the columns logical_date and attempt_id. Read both.")
        stamp = stamp_of(read_span(_text(record["logical_date"]), self._timezone)[0])
        try:
            page = self._pages.page(stamp, record["attempt_id"] or "")
        except FileNotFoundError:
            raise MeteredFetchError(f"The pages of run {stamp} have been deleted (see keep_pages).") from None
        if page is None:
            raise MeteredFetchError(f"Run {stamp} has no page for that row: its request was never answered.")
        return page

    def _published(self) -> list[str]:
        if not (stamps := self._files.published_stamps()):
            raise MeteredFetchError(
                f"Nothing has been published in {self._files.folder}. Check the output and the job's id, or run the job."
            )
        return stamps

    def _up_to(self, timeline: Timeline, as_of: When | None) -> list[str]:
        stamps = timeline.stamps or self._published()
        if as_of is not None:
            first, stamps = stamps[0], self._chosen(stamps, None, None, as_of)
            if not stamps:
                raise MeteredFetchError(
                    f"{self._files.folder} has no published run up to {_text(as_of)}. "
                    f"The first is of {moment_of(first):%Y-%m-%dT%H:%M:%SZ}."
                )
        return stamps

    def _chosen(
        self, stamps: list[str], date: When | None, start: When | None, end: When | None, what: str = "run"
    ) -> list[str]:
        if date is not None and (start, end) != (None, None):
            raise MeteredFetchError("Give a date, or a start and an end, but not both.")
        ends = (None if each is None else _text(each) for each in (date or start, date or end))
        chosen = stamps_within(stamps, *read_range(self._timezone, *ends))
        if date is not None and not chosen:
            known = f" The latest is of {moment_of(stamps[-1]):%Y-%m-%dT%H:%M:%SZ}." if stamps else ""
            raise MeteredFetchError(f"{self._files.folder} has no {what} of {date}.{known}")
        return chosen

    def _schemas(self, stamps: list[str]) -> list[pa.Schema]:
        files = self._files
        if files.output.is_local:
            return [_schema(files.records(stamp)) for stamp in stamps]
        # One listing, where each run's file would take two requests every time.
        versions = (files.folder / "records").versions()
        return files.output.each(
            lambda stamp: _known_schema(
                folder := files.records(stamp), versions.get(f"{folder.name}/{RECORDS}", object())
            ),
            stamps,
        )


@lru_cache(_KNOWN_SCHEMAS)
def _known_schema(folder: Folder, version: object) -> pa.Schema:
    return _schema(folder)


def _schema(folder: Folder) -> pa.Schema:
    with folder.fs.open(f"{folder.path}/{RECORDS}") as file:
        schema = pq.read_schema(file)
    if (version := int((schema.metadata or {}).get(b"metered_fetch.format_version", 0))) > FORMAT_VERSION:
        raise SetupError(f"{folder} was written in format {version}. Upgrade airflow-provider-metered-fetch.")
    return schema


def _text(when: When) -> str:
    return when.isoformat() if isinstance(when, date) else when


def _reader(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(schema, (conformed(batch, schema) for batch in batches))


def _dated_table(runs: Iterable[tuple[str, Iterator[Sequence[object]]]], schema: pa.Schema) -> pa.Table:
    schema = schema.insert(0, pa.field("logical_date", _TIME))
    batches = []
    for stamp, rows in runs:
        moment = moment_of(stamp)
        while some := [(moment, *row) for row in islice(rows, BATCH_ROWS)]:
            batches.append(to_batch(some, schema))
    return pa.Table.from_batches(batches, schema)
