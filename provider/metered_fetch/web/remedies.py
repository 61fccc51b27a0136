"""What to do about a run: a button for each remedy that has one, and the command for the rest."""

from __future__ import annotations

from typing import NamedTuple

from metered_fetch.policy.findings import Explanation
from metered_fetch.policy.reasons import Remedy
from metered_fetch.runs.dates import spelled
from metered_fetch.store.state.run_queries import RunRow
from metered_fetch.web import replay
from metered_fetch.web.context import Context, RunContext
from metered_fetch.web.visit import Answer


class Offer(NamedTuple):
    when: str
    label: str = ""
    url: str | None = None
    """None where the viewer may not use the button."""
    token: str | None = None
    """Signs a form. Without one, `url` is a link."""
    command: str | None = None


def offers(page: Context, run: RunRow, explanation: Explanation) -> list[Offer]:
    context = page.of_run(run)
    # The first gets the prominent button, and a repair is offered only when one was found.
    remedies = sorted(explanation.remedies, key=lambda remedy: remedy is not Remedy.REPAIR)
    return [_offer(context, remedy, explanation) for remedy in remedies]


def _offer(context: RunContext, remedy: Remedy, explanation: Explanation) -> Offer:
    run, url, may = context.run, context.url, context.may_trigger
    if remedy is Remedy.CLEAR_TASK or (run.partial == "urls" and not run.planned and remedy is Remedy.RESUME):
        remedy = Remedy.CLEAR_TASK
        return (
            Offer(remedy.when, "Open the task", context.airflow.log(run.task))
            if run.task
            else Offer(remedy.when)
        )
    by_id = f"{run.job} --date {spelled(run.date)}"
    if run.job not in context.visit.viewer.factory_dags:
        return Offer(remedy.when, command=remedy.command(explanation.run_option or by_id))
    if remedy is Remedy.REPAIR:
        return Offer("If the site was redesigned", "See the proposal", f"{url}/accept")
    if remedy in (Remedy.ACCEPT, Remedy.ACCEPT_UNCHANGED):
        return Offer(remedy.when, "Review and accept", f"{url}/accept")
    if remedy is Remedy.REPLAY:
        token = replay.token(context)
        return Offer(remedy.when, replay.label(run), token and f"{url}/replay", token)
    return Offer(
        remedy.when, "Run it again", f"{url}/resume" if may else None, context.token("resume", run.updated)
    )


def resume(context: RunContext) -> Answer:
    """Start the run's DAG for its date. The run keeps the pages that it has."""
    run = context.run
    if not context.may_trigger:
        return context.message(403, "Not started", "This needs the permission to trigger the job's DAG.")
    if not context.is_signed("resume", run.updated):
        return context.message(
            403, "Not started", "The run has changed since that form was shown. Open it again."
        )
    return context.start("resume")
