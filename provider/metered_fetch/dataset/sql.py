"""Records as the rows of a SQL table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from metered_fetch.errors import MeteredFetchError
from metered_fetch.runs.view.spelling import plain_column

_OURS = {"url", "logical_date", "attempt_id"}


def replace_rows(engine: Any, name: str, schema: str | None, read: Callable[[], pa.RecordBatchReader]) -> int:
    """Make the table hold these records and no others, in one transaction. Return how many there are."""
    with engine.begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(f"{schema}.{name}"))))
        # Only now, or a load that had to wait would put back an older view.
        records, count = read(), 0
        # A field's name need not be fit for a parameter.
        columns = [
            sa.Column(each.name, _type_of(each.type), key=f"c{at}") for at, each in enumerate(records.schema)
        ]
        table = sa.Table(name, sa.MetaData(), *columns, schema=schema)
        _empty(connection, table)
        keys = [column.key for column in columns]
        for batch in filter(len, records):
            rows = zip(*map(_values_of, batch.columns), strict=True)
            connection.execute(table.insert(), [dict(zip(keys, row, strict=True)) for row in rows])
            count += len(batch)
        return count


def _empty(connection: Any, table: sa.Table) -> None:
    """Leave an empty table with these columns. One that is there keeps its indexes, grants and views."""
    inspector = sa.inspect(connection)
    if not inspector.has_table(table.name, table.schema):
        table.create(connection)
        return
    present = {each["name"]: each["type"] for each in inspector.get_columns(table.name, table.schema)}
    if not present.keys() >= _OURS:
        raise MeteredFetchError(
            f"The table {table.fullname} holds something other than a job's records, which would be lost. Name another."
        )
    connection.execute(table.delete())
    quoting = connection.dialect.identifier_preparer
    alter = f"ALTER TABLE {quoting.format_table(table)}"
    for column in table.columns:
        had, quoted = present.get(column.name), quoting.quote(column.name)
        if had is not None and isinstance(had, _family(column.type)):
            continue
        if had is not None:
            connection.exec_driver_sql(f"{alter} DROP COLUMN {quoted}")
        connection.exec_driver_sql(f"{alter} ADD COLUMN {quoted} {column.type.compile(connection.dialect)}")


def _type_of(kind: pa.DataType) -> Any:
    if pa.types.is_decimal(kind):
        return sa.Numeric()
    if pa.types.is_timestamp(kind):
        return sa.DateTime(timezone=True)
    if pa.types.is_integer(kind):
        return sa.BigInteger()
    return {pa.bool_(): sa.Boolean(), pa.date32(): sa.Date()}.get(kind, sa.Text())


def _family(kind: Any) -> type:
    return {sa.BigInteger: sa.Integer, sa.Text: sa.String}.get(type(kind), type(kind))


def _values_of(column: pa.Array) -> Iterator[object]:
    """A time or a decimal is slow to make, and the records of a page or a run share most of theirs."""
    encoded = pc.dictionary_encode(_fit_for_sql(column), null_encoding="encode")
    return map(encoded.dictionary.to_pylist().__getitem__, encoded.indices.to_pylist())


def _fit_for_sql(values: pa.Array) -> pa.Array:
    if pa.types.is_list(values.type):
        return plain_column(values)
    # PostgreSQL's text cannot hold a null character.
    return pc.replace_substring(values, "\0", "\ufffd") if pa.types.is_string(values.type) else values
