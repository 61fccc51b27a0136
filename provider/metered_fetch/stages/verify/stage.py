"""The verify stage: accounts for every URL, and decides whether the run may be published."""

from __future__ import annotations

from collections import Counter

from metered_fetch.errors import ChecksFailed, MeteredFetchError
from metered_fetch.policy.checks import GONE, Miss, tolerated_failures, tolerated_gone
from metered_fetch.policy.findings import Finding, Findings, listed
from metered_fetch.runs.history import with_history
from metered_fetch.runs.lifecycle import count_spend, post, stage, summary_of
from metered_fetch.runs.results import Results, parsed_lanes
from metered_fetch.runs.run import Run
from metered_fetch.stages.parse.stage import NOT_FETCHED
from metered_fetch.stages.verify.drift import Comparison
from metered_fetch.store.files.documents import Discovery, Parsed, Plan, Summary
from metered_fetch.store.files.tables import DEAD_LETTERS_FILE, RESULT
from metered_fetch.traffic.work import DISALLOWED

_OVERRULABLE = ("final_url", "identical_bodies")


def verify(run: Run) -> dict[str, int]:
    with stage(run, "verify"):
        if (parsed := parsed_lanes(run)) is None:
            raise MeteredFetchError(
                "The run has not been parsed with the job as it now is. Clear `parse`; that is free."
            )
        plan, summary, results = Plan.require(run.files), summary_of(run), Results(run, parsed)
        comparison = Comparison(run, plan, parsed)
        counted = _count(run, plan, results, comparison, summary)
        _describe_failures(run, results, parsed, summary)
        summary.profile = comparison.profile()
        summary.notes = [*Discovery.require(run.files).notes, *comparison.notes()]
        drift = list(comparison.drift(summary.profile))
        overruled = [finding for finding in drift if run.accepts(finding.check)]
        summary.accepted = [*plan.accepted, *results.accepted, *overruled]
        drift = [finding for finding in drift if finding not in overruled]
        shortfalls = _shortfalls(run, plan, summary, counted)
        summary.failed_checks = [*shortfalls, *(summary.page_failures if shortfalls else ()), *drift]
        summary.verified = [] if summary.failed_checks else parsed
        count_spend(run, summary)
        post(run, summary, "running", "verify")
        if summary.failed_checks:
            raise _refusal(run, summary, has_shortfalls=bool(shortfalls), has_drift=bool(drift))
        return {"good": summary.good, "dead_letters": summary.dead_letters}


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
        if result.check != DISALLOWED:
            (repeats if planned.failed_before and result.check != NOT_FETCHED else counted)[result.check] += 1
    # Pages that fail again must not sink every quiet run, so long as the site as a whole can spare them.
    if repeats.total() - repeats[GONE] > max(tolerated_failures(run.job.expect, plan.eligible), 2):
        counted += repeats - Counter({GONE: repeats[GONE]})
    summary.unpublished = dict(unpublished)
    return counted


def _describe_failures(run: Run, results: Results, parsed: list[Parsed], summary: Summary) -> None:
    failures, problems = Findings(), Findings()
    with run.files.folder.row_writer(DEAD_LETTERS_FILE, RESULT) as writer:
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


def _shortfalls(run: Run, plan: Plan, summary: Summary, counted: Counter[str]) -> list[Finding]:
    expect, good, gone = run.job.expect, summary.good, counted[GONE]
    failed = counted.total() - gone
    findings = []
    if counted[NOT_FETCHED]:
        findings.append(
            Finding("fetch", "a finished fetch stage", f"{counted[NOT_FETCHED]:,} URLs still to fetch")
        )
    elif failed > tolerated_failures(expect, good + failed):
        actual = f"{good:,} of {good + failed:,} ({good / (good + failed):.1%})"
        findings.append(Finding("min_success", f"{expect.min_success * 100:g}% of pages to be good", actual))
    # In an incremental run, the pages that it had no need to fetch are the success beside which some may be gone.
    if gone > tolerated_gone(expect, good + failed + gone, good or plan.eligible - plan.planned):
        actual = f"{gone:,} of {good + failed + gone:,}"
        findings.append(
            Finding("max_gone", f"at most {expect.max_gone * 100:g}% of pages to be gone", actual)
        )
    if plan.coverage == "full" and plan.planned and not (good or findings):
        findings.append(Finding("min_success", "at least one good page", "none"))
    return findings


def _refusal(run: Run, summary: Summary, *, has_shortfalls: bool, has_drift: bool) -> ChecksFailed:
    ways = []
    if has_shortfalls:
        ways.append(f"To fetch the failed pages again: metered-fetch replay {run.date_option}")
    ways.append(
        f"If the job's `expect` or `fields` are wrong, mend them; then this is free: metered-fetch run {run.date_option}"
    )
    if has_drift or any(
        each.check in _OVERRULABLE and "of its own" in each.expected for each in summary.failed_checks
    ):
        ways.append(f"If the change is real: metered-fetch accept {run.date_option}")
    message = (
        f"Run {run.stamp} of {run.job.id} was not published:{listed(summary.failed_checks)}\n"
        + "\n".join(ways)
    )
    return ChecksFailed(message, summary.failed_checks)
