"""Puts together what a task needs to walk a job's steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

from metered_fetch.policy.scope import Scope
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.replays import replayed_urls
from metered_fetch.runs.run import Run
from metered_fetch.steps.access import Access, Keyring
from metered_fetch.steps.courier import Courier
from metered_fetch.steps.lists import ReadyStep, judge_of
from metered_fetch.steps.replies import Replies
from metered_fetch.steps.requests import StepRequests
from metered_fetch.steps.walker import Walker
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
def sending_courier(
    run: Run, deployment: Deployment, runner: Runner, session: Session, lane_log: LaneLog, since_round: int
) -> Iterator[Courier]:
    config, name = session.config, f"{run.job.id} {lane_log.ledger.run}"
    steps = ready_steps(run, config.scope, {key or "": each.region for key, each in config.profiles.items()})
    # Stages that share a process need not log in again.
    held = runner.handed_on.get(name)
    keyring = held.copy() if isinstance(held, Keyring) and lane_log.lane != DISCOVERY_LANE else Keyring()
    if lane_log.lane == DISCOVERY_LANE and not run.job.discover.connection:
        runner.handed_on[name] = keyring
    with closing(Replies(lane_log.log, since_round=since_round)) as replies:
        access = Access(steps, keyring, replies, deployment.connections, deployment.hide)
        walker, is_old = Walker(session, replies, runner), _tells_old(lane_log, since_round)
        yield Courier(replies, access, walker, is_old, replayed_urls(run.files) if is_old else ())


def reading_courier(run: Run, replies: Replies, scope: Scope) -> Courier:
    """Return a courier that has only the stored replies."""
    access = Access(ready_steps(run, scope, {"": None}), Keyring(), replies, None, lambda secret: None)
    return Courier(replies, access, None)


def _tells_old(lane_log: LaneLog, since_round: int) -> Callable[[Attempt], bool] | None:
    """Discovery and the lanes count their rounds apart."""
    is_discovery = lane_log.lane == DISCOVERY_LANE
    if lane_log.round == (since_round if is_discovery else 0):
        return None
    return lambda attempt: (attempt.lane == DISCOVERY_LANE) != is_discovery or attempt.round < lane_log.round
