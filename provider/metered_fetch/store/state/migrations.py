"""Brings a shared state that an older release made up to today's schema.

All of it runs in one transaction under the schema's lock. Both databases roll back changes to tables, so a
worker that is killed leaves the old state whole, and one that waited for the lock finds the work done.
"""

from __future__ import annotations

from collections.abc import Callable

import sqlalchemy as sa
from sqlalchemy.engine import Connection

SCHEMA_VERSION = 3


def _from_1(connection: Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE metered_fetch_jobs RENAME COLUMN card TO entry")


# By the version that they upgrade from. New tables, columns and indexes need no step.
STEPS: dict[int, Callable[[Connection], None]] = {1: _from_1}


def upgrade(connection: Connection, version: int, schema: sa.MetaData) -> None:
    for start in range(version, SCHEMA_VERSION):
        if step := STEPS.get(start):
            step(connection)
    schema.create_all(connection)
    for table in schema.sorted_tables:
        stored = {column["name"] for column in sa.inspect(connection).get_columns(table.name)}
        for column in table.columns:
            if column.name not in stored:
                definition = sa.schema.CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)
