"""Starts a new round for a run's dead letters."""

from __future__ import annotations

import uuid

import pyarrow as pa

from metered_fetch.actions.run import PAGES_DELETED, Pipeline
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.sections import DIRECT
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import Stage
from metered_fetch.runs.results import Results, parsed_lanes
from metered_fetch.runs.retention import has_lost_pages
from metered_fetch.runs.session_config import check_job, request_options
from metered_fetch.stages.parse.stage import parse
from metered_fetch.steps.outcomes import unplanned_failures
from metered_fetch.store.files.documents import Plan, Replay
from metered_fetch.store.files.folder import to_batch
from metered_fetch.store.files.tables import replay_name


def replay(pipeline: Pipeline, token: str | None = None) -> int:
    """Mark the dead letters for fetching, and return how many there are. Running the run then fetches them.

    Asking twice with one `token` replays once.
    """
    run = pipeline.run
    summary, current = run.require_summary(), Replay.load(run.files)
    if not run.is_frozen and run.job.discover.follows_replies:
        # Its discovery has failed, and going on with it fetches again what failed there.
        return 0
    if not run.is_frozen:
        raise MeteredFetchError(
            f"Run {run.stamp} has fetched nothing, so it has no dead letters. {Remedy.RESUME.advice(run.date_option)}"
        )
    if has_lost_pages(run.files):
        raise MeteredFetchError(f"Run {run.stamp} cannot be replayed. {PAGES_DELETED}")
    # One that was cut short goes on in its own round, or its pages in flight would be bought twice.
    was_cut_short = not summary.state.has_ended and summary.stage.sends
    goes_on = current is not None and (token == current.token or was_cut_short)
    with pipeline.lifecycle.stage(Stage.DISCOVER):
        if current is None or not goes_on:
            current = Replay(round=current.round + 1 if current else 1, token=token or uuid.uuid4().hex)
            run.files.folder.write_table(replay_name(current.round), _dead_letters(pipeline))
            current.save(run.files)
        planned = int(run.files.folder.parquet(replay_name(current.round)).metadata.num_rows)
        return planned + sum(1 for _ in unplanned_failures(run.files.folder))


def _dead_letters(pipeline: Pipeline) -> pa.Table:
    run, deployment = pipeline.run, pipeline.deployment
    if (parsed := parsed_lanes(run.job, run.files)) is None or not run.files.is_published:
        # Judged by the job as it now is, so that nothing is bought again that has become good.
        for lane in range(run.job.fetch.workers):
            parse(run, lane, pipeline.runner)
        parsed = parsed_lanes(run.job, run.files) or []
    letters = [result[:2] for result in Results(run, parsed).dead_letters()]
    if len(letters) == (plan := Plan.require(run.files)).planned:
        # With no good page to mix with, the requests may be corrected.
        plan.options, plan.connection = request_options(run.job, run.variables), run.job.connection or DIRECT
        check_job(run.job, deployment.vendor(deployment.account(plan.connection)))
        plan.save(run.files)
    return pa.table(to_batch(letters, pa.schema([("position", pa.int64()), ("url", pa.string())])))
