"""The Replay button, which fetches a run's dead letters again."""

from __future__ import annotations

from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.store.state.run_queries import RunRow
from metered_fetch.web.context import RunContext
from metered_fetch.web.visit import Answer


def token(context: RunContext) -> str | None:
    """Return what signs the form, or None if there is to be no button. It lapses as soon as the run changes."""
    run = context.run
    is_replayable = run.state in (RunState.PUBLISHED, RunState.FAILED) and (
        run.dead_letters > 0 or run.stage is Stage.FETCH or Remedy.REPLAY in run.explanation.remedies
    )
    return context.token("replay", run.updated) if is_replayable and context.may_trigger else None


def label(run: RunRow) -> str:
    if run.dead_letters > 1:
        return f"Replay all {run.dead_letters:,} dead letters"
    return "Replay the dead letter" if run.dead_letters else "Replay the failed pages"


def request(context: RunContext) -> Answer:
    run = context.run
    if not context.may_trigger:
        return context.message(
            403, "Not replayed", "A replay needs the permission to trigger this job's DAG."
        )
    if not context.is_signed("replay", run.updated):
        return context.message(
            403, "Not replayed", "The run has changed since that form was shown. Open the run again."
        )
    return context.start("replay", replay=True)
