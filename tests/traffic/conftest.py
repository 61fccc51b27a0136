"""Whole runs on a simulated clock, against a simulated site. All between the two is the real code."""

import asyncio
import random
import selectors
import time
from concurrent.futures import Future
from dataclasses import dataclass

import pytest

from metered_fetch.policy.headers import Headers
from metered_fetch.policy.urls import host_of, path_of
from metered_fetch.store.state.database import Transaction
from metered_fetch.transport.client import Client, Failure, FailureKind


class Clock(selectors.SelectSelector):
    """An event loop that asks it to sleep finds that the time has passed."""

    now = 0.0

    def select(self, timeout=None):
        Clock.now += max(timeout, 1e-5)
        return []


class InlineExecutor:
    def __init__(self, *args, **options):
        pass

    def submit(self, action, *args):
        future = Future()
        future.set_result(action(*args))
        return future

    def shutdown(self, **options):
        pass


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(Clock())

    def run_in_executor(self, executor, action, *args):
        return asyncio.wrap_future(InlineExecutor().submit(action, *args), loop=self)


@dataclass
class Visit:
    at: float
    host: str
    path: str
    in_flight: int
    status: object = None


class Site:
    """`answer(visit)` returns a status, a status and headers, or a kind of failure."""

    def __init__(self, project):
        self.project = project
        self.answer = lambda visit: 200
        self.latency = lambda visit: 0.05
        self.robots = {}
        self.visits = []
        self._in_flight = 0

    def job(self, urls, **settings):
        urls = self.urls(urls) if isinstance(urls, int) else urls
        settings["retry"] = {"base_delay": "1s", **settings.get("retry", {})}
        return self.project.job(connection="direct", discover={"urls": urls}, **settings)

    @staticmethod
    def urls(count, host="shop.example"):
        return [f"https://{host}/p/{number}" for number in range(count)]

    def times(self, host=None, path=None):
        return [each.at for each in self.visits if host in (None, each.host) and path in (None, each.path)]

    async def send(self, method, url, headers, body, **limits):
        if path_of(url) == "/robots.txt":
            return 200, Headers(), self.robots.get(host_of(url), "").encode()
        self._in_flight += 1
        self.visits.append(visit := Visit(Clock.now, host_of(url), path_of(url), self._in_flight))
        answer = self.answer(visit)
        visit.status, headers = answer if isinstance(answer, tuple) else (answer, {})
        try:
            await asyncio.sleep(self.latency(visit))
        finally:
            self._in_flight -= 1
        if isinstance(answer, FailureKind):
            raise Failure(answer, "the site failed")
        return visit.status, Headers(headers.items()), f"<h1>The page at {url}</h1>".encode()


@pytest.fixture
def site(project, monkeypatch):
    made, epoch, begin = Site(project), time.time(), Transaction.__init__
    Clock.now = 0.0
    random.seed(0)
    monkeypatch.setattr(time, "monotonic", lambda: 1000 + Clock.now)
    monkeypatch.setattr(time, "time", lambda: epoch + Clock.now)
    monkeypatch.setattr(
        Transaction, "__init__", lambda self, connection, now: begin(self, connection, time.time())
    )
    monkeypatch.setattr("uvloop.new_event_loop", SimulatedLoop)
    monkeypatch.setattr("metered_fetch.traffic.journal.ThreadPoolExecutor", InlineExecutor)
    monkeypatch.setattr(Client, "send", made.send)
    return made
