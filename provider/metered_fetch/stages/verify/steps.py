"""What a run's steps and its key add to its account."""

from __future__ import annotations

from collections import Counter

from metered_fetch.job.model import Job
from metered_fetch.policy.checks import tolerated_gone
from metered_fetch.policy.findings import Finding
from metered_fetch.policy.paging import tolerated_lists
from metered_fetch.policy.reasons import Check
from metered_fetch.runs.keyed_rows import KeyedRows, rejected_urls
from metered_fetch.runs.run import Run
from metered_fetch.steps.outcomes import paging_notes, unplanned_failures
from metered_fetch.store.files.documents import Discovery, Parsed, Plan, StepCount, Summary
from metered_fetch.store.files.folder import Folder


def account_for_steps(
    run: Run, plan: Plan, found: Discovery, parsed: list[Parsed], summary: Summary
) -> list[Finding]:
    """Add the requests that never reached the plan, and return what is wrong with the steps' lists."""
    if not found.steps:
        return []
    job, failures = run.job, Counter(str(letter.check) for letter in unplanned_failures(run.files.folder))
    unplanned = sum((Counter(count.left_out) for count in found.steps), failures)
    summary.discovered, summary.coverage = plan.discovered + unplanned.total(), plan.coverage
    summary.unpublished = dict(unplanned + Counter(summary.unpublished))
    if job.discover.crawl or not job.discover.steps:
        return []
    lanes = [lane.last_step for lane in parsed if lane.last_step]
    totals = {
        name: sum(getattr(lane, name) for lane in lanes)
        for name in ("done", "pages", "failed", "gone", "cut", "rows", "empty")
    }
    last = StepCount.model_validate({"name": found.steps[-1].name, **totals})
    findings = broken_steps(job, found)
    if job.items or job.discover.steps[-1].paginate:
        # With no good list, `min_success` says so, and there is nothing to accept.
        findings += _failed(job, last) if summary.good else []
        if (last.failed or last.cut) and plan.coverage != "dated":
            summary.coverage = "partial"
        summary.notes += paging_notes(job.discover.steps[-1], last)
    # A date may well have nothing, and some APIs then leave their list out.
    if job.items and summary.good and not (last.rows or last.empty or run.carries_date):
        findings.append(Finding(Check.ITEMS, "items, or an empty list of them, in some reply", "neither"))
    return findings


def broken_steps(job: Job, found: Discovery) -> list[Finding]:
    """Return what is wrong with the steps before the last."""
    return [finding for count in found.steps[:-1] for finding in (*_failed(job, count), *_gone(job, count))]


def account_for_key(key: list[str], folder: Folder, parsed: list[Parsed], summary: Summary) -> None:
    if not key:
        return
    rows = KeyedRows(folder, [lane.records for lane in parsed], key, rejected_urls(folder))
    if repeats := len(rows.repeats):
        summary.records -= repeats
        summary.notes.append(f"{repeats:,} records repeat another's key, and are left out.")
    if rows.keyless:
        summary.notes.append(f"{rows.keyless:,} records have no value for their key ({', '.join(key)}).")


def _failed(job: Job, count: StepCount) -> list[Finding]:
    asked = count.done - count.gone
    if count.failed <= tolerated_lists(job.expect, asked):
        return []
    expected = f"{job.expect.min_success * 100:g}% of the lists of {count.name} to be read completely"
    return [Finding(Check.WHOLE_LISTS, expected, f"{asked - count.failed:,} of {asked:,}")]


def _gone(job: Job, count: StepCount) -> list[Finding]:
    if count.gone <= tolerated_gone(job.expect, count.done, count.done - count.gone - count.failed):
        return []
    expected = f"at most {job.expect.max_gone * 100:g}% of the requests of {count.name} to be gone"
    return [Finding(Check.WHOLE_LISTS, expected, f"{count.gone:,} of {count.done:,}")]
