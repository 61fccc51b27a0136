"""What a job knows, from its published runs: of its sources, of each page, and of its levels.

Selection, the checks, retention and the current view all read it here. It is one file, replaced in one step.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from metered_fetch.job.model import Job
from metered_fetch.parsing.columns import field_columns
from metered_fetch.policy.drift import USUAL, Profile
from metered_fetch.policy.levels import BASELINE_RUNS, Levels, Listed
from metered_fetch.policy.pages import Known
from metered_fetch.policy.reasons import Check
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.policy.sources import DATED, UNKNOWN, KnownSource, SourceVerdict, judge_sources
from metered_fetch.runs.census import Census
from metered_fetch.runs.columns import Batch, aligned, rows_besides, rows_for
from metered_fetch.runs.learning import Occasion, learn, relist, take_back
from metered_fetch.runs.run import Run
from metered_fetch.runs.shown import read_shown
from metered_fetch.store.files.documents import Discovery, Plan, Published, Summary
from metered_fetch.store.files.folder import BATCH_ROWS, GROUP_ROWS
from metered_fetch.store.files.layout import JobFiles, RunFiles, moment_of, stamp_of
from metered_fetch.store.files.tables import HISTORY_FILE, KNOWN, LEFT_FILE, Move, read_dead_letters

IS_CURRENT = pc.field("published").is_valid() & pc.field("left").is_null()
"""Picks the pages of the current view."""

_OVERVIEW_KEY = b"metered_fetch.overview"
_VARIED = "order", "url", "lastmod", "content", "attempt_id", "fetched", "downloaded"
# Runs that are no baseline (events, backfills) may lie between those that are.
_LOOK_BACK = 60


class Overview(BaseModel):
    """What is known of the job as a whole, as of its latest live run over its own sources."""

    runs: int = 0
    latest: float = 0.0
    """That run's logical date."""
    planned_at: float = 0.0
    listed: Listed | None = None
    sources: dict[int, KnownSource] = {}
    levels: Levels = Levels()


