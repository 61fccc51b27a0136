"""Brings what an older release stored up to today's format, as it is read.

No file is rewritten, so an upgrade cannot be cut short or raced, and a read-only copy of an output opens.
A new column or key needs only a default. Anything else (a new name, type or meaning) needs a step here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import SetupError

T = TypeVar("T")

FORMAT_VERSION = 2
# Where a Parquet file's metadata holds its version.
VERSION_KEY = b"metered_fetch.format_version"

Json = dict[str, Any]


def _part_records_from_last_try(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Format 1 had `left` as a state, which hid how the last try went, and forgot a page at its first 404."""
    has_left, no_time = pc.equal(batch["state"], "left"), pa.scalar(None, pa.float64())
    columns = {name: batch[name] for name in batch.schema.names} | {
        "state": pc.if_else(has_left, "failed", batch["state"]),
        "left": pc.if_else(has_left, batch["tried"], no_time),
        "failed_since": pc.if_else(
            pc.is_in(batch["state"], pa.array(["failed", "gone"])), batch["tried"], no_time
        ),
        "misses": pc.if_else(pc.is_null(batch["published"]), 2, 0),
    }
    return pa.RecordBatch.from_pydict(columns)


# By a row type's name or a document's, then by the version that the step upgrades from.
ROW_STEPS: dict[str, dict[int, Callable[[pa.RecordBatch], pa.RecordBatch]]] = {
    "Known": {1: _part_records_from_last_try}
}
DOCUMENT_STEPS: dict[str, dict[int, Callable[[Json], Json]]] = {}


def version_of(schema: pa.Schema) -> int:
    """Return a Parquet file's version. Format 1 marked only its records."""
    return int((schema.metadata or {}).get(VERSION_KEY, 1))


def require_readable(version: int, where: object) -> None:
    if version > FORMAT_VERSION:
        raise SetupError(
            f"{where} was written in format {version}, and this version reads up to {FORMAT_VERSION}. "
            "Upgrade airflow-provider-metered-fetch."
        )


def row_steps(row_type: type, version: int) -> list[Callable[[pa.RecordBatch], pa.RecordBatch]]:
    return _since(version, ROW_STEPS.get(row_type.__name__, {}))


def upgrade_document(name: str, document: Json) -> Json:
    # A lane's document has the lane's number at the end of its name.
    for step in _since(document["format_version"], DOCUMENT_STEPS.get(name.rstrip("0123456789"), {})):
        document = step(document)
    return document


def _since(version: int, steps: Mapping[int, T]) -> list[T]:
    return [step for start, step in sorted(steps.items()) if start >= version]
