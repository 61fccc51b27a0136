"""The Arrow types of a job's fields."""

from __future__ import annotations

import pyarrow as pa

from metered_fetch.job.coherence import declared_fields
from metered_fetch.job.fields import DECIMAL_DIGITS, JSON_COLUMN, FieldSpec
from metered_fetch.job.model import Job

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


def arrow_fields(job: Job) -> list[pa.Field]:
    """As `field_columns`, with the columns that hold JSON marked."""
    holds_json = {name for _, name, spec in declared_fields(job) if spec.type == "json"}
    return [
        pa.field(name, column, metadata=JSON_COLUMN if name in holds_json else None)
        for name, column in field_columns(job).items()
    ]


def _column(spec: FieldSpec) -> pa.DataType:
    single = pa.decimal128(DECIMAL_DIGITS, spec.scale) if spec.type == "decimal" else _TYPES[spec.type]
    return pa.list_(single) if spec.all else single
