"""Accepting what a run was refused for: the evidence, any proposed repair, and the button."""

from __future__ import annotations

import logging
from typing import Any

import pyarrow as pa

from metered_fetch.actions.repair import SavedRepair
from metered_fetch.dataset.lookup import Name, latest_rows
from metered_fetch.dataset.refused import compare
from metered_fetch.dataset.versions import Difference, Version, Versions
from metered_fetch.errors import MeteredFetchError
from metered_fetch.job.edit import flow
from metered_fetch.policy.reasons import Check, Remedy, field_check
from metered_fetch.policy.run_states import Stage
from metered_fetch.runs.dates import spelled
from metered_fetch.store.files.documents import Summary
from metered_fetch.store.files.layout import RECORDS
from metered_fetch.store.state.run_queries import RunRow
from metered_fetch.web.context import RunContext
from metered_fetch.web.data_pages import fields_of, show
from metered_fetch.web.visit import Answer, redirect

log = logging.getLogger(__name__)

_ROWS = 5


def review(context: RunContext) -> Answer:
    run = context.run
    if not run.state.is_refused(run.reason) or (context.request and context.request.state != "failed"):
        return redirect(context.url)
    evidence: dict[str, Any] = {"is_read": False, "pages": [], "earlier": [], "left": [], "repair": None}
    try:
        evidence |= _evidence(context)
    except (OSError, MeteredFetchError, pa.ArrowException) as error:
        log.warning("Could not read the files of run %s of %s: %s", run.run, run.job, error)
    return show(
        context,
        "accept.html",
        (),
        {},
        **evidence,
        can_be_accepted=_can_be_accepted(run),
        has_button=run.job in context.visit.viewer.factory_dags,
        token=context.token("accept", run.updated) if context.may_trigger else None,
        resume_token=context.token("resume", run.updated),
        lacks_pages=Remedy.REPLAY in run.explanation.remedies,
        option=f"{run.job} --date {spelled(run.date)}",
        most=_ROWS,
        flow=flow,
    )


def request(context: RunContext) -> Answer:
    run = context.run
    if not context.may_trigger:
        return context.message(403, "Not accepted", "This needs the permission to trigger the job's DAG.")
    if not context.is_signed("accept", run.updated):
        if context.request and context.request.action == "accept" and context.request.state != "failed":
            return redirect(context.url)
        return context.message(
            403, "Not accepted", "The run has changed since that form was shown. Open it again."
        )
    if not _can_be_accepted(run):
        return context.message(409, "Not accepted", "This run has no finding that can be accepted.")
    return context.start("accept", accept=True, seen_at=run.updated)


def _can_be_accepted(run: RunRow) -> bool:
    remedies = {Remedy.ACCEPT, Remedy.ACCEPT_UNCHANGED}
    return run.state.is_refused(run.reason) and not remedies.isdisjoint(run.explanation.remedies)


def _evidence(context: RunContext) -> dict[str, Any]:
    summary, versions = Summary.require(context.files), Versions(context.job_files)
    key, runs = versions.identity.key, versions.stamps[::-1]
    found: dict[str, Any] = {"is_read": True, "summary": summary}
    if summary.stage in (Stage.FETCH, Stage.VERIFY) and summary.failed_checks:
        found["repair"] = (saved := SavedRepair.load(context.files)) and saved.repair
    rows = []
    if any(each.check == Check.URL_COUNT for each in summary.failed_checks):
        names = [Name(url=url) for url in summary.left_sitemap_examples]
        left = latest_rows(context.job_files, runs[:1], (), names)
        found["left"] = rows = [row for name in names for row in left.get(name, [{"url": name.url}])[:_ROWS]]
    pages = (
        compare(context.files, summary.failed_checks)
        if summary.stage in (Stage.VERIFY, Stage.PUBLISH) and summary.failed_checks
        else []
    )
    if pages and runs and not any(page.was for page in pages):
        # Its pages are all new, as where each date has URLs of its own.
        batch = next(context.job_files.records(runs[0]).batches(RECORDS), None)
        found["earlier"] = rows = batch[:_ROWS].to_pylist() if batch else []
    sides = [rows, *(side for page in pages for side in page.version)]
    fields = fields_of((name for side in sides for row in side[:1] for name in row), key)
    found["pages"] = [(page, _differences(page.version, fields, key)) for page in pages]
    # A job may have more fields than fit on the screen.
    checks = {each.check for each in summary.failed_checks}
    changed = {
        name for _, some in found["pages"] for each in some[:_ROWS] for name in fields if each.changes(name)
    }
    found["fields"] = sorted(
        fields, key=lambda name: (name not in key, field_check(name) not in checks, name not in changed)
    )
    return found


def _differences(version: Version, fields: list[str], key: list[str]) -> list[Difference]:
    """Where nothing differs, that is worth seeing too."""
    same = version.after if version.is_comparable else ()
    return version.differences(fields, key) or [Difference(row, row) for row in same]
