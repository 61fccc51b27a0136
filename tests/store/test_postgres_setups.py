"""The shared state on PostgreSQL as companies run it: behind a pooler, with either driver, or set up wrongly."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from metered_fetch.errors import SetupError
from metered_fetch.store.state.database import META, Database
from tests.support.postgres import Postgres

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with Postgres() as postgres:
        yield postgres


@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
def test_behind_a_transaction_pooler_locks_hold_and_no_setting_leaks(server, driver):
    def add_one(transaction):
        row = transaction.get(META, name="count")
        transaction.put(META, name="count", value=str(int(row.value if row else 0) + 1))

    server.database(driver)
    with server.pooled(driver, connections=2) as url:
        url = url.replace("psycopg2", driver)

        def count(_):
            with closing(Database(url, outage_timeout=0)) as database:
                for _ in range(30):
                    database.write(["count"], add_one)
                return database.read(lambda each: each.get(META, name="count").value)

        with ThreadPoolExecutor(4) as threads:
            assert max(map(int, threads.map(count, range(4)))) == 120
        neighbour = sa.create_engine(url, poolclass=sa.pool.NullPool)
        with neighbour.begin() as first, neighbour.begin() as second:
            show = sa.text("SHOW idle_in_transaction_session_timeout")
            assert [each.execute(show).scalar() for each in (first, second)] == ["0", "0"]


@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
@pytest.mark.parametrize(("role", "name"), [("nobody_here", "postgres"), ("postgres", "nothing_here")])
def test_a_wrong_role_or_database_is_no_outage(server, monkeypatch, driver, role, name):
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("It was waited on."))
    with pytest.raises(SetupError, match=r"_here.*does not exist[\s\S]*state_url"):
        Database(f"postgresql+{driver}://{role}@127.0.0.1:{server.port}/{name}")
