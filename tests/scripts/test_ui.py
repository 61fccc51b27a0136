"""What keeps `make ui` running."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from scripts.ui import MOST_DEATHS, Component
from tests.support.project import ROOT, wait_for

pytestmark = pytest.mark.slow

# In the place of Airflow's command: a process with a task in a session of its own.
SCHEDULER = """
import os, subprocess, time
task = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(os.getpid(), task.pid, flush=True)
time.sleep(600)
"""
# As Airflow creates a backfill's runs, while the scheduler tries to write.
BACKFILL = """
import contextlib, sqlite3, sqlalchemy as sa, scripts.airflow_local_settings
with sa.create_engine("sqlite:///db").begin() as connection:
    for run in range(2):
        with connection.begin_nested():
            connection.exec_driver_sql("select * from runs").all()
            with contextlib.suppress(sqlite3.OperationalError):
                sqlite3.connect("db", timeout=0, isolation_level=None).execute("insert into runs values (-1)")
            connection.exec_driver_sql(f"insert into runs values ({run})")
"""
# As the API server logs a click, while a request that only its loop can finish holds the write lock.
CLICK = """
import asyncio, sqlite3, sqlalchemy as sa, scripts.airflow_local_settings
from sqlalchemy.orm import Session, declarative_base
class Log(declarative_base()):
    __tablename__ = "log"
    id = sa.Column(sa.Integer, primary_key=True)
async def serve():
    request = sqlite3.connect("db")
    request.execute("insert into log values (1)")
    with Session(sa.create_engine("sqlite:///db")) as session:
        session.add(Log(id=2))
        session.commit()
    request.commit()
asyncio.run(serve())
"""


def is_gone(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_component_that_dies_is_started_again_without_its_orphans_until_it_keeps_dying(tmp_path):
    (tmp_path / "airflow.py").write_text(SCHEDULER)
    with closing(Component(["scheduler"], os.environ | {"AIRFLOW_HOME": str(tmp_path)})) as component:

        def started(times):
            component.keep_running()
            return (tmp_path / "scheduler.log").read_text().splitlines()[times:]

        with pytest.raises(SystemExit, match="scheduler keeps stopping"):
            for times in range(MOST_DEATHS + 1):
                scheduler, _ = map(int, wait_for(lambda times=times: started(times))[0].split())
                component.keep_running()
                psutil.Process(scheduler).kill()
    pids = [int(pid) for pid in (tmp_path / "scheduler.log").read_text().split()]
    assert len(pids) == 2 * MOST_DEATHS
    wait_for(lambda: all(map(is_gone, pids)))


def rows_after(program, table, folder):
    with closing(sqlite3.connect(folder / "db")) as database:
        database.executescript(f"pragma journal_mode=wal; create table {table} (id)")
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, "-c", program], cwd=folder, env=env, check=True)
        return database.execute(f"select * from {table}").fetchall()


def test_a_backfill_on_sqlite_is_one_transaction_that_no_other_writer_can_fail(tmp_path):
    assert rows_after(BACKFILL, "runs", tmp_path) == [(0,), (1,)]


def test_a_click_is_logged_without_blocking_the_request_that_holds_the_lock(tmp_path):
    assert rows_after(CLICK, "log", tmp_path) == [(1,), (2,)]
