"""Replays a history of real page changes through `select: adaptive`, beside a round-robin.

The history is JSON: `{"days": N, "pages": [[the days on which one page changed], ...]}`.
"""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import Figure
from metered_fetch.policy import selection
from metered_fetch.policy.selection import Known

WARM_UP_DAYS = 180

Chooser = Callable[[int, list[Known | None], int], list[int]]


def _adaptive(day: int, known: list[Known | None], limit: int) -> list[int]:
    return selection.best(
        [selection.worth(each, now=day, interval=1, turn=len(known) / limit) for each in known], limit
    )


def _round_robin(day: int, known: list[Known | None], limit: int) -> list[int]:
    return [(day * limit + step) % len(known) for step in range(limit)]


def _replay(pages: list[set[int]], days: int, share: float, choose: Chooser) -> tuple[float, float]:
    """Return the share of copies current after each day's fetches, and of changes fetched before the next."""
    versions, known = [0] * len(pages), [None] * len(pages)
    fresh = caught = changes = 0
    for day in range(days):
        counts = day >= WARM_UP_DAYS
        for page, changed_on in enumerate(pages):
            versions[page] += day in changed_on
            changes += counts and day in changed_on
        for page in choose(day, known, round(share * len(pages))):
            caught += counts and known[page].content != versions[page]
            learnt = selection.observe(known[page], content=versions[page], now=day, interval=1)
            known[page] = Known(page, "", "good", day, None, day, versions[page], None, None, *learnt)
        if counts:
            fresh += sum(each.content == version for each, version in zip(known, versions, strict=True))
    return fresh / (len(pages) * (days - WARM_UP_DAYS)), caught / changes


def run() -> Iterator[Figure]:
    if not (path := os.environ.get("CHANGES")):
        yield Figure("not run", "give a change history: make bench CHANGES=path/to/history.json")
        return
    history = json.loads(Path(path).read_text())
    pages, days = [set(each) for each in history["pages"]], history["days"]
    plain = {share: _replay(pages, days, share, _round_robin) for share in (0.25, 0.45)}
    fresh, caught = _replay(pages, days, 0.25, _adaptive)
    holds = caught >= 0.9 and fresh >= plain[0.45][0]
    text = "{:.2%} fresh, {:.0%} of changes caught".format
    yield Figure("adaptive, 25% a day", text(fresh, caught), "90%, and as fresh as round-robin at 45%", holds)
    for share, figures in plain.items():
        yield Figure(f"round-robin, {share:.0%} a day", text(*figures))
