"""The verify stage: accounts for every URL, and decides whether the run may be published."""

from __future__ import annotations

from collections import Counter

from metered_fetch.errors import ChecksFailed, MeteredFetchError
from metered_fetch.job.sections import Expect
from metered_fetch.policy.checks import Miss, tolerated_failures, tolerated_gone
from metered_fetch.policy.findings import Finding, Findings, refusal_text
from metered_fetch.policy.reasons import Check, Remedy
from metered_fetch.runs.history import with_history
from metered_fetch.runs.results import Results, parsed_lanes
from metered_fetch.runs.run import Run
from metered_fetch.stages.verify.drift import Comparison
from metered_fetch.store.files.documents import Discovery, Parsed, Plan, Summary
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.tables import DEAD_LETTERS_FILE, RESULT


def verify(run: Run) -> Summary:
    if (parsed := parsed_lanes(run)) is None:
        raise MeteredFetchError(
            "The run has not been parsed with the job as it now is. Clear `parse`; that is free."
        )
    plan, summary, results = Plan.require(run.files), run.summary(), Results(run, parsed)
    comparison = Comparison(run, plan, parsed)
    counted = _count(run, plan, results, comparison, summary)
    _describe_failures(run.files.folder, results, parsed, summary)
    summary.profile = comparison.profile()
    summary.notes = [*Discovery.require(run.files).notes, *comparison.notes()]
    drift = list(comparison.drift(summary.profile))
    overruled = [finding for finding in drift if run.accepts(finding.check)]
    summary.accepted = [*plan.accepted, *results.accepted, *overruled]
    drift = [finding for finding in drift if finding not in overruled]
    shortfalls = _shortfalls(run.job.expect, plan, summary, counted)
    summary.failed_checks = [*shortfalls, *(summary.page_failures if shortfalls else ()), *drift]
    summary.verified = [] if summary.failed_checks else parsed
    summary.save(run.files)
    if summary.failed_checks:
        remedies = [Remedy.REPLAY] * bool(shortfalls) + [Remedy.CORRECT_JOB]
        remedies += [Remedy.ACCEPT] * bool(drift or (shortfalls and results.has_crowds))
        cause = f"Run {run.stamp} of {run.job.id} was not published"
        raise ChecksFailed(
            refusal_text(cause, summary.failed_checks, remedies, run.date_option), summary.failed_checks
        )
    return summary


def _count(run: Run, plan: Plan, results: Results, comparison: Comparison, summary: Summary) -> Counter[str]:
    """Fill in the funnel, and return the failures that count against the run, by check."""
    unpublished, counted, repeats = Counter(plan.left_out), Counter[str](), Counter[str]()
    summary.good = summary.records = 0
    for pair, known in with_history(run, results.in_plan_order(), lambda pair: (pair[0].order, pair[0].url)):
        if pair is None:
            continue
        planned, result = pair
        if result.check is None:
            summary.good += 1
            summary.records += result.records
            comparison.add(planned, result, known)
            continue
        unpublished[result.check] += 1
        if result.check != Check.ROBOTS:
            (repeats if planned.failed_before and result.check != Check.NOT_FETCHED else counted)[
                result.check
            ] += 1
    # Pages that fail again must not sink every quiet run, so long as the site as a whole can spare them.
    if repeats.total() - repeats[Check.GONE] > max(tolerated_failures(run.job.expect, plan.eligible), 2):
        counted += repeats - Counter({Check.GONE: repeats[Check.GONE]})
    summary.unpublished = dict(unpublished)
    return counted


def _describe_failures(folder: Folder, results: Results, parsed: list[Parsed], summary: Summary) -> None:
    failures, problems = Findings(), Findings()
    with folder.row_writer(DEAD_LETTERS_FILE, RESULT) as writer:
        for result in results.dead_letters():
            writer.add(result)
            failures.add(result.url, Miss(str(result.check), str(result.expected), str(result.actual)))
    for lane in parsed:
        problems.merge(lane.problems)
    summary.dead_letters, summary.page_failures, summary.field_problems = (
        writer.count,
        failures.sorted(),
        problems.sorted(),
    )


def _shortfalls(expect: Expect, plan: Plan, summary: Summary, counted: Counter[str]) -> list[Finding]:
    good, gone = summary.good, counted[Check.GONE]
    failed = counted.total() - gone
    findings = []
    if counted[Check.NOT_FETCHED]:
        findings.append(
            Finding(
                Check.FETCH, "a finished fetch stage", f"{counted[Check.NOT_FETCHED]:,} URLs still to fetch"
            )
        )
    elif failed > tolerated_failures(expect, good + failed):
        actual = f"{good:,} of {good + failed:,} ({good / (good + failed):.1%})"
        findings.append(
            Finding(Check.MIN_SUCCESS, f"{expect.min_success * 100:g}% of pages to be good", actual)
        )
    # In an incremental run, the pages that it had no need to fetch are the success beside which some may be gone.
    if gone > tolerated_gone(expect, good + failed + gone, good or plan.eligible - plan.planned):
        actual = f"{gone:,} of {good + failed + gone:,}"
        findings.append(
            Finding(Check.MAX_GONE, f"at most {expect.max_gone * 100:g}% of pages to be gone", actual)
        )
    if plan.coverage == "full" and plan.planned and not (good or findings):
        findings.append(Finding(Check.MIN_SUCCESS, "at least one good page", "none"))
    return findings
