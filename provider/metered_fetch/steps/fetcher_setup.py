"""Puts together what a task needs to walk a job's steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

from metered_fetch.policy.scope import Scope
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.replays import replayed_urls
from metered_fetch.runs.run import Run
from metered_fetch.steps.list_fetcher import ListFetcher
from metered_fetch.steps.list_judge import ReadyStep, judge_of
from metered_fetch.steps.replies import Replies
from metered_fetch.steps.request_loop import RequestLoop
from metered_fetch.steps.requests import StepRequests
from metered_fetch.steps.sessions import SessionCache, Sessions
from metered_fetch.store.files.attempts import DISCOVERY_LANE, Attempt
from metered_fetch.traffic.queued_request import STEP
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog, Session


def ready_steps(run: Run, scope: Scope, regions: Mapping[str, str | None]) -> list[ReadyStep]:
    return [
        ReadyStep(
            index, StepRequests(run.job, index, run.variables), judge_of(run.job, index, scope, regions), STEP
        )
        for index in range(len(run.job.discover.steps))
    ]


@contextmanager
def open_list_fetcher(
    run: Run, deployment: Deployment, runner: Runner, session: Session, lane_log: LaneLog, since_round: int
) -> Iterator[ListFetcher]:
    config, name = session.config, f"{run.job.id} {lane_log.ledger.run}"
    steps = ready_steps(run, config.scope, {key or "": each.region for key, each in config.profiles.items()})
    # Stages that share a process need not log in again.
    cache: SessionCache = {}
    if lane_log.lane == DISCOVERY_LANE:
        if not run.job.discover.connection:
            runner.handed_on[name] = cache
    elif isinstance(held := runner.handed_on.get(name), dict):
        # A copy, as each lane renews its own sessions.
        cache = {key: state for key, state in held.items() if not state.miss}
    with closing(Replies(lane_log.log, since_round=since_round)) as replies:
        sessions = Sessions(steps, cache, replies, deployment.connections, deployment.hide)
        loop, is_old = RequestLoop(session, replies, runner), _tells_old(lane_log, since_round)
        yield ListFetcher(replies, sessions, loop, is_old, replayed_urls(run.files) if is_old else ())


def offline_list_fetcher(run: Run, replies: Replies, scope: Scope) -> ListFetcher:
    """Return a fetcher that has only the stored replies."""
    sessions = Sessions(ready_steps(run, scope, {"": None}), {}, replies, None, lambda secret: None)
    return ListFetcher(replies, sessions, None)


def _tells_old(lane_log: LaneLog, since_round: int) -> Callable[[Attempt], bool] | None:
    """Discovery and the lanes count their rounds apart."""
    is_discovery = lane_log.lane == DISCOVERY_LANE
    if lane_log.round == (since_round if is_discovery else 0):
        return None
    return lambda attempt: (attempt.lane == DISCOVERY_LANE) != is_discovery or attempt.round < lane_log.round
