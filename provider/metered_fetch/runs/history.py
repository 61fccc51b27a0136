"""What the job's published runs have shown: of each URL, and of runs as a whole."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from metered_fetch.policy.drift import BASELINE_RUNS
from metered_fetch.policy.run_states import RunState, Stage
from metered_fetch.policy.selection import Known
from metered_fetch.runs.run import Run
from metered_fetch.store.files.documents import Published, Summary
from metered_fetch.store.files.tables import read_dead_letters, read_history

T = TypeVar("T")

# Runs that are no baseline (events, backfills) may lie between those that are.
_LOOK_BACK = 60


def baseline(run: Run) -> list[Published]:
    """Return the recent live runs before this one, newest first, back to the last accepted change."""
    earlier = (stamp for stamp in run.job_files.published_newest_first() if stamp < run.stamp)
    runs = []
    for stamp in itertools.islice(earlier, _LOOK_BACK):
        published = Published.load(run.job_files.run(stamp))
        if published and published.is_baseline:
            runs.append(published)
            if published.accepted or len(runs) == BASELINE_RUNS:
                break
    return runs


def failures_of_refused_run(run: Run) -> frozenset[str]:
    """Return the dead letters of the run before, if it was refused although other pages were good.

    Only a publish updates the history, so two broken pages would otherwise block an incremental job for good.
    """
    stamp = max((each for each in run.job_files.run_stamps() if each < run.stamp), default=None)
    summary = Summary.load(run.job_files.run(stamp)) if stamp else None
    if (
        stamp is None
        or summary is None
        or (summary.state, summary.stage) != (RunState.FAILED, Stage.VERIFY)
        or not summary.good
    ):
        return frozenset()
    return frozenset(letter.url for letter in read_dead_letters(run.job_files.run(stamp)))


def with_history(
    run: Run, items: Iterable[T], key: Callable[[T], tuple[int, str]]
) -> Iterator[tuple[T | None, Known | None]]:
    """Pair items in plan order with what is known of their URLs. Either side may be missing."""
    history = read_history(run.job_files)
    known = next(history, None)
    for item in items:
        wanted = key(item)
        while known is not None and known[:2] < wanted:
            yield None, known
            known = next(history, None)
        if known is not None and known[:2] == wanted:
            yield item, known
            known = next(history, None)
        else:
            yield item, None
    if known is not None:
        yield None, known
    yield from ((None, each) for each in history)
