"""Overrules what a run was refused for."""

from __future__ import annotations

from metered_fetch.actions.run import Pipeline
from metered_fetch.errors import MeteredFetchError
from metered_fetch.policy.reasons import Remedy
from metered_fetch.policy.run_states import Event
from metered_fetch.store.files.documents import Acceptance, Discovery


def accept(pipeline: Pipeline, token: str | None = None, seen_at: float | None = None) -> None:
    """Accept the findings on record, which the user has seen, and no others. Running the run then goes past them.

    Asking twice with one `token` accepts once, so that a retried or cleared task waives nothing unseen.
    `seen_at` is the summary's `updated_at` as the user saw it, for a request that may have waited.
    """
    run = pipeline.run
    summary, earlier = run.require_summary(), Acceptance.load(run.files) or Acceptance(checks=[])
    if token in earlier.tokens:
        return
    if not (summary.state.is_refused(summary.reason) and summary.failed_checks):
        raise MeteredFetchError(
            f"Run {run.stamp} is {summary.state}, and no check has refused it, so there is nothing to accept. "
            + Remedy.RESUME.advice(run.date_option)
        )
    if seen_at is not None and summary.updated_at > seen_at:
        raise MeteredFetchError(
            f"Run {run.stamp} has been refused again since this acceptance was asked for. Look at its findings again."
        )
    checks = sorted({*earlier.checks, *(finding.check for finding in summary.failed_checks)})
    Acceptance(checks=checks, tokens=[*earlier.tokens, *filter(None, [token])]).save(run.files)
    if (found := Discovery.load(run.files)) and found.state == "refused":
        found.state = "accepted"
        found.save(run.files)
    pipeline.lifecycle.move(summary, Event.ACCEPT, summary.stage, "its refusal has been accepted")
