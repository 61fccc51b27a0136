"""Lays out how far each step of a run has come."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.store.files.documents import StepCount, Summary


class StepRow(NamedTuple):
    state: str
    """`done`, `to come`, or the run's own state."""
    figures: StepCount

    @property
    def is_counted(self) -> bool:
        """How far the fetch tasks had come is not kept once they stop."""
        return bool(self.figures.requests and (self.figures.done or self.state == RunState.RUNNING))


def step_rows(
    counts: Sequence[StepCount], summary: Summary, fetched: int = 0, pages: int = 0
) -> list[StepRow]:
    """Discovery makes every step but the last, of which the fetch tasks have `fetched` requests and `pages`."""
    if not counts:
        return []
    counts, is_fetched = list(counts), summary.stage not in (Stage.DISCOVER, Stage.EXTRACT, Stage.FETCH)
    if summary.stage is Stage.DISCOVER:
        current = max((at for at, count in enumerate(counts) if count.requests or count.rows), default=0)
    else:
        current = len(counts) - (not is_fetched)
        # A crawl has fetched its pages itself.
        if not counts[-1].requests:
            last = {
                "requests": summary.planned,
                "done": summary.planned if is_fetched else fetched,
                "pages": pages,
            }
            if is_fetched and summary.profile:
                last |= {"rows": summary.records, "failed": summary.planned - summary.good}
            counts[-1] = counts[-1].model_copy(update=last)
    under_way = "stopped" if summary.state is RunState.SKIPPED else str(summary.state)
    return [
        StepRow("done" if at < current else under_way if at == current else "to come", count)
        for at, count in enumerate(counts)
    ]
