"""The extract stage: makes the plan, judges it before anything is paid, and reserves its price."""

from __future__ import annotations

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.errors import BudgetExceeded, DiscoveryError, PlanRefused, Skip
from metered_fetch.job.account import Account
from metered_fetch.job.model import Job
from metered_fetch.job.sections import DIRECT, Budget
from metered_fetch.job.values import format_duration
from metered_fetch.policy.budget import has_jumped
from metered_fetch.policy.drift import url_count_drift
from metered_fetch.policy.estimate import HostLoad, Pacing, pacing
from metered_fetch.policy.findings import Finding, refusal_of
from metered_fetch.policy.levels import Listed, share_left_by_edit
from metered_fetch.policy.reasons import Check, LeftOut, Remedy
from metered_fetch.policy.sources import BELIEVED_AFTER
from metered_fetch.policy.urls import host_of
from metered_fetch.runs.history import baseline
from metered_fetch.runs.run import Run, digest
from metered_fetch.runs.session_config import request_options
from metered_fetch.sources.url_columns import count_origins
from metered_fetch.stages.extract.selection import Selection
from metered_fetch.store.files.documents import Discovery, Plan, Summary
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.tables import LEFT_FILE, PLANNED, Planned, shard_name
from metered_fetch.store.state.ledger import Ledger
from metered_fetch.traffic.runner import Runner
from metered_fetch.vendors.base import Vendor

SHARD_ROWS = 50_000


@dataclass
class Draft:
    """A plan that has not been judged yet."""

    plan: Plan
    selection: Selection
    account: Account
    pacing: Pacing
    shard_units: list[int]
    origins: Counter[str]


def extract(run: Run, vendor: Vendor, ledger: Ledger, runner: Runner) -> Draft:
    Plan.discard(run.files)
    found = Discovery.require(run.files)
    draft = draft_plan(run, run.files.folder, found, vendor, runner)
    summarised(run.summary(), draft.plan, found).save(run.files)
    judge_plan(run, draft)
    lanes = run.job.fetch.workers
    try:
        ledger.reserve({lane: sum(draft.shard_units[lane::lanes]) for lane in range(lanes)}, whole_run=True)
    except BudgetExceeded as error:
        raise over_budget(draft, error) from None
    _write(run.files, draft)
    return draft


def draft_plan(run: Run, folder: Folder, found: Discovery, vendor: Vendor, runner: Runner) -> Draft:
    job, account = run.job, vendor.account
    selection = Selection(run, folder, found, vendor.user_agent, runner.check_stop)
    price = {
        key: vendor.max_units(region=each.region, render=each.render)
        for key, each in selection.options.items()
    }
    shards = shard_sizes(len(selection), job.fetch.workers)
    # A crawl has fetched its pages in finding them.
    is_fetched = bool(job.discover.crawl and found.steps)
    shard_units, origins = [], Counter[str]()
    for shard in _in_shards(selection, shards):
        paid_for = shard["url"].filter(pc.is_null(shard["stored"])).combine_chunks()
        in_shard = Counter[str]() if is_fetched else count_origins(paid_for)
        shard_units.append(
            sum(price[job.host_key(host_of(origin)) or ""] * urls for origin, urls in in_shard.items())
        )
        origins.update(in_shard)
    plan = Plan(
        made_at=time.time(),
        past=selection.past,
        coverage=selection.coverage,
        next_due=run.next_due or run.schedule.next(run.logical_date),
        connection=job.connection or DIRECT,
        options=selection.options,
        dated_params=job.has_dated_params,
        dated_headers=job.has_dated_headers,
        discovered=found.entries + found.invalid,
        eligible=selection.eligible,
        planned=len(selection),
        left_out=+selection.left_out,
        left_out_examples=selection.examples,
        shards=shards,
        units=sum(shard_units),
        is_baseline=not selection.past and run.urls is None,
        scope=_scope(run.job),
        left_sitemap=selection.left_sitemap,
        still_gone=selection.still_gone,
        reread=selection.reread,
        full=run.full,
        aged=selection.aged,
        notes=_notes(selection),
        left_sitemap_examples=selection.left_sitemap_examples,
    )
    if plan.is_baseline:
        plan.listed = Listed(_source_digests(job), digest(_filters(job)), plan.discovered, plan.eligible)
        plan.share_left = share_left_by_edit(selection.history.overview.listed, plan.listed)
    return Draft(
        plan,
        selection,
        account,
        pacing(_loads(job, selection, origins), job.fetch, account, found.latency),
        shard_units,
        origins,
    )


