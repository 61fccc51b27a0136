"""`export`: published records as CSV, JSON Lines or Parquet."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from metered_fetch.cli.console import Console, counted, harmless, note
from metered_fetch.cli.lookup import deployed, open_job
from metered_fetch.dataset import Dataset
from metered_fetch.dataset.download import writing_parquet
from metered_fetch.dataset.text import write_csv, write_jsonl
from metered_fetch.errors import MeteredFetchError
from metered_fetch.store.files.folder import Folder

_WRITERS = {"csv": write_csv, "jsonl": write_jsonl}
_FORMAT_OF_SUFFIX = {"": "csv", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}


@dataclass(frozen=True)
class Choice:
    """Which records to export."""

    date: str | None
    start: str | None
    end: str | None
    current: bool
    as_of: str | None
    keep_unlisted: bool
    columns: list[str] | None

    def of(self, dataset: Dataset) -> pa.RecordBatchReader:
        if self.current:
            return dataset.stream_current(
                columns=self.columns, keep_unlisted=self.keep_unlisted, as_of=self.as_of
            )
        return dataset.stream(self.date, start=self.start, end=self.end, columns=self.columns)


def export(
    console: Console, name: str, choice: Choice, file: Path | None, form: str | None, *, bom: bool
) -> None:
    job, form = open_job(name), format_of(file, form)
    with deployed() as deployment:
        count = write(console, choice.of(Dataset.at(deployment.files(job).output, job)), file, form, bom=bom)
    note(f"Exported {counted(count, 'record')}{f' to {file}' if file else ''}.")


def format_of(file: Path | None, stated: str | None) -> str:
    if (form := stated or _FORMAT_OF_SUFFIX.get(file.suffix.lower() if file else "")) is None:
        raise MeteredFetchError(
            f"{file} is not named as CSV, JSON Lines or Parquet. Name it .csv, .jsonl or .parquet, or give --format."
        )
    if form == "parquet" and file is None:
        raise MeteredFetchError("Parquet is written to a file. Name one with --output.")
    return form


def write(
    console: Console, rows: pa.RecordBatchReader, file: Path | None, form: str, *, bom: bool = False
) -> int:
    """Return how many rows there were."""
    with ExitStack() as stack:
        path = file and stack.enter_context(_replacing(file))
        if path and form == "parquet":
            return sum(writing_parquet(rows, stack.enter_context(path.open("wb"))))
        target = stack.enter_context(
            path.open("w", encoding="utf-8", newline="") if path else _results(console)
        )
        target.write("\ufeff" * (bom and form == "csv"))
        return _WRITERS[form](rows, target)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A failed export leaves an earlier file as it was. A pipe or device can only be written in place."""
    if path.exists() and not path.is_file():
        yield path
        return
    target = path.resolve()
    try:
        with Folder.local(target.parent).writing(target.name) as draft:
            yield draft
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
