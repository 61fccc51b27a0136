"""A state is upgraded once and whole, however many workers open it and whenever one dies."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from metered_fetch.store.state import database, migrations
from metered_fetch.store.state.database import Database
from tests.store.releases import unpack


@pytest.fixture
def url(release, tmp_path, postgres_url):
    unpack(release, tmp_path, postgres_url)
    return postgres_url or f"sqlite:///{tmp_path / 'state.db'}"


def shape(url):
    with sa.create_engine(url, poolclass=sa.pool.NullPool).connect() as connection:
        tables = sa.inspect(connection)
        return {
            table: (
                {column["name"]: str(column["type"]) for column in tables.get_columns(table)},
                tables.get_pk_constraint(table)["constrained_columns"],
                {index["name"]: index["column_names"] for index in tables.get_indexes(table)},
            )
            for table in tables.get_table_names()
        }


def units(url):
    with sa.create_engine(url, poolclass=sa.pool.NullPool).connect() as connection:
        return connection.exec_driver_sql("SELECT sum(units) FROM metered_fetch_debits").scalar()


def plan_next_schema(monkeypatch, after_step):
    """Make up the next schema: a new table, column and index, and a step that must not run twice."""

    def step(connection):
        connection.exec_driver_sql("UPDATE metered_fetch_debits SET units = 2 * units")
        connection.exec_driver_sql("CREATE TABLE left_by_the_step (id integer)")
        after_step()

    schema = sa.MetaData()
    for table in database.SCHEMA.sorted_tables:
        table.to_metadata(schema)
    schema.tables["metered_fetch_debits"].append_column(sa.Column("note", sa.Text, index=True))
    sa.Table("metered_fetch_notes", schema, sa.Column("name", sa.Text, primary_key=True))
    monkeypatch.setattr(database, "SCHEMA", schema)
    monkeypatch.setitem(migrations.STEPS, migrations.SCHEMA_VERSION, step)
    monkeypatch.setattr(migrations, "SCHEMA_VERSION", migrations.SCHEMA_VERSION + 1)


def test_an_upgraded_state_has_the_tables_of_a_new_one(url, tmp_path, postgres_url, request):
    """If this fails, raise SCHEMA_VERSION, and add a step for whatever is more than an addition."""
    new = (
        request.getfixturevalue("postgres").database("new")
        if postgres_url
        else f"sqlite:///{tmp_path}/new.db"
    )
    before = units(url)
    for each in (url, new):
        Database(each).close()
    assert shape(url) == shape(new)
    assert units(url) == before


def test_workers_that_open_an_old_state_together_upgrade_it_once(url, monkeypatch):
    before = units(url)
    plan_next_schema(monkeypatch, lambda: time.sleep(0.2))

    def state_id(_):
        with closing(Database(url)) as opened:
            return opened.id

    with ThreadPoolExecutor(4) as workers:
        assert len(set(workers.map(state_id, range(4)))) == 1
    assert units(url) == 2 * before
    tables = shape(url)
    assert "metered_fetch_notes" in tables
    assert ["note"] in tables["metered_fetch_debits"][2].values()


def test_a_worker_that_is_killed_while_it_upgrades_leaves_the_old_state(url, monkeypatch):
    before, tester = (shape(url), units(url)), os.getpid()
    plan_next_schema(monkeypatch, lambda: os.getpid() == tester or os.kill(os.getpid(), signal.SIGKILL))
    worker = multiprocessing.get_context("fork").Process(target=Database, args=[url])
    worker.start()
    worker.join()
    assert worker.exitcode == -signal.SIGKILL
    assert (shape(url), units(url)) == before

    Database(url).close()
    assert units(url) == 2 * before[1]
