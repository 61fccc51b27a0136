"""Brings what an older release stored up to today's format, as it is read.

No file is rewritten, so an upgrade cannot be cut short or raced, and a read-only copy of an output opens.
A new column or key needs only a default. Anything else (a new name, type or meaning) needs a step here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pyarrow as pa

from metered_fetch.errors import SetupError

T = TypeVar("T")

FORMAT_VERSION = 2
# Where a Parquet file's metadata holds its version.
VERSION_KEY = b"metered_fetch.format_version"

Json = dict[str, Any]

# By a row type's name or a document's, then by the version that the step upgrades from.
ROW_STEPS: dict[str, dict[int, Callable[[pa.RecordBatch], pa.RecordBatch]]] = {}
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