class History:
    """`job` is needed for all but the current view."""

    def __init__(self, files: JobFiles, job: Job | None = None) -> None:
        self._files, self._job = files, job

    def pages(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield what is known of each URL, sorted as plans are."""
        if self._stored_overview is None:
            return iter(list(self._pages_of_format_1.select(columns or KNOWN.names).to_batches(BATCH_ROWS)))
        return self._files.history.row_batches(HISTORY_FILE, Known, columns, GROUP_ROWS)

    def select(self, where: pc.Expression, columns: list[str]) -> pa.Table:
        """`where` may ask about these columns, and those of `IS_CURRENT`."""
        batches = self.pages(list({*columns, "published", "left"}))
        parts = (pa.table(batch).filter(where).select(columns) for batch in batches)
        return pa.concat_tables([KNOWN.empty_table().select(columns), *parts])

    @cached_property
    def overview(self) -> Overview:
        if self._stored_overview is None:
            return self._overview_of_format_1()
        return Overview.model_validate_json(self._stored_overview)

    def judge_sources(self, run: Run, found: Discovery) -> SourceVerdict:
        verdict = judge_sources(self.overview.sources, found.sources, believe=run.accepts(Check.URL_COUNT))
        if run.carries_date:
            verdict.silent.add(UNKNOWN)
        return verdict

    def is_newest(self, run: Run, plan: Plan) -> bool:
        """Say whether the run speaks for the site as a whole, as no event, past run or overtaken run does."""
        return plan.is_baseline and not run.logical_date.timestamp() < self.overview.latest <= self._horizon(
            plan
        )

    def levels_for(self, stamp: str, plan: Plan) -> Levels:
        levels = self.overview.levels
        return levels if stamp in levels.recent else levels.scaled(plan.share_left)

    def after(
        self, run: Run, plan: Plan, pages: Iterable[Batch], shown: Iterable[Batch], columns: list[str]
    ) -> Iterator[pa.Table]:
        """Yield some of the pages as they are once the run is published. `columns` are all, or `OF_THE_CENSUS`."""
        moment = run.logical_date.timestamp()
        occasion = Occasion(
            number=self._runs_with(run, plan),
            interval=run.schedule.interval(run.logical_date),
            horizon=self._horizon(plan),
            expects_values=self.overview.levels.reached.get(Check.BLANK, 0) >= USUAL and not run.carries_date,
        )
        earlier = self._earlier_records(run)
        for known, some in aligned(self.relisted(run, plan, pages), shown, KNOWN):
            if earlier is not None:
                known = take_back(known, some.filter(pc.field("published").is_null()), earlier, moment)
            yield learn(known.select(columns), some, occasion)

    def relisted(self, run: Run, plan: Plan, pages: Iterable[Batch]) -> Iterable[Batch]:
        """Return the pages with the sources that the run found them in."""
        if not self.is_newest(run, plan):
            return pages
        moves = run.files.folder.row_table(LEFT_FILE, Move)
        parts = aligned(pages, moves.to_batches(BATCH_ROWS), moves.schema)
        return (relist(known, some, run.logical_date.timestamp()) for known, some in parts)

    def add(self, run: Run, plan: Plan, summary: Summary) -> None:
        """Take in a run whose records are in place. The caller sees to it that no other does so meanwhile."""
        overview = self._overview_after(run, plan, summary) if self.is_newest(run, plan) else self.overview
        schema = KNOWN.with_metadata({**KNOWN.metadata, _OVERVIEW_KEY: overview.model_dump_json()})
        pages = self.after(run, plan, self.pages(), read_shown(run.files), KNOWN.names)
        with self._files.history.row_writer(HISTORY_FILE, schema, varied=_VARIED) as writer:
            for batch in itertools.chain.from_iterable(part.to_batches() for part in pages):
                writer.add_batch(batch)

    def _overview_after(self, run: Run, plan: Plan, summary: Summary) -> Overview:
        before, runs = self.overview, self._runs_with(run, plan)
        figures = {Check.URL_COUNT: plan.eligible, **(summary.site or Profile()).figures()}
        # A run that is published again has had its say on the sources, and on what was accepted.
        is_new = runs > before.runs
        accepted = [name for name in figures if overrules(run, name)]
        return Overview(
            runs=runs,
            latest=run.logical_date.timestamp(),
            planned_at=plan.made_at,
            listed=plan.listed,
            sources=self.judge_sources(run, Discovery.require(run.files)).known if is_new else before.sources,
            levels=self.levels_for(run.stamp, plan).after(
                run.stamp, figures, accepted=accepted, floating=run.carries_date
            ),
        )

    def _runs_with(self, run: Run, plan: Plan) -> int:
        is_new = self.is_newest(run, plan) and run.logical_date.timestamp() != self.overview.latest
        return self.overview.runs + is_new

    def _horizon(self, plan: Plan) -> float:
        """A run that was given a future date must not hold the history still until then."""
        return time.time() if plan.made_at > self.overview.planned_at and not plan.past else math.inf

    def _earlier_records(self, run: Run) -> pa.Table | None:
        """Return the last good rows, from before a published run, of the pages that it has and now fails."""
        if not run.files.is_published:
            return None
        failed = pa.array([letter.url for letter in read_dead_letters(run.files)], pa.string())
        is_withdrawn = (pc.field("published") == run.logical_date.timestamp()) & pc.field("url").isin(failed)
        if not len(failed) or not len(wanted := self.select(is_withdrawn, ["url"])):
            return None
        found = [KNOWN.empty_table()]
        for stamp in (each for each in self._files.published_newest_first() if each < run.stamp):
            is_wanted = pc.field("published").is_valid() & pc.field("url").isin(wanted["url"])
            found += [
                pa.table(batch).filter(is_wanted) for batch in read_shown(self._files.run(stamp), run.job)
            ]
            if not len(wanted := rows_besides(pa.concat_tables(found), wanted)):
                break
        return pa.concat_tables(found)

    @cached_property
    def _stored_overview(self) -> bytes | None:
        if not self._files.history.exists(HISTORY_FILE):
            return None
        overview: bytes | None = (self._files.history.parquet(HISTORY_FILE).schema_arrow.metadata or {}).get(
            _OVERVIEW_KEY
        )
        return overview

    @cached_property
    def _pages_of_format_1(self) -> pa.Table:
        """Format 1 left past runs out, and did not say how records came about. The runs' own files do."""
        folder, latest = self._files.history, KNOWN.empty_table()
        known = folder.row_table(HISTORY_FILE, Known) if folder.exists(HISTORY_FILE) else latest
        holding, parts = set(pc.unique(known["published"]).to_pylist()), [latest]
        for stamp in self._files.published_newest_first():
            files, moment = self._files.run(stamp), moment_of(stamp).timestamp()
            if moment in holding:
                own = known.filter(pc.field("published") == moment)
                shown = pa.Table.from_batches(read_shown(files, self._job), KNOWN)
                shown = shown.filter(pc.is_in(shown["url"], own["url"]))
                column = KNOWN.get_field_index("content")
                parts.append(shown.set_column(column, "content", rows_for(shown, own)["content"]))
            elif (published := Published.load(files)) and published.past:
                parts.append(pa.Table.from_batches(read_shown(files, self._job), KNOWN))
        shown = pa.concat_tables(parts)
        newest = shown.take(pc.index_in(pc.unique(shown["url"]), shown["url"])).sort_by("order")
        pairs = aligned(known.to_batches(BATCH_ROWS), newest.to_batches(BATCH_ROWS), KNOWN)
        return pa.concat_tables([latest, *(learn(*pair, Occasion()) for pair in pairs)])

    def _overview_of_format_1(self) -> Overview:
        """Format 1 kept no levels. Its last runs and its pages show what they were."""
        recent = [each for each in baseline(self._files) if each.site is None]
        if self._job is None or not recent:
            return Overview()
        levels, census, moment = (
            Levels(),
            Census(field_columns(self._job)),
            recent[0].logical_date.timestamp(),
        )
        pages = self._pages_of_format_1.filter(IS_CURRENT)
        # Each date of a dated job has URLs of its own, which all stay current.
        census.add(pages.filter(pc.field("tried") == moment) if len(pages) > recent[0].eligible else pages)
        for each in (each for each in reversed(recent) if each.scope == recent[0].scope):
            figures = {Check.URL_COUNT: each.eligible, **census.profile().figures()}
            levels = levels.after(stamp_of(each.logical_date), figures)
        return Overview(latest=moment, planned_at=recent[0].updated_at, levels=levels)


def overrules(run: Run, check: str) -> bool:
    """Say whether the user has accepted a fall in this figure. Blank pages take their size and values with them."""
    return run.accepts(check) or (check != Check.URL_COUNT and run.accepts(Check.BLANK))


def of_the_site(run: Run) -> pc.Expression:
    """Pick the current pages that the job's levels are measured on, which those of other dates are not."""
    by_date = pc.field("source").isin([DATED, UNKNOWN] if run.carries_date else [DATED])
    return IS_CURRENT & (~by_date | (pc.field("published") == run.logical_date.timestamp()))


def baseline(files: JobFiles, before: str | None = None) -> list[Published]:
    """Return the recent live runs, newest first, back to the last accepted change."""
    earlier = (stamp for stamp in files.published_newest_first() if before is None or stamp < before)
    runs = []
    for stamp in itertools.islice(earlier, _LOOK_BACK):
        published = Published.load(files.run(stamp))
        if published and published.is_baseline:
            runs.append(published)
            if published.accepted or len(runs) == BASELINE_RUNS:
                break
    return runs


def failures_of_refused_run(run: RunFiles) -> list[str]:
    """Return the dead letters of the run before, if it was refused although other pages were good.

    Only a publish updates the history, so two broken pages would otherwise block an incremental job for good.
    """
    stamp = max((each for each in run.job.run_stamps() if each < run.stamp), default=None)
    summary = Summary.load(run.job.run(stamp)) if stamp else None
    if (
        stamp is None
        or summary is None
        or (summary.state, summary.stage) != (RunState.FAILED, Stage.VERIFY)
        or not summary.good
    ):
        return []
    return [letter.url for letter in read_dead_letters(run.job.run(stamp))]
