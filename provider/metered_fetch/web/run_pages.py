"""A run's page, its report and its dead letters."""

from __future__ import annotations

from metered_fetch.report.run_report import RunReport
from metered_fetch.store.files.documents import Summary
from metered_fetch.web import dead_letters, replay
from metered_fetch.web.context import RunContext
from metered_fetch.web.visit import Answer, attachment


def run(context: RunContext) -> Answer:
    return context.page("run.html", token=replay.token(context), report=_report(context))


def unread(context: RunContext) -> Answer:
    """What the state database knows of a run whose files cannot be read."""
    return context.page("run_unread.html", token=replay.token(context))


def report(context: RunContext) -> Answer:
    return Answer(_report(context).html(), 200, attachment(f"{context.job}-{context.run.run}.html"))


def letters(context: RunContext) -> Answer:
    Summary.require(context.files)
    text, skip = context.visit.fields.get("q", "").strip()[:500], context.count("skip")
    return context.page(
        "dead_letters.html",
        token=replay.token(context),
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
    return RunReport.of(context.files, Summary.require(context.files))