def shard_sizes(rows: int, lanes: int) -> list[int]:
    """A multiple of the lanes, of equal sizes, so that every lane has the same load."""
    count = lanes * math.ceil(rows / (lanes * SHARD_ROWS))
    return [(rows + number) // count for number in reversed(range(count))]


def _scope(job: Job) -> str:
    return digest(job.discover, _filters(job))


def _filters(job: Job) -> dict[str, object]:
    return job.extract.model_dump(include={"include", "exclude", "allow_hosts", "drop_params"})


def _source_digests(job: Job) -> list[str]:
    """Return a digest for each of the job's sources, without the settings that do not change what it lists."""
    stated = job.discover.model_dump(exclude={"connection", "skip_failed", "max_urls"}, exclude_defaults=True)
    return [
        digest(kind, source)
        for kind, sources in stated.items()
        for source in (sources if kind in ("site", "sitemaps", "listing") else [sources])
    ]


def _notes(selection: Selection) -> list[str]:
    notes = []
    if selection.reread:
        notes.append(
            f"{selection.reread:,} stored pages are read again with the job's new fields, at no cost."
        )
    if selection.aged:
        notes.append(f"{selection.aged:,} pages with the same lastmod are due, as they have reached max_age.")
    if (unknown := selection.without_lastmod) and 2 * unknown >= selection.eligible:
        notes.append(
            f"{unknown:,} of {selection.eligible:,} URLs have no lastmod, so `select: changed` saves "
            f"{'nothing' if unknown == selection.eligible else 'nothing on them'}. `select: adaptive` with a "
            "`limit` learns which pages change."
        )
    if emptied := len(selection.sources.emptied):
        notes.append(
            f"{emptied:,} of the job's sources listed nothing this time. Their pages stay in the current view "
            f"until that has happened in {BELIEVED_AFTER} runs in a row."
        )
    return notes


def changed_since(run: Run, plan: Plan) -> str:
    """Name the settings frozen in the plan that the job has since changed, if any."""
    differences = {
        "connection": plan.connection != (run.job.connection or DIRECT),
        "region, render, params or headers": plan.options != request_options(run.job, run.variables),
        "sources or filters": plan.scope != _scope(run.job),
    }
    return "; ".join(name for name, differs in differences.items() if differs)


def _loads(job: Job, selection: Selection, origins: Counter[str]) -> list[HostLoad]:
    rules = job.all_rules()
    loads: dict[str, HostLoad] = {}
    for origin, urls in origins.items():
        host, robots = host_of(origin), selection.robots.rules(origin)
        urls += loads[host].urls if host in loads else 0
        loads[host] = HostLoad(
            host, urls, rules[job.host_key(host)].fetch, robots.crawl_delay if robots else None
        )
    return list(loads.values())


def judge_plan(run: Run, draft: Draft) -> None:
    """Raise if the run should not go ahead. Drift that the user has accepted is noted in the plan."""
    plan = draft.plan
    if not plan.eligible:
        raise nothing_left(draft)
    if plan.left_out.get(LeftOut.NO_DATE) == plan.eligible:
        raise Skip(
            f"Run {run.stamp} is in the past, and none of its {plan.eligible:,} URLs has a lastmod or carries the "
            "date, so today's pages would be filed under a false date. Set `backfill: live` to fetch them anyway."
        )
    _refuse_overrun(run, draft)
    findings = _drift(run, draft)
    plan.accepted = [finding for finding in findings if run.accepts(finding.check)]
    if any(finding.check == Check.URL_COUNT for finding in plan.accepted):
        plan.share_left = plan.eligible / draft.selection.history.overview.levels.reached[Check.URL_COUNT]
    if refused := [finding for finding in findings if finding not in plan.accepted]:
        cause = "The plan was refused before any page was paid for"
        raise refusal_of(PlanRefused, cause, refused, [Remedy.ACCEPT], run.date_option)


def nothing_left(draft: Draft) -> DiscoveryError:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in draft.plan.left_out.items())
    message = f"None of the {draft.plan.discovered:,} URLs discovered may be fetched ({reasons})."
    if hosts := ", ".join(host for host, _ in draft.selection.off_site_hosts.most_common(10)):
        message += f" To fetch from {hosts}, add them to extract.allow_hosts."
    if LeftOut.EXCLUDED in draft.plan.left_out:
        message += f" Check extract.include and extract.exclude against {draft.plan.left_out_examples[LeftOut.EXCLUDED][0]}."
    if LeftOut.ROBOTS in draft.plan.left_out:
        message += f" The site's robots.txt disallows {draft.plan.left_out_examples[LeftOut.ROBOTS][0]}."
    return DiscoveryError(message)


