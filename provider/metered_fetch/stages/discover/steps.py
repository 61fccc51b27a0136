"""Discovery for the sources whose replies say what to ask for next: listings, steps and crawls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext

from metered_fetch.errors import Skip
from metered_fetch.job.model import Job
from metered_fetch.job.sections import UrlFile
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.replays import current_round
from metered_fetch.runs.run import Run
from metered_fetch.runs.step_needs import check_file_columns
from metered_fetch.runs.step_progress import posting_steps
from metered_fetch.sources.entry import Entry, Invalid
from metered_fetch.stages.discover.named_urls import OpenFolder, open_file, rendered_url
from metered_fetch.stages.discover.sitemaps import Sitemaps
from metered_fetch.stages.fetch.early_stop import EarlyStop
from metered_fetch.steps.discovery import STEPS, StepSources
from metered_fetch.steps.fetcher_setup import open_list_fetcher
from metered_fetch.steps.for_each import copy_files, named_origins
from metered_fetch.steps.intermediate_steps import sitemap_entries_name, steps_digest
from metered_fetch.store.files.attempts import AttemptLog
from metered_fetch.store.files.documents import Discovery
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.tables import FOUND, Found
from metered_fetch.traffic.runner import Runner
from metered_fetch.traffic.session import LaneLog, Session


def take_over_replies(run: Run, found: Discovery) -> None:
    """Steps and crawls keep the good replies of an earlier discovery, unless what it listed is in doubt."""
    earlier, discover = Discovery.load(run.files), run.job.discover
    if not (discover.steps or discover.crawl):
        found.since_round = found.round
        return
    if earlier is None or earlier.round == found.round:
        return
    # A plan that was only too dear has no failed check.
    was_refused = earlier.state == "refused" and bool(run.summary().failed_checks or not earlier.entries)
    if not (was_refused and earlier.settings == found.settings):
        found.since_round, found.started_at = earlier.since_round, earlier.started_at
    else:
        found.since_round = found.round


def for_replay(job: Job, files: RunFiles, earlier: Discovery) -> Discovery | None:
    """Return a discovery that goes on from a frozen run's, if the replay that has begun has more to find."""
    replay, discover = current_round(files), job.discover
    if not earlier.steps or replay == earlier.replay:
        return None
    has_failures = any(count.failed or count.gone for count in earlier.steps)
    if not (discover.crawl or has_failures or steps_digest(job) != earlier.steps_settings):
        return None
    kept = earlier.model_dump(include={"settings", "started_at", "since_round", "step_files"})
    found = Discovery(round=earlier.round + replay - earlier.replay, replay=replay, **kept)
    # The sitemaps are not read again.
    found.sources, found.skipped, found.invalid = (
        earlier.sources[: next((at for at, each in enumerate(earlier.sources) if each.id == STEPS), 0)],
        earlier.skipped,
        earlier.invalid,
    )
    return found


def prepare_steps(run: Run, open_folder: OpenFolder, found: Discovery, folder: Folder) -> set[str]:
    """Take in the steps' files, and return the origins that the user has named in the steps."""
    job = run.job
    if not run.is_frozen:
        found.step_files = copy_files(
            job, lambda path: open_file(job, UrlFile(path=path), open_folder), folder
        )
    if found.step_files:
        check_file_columns(job, found.step_files)
    return named_origins(job, run.variables, folder, found.step_files)


def follow_replies(
    run: Run,
    deployment: Deployment,
    runner: Runner,
    session: Session,
    lane_log: LaneLog,
    found: Discovery,
    folder: Folder,
    add: Callable[[Entry | Invalid, bool, int], None],
    lender: tuple[AttemptLog, int] | None,
) -> None:
    job, discover, conceal = run.job, run.job.discover, session.config.url_secrets.conceal
    if not (discover.listing or discover.steps or discover.crawl):
        return
    is_a_plan = not lane_log.keep_bodies
    with (
        open_list_fetcher(run, deployment, runner, session, lane_log, found.since_round) as fetcher,
        nullcontext() if is_a_plan else posting_steps(run, found, deployment.database),
    ):
        watch = EarlyStop(run, lane_log, session, Counter(), 0)
        sources = StepSources(run, found, folder, fetcher, session.config.scope, runner, watch, add)
        # A crawl's replies are the run's pages, and a past run's rows must be read again from its own.
        if lender and discover.listing:
            fetcher.replies.borrow(*lender)
        for listing in discover.listing:
            sources.listing(listing, conceal(rendered_url(job, run.variables, listing.url)))
        if discover.steps:
            _refuse_undated(run)
            list_sitemaps(run, session, found, folder)
            sources.steps()
        if discover.crawl:
            start = [conceal(rendered_url(job, run.variables, template)) for template in discover.crawl.start]
            # A plan does not crawl, as that would cost what the run does.
            sources.crawl(discover.crawl, start, only_start=is_a_plan or _is_undated_past(run))


def list_sitemaps(run: Run, session: Session, found: Discovery, folder: Folder) -> None:
    """Write what the sitemaps of each step list. A replay goes by the same entries."""
    for index, step in enumerate(run.job.discover.steps):
        if not step.reads_sitemaps or (run.is_frozen and folder.exists(sitemap_entries_name(index))):
            continue
        with folder.row_writer(sitemap_entries_name(index), FOUND) as writer:

            def add(entry: Entry | Invalid, dated: bool, source: int) -> None:
                if isinstance(entry, Invalid):
                    found.invalid += 1
                    return
                writer.add(
                    Found(
                        entry.url, entry.lastmod.timestamp() if entry.lastmod else None, dated, None, source
                    )
                )

            Sitemaps(run, session, found, add).read(step)


def _is_undated_past(run: Run) -> bool:
    return run.is_past and run.job.backfill == "dated" and not run.carries_date and not run.is_frozen


def _refuse_undated(run: Run) -> None:
    """Spare the earlier steps' requests where no page could be dated anyway."""
    has_lastmods = any(step.reads_sitemaps or "lastmod" in step.fields for step in run.job.discover.steps)
    if _is_undated_past(run) and not has_lastmods:
        raise Skip(
            f"Run {run.stamp} is in the past, and none of its steps carries the date, so today's pages would be "
            "filed under a false date. Set `backfill: live` to fetch them anyway."
        )
