"""Starts a new round for a run's dead letters."""

from __future__ import annotations

import pyarrow as pa

from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.sections import DIRECT
from metered_fetch.runs.results import Results, parsed_lanes
from metered_fetch.runs.run import Run
from metered_fetch.runs.session_config import check_job, request_options, vendor_for
from metered_fetch.stages.parse.stage import parse_lane
from metered_fetch.store.files.documents import Plan, Replay
from metered_fetch.store.files.tables import replay_name


def begin_replay(run: Run, token: str) -> int:
    """Mark the dead letters for fetching, and return how many there are."""
    if not run.is_frozen:
        raise MeteredFetchError(
            f"Run {run.stamp} of {run.job.id} has fetched nothing, so it has no dead letters. Run it instead."
        )
    replay = Replay.load(run.files)
    if replay is None or replay.token != token:
        if (parsed := parsed_lanes(run)) is None or not run.files.is_published or run.job.keep_pages:
            # Judged by the job as it now is, so that nothing is bought again that has become good.
            for lane in range(run.job.fetch.workers):
                parse_lane(run, lane)
            parsed = parsed_lanes(run) or []
        positions = [result.position for result in Results(run, parsed).dead_letters()]
        if len(positions) == (plan := Plan.require(run.files)).planned:
            # With no good page to mix with, the requests may be mended.
            plan.options, plan.connection = request_options(run), run.job.connection or DIRECT
            check_job(run.job, vendor_for(run.deployment, run.deployment.account(plan.connection)))
            plan.save(run.files)
        replay = Replay(round=replay.round + 1 if replay else 1, token=token)
        run.files.folder.write_table(
            replay_name(replay.round), pa.table({"position": pa.array(positions, pa.int64())})
        )
        replay.save(run.files)
    return int(run.files.folder.parquet(replay_name(replay.round)).metadata.num_rows)
