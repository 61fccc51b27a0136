"""Adds to a frozen plan what a replay of earlier steps, or of a crawl, has newly led to."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields

from metered_fetch.policy.reasons import LeftOut
from metered_fetch.runs.replays import replayed_urls
from metered_fetch.runs.run import Run
from metered_fetch.stages.extract.stage import draft_plan, shard_sizes, summarised, write_shards
from metered_fetch.store.files.documents import Discovery, Plan
from metered_fetch.store.files.tables import PLANNED, Planned, read_planned
from metered_fetch.traffic.runner import Runner
from metered_fetch.vendors.base import Vendor


@dataclass
class _RunAsPlanned(Run):
    """A run does not turn into a past one by being replayed later."""

    @property
    def is_past(self) -> bool:
        return Plan.require(self.files).past


def extend_plan(run: Run, vendor: Vendor, runner: Runner) -> None:
    """Every page that the run has stays in it. Positions change, as the replies of steps are found by request."""
    files, found, plan = run.files, Discovery.require(run.files), Plan.require(run.files)
    if plan.replay == found.replay:
        return
    # The shards are about to be replaced, and a crash may come in between.
    if not files.folder.exists(kept := f"plan/kept-{found.replay}.parquet"):
        dead = replayed_urls(files)
        with files.folder.row_writer(kept, PLANNED) as writer:
            for row in read_planned(files, range(len(plan.shards))):
                if row.url not in dead:
                    writer.add(row)
    as_planned = _RunAsPlanned(**{each.name: getattr(run, each.name) for each in fields(run) if each.init})
    draft = draft_plan(as_planned, files.folder, found, vendor, runner)

    def rows() -> Iterator[Planned]:
        both = heapq.merge(
            files.folder.rows(kept, Planned), draft.selection, key=lambda row: (row.order, row.url)
        )
        distinct = (next(same) for _, same in itertools.groupby(both, lambda row: row.url))
        return (row._replace(position=position) for position, row in enumerate(distinct))

    planned, left_out = sum(1 for _ in rows()), Counter(draft.plan.left_out)
    # If the run has been published, a new selection takes its own pages for ones that need no fetching.
    extra = planned - draft.plan.planned
    for reason in (LeftOut.UNCHANGED, LeftOut.NOT_DUE, LeftOut.LIMIT):
        taken = min(extra, left_out[reason])
        left_out[reason], extra = left_out[reason] - taken, extra - taken
    plan.discovered, plan.eligible = draft.plan.discovered + extra, draft.plan.eligible + extra
    plan.planned, plan.left_out, plan.left_out_examples = planned, +left_out, draft.plan.left_out_examples
    plan.coverage, plan.listed, plan.replay = draft.plan.coverage, draft.plan.listed, found.replay
    plan.shards = shard_sizes(planned, run.job.fetch.workers)
    write_shards(files, plan.shards, rows())
    summarised(run.summary(), plan, found).save(files)
    plan.save(files)
