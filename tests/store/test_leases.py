"""One holder at a time, and a dead one's lease lapses."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from metered_fetch.store.state import leases
from metered_fetch.store.state.database import LEASES, Database
from metered_fetch.store.state.leases import Lease
from tests.support.project import wait_for


@pytest.fixture
def database(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path / 'state.db'}")) as opened:
        yield opened


@pytest.fixture
def dead_pid():
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as process:
        return process.pid


def change(database, **values):
    database.write(["lane"], lambda each: each.connection.execute(LEASES.update().values(values)))


def row(database):
    return database.read(lambda each: each.get(LEASES, name="lane"))


def age(database, seconds):
    change(database, expires=LEASES.c.expires - seconds)


def test_of_many_rivals_one_wins_and_the_others_learn_who(database):
    rivals = [Lease(database, "lane") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(Lease.take, rivals))
    winner = rivals[answers.index(None)]
    assert answers.count(winner.owner) == 7
    winner.release()
    assert Lease(database, "lane").take() is None


def test_a_silent_holders_lease_lapses_within_15_seconds(database):
    Lease(database, "lane", "silent").take()
    age(database, 5)
    assert Lease(database, "lane").take() == "silent"
    age(database, 10.01)
    assert Lease(database, "lane").take() is None


def test_a_holder_that_died_on_this_machine_is_not_waited_for(database, dead_pid):
    Lease(database, "lane").take()
    change(database, process=f"{row(database).process.rpartition(':')[0]}:{dead_pid}")
    assert Lease(database, "lane").take() is None


def test_a_container_with_the_same_host_name_is_not_taken_for_dead(database, dead_pid):
    Lease(database, "lane", "neighbour").take()
    change(database, process=f"{socket.gethostname()}:{dead_pid}")
    assert Lease(database, "lane").take() == "neighbour"


def test_the_heartbeat_renews_the_lease(database, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT", 0.02)
    lease = Lease(database, "lane")
    lease.take()
    age(database, 60)
    assert lease.holder() is None
    with lease.kept_alive():
        assert wait_for(lease.holder) == lease.owner
    assert not lease.lost.is_set()


def test_a_zombie_learns_of_the_takeover_and_cannot_release_it(database, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT", 0.02)
    zombie, replacement = Lease(database, "lane"), Lease(database, "lane")
    zombie.take()
    age(database, 15.01)
    assert replacement.take() is None
    with zombie.kept_alive():
        assert zombie.lost.wait(30)
    zombie.release()
    assert zombie.holder() == replacement.owner


def test_a_lease_kept_for_the_next_task_outlives_its_process(database):
    Lease(database, "lane", "run").take(keep_for=600)
    assert row(database).process is None
    assert row(database).expires == pytest.approx(time.time() + 600, abs=60)
    assert (Lease(database, "lane").take(), Lease(database, "lane", "run").take()) == ("run", None)
