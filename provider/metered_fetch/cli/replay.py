"""`replay`: fetches a run's dead letters again, and publishes it."""

from __future__ import annotations

from metered_fetch.actions.replay import replay
from metered_fetch.actions.run import Pipeline
from metered_fetch.cli.console import Console
from metered_fetch.cli.lookup import logical_date
from metered_fetch.cli.outcome import opened, run_one


def replay_run(console: Console, name: str, date: str) -> None:
    with opened(name) as (job, deployment):
        run = deployment.run(job, logical_date(job, deployment, date))
        replay(Pipeline(run, deployment))
        run_one(console, run, deployment, Pipeline.run_all)
