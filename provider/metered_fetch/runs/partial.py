"""Tells a run that stands for its whole job from one over a part, which says nothing of the job's health."""

from __future__ import annotations

from metered_fetch.policy.reasons import LeftOut
from metered_fetch.policy.run_states import Stage
from metered_fetch.runs.run import Run, now
from metered_fetch.store.files.documents import Partial, Summary

_LOOKED_BACK = 50


def note_extent(run: Run, summary: Summary, stage: Stage) -> None:
    """Called as a stage begins, so that a run which fails before it has a plan is known for what it is."""
    if stage in (Stage.DISCOVER, Stage.EXTRACT) and not run.is_frozen:
        summary.past, summary.limit, summary.partial = run.is_past, run.job.extract.limit, _partial(run)
    elif summary.partial == "limit" and not summary.unpublished.get(LeftOut.LIMIT):
        summary.partial = ""


def _partial(run: Run) -> Partial:
    if run.urls is not None:
        return "" if run.urls_are_trusted else "urls"
    if run.is_past:
        return "window" if run.job.backfill == "dated" and not run.carries_date else ""
    return "limit" if _tries_a_lower_limit(run) else ""


def _tries_a_lower_limit(run: Run) -> bool:
    """A lower limit becomes the job's own once the scheduler runs with it, or it has outlasted a scheduled time."""
    if run.kind != "manual" or not (limit := run.extract.limit):
        return False
    earlier = [stamp for stamp in run.job_files.run_stamps() if stamp < run.stamp]
    for stamp in reversed(earlier[-_LOOKED_BACK:]):
        other = Summary.load(run.job_files.run(stamp))
        if other is None or other.partial in ("urls", "window"):
            continue
        if not other.partial:
            return other.limit is None or other.limit > limit
        if run.schedule.is_past(other.logical_date, now()):
            return False
    return False
