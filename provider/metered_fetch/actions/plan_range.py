"""What a range of runs would fetch, worked out from one discovery."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from metered_fetch.actions.plan import Preview, discovering, judged
from metered_fetch.errors import BudgetExceeded
from metered_fetch.job.templates import carries_date
from metered_fetch.policy.budget import range_shortfall
from metered_fetch.runs.deployment import Deployment
from metered_fetch.runs.run import Run
from metered_fetch.stages.extract.stage import Draft, draft_plan
from metered_fetch.traffic.runner import Runner


class RunEstimate(NamedTuple):
    logical_date: datetime
    pages: int
    units: int
    seconds: float
    started: bool = False
    """The run has its plan already, and is not priced again."""


@dataclass
class Forecast:
    preview: Preview
    """Of the whole range's past, as if it were one run."""
    runs: list[RunEstimate]
    discoveries: int
    """Past runs share one, unless the sitemaps or listings carry the date, or the job has steps."""

    @property
    def units(self) -> int:
        return sum(each.units for each in self.runs) + self.discoveries * self.preview.found.units


def forecast(run: Run, deployment: Deployment, runner: Runner, dates: list[datetime]) -> Forecast:
    """Sources that carry the date are read for one date, and the others taken to be of the same size."""
    runs = [replace(run, logical_date=moment) for moment in dates]
    fresh = [each for each in runs if not each.is_frozen]
    past = [each for each in fresh if each.is_past]
    whole = _spanning(past[0].window_start, past[-1]) if past else (fresh or runs)[-1]
    with discovering(whole, deployment, runner) as (folder, found):
        seen = judged(whole, deployment, runner, folder, found)
        vendor = deployment.vendor(seen.draft.account)
        drafted = partial(draft_plan, folder=folder, found=found, vendor=vendor, runner=runner)
        priced = _past_runs(past, seen.draft, drafted) if past else {}
        for each in fresh:
            if each.logical_date not in priced:
                own = drafted(each)
                priced[each.logical_date] = _share(each, own, own.plan.planned)
    discover = run.job.discover
    sources = [*discover.sitemaps, *(listing.url for listing in discover.listing)]
    shares_one = not (any(map(carries_date, sources)) or discover.follows_replies)
    result = Forecast(
        seen,
        [priced.get(moment, RunEstimate(moment, 0, 0, 0.0, started=True)) for moment in dates],
        len(fresh) - (max(0, len(past) - 1) if shares_one else 0),
    )
    seen.objection = seen.objection or _over_budget(result)
    return result


def _spanning(start: datetime, last: Run) -> Run:
    """Return a run whose window reaches back to `start`, with no limit on its pages."""
    run = replace(last, job=last.job.extracting(limit=None))
    run.window_start = start
    return run


def _past_runs(past: list[Run], whole: Draft, drafted: Callable[[Run], Draft]) -> dict[datetime, RunEstimate]:
    """Two selections serve any number of dates: what an empty window gets, every run gets."""
    always = {row.url for row in drafted(_spanning(past[-1].logical_date, past[-1])).selection}
    lastmods = sorted(row.lastmod or 0 for row in whole.selection if row.url not in always)

    def pages(run: Run) -> int:
        start, end = (
            bisect_right(lastmods, each.timestamp()) for each in (run.window_start, run.logical_date)
        )
        count = len(always) + end - start
        return min(count, run.job.extract.limit or count)

    return {run.logical_date: _share(run, whole, pages(run)) for run in past}


def _share(run: Run, draft: Draft, pages: int) -> RunEstimate:
    planned, spread = max(draft.plan.planned, 1), run.job.fetch.spread
    seconds = max(draft.pacing.seconds * pages / planned, (spread or 0) * bool(pages))
    return RunEstimate(run.logical_date, pages, math.ceil(draft.plan.units * pages / planned), seconds)


def _over_budget(result: Forecast) -> BudgetExceeded | None:
    largest = max(each.units for each in result.runs) + result.preview.found.units
    reason = range_shortfall(result.preview.caps, largest, result.units)
    return BudgetExceeded(reason) if reason else None
