"""Where a job's files are under `output`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from metered_fetch.store.files.attempts import AttemptLog
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.migrations import FORMAT_VERSION as FORMAT_VERSION
from metered_fetch.store.files.migrations import require_readable, upgrade_document

RECORDS = "records.parquet"
CHANGES = "changes.parquet"
_STAMP = "%Y%m%dT%H%M%SZ"


def stamp_of(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).strftime(_STAMP)


def stamp_at(seconds: float) -> str:
    return stamp_of(datetime.fromtimestamp(seconds, timezone.utc))


def moment_of(stamp: str) -> datetime:
    return datetime.strptime(stamp, _STAMP).replace(tzinfo=timezone.utc)


@dataclass(frozen=True)
class JobFiles:
    output: Folder
    job_id: str

    @property
    def folder(self) -> Folder:
        return self.output / self.job_id

    @property
    def history(self) -> Folder:
        return self.folder / "history"

    def run(self, stamp: str) -> RunFiles:
        return RunFiles(self, stamp)

    def run_stamps(self) -> list[str]:
        return (self.folder / "runs").names()

    def records(self, stamp: str) -> Folder:
        return self.folder / "records" / f"run={stamp}"

    def changes(self, stamp: str) -> Folder:
        return self.folder / "changes" / f"run={stamp}"

    def published_stamps(self) -> list[str]:
        return sorted(self.published_newest_first())

    def published_newest_first(self) -> Iterator[str]:
        for name in reversed((self.folder / "records").names()):
            stamp = name.removeprefix("run=")
            # On a disk the folder is made a moment before its file.
            if not self.output.is_local or self.records(stamp).exists(RECORDS):
                yield stamp

    def side_log(self, occasion: str) -> AttemptLog:
        """Return the log for requests that belong to no run: a plan, a trial, a poll, the hook."""
        return AttemptLog(self.folder / "side" / occasion)

    def logs(self) -> Iterator[tuple[str, AttemptLog]]:
        """Yield every log of the job, with the name that the ledger knows it by."""
        for stamp in self.run_stamps():
            yield stamp, self.run(stamp).log
        for occasion in (self.folder / "side").names():
            yield occasion, self.side_log(occasion)


@dataclass(frozen=True)
class RunFiles:
    job: JobFiles
    stamp: str

    @property
    def folder(self) -> Folder:
        return self.job.folder / "runs" / self.stamp

    @property
    def log(self) -> AttemptLog:
        return AttemptLog(self.folder)

    @property
    def is_published(self) -> bool:
        return self.job.records(self.stamp).exists(RECORDS)

    def read(self, name: str) -> dict[str, Any] | None:
        """Return one of the run's JSON documents, if it is there."""
        document: dict[str, Any] | None = self.folder.read_json(f"{name}.json")
        if document is None:
            return None
        require_readable(document["format_version"], self.folder)
        return upgrade_document(name, document)

    def write(self, name: str, document: dict[str, Any]) -> None:
        self.folder.write_json(f"{name}.json", {"format_version": FORMAT_VERSION, **document})
