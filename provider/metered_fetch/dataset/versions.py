"""What records were before and after a run. The changes tell which runs' records are worth reading."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from metered_fetch.dataset.lookup import Name, Row, is_cut, latest_rows, named, spelled
from metered_fetch.runs.view.identity import ADDED, CHANGED, REMOVED
from metered_fetch.runs.view.timeline import Timeline
from metered_fetch.store.files.folder import REQUESTS_AT_ONCE
from metered_fetch.store.files.layout import JobFiles, stamp_of


class Difference(NamedTuple):
    old: Row | None
    new: Row | None

    @property
    def kind(self) -> str:
        if self.old is self.new:
            return "same"
        return ADDED if self.old is None else REMOVED if self.new is None else CHANGED

    @property
    def row(self) -> Row:
        return self.new or self.old or {}

    def changes(self, column: str) -> bool:
        old, new = self
        return old is not None and new is not None and spelled(old.get(column)) != spelled(new.get(column))


class Version(NamedTuple):
    """The rows of one name, either side of a run."""

    before: Sequence[Row] = ()
    after: Sequence[Row] = ()

    @property
    def is_cut(self) -> bool:
        return any(map(is_cut, self))

    @property
    def is_comparable(self) -> bool:
        """A row that the other side lacks was added or removed, and does not just lie beyond what was read."""
        return not (self.is_cut and all(self))

    def unmatched(self, columns: Sequence[str]) -> tuple[list[Row], list[Row]]:
        """Return the rows of each side whose values the other side lacks."""
        old, new = ([tuple(spelled(row.get(name)) for name in columns) for row in side] for side in self)
        same = set(old) & set(new)
        return (
            [row for row, values in zip(self.before, old, strict=True) if values not in same],
            [row for row, values in zip(self.after, new, strict=True) if values not in same],
        )

    def differences(self, columns: Sequence[str], key: Sequence[str] = ()) -> list[Difference]:
        """Pair each row that differs with its earlier self, where the key or a text of its own tells which that is."""
        old, new = self.unmatched(columns)
        if not key and len(self.before) == len(self.after) == 1:
            return list(map(Difference, old, new))
        key = key or self._telling(columns)
        earlier = {name.key: row for row in old if (name := Name.of(row, key)).key}
        pairs = [Difference(earlier.pop(Name.of(row, key).key, None), row) for row in new]
        if not self.is_comparable:
            return [pair for pair in pairs if pair.old]
        paired = {id(pair.old) for pair in pairs}
        return [*pairs, *(Difference(row, None) for row in old if id(row) not in paired)]

    def _telling(self, columns: Sequence[str]) -> list[str]:
        """Return the column of texts that tells the rows apart on both sides, and has the most in common."""

        def shared(column: str) -> int:
            old, new = ({row[column] for row in side if isinstance(row.get(column), str)} for side in self)
            return len(old & new) if (len(old), len(new)) == tuple(map(len, self)) else 0

        return sorted(filter(shared, columns), key=shared, reverse=True)[:1]


def _has_more(rows: Sequence[Row], changes: int) -> bool:
    return len(rows) > changes or is_cut(rows)


class Versions:
    def __init__(self, files: JobFiles) -> None:
        self._files, self._timeline = files, Timeline(files)
        self.identity, self.stamps = self._timeline.identity, self._timeline.stamps
        self.key_in_changes = [self.identity.naming[name] for name in self.identity.key]

    def latest(self, names: Iterable[Name], newest_first: Iterable[str]) -> dict[Name, list[Row]]:
        return latest_rows(self._files, newest_first, self.identity.key, names)

    def back_from(self, stamp: str) -> list[str]:
        return self.stamps[self.stamps.index(stamp) :: -1]

    def around(
        self,
        stamp: str,
        changes: Mapping[Name, Counter[str]],
        known: Mapping[Name, Sequence[Row]] | None = None,
    ) -> dict[Name, Version]:
        """`changes` counts each name's changes in the run, by kind, and `known` has rows from after it.

        A side that has no rows is not looked for, as that would read every run.
        """
        runs, after = self.back_from(stamp), dict(known or {})
        after |= self.latest(
            (name for name, n in changes.items() if (n[ADDED] or n[CHANGED]) and name not in after), runs
        )
        was_there = (
            name for name, n in changes.items() if n[REMOVED] or _has_more(after.get(name, ()), n[ADDED])
        )
        before = self.latest(was_there, runs[1:])
        stays = (name for name, n in changes.items() if _has_more(before.get(name, ()), n[REMOVED]))
        after |= self.latest((name for name in stays if name not in after), runs)
        return {name: Version(before.get(name, ()), after.get(name, ())) for name in changes}

    def history(self, name: Name, until: str) -> Iterator[tuple[str, Version | None]]:
        """Yield each run from `until` back, with the record's version if the run changed it."""
        known: dict[Name, Sequence[Row]] = {}
        for stamp, counts in self._changes_of(name, self.back_from(until)):
            version = self.around(stamp, {name: counts}, known)[name] if counts else None
            if version:
                known = {name: version.before} if version.before else {}
            yield stamp, version

    def _changes_of(self, name: Name, stamps: list[str]) -> Iterator[tuple[str, Counter[str]]]:
        timeline = self._timeline

        def counted(batches: Iterable[pa.RecordBatch]) -> dict[str, Counter[str]]:
            counts: dict[str, Counter[str]] = defaultdict(Counter)
            for batch in batches:
                for row in named([batch], self.key_in_changes, [name]).get(name, ()):
                    counts[stamp_of(row["logical_date"])][row["change"]] += 1
            return counts

        # Changes that are not stored are worked out from the oldest run on, so all of those take one pass.
        unstored = stamps[: max(len(stamps) - timeline.settled, 0)]
        worked_out = counted(timeline.changes(unstored))
        yield from ((stamp, worked_out[stamp]) for stamp in unstored)
        for start in range(len(unstored), len(stamps), REQUESTS_AT_ONCE):
            some = stamps[start : start + REQUESTS_AT_ONCE]
            counts = self._files.output.each(lambda stamp: counted(timeline.changes([stamp]))[stamp], some)
            yield from zip(some, counts, strict=True)
