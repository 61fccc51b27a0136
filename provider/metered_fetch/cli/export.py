"""`export`: published records as CSV or JSON Lines."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from metered_fetch.cli.console import Console, counted, harmless, note
from metered_fetch.cli.lookup import deployed, open_job
from metered_fetch.dataset import Dataset
from metered_fetch.dataset.text import write_csv, write_jsonl
from metered_fetch.errors import MeteredFetchError
from metered_fetch.store.files.folder import Folder

_WRITERS = {"csv": write_csv, "jsonl": write_jsonl}
_FORMAT_OF_SUFFIX = {"": "csv", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


@dataclass(frozen=True)
class Choice:
    """Which records to export."""

    date: str | None
    start: str | None
    end: str | None
    current: bool
    keep_unlisted: bool
    columns: list[str] | None

    def of(self, dataset: Dataset) -> pa.RecordBatchReader:
        if self.current:
            return dataset.stream_current(columns=self.columns, keep_unlisted=self.keep_unlisted)
        return dataset.stream(self.date, start=self.start, end=self.end, columns=self.columns)


def export(
    console: Console, name: str, choice: Choice, file: Path | None, form: str | None, *, bom: bool
) -> None:
    job, form = open_job(name), form or _FORMAT_OF_SUFFIX.get(file.suffix.lower() if file else "")
    if form is None:
        raise MeteredFetchError(
            f"{file} is not named as CSV or JSON Lines. Name it .csv or .jsonl, or give --format."
        )
    with deployed() as deployment:
        records = choice.of(Dataset(deployment.files(job).output, job.id, timezone=job.timezone))
        with _file(file) if file else _results(console) as target:
            target.write("\ufeff" * (bom and form == "csv"))
            count = _WRITERS[form](records, target)
    note(f"Exported {counted(count, 'record')}{f' to {file}' if file else ''}.")


@contextmanager
def _file(path: Path) -> Iterator[TextIO]:
    """A failed export leaves an earlier file as it was. A pipe or device can only be written in place."""
    if path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    target = path.resolve()
    try:
        with (
            Folder.local(target.parent).writing(target.name) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            yield file
    except OSError as error:
        if str(error.filename).endswith(".draft"):
            error.filename = str(path)
        raise


@contextmanager
def _results(console: Console) -> Iterator[TextIO]:
    if console.results.isatty():
        yield _Screen(console.results)
    else:
        if isinstance(console.results, io.TextIOWrapper):
            console.results.reconfigure(encoding="utf-8", newline="")
        yield console.results
    console.results.flush()


class _Screen(io.StringIO):
    """Data goes to files and pipes as it is, but a terminal would obey its control characters."""

    def __init__(self, terminal: TextIO) -> None:
        super().__init__()
        self._terminal = terminal

    def write(self, text: str) -> int:
        return self._terminal.write(harmless(text.replace("\r\n", "\n")))
