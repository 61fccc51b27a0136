"""The Arrow types of a job's fields."""

from __future__ import annotations

import pyarrow as pa

from metered_fetch.job.coherence import declared_fields
from metered_fetch.job.fields import DECIMAL_DIGITS, JSON_COLUMN, FieldSpec
from metered_fetch.job.model import Job
from metered_fetch.job.step_checks import FileColumns, kept_columns

_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": pa.timestamp("us", tz="UTC"),
    "url": pa.string(),
    "json": pa.string(),
    "html": pa.string(),
    "markdown": pa.string(),
}


def field_columns(job: Job) -> dict[str, pa.DataType]:
    """One column for each field of the job or of any host. The types depend on the job alone."""
    return {name: _column(spec) for _, name, spec in declared_fields(job)}


def arrow_fields(job: Job, files: FileColumns | None = None) -> list[pa.Field]:
    """Return the columns that steps hand on and then the fields, with those that hold JSON marked."""
    specs = {name: spec for _, name, spec in (*kept_columns(job, files or {}), *declared_fields(job))}
    return [
        pa.field(name, _column(spec), metadata=JSON_COLUMN if spec.type == "json" else None)
        for name, spec in specs.items()
    ]


def _column(spec: FieldSpec) -> pa.DataType:
    single = pa.decimal128(DECIMAL_DIGITS, spec.scale) if spec.type == "decimal" else _TYPES[spec.type]
    return pa.list_(single) if spec.all else single
