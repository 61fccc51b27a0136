"""A job's views in the order of its runs. Each follows from the one before, and some are kept to start from."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial

import pyarrow as pa
from pydantic import BaseModel

from metered_fetch.runs.view.changes import Changes
from metered_fetch.runs.view.entries import Entry, records_in
from metered_fetch.runs.view.identity import Identity
from metered_fetch.runs.view.pages import Pages, Step
from metered_fetch.runs.view.records import Records
from metered_fetch.runs.view.untouched import PART
from metered_fetch.store.files.documents import Plan
from metered_fetch.store.files.folder import GROUP_ROWS
from metered_fetch.store.files.layout import CHANGES, FORMAT_VERSION, JobFiles, RunFiles, moment_of
from metered_fetch.store.files.migrations import require_readable
from metered_fetch.store.files.spill import joined

VIEW_FILE = "view.parquet"
_STATE_FILE = "view.json"
_OPEN_FILES = 16


class State(BaseModel):
    """How far the stored changes and views can be relied on. With none, as format 1 has, not at all."""

    format_version: int = FORMAT_VERSION
    identity: Identity | None = None
    revision: int = 0
    """How many publishes have begun."""
    publishing: list[str] = []
    """The runs whose publishes have begun and not ended. The files from the first of them on are stale."""
    rebuilding: bool = True
    """All of the files are stale."""
    early: dict[str, float] = {}
    """When each run that was given a future date was made. It counts from then, as it does in the history."""

    def note_if_early(self, run: RunFiles) -> None:
        if moment_of(run.stamp).timestamp() > time.time() and (plan := Plan.load(run)):
            self.early[run.stamp] = plan.made_at

    @classmethod
    def load(cls, files: JobFiles) -> State:
        state = cls.model_validate(files.history.read_json(_STATE_FILE) or {})
        require_readable(state.format_version, files.history)
        return state

    def save(self, files: JobFiles) -> None:
        files.history.write_json(_STATE_FILE, self.model_dump(mode="json"))


class Timeline:
    """Reads what is stored, and works out what is not, so that it is right whenever a publish stopped."""

    def __init__(
        self, files: JobFiles, identity: Identity | None = None, *, is_taken_in: bool = False
    ) -> None:
        """`identity` counts for a job that has stored none. `is_taken_in`: the history has the last records."""
        self._files, self.state = files, State.load(files)
        self.stamps = sorted(files.published_newest_first(), key=self._place)
        self.identity = self.state.identity or identity or Identity()
        self.revision = self.state.revision
        self.records = lru_cache(_OPEN_FILES)(partial(Records, files))
        self._pages = Pages(
            files, self.identity, self.revision - bool(self.state.publishing and not is_taken_in)
        )
        stale = [at for at, stamp in enumerate(self.stamps) if stamp in self.state.publishing]
        self.settled = 0 if self.state.rebuilding else min(stale, default=len(self.stamps))
        """How many of the runs have files that are up to date."""

    def interrupted(self) -> str | None:
        """Return the run whose publish put its records in place, and then stopped."""
        last = self.state.publishing[-1] if self.state.publishing else None
        return last if last in self.stamps and self.records(last).revision == self.revision else None

    def view_after(self, stamp: str) -> Iterator[pa.Table]:
        """Yield the view's records, in parts."""
        return map(records_in, self._view_of_first(self.stamps.index(stamp) + 1))

    def stored_view(self, stamp: str) -> Iterator[pa.Table] | None:
        with suppress(FileNotFoundError):
            batches = self._files.run(stamp).folder.row_batches(VIEW_FILE, Entry, most_rows=GROUP_ROWS)
            return joined(map(pa.table, batches), PART)
        return None

    def steps(self, start: int, stop: int | None = None) -> Iterator[Step]:
        view = self._view_of_first(start)
        for stamp in self.stamps[start:stop]:
            step = self._step(view, stamp)
            yield step
            view = step.view()

    def changes_of(self, step: Step) -> Changes:
        return Changes(
            step.stamp, records_in(step.before), records_in(step.after), self.identity, self.records
        )

    def changes(self, stamps: Sequence[str]) -> Iterator[pa.RecordBatch]:
        wanted = set(stamps)
        places = [at for at, stamp in enumerate(self.stamps) if stamp in wanted]
        while places and places[0] < self.settled:
            try:
                batches = self._files.changes(self.stamps[places[0]]).batches(CHANGES)
            except FileNotFoundError:
                break
            yield from batches
            del places[0]
        for step in self.steps(places[0], places[-1] + 1) if places else ():
            if step.stamp in wanted:
                yield from self.changes_of(step)

    def _view_of_first(self, count: int) -> Iterator[pa.Table]:
        start, view = min(count, self.settled), None
        while start and (view := self.stored_view(self.stamps[start - 1])) is None:
            start -= 1
        view = iter(()) if view is None else view
        for stamp in self.stamps[start:count]:
            view = self._step(view, stamp).view()
        return view

    def _step(self, view: Iterator[pa.Table], stamp: str) -> Step:
        return self._pages.step(view, stamp, self.records(stamp), is_last=stamp == self.stamps[-1])

    def _place(self, stamp: str) -> tuple[float, str]:
        if self.state.rebuilding:
            self.state.note_if_early(self._files.run(stamp))
        return self.state.early.get(stamp, moment_of(stamp).timestamp()), stamp
