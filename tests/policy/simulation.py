"""Workers and a site on a simulated clock, around the real pace decisions."""

import heapq
import itertools
import math
import random
from collections import deque
from dataclasses import dataclass, field

from metered_fetch.policy.breaker import Streak
from metered_fetch.policy.pace import Gate, PermitRequest, Report, admit
from metered_fetch.policy.retry import Fault
from metered_fetch.policy.throttle import Feedback


@dataclass(eq=False)
class Worker:
    rate: float
    priority: int = 1
    concurrency: int = 16
    starts: float = 0.0
    dies: float = math.inf
    in_flight: int = 0
    asks_at: float = math.inf
    good_at: float = -math.inf
    feedback: Feedback = field(default_factory=Feedback)
    streak: Streak = field(default_factory=Streak)
    sent: list = field(default_factory=list)


def limited_to(limit):
    """A site that answers 429 once it has served `limit(now)` requests in the last second."""
    served = deque()

    def answer(now):
        while served and served[0] <= now - 1:
            served.popleft()
        if len(served) >= limit(now):
            return 429
        served.append(now)
        return 200

    return answer


def simulate(workers, seconds, site=lambda now: 200, *, latency=0.05, account_concurrency=None, seed=0):
    """Return every request as (time, status, requests then in flight)."""
    host, account, dice, order = Gate(), Gate(), random.Random(seed), itertools.count()
    events, log, flying = [], [], set()

    def at(moment, action, *arguments):
        heapq.heappush(events, (moment, next(order), action, arguments))

    def ask_at(moment, worker):
        if moment < worker.asks_at:
            worker.asks_at = moment
            at(moment, ask, worker)

    def ask(now, worker):
        if now != worker.asks_at:
            return
        worker.asks_at, recent = math.inf, worker.sent[-32:]
        report = Report(
            worker.rate,
            demand=len(recent) / max(now - recent[0], 0.01) if recent else 0,
            feedback=worker.feedback,
            good_at=worker.good_at,
            failing_since=worker.streak.since,
            claims_outage=worker.streak.looks_like_outage,
        )
        worker.feedback, free = Feedback(), worker.concurrency - worker.in_flight
        request = PermitRequest(
            str(id(worker)), worker.priority, report, Report(math.inf), free, worker.in_flight, account_concurrency,
            draw=dice.random(),
        )  # fmt: skip
        permits = admit(host, account, request, now)
        for slot in [0] * free if permits.unpaced_for else permits.slots:
            worker.in_flight += 1
            at(now + slot, send, worker)
        ask_at(now + max(permits.ask_again_in, 0.002 if free else 1), worker)
        worker.not_before = now + permits.ask_again_in

    def send(now, worker):
        worker.sent.append(now)
        flying.add(ticket := next(order))
        log.append((now, status := site(now), len(flying)))
        at(now + latency * dice.uniform(0.5, 1.5), receive, worker, ticket, now, status)

    def receive(now, worker, ticket, sent_at, status):
        flying.remove(ticket)
        worker.in_flight -= 1
        if status == 200:
            worker.feedback.answered += 1
            worker.good_at = max(worker.good_at, sent_at)
            if worker.streak.is_ended_by(sent_at):
                worker.streak.end()
        else:
            worker.feedback.too_many += status == 429
            worker.feedback.unavailable += status == 503
            worker.feedback.refused_at = sent_at
            worker.streak.fail(ticket, Fault(str(status)), sent_at)
        ask_at(max(now, worker.not_before) if status == 200 and not host.breaker.down_since else now, worker)

    for worker in workers:
        ask_at(worker.starts, worker)
    while events and events[0][0] < seconds:
        now, _, action, arguments = heapq.heappop(events)
        if now < arguments[0].dies:
            action(now, *arguments)
    return log


def rate_between(times, start, end):
    return sum(start <= time < end for time in times) / (end - start)
