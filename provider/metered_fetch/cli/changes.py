"""`changes`: what runs added to the current view, changed in it and removed from it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.cli.console import Console, counted, iso, note, table
from metered_fetch.cli.export import format_of, write
from metered_fetch.cli.lookup import deployed, open_job
from metered_fetch.dataset import Dataset
from metered_fetch.runs.view.spelling import brief, json_text
from metered_fetch.store.files.folder import to_rows
from metered_fetch.store.files.layout import moment_of

_LISTED = 200


def changes(
    console: Console,
    name: str,
    date: str | None,
    start: str | None,
    end: str | None,
    file: Path | None,
    form: str | None,
) -> None:
    job, form = open_job(name), format_of(file, form) if file or form else None
    with deployed() as deployment:
        files = deployment.files(job)
        if (date, start, end) == (None, None, None):
            date = next((iso(moment_of(latest)) for latest in files.published_newest_first()), None)
        rows = Dataset.at(files.output, job).stream_changes(date, start=start, end=end)
        if form:
            count = write(console, rows, file, form)
            note(f"Exported {counted(count, 'change')}{f' to {file}' if file else ''}.")
        elif console.as_json:
            console.write(_as_json(rows))
        else:
            console.write(_for_people(rows, f"on {date}" if date else "in those runs"))


def _as_json(rows: pa.RecordBatchReader) -> Iterator[str]:
    keys, held = list(map(json_text, rows.schema.names)), None
    yield "["
    for row in (row for batch in rows for row in to_rows(batch)):
        if held:
            yield f"{held},"
        # Escaped here, as what would be done to it for a terminal is no JSON.
        members = ", ".join(f"{key}: {json_text(value)}" for key, value in zip(keys, row, strict=True))
        held = f"  {{{_ascii(members)}}}"
    yield from filter(None, (held, "]"))


def _ascii(text: str) -> str:
    return re.sub("[^ -~]+", lambda match: json.dumps(match[0])[1:-1], text)


def _for_people(rows: pa.RecordBatchReader, when: str) -> Iterator[str]:
    counts, listed = Counter[str](), list[tuple[object, ...]]()
    for batch in rows:
        counts.update(
            {each["values"]: each["counts"] for each in pc.value_counts(batch["change"]).to_pylist()}
        )
        for url, *key, date, change, field, old, new in to_rows(batch.slice(0, _LISTED - len(listed))):
            listed.append((date, change, *map(brief, key), field, brief(old), brief(new), url))
    if not listed:
        yield f"Nothing changed {when}."
        return
    yield from table(listed, ("Run", "Change", *rows.schema.names[1:-5], "Field", "Old", "New", "URL"))
    yield f"\n{counts['added']:,} added, {counted(counts['changed'], 'value')} changed, {counts['removed']:,} removed."
    if counts.total() > len(listed):
        yield f"These are the first {len(listed)}. For all of them, add --output changes.csv."
