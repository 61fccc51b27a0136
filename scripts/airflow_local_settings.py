"""Makes backfills safe on SQLite. scripts/ui.py copies this into its Airflow's `config` folder.

Airflow creates each run of a backfill inside a savepoint, before which Python's sqlite3 begins no transaction. So
each run is committed alone, and the next one reads before it writes, which SQLite refuses at once, whatever the
timeout, if another process has written meanwhile. Airflow then deletes the runs under the scheduler's hands.
"""

import sqlite3
from typing import Any

from sqlalchemy import event
from sqlalchemy.engine import Engine


@event.listens_for(Engine, "savepoint")
def _take_the_write_lock_first(connection: Any, name: str) -> None:
    driver = connection.connection.dbapi_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
