"""What one published run showed of each page that it planned, in the history's own columns."""

from __future__ import annotations

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.job.model import RECORD_COLUMNS, Job
from metered_fetch.parsing.columns import field_columns
from metered_fetch.policy.keys import fingerprint
from metered_fetch.policy.pages import Known
from metered_fetch.runs.readings import asked_with, read_with
from metered_fetch.store.files.documents import Plan
from metered_fetch.store.files.folder import BATCH_ROWS, to_batch, to_rows
from metered_fetch.store.files.layout import RECORDS, RunFiles, moment_of
from metered_fetch.store.files.tables import KNOWN, SHOWN_FILE


def read_shown(files: RunFiles, job: Job | None = None) -> Iterator[pa.RecordBatch]:
    """Yield the rows, sorted as the history is. `job` helps to tell what a run in format 1 was read with."""
    if files.folder.exists(SHOWN_FILE):
        return files.folder.row_batches(SHOWN_FILE, Known)
    return iter(list(_from_records(files, job).to_batches(BATCH_ROWS)))


def _from_records(files: RunFiles, job: Job | None) -> pa.Table:
    """Format 1 kept no such file, so its records must tell."""
    folder, moment = files.job.records(files.stamp), moment_of(files.stamp).timestamp()
    stored = {field.name: field.type for field in folder.parquet(RECORDS).schema_arrow}
    fields = [name for name in stored if name not in RECORD_COLUMNS]
    # It left no note of its selectors either, so having the job's columns counts as being read with them.
    is_alike = job is not None and all(stored.get(name) == kind for name, kind in field_columns(job).items())
    reading = read_with(job) if job and is_alike else None
    pages: dict[str, Known] = {}
    for batch in folder.batches(RECORDS):
        has_value = [
            pc.greater(pc.list_value_length(batch[name]), 0)
            if pa.types.is_list(stored[name])
            else batch[name].is_valid()
            for name in fields
        ]
        seconds = pc.divide(batch["fetched_at"].cast(pa.int64()), 1e6)
        columns = [batch["url"], batch["bytes"], batch["attempt_id"], seconds, *has_value]
        for url, size, attempt_id, fetched, *values in to_rows(
            pa.table(columns, list(map(str, range(len(columns)))))
        ):
            before = pages.get(url, Known(0, url))
            filled = [
                name for name, has in zip(fields, values, strict=True) if has or name in (before.filled or ())
            ]
            pages[url] = Known(
                fingerprint(url.encode()), url, published=moment, bytes=size, filled=filled,
                records=before.records + 1, attempt_id=attempt_id, fetched=fetched, read_with=reading,
            )  # fmt: skip
    table = pa.table(to_batch(sorted(pages.values()), KNOWN))
    if job is None or (plan := Plan.load(files)) is None:
        return table
    column = asked_with(job, plan.options, table["url"])
    return table.set_column(KNOWN.get_field_index("asked_with"), "asked_with", column)
