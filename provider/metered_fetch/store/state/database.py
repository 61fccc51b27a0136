"""The shared state's tables, and transactions that behave alike on SQLite and PostgreSQL."""

from __future__ import annotations

import re
import socket
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.engine import Connection, make_url

from metered_fetch.errors import SetupError
from metered_fetch.store.outages import OUTAGE_TIMEOUT, retrying_outages
from metered_fetch.store.state import migrations

T = TypeVar("T")

SCHEMA = sa.MetaData()


def _table(name: str, keys: Mapping[str, Any], **columns: Any) -> sa.Table:
    return sa.Table(
        f"metered_fetch_{name}",
        SCHEMA,
        *(sa.Column(column, kind, primary_key=True, autoincrement=False) for column, kind in keys.items()),
        *(sa.Column(column, kind) for column, kind in columns.items()),
    )


_TIME = sa.Float(53)
_RUN = {"job": sa.Text, "run": sa.Text}
_LANE = {**_RUN, "lane": sa.Integer}

META = _table("meta", {"name": sa.Text}, value=sa.Text)
GATES = _table("gates", {"name": sa.Text}, state=sa.Text, updated=_TIME)
LEASES = _table("leases", {"name": sa.Text}, owner=sa.Text, process=sa.Text, expires=_TIME)
DEBITS = _table(
    "debits",
    {**_LANE, "ref": sa.Text},
    account=sa.Text,
    day=sa.Date,
    units=sa.BigInteger,
    at=_TIME,
    price=sa.Text,
)
RESERVATIONS = _table("reservations", _LANE, account=sa.Text, units=sa.BigInteger, expires=_TIME)
RUNS = _table("runs", _RUN, state=sa.Text, stage=sa.Text, reason=sa.Text, planned=sa.BigInteger,
              good=sa.BigInteger, dead_letters=sa.BigInteger, units=sa.BigInteger, updated=_TIME,
              has_records=sa.Boolean, explanation=sa.JSON, task=sa.JSON, steps=sa.JSON, cost=sa.Text,
              partial=sa.Text, past=sa.Boolean)  # fmt: skip
PROGRESS = _table(
    "progress", _LANE, done=sa.BigInteger, total=sa.BigInteger, rate=_TIME, updated=_TIME, pages=sa.BigInteger
)
JOBS = _table("jobs", {"job": sa.Text}, entry=sa.Text)
INCIDENTS = _table("incidents", {"job": sa.Text, "name": sa.Text}, opened=_TIME)
sa.Index("metered_fetch_debits_by_day", DEBITS.c.day, DEBITS.c.account)
sa.Index("metered_fetch_runs_by_state", RUNS.c.state, RUNS.c.updated)

_CLOCKS = {
    "sqlite": "SELECT (julianday('now') - 2440587.5) * 86400.0",
    "postgresql": "SELECT extract(epoch FROM clock_timestamp())",
}


# A worker frozen inside a transaction must not hold everyone's locks for long. This lasts for the one
# transaction, as behind a pooler the session is other clients' too.
_END_IF_FROZEN = "set_config('idle_in_transaction_session_timeout', '15s', true)"
# Neither driver gives a failed connection an error code, so these are PostgreSQL's and PgBouncer's words.
_REFUSED_LOGIN = re.compile(
    r"(role|database) \".*\" does not exist|authentication failed|no password supplied|pg_hba\.conf"
    r"|not permitted to log in|permission denied for database|no such (database|user)"
)


class Transaction:
    """Holds its locks until it ends. `now` is the database's time, read after they were taken."""

    def __init__(self, connection: Connection, now: float) -> None:
        self.connection, self.now = connection, now

    def rows(self, query: Any) -> list[Any]:
        return list(self.connection.execute(query))

    def get(self, table: sa.Table, **key: object) -> Any:
        return self._by_key("select", table, key).first()

    def put(self, table: sa.Table, **values: object) -> None:
        key = {column.name: values[column.name] for column in table.primary_key}
        if not self._by_key("update", table, key, **values).rowcount:
            self.connection.execute(table.insert(), values)

    def put_all(self, table: sa.Table, rows: Sequence[Mapping[str, object]]) -> None:
        """Insert or replace whole rows, in one statement."""
        if rows:
            self.connection.execute(_upsert(table, self.connection.dialect.name), rows)

    def delete(self, table: sa.Table, *conditions: Any, **key: object) -> None:
        self.connection.execute(table.delete().where(matching(table, **key), *conditions))

    def _by_key(self, verb: str, table: sa.Table, key: Mapping[str, object], /, **values: object) -> Any:
        parameters = {f"key_{name}": value for name, value in key.items()}
        return self.connection.execute(_keyed(verb, table), parameters | values)


@cache
def _keyed(verb: str, table: sa.Table) -> Any:
    """Building a statement costs more than running it."""
    key: dict[str, Any] = {column.name: sa.bindparam(f"key_{column.name}") for column in table.primary_key}
    return getattr(table, verb)().where(matching(table, **key))


