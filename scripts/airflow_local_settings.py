"""Makes Airflow's UI safe on SQLite. scripts/ui.py copies this into its Airflow's `config` folder."""

import asyncio
import sqlite3
from typing import Any

from sqlalchemy import event
from sqlalchemy.engine import Engine
from sqlalchemy.orm import Session


@event.listens_for(Engine, "savepoint")
def _take_the_write_lock_first(connection: Any, name: str) -> None:
    """Airflow creates each run of a backfill inside a savepoint, before which sqlite3 begins no transaction.

    So each run is committed alone, and the next one reads before it writes, which SQLite refuses at once, whatever the
    timeout, if another process has written meanwhile. Airflow then deletes the runs under the scheduler's hands.
    """
    driver = connection.connection.dbapi_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")


@event.listens_for(Session, "before_flush")
def _write_the_audit_log_off_the_event_loop(session: Session, *_: Any) -> None:
    """The API server logs each click on its event loop, which a task's request needs to finish and free the lock."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return
    for row in [row for row in session.new if row.__tablename__ == "log"]:
        if not (engine := session.get_bind()).dialect.is_async:
            session.expunge(row)
            loop.run_in_executor(None, _store, engine, row)


def _store(engine: Any, row: object) -> None:
    with Session(engine) as session, session.begin():
        session.add(row)
