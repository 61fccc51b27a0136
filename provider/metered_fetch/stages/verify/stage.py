"""The verify stage: accounts for every URL, and decides whether the run may be published."""

from __future__ import annotations

import itertools

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import ChecksFailed, MeteredFetchError
from metered_fetch.policy.checks import Miss
from metered_fetch.policy.findings import Finding, Findings, refusal_of
from metered_fetch.policy.pages import FAILED, GONE, GONE_AFTER, GOOD, Known
from metered_fetch.policy.reasons import Check, Remedy
from metered_fetch.runs.columns import holds, project
from metered_fetch.runs.history import overrules
from metered_fetch.runs.readings import asked_with, read_with
from metered_fetch.runs.results import Results, parsed_lanes
from metered_fetch.runs.run import Run
from metered_fetch.stages.verify.drift import Comparison
from metered_fetch.stages.verify.other_dates import copy_of_another_date
from metered_fetch.stages.verify.shortfalls import Count
from metered_fetch.stages.verify.steps import account_for_key, account_for_steps
from metered_fetch.steps.outcomes import unplanned_failures
from metered_fetch.store.files.documents import Discovery, Parsed, Plan, Summary
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.tables import DEAD_LETTERS_FILE, KNOWN, RESULT, VERIFIED_FILE


def verify(run: Run) -> Summary:
    if (parsed := parsed_lanes(run.job, run.files)) is None:
        raise MeteredFetchError(
            "The run has not been parsed with the current job file. Clear `parse`; that is free."
        )
    folder, plan, summary, results = (
        run.files.folder,
        Plan.require(run.files),
        run.summary(),
        Results(run, parsed),
    )
    count, comparison = Count(run.job, plan), Comparison(run, plan, parsed, results.history)
    with folder.row_writer(VERIFIED_FILE, KNOWN) as writer:
        for pages in results.pages():
            count.add(pages)
            comparison.add(pages.filter(pc.field("check").is_null()))
            for batch in _shown(run, plan, pages).to_batches():
                writer.add_batch(batch)
    summary.good, summary.records, summary.unpublished = count.good, count.records, dict(count.unpublished)
    found = Discovery.require(run.files)
    _describe_failures(folder, results, parsed, found, summary)
    summary.profile = comparison.profile()
    summary.site = results.earlier.site(folder.row_batches(VERIFIED_FILE, Known))
    summary.notes = [*found.notes, *plan.notes, *comparison.notes()]
    account_for_key(run.job.key, folder, parsed, summary)
    drift = account_for_steps(run, plan, found, parsed, summary)
    drift += comparison.drift(summary.profile, summary.site)
    drift += filter(None, [copy_of_another_date(run, plan)])
    overruled = [finding for finding in drift if overrules(run, finding.check)]
    summary.accepted = [*plan.accepted, *results.accepted, *overruled]
    drift = [finding for finding in drift if finding not in overruled]
    shortfalls = count.shortfalls()
    lacks_pages = bool(shortfalls) or any(finding.check == Check.WHOLE_LISTS for finding in drift)
    summary.failed_checks = [*shortfalls, *(summary.page_failures if lacks_pages else ()), *drift]
    summary.verified = [] if summary.failed_checks else parsed
    summary.save(run.files)
    if summary.failed_checks:
        remedies = [Remedy.REPLAY] * lacks_pages + [Remedy.CORRECT_JOB]
        remedies += [Remedy.ACCEPT] * bool(drift or (shortfalls and results.can_be_accepted))
        raise refusal(run, summary.failed_checks, remedies)
    return summary


def refusal(run: Run, findings: list[Finding], remedies: list[Remedy]) -> ChecksFailed:
    cause = f"Run {run.stamp} of {run.job.id} was not published" + " again" * run.files.is_published
    return refusal_of(ChecksFailed, cause, findings, remedies, run.date_option)


def _shown(run: Run, plan: Plan, pages: pa.Table) -> pa.Table:
    """Return what the run shows of these pages, in the history's columns."""
    field, moment, no_time = pc.field, run.logical_date.timestamp(), pa.scalar(None, pa.float64())
    is_good, is_gone = field("check").is_null(), holds(field("check") == str(Check.GONE))
    # Neither a past run, nor a stored page that is read again, tells how the page is now.
    is_news = ~(is_good & field("stored").is_valid() & (field("attempts") == 0)) & (not plan.past)
    columns = {
        **{
            name: pc.scalar(pa.scalar(value, KNOWN.field(name).type))
            for name, value in Known._field_defaults.items()
        },
        **{name: field(name) for name in ("order", "url", "lastmod", "source", "content", "bytes", "filled")},
        **{name: field(name) for name in ("records", "attempt_id", "asked_with")},
        "state": pc.if_else(is_good, GOOD, pc.if_else(is_gone, GONE, FAILED)),
        "tried": pc.if_else(is_news, moment, no_time),
        "published": pc.if_else(is_good, moment, no_time),
        "fetched": field("fetched_at"),
        "validator": field("validator"),
        "downloaded": pc.if_else(field("not_modified"), no_time, field("fetched_at")),
        "read_with": pc.scalar(read_with(run.job)),
        "misses": pc.if_else(is_gone, pc.if_else(holds(field("status") == 410), GONE_AFTER, 1), 0),
    }
    pages = pages.append_column("asked_with", asked_with(run.job, plan.options, pages["url"]))
    return project(pages, {name: columns[name] for name in KNOWN.names}).cast(KNOWN)


def _describe_failures(
    folder: Folder, results: Results, parsed: list[Parsed], found: Discovery, summary: Summary
) -> None:
    failures, problems = Findings(), Findings()
    with folder.row_writer(DEAD_LETTERS_FILE, RESULT) as writer:
        for result in itertools.chain(unplanned_failures(folder), results.dead_letters()):
            writer.add(result)
            failures.add(result.url, Miss(str(result.check), str(result.expected), str(result.actual)))
    problems.merge(found.step_problems)
    for lane in parsed:
        problems.merge(lane.problems)
    summary.dead_letters, summary.page_failures, summary.field_problems = (
        writer.count,
        failures.sorted(),
        problems.sorted(),
    )