def over_budget(draft: Draft, error: object) -> BudgetExceeded:
    return BudgetExceeded(
        f"The plan of {draft.plan.planned:,} pages was refused before any was paid for. {error} "
        "Or plan fewer, with extract.include, extract.select or extract.limit."
    )


def _refuse_overrun(run: Run, draft: Draft) -> None:
    if draft.plan.past or run.full or not run.schedule.is_timed or "overrun" in run.job.model_fields_set:
        return
    bound, interval = draft.pacing.certain, run.schedule.interval(run.logical_date)
    if bound.seconds > interval:
        raise PlanRefused(
            f"{draft.plan.planned:,} pages take at least {format_duration(bound.seconds)} under {bound.limit}, "
            f"but the job runs every {format_duration(interval)}. Run it less often, fetch fewer pages "
            f"(extract.select, extract.tiers, extract.limit), {bound.way_out}, or set `overrun: queue` or "
            "`overrun: skip`."
        )


def _drift(run: Run, draft: Draft) -> list[Finding]:
    plan, history = draft.plan, draft.selection.history
    findings = []
    levels = history.levels_for(run.stamp, plan).reached if history.is_newest(run, plan) else {}
    if fall := url_count_drift(plan.eligible, levels, run.job.expect):
        findings.append(fall)
    sizes = [each.planned for each in baseline(run.job_files, before=run.stamp)]
    unguarded = run.job.budget.model_dump() == draft.account.budget.model_dump() == Budget().model_dump()
    if unguarded and not run.full and has_jumped(plan.planned - plan.reread - plan.aged, sizes):
        expected = f"about {max(sizes):,} pages, as in recent runs, since no budget caps this job"
        findings.append(Finding(Check.PLAN_GROWTH, expected, f"{plan.planned:,}"))
    return findings


def summarised(summary: Summary, plan: Plan, found: Discovery) -> Summary:
    figures = plan.model_dump(
        include={
            "coverage",
            "past",
            "discovered",
            "eligible",
            "planned",
            "left_sitemap",
            "left_sitemap_examples",
        }
    )
    stated = {
        "unpublished": plan.left_out,
        "skipped_sitemaps": found.skipped,
        "notes": [*found.notes, *plan.notes],
        "failed_checks": [],
    }
    return summary.model_copy(update=figures | stated)


def write_shards(files: RunFiles, sizes: list[int], rows: Iterator[Planned]) -> None:
    for number, size in enumerate(sizes):
        with files.folder.row_writer(shard_name(number), PLANNED) as shard:
            for row in itertools.islice(rows, size):
                shard.add(row)


def _in_shards(selection: Selection, sizes: list[int]) -> Iterator[pa.Table]:
    batches, held = selection.batches(), PLANNED.empty_table()
    for size in sizes:
        while len(held) < size:
            held = pa.concat_tables([held, pa.table(next(batches))])
        yield held.slice(0, size)
        held = held.slice(size)


def _write(files: RunFiles, draft: Draft) -> None:
    for number, shard in enumerate(_in_shards(draft.selection, draft.plan.shards)):
        with files.folder.row_writer(shard_name(number), PLANNED) as writer:
            for batch in shard.to_batches():
                writer.add_batch(batch)
    files.folder.write_table(LEFT_FILE, pa.concat_tables(draft.selection.moves).combine_chunks())
    draft.plan.save(files)
