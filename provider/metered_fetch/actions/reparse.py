"""Rebuilds a run from its stored pages. It can send no request, as it never enters a stage that does."""

from __future__ import annotations

from metered_fetch.actions.run import Pipeline
from metered_fetch.errors import Skip
from metered_fetch.policy.reasons import Remedy
from metered_fetch.store.files.documents import Summary


def reparse(pipeline: Pipeline) -> Summary:
    """Parse, verify and publish with the job as it now is. Raises Skip, changing nothing, if pages are lacking."""
    run = pipeline.run
    if not run.is_frozen:
        raise Skip("It has fetched no pages.")
    if run.summary().stage.sends:
        raise Skip(f"It has not finished fetching. {Remedy.RESUME.advice(run.date_option)}")
    return pipeline.from_stored_pages()