@cache
def _upsert(table: sa.Table, backend: str) -> Any:
    insert = import_module(f"sqlalchemy.dialects.{backend}").insert(table)
    others = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)


def matching(table: sa.Table, **values: object) -> Any:
    return sa.and_(sa.true(), *(table.c[name] == value for name, value in values.items()))


class Database:
    def __init__(self, url: str, *, outage_timeout: float = OUTAGE_TIMEOUT) -> None:
        self.outage_timeout = outage_timeout
        try:
            self._url = make_url(url)
            self._backend = self._url.get_backend_name()
            if self._backend not in _CLOCKS or not self._url.database:
                raise SetupError(
                    "[metered_fetch] state_url must name a SQLite file or a PostgreSQL database."
                )
            self._engine = self._connect()
        except (sa.exc.ArgumentError, ImportError) as error:
            cause = error if isinstance(error, ImportError) else "it is not a database URL"
            raise SetupError(f"[metered_fetch] state_url cannot be used: {cause}.") from None
        try:
            self.id = self.write(["schema"], _prepare)
        except sa.exc.DatabaseError as error:
            raise SetupError(
                f"The shared state ({self.location}) cannot be used: {str(error.orig).strip()}. "
                "Check [metered_fetch] state_url."
                + " A damaged SQLite file can be deleted, and is then rebuilt."
                * (self._backend == "sqlite")
            ) from None

    @cached_property
    def location(self) -> str:
        """Where the state is, without credentials."""
        if self._backend == "sqlite":
            return f"sqlite on {socket.gethostname()} at {Path(str(self._url.database)).resolve()}"
        return f"postgresql at {self._url.host}:{self._url.port or 5432}/{self._url.database}"

    def read(self, action: Callable[[Transaction], T]) -> T:
        return self.write((), action)

    def write(self, locks: Iterable[str], action: Callable[[Transaction], T]) -> T:
        """Run `action` alone among those that take any of the same locks, waiting out an outage."""
        lock_ids = sorted({zlib.crc32(name.encode()) for name in locks})

        def attempt() -> T:
            with self._engine.connect() as connection, connection.begin():
                if self._backend == "postgresql":
                    if lock_ids:
                        # In the array's order, which is the same for everyone, so none can deadlock.
                        ids = f"unnest(ARRAY{lock_ids}::bigint[]) AS id"
                        connection.exec_driver_sql(
                            f"SELECT {_END_IF_FROZEN}, pg_advisory_xact_lock(id) FROM {ids}"
                        )
                elif lock_ids:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                now = connection.exec_driver_sql(_CLOCKS[self._backend]).scalar_one()
                return action(Transaction(connection, float(now)))

        return retrying_outages(
            attempt,
            what=f"The shared state ({self.location})",
            seconds=self.outage_timeout,
            passing=_may_pass,
        )

    def close(self) -> None:
        self._engine.dispose()

    def _connect(self) -> sa.engine.Engine:
        options: dict[str, object]
        if self._backend == "postgresql":
            options = {"connect_timeout": 10, "tcp_user_timeout": 20_000}
            if self._url.get_driver_name() == "psycopg":
                options["prepare_threshold"] = None  # A pooler gives each transaction another session.
            # At a stricter level, which a server may default to, a transaction would read the state as it
            # was before it waited for its locks.
            isolation = {"isolation_level": "READ COMMITTED"}
        else:
            Path(str(self._url.database)).parent.mkdir(parents=True, exist_ok=True)
            options = {"timeout": 30, "check_same_thread": False}
            isolation = {}
        engine = sa.create_engine(
            self._url, connect_args=options, poolclass=sa.pool.QueuePool, future=True, **isolation
        )
        if self._backend == "sqlite":
            sa.event.listen(engine, "connect", _configure_sqlite)
        return engine


def _configure_sqlite(raw: Any, _record: object) -> None:
    raw.isolation_level = None  # Transactions are begun with their lock, in `write`.
    raw.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")


def _may_pass(error: Exception) -> bool:
    if _REFUSED_LOGIN.search(str(getattr(error, "orig", ""))):
        return False
    return isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError) or bool(
        getattr(error, "connection_invalidated", False)
    )


def _prepare(transaction: Transaction) -> str:
    """Create or upgrade the tables, and return the state's id."""
    if not sa.inspect(transaction.connection).has_table(META.name):
        SCHEMA.create_all(transaction.connection)
        transaction.put(META, name="version", value=str(migrations.SCHEMA_VERSION))
        transaction.put(META, name="id", value=uuid.uuid4().hex)
    version = int(transaction.get(META, name="version").value)
    if version > migrations.SCHEMA_VERSION:
        raise SetupError(
            "The shared state was written by a newer version. Upgrade airflow-provider-metered-fetch."
        )
    if version < migrations.SCHEMA_VERSION:
        migrations.upgrade(transaction.connection, version, SCHEMA)
        transaction.put(META, name="version", value=str(migrations.SCHEMA_VERSION))
    return str(transaction.get(META, name="id").value)
