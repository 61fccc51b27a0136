"""A run's page, its report and its dead letters."""

from __future__ import annotations

import time

from metered_fetch.policy.findings import Explanation
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.report.run_report import RunReport
from metered_fetch.report.steps import step_rows
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.state import run_queries
from metered_fetch.web import dead_letters, remedies, replay
from metered_fetch.web.context import RunContext
from metered_fetch.web.data_pages import search_text
from metered_fetch.web.visit import Answer, attachment

REFRESH = 3


def run(context: RunContext) -> Answer:
    began = time.monotonic()
    report = _report(context)
    # Its charts read every attempt, which must not keep the web server busy.
    return _page(context, "run.html", max(REFRESH, round(10 * (time.monotonic() - began))), report=report)


def unread(context: RunContext) -> Answer:
    """What the state database knows of a run whose files cannot be read."""
    return _page(context, "run_unread.html", REFRESH)


def _page(context: RunContext, name: str, refresh: int, report: RunReport | None = None) -> Answer:
    run, request = context.run, context.request
    progress = context.deployment.database.read(run_queries.progress_by_job).get(run.job, [])
    fetching = next((each for each in progress if each.run == run.run and run.stage is Stage.FETCH), None)
    explanation = run.explanation
    if run.state in (RunState.STALLED, RunState.INTERRUPTED):
        cause = f"{run.reason or ''} Nothing is working on it.".strip()
        explanation = Explanation(cause, remedies=[Remedy.RESUME])
    is_live = run.state.is_active or (request and request.state != "failed")
    steps = []
    if report:
        summary = report.summary.model_copy(update={"state": run.state})
        steps = step_rows(
            run.steps or report.steps, summary, *((fetching.done, fetching.pages) if fetching else ())
        )
    return context.page(
        name,
        refresh=refresh if is_live else None,
        is_live=is_live,
        state=run.state,
        explanation=explanation,
        progress=fetching if run.state.is_active else None,
        offers=remedies.offers,
        replay=None if Remedy.REPLAY in explanation.remedies else _replay(context),
        report=report,
        steps=steps,
    )


def _replay(context: RunContext) -> remedies.Offer | None:
    token = replay.token(context)
    return remedies.Offer("", replay.label(context.run), f"{context.url}/replay", token) if token else None


def report(context: RunContext) -> Answer:
    return Answer(_report(context).html(), 200, attachment(f"{context.job}-{context.run.run}.html"))


def letters(context: RunContext) -> Answer:
    Summary.require(context.files)
    text, skip = search_text(context), context.count("skip")
    return context.page(
        "dead_letters.html",
        replay=_replay(context),
        q=text,
        skip=skip,
        size=dead_letters.PAGE_SIZE,
        matches=dead_letters.search(context.files, text, skip),
    )


def letter(context: RunContext, position: str) -> Answer:
    Summary.require(context.files)
    found = dead_letters.open_letter(context.files, int(position))
    return context.page("letter.html", letter=found) if found else context.missing()


def _report(context: RunContext) -> RunReport:
    summary = Summary.require(context.files)
    if summary.state.is_active and not context.run.state.has_ended:
        summary.state, summary.reason = context.run.state, context.run.reason
    return RunReport.of(context.files, summary)
