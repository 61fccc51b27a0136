"""Replays a history of real page changes through `select: adaptive`, beside a round-robin.

The history is JSON: `{"days": N, "pages": [[the days on which one page changed], ...], "urls": [...]}`.
Without `urls`, each three pages in a row count as one section of a site.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure
from metered_fetch.policy.adaptive import Ranking
from metered_fetch.policy.page_habits import Page, observe

WARM_UP_DAYS = 180


def _adaptive(day, urls, lastmods, copies, limit):
    ranking = Ranking(now=day, interval=1)
    for each in zip(urls, lastmods, copies, strict=True):
        ranking.add(*each)
    worths = list(ranking.worths(len(urls) / limit))
    return sorted(range(len(urls)), key=worths.__getitem__, reverse=True)[:limit]


def _round_robin(day, urls, lastmods, copies, limit):
    return [(day * limit + step) % len(urls) for step in range(limit)]


def replay(pages, urls, days, share, choose=_adaptive, lastmod=None, warm_up=WARM_UP_DAYS):
    """Return the share of copies current after each day's fetches, and of changes fetched before the next.

    `lastmod(page, day, day of its last change)` is what the sitemap says.
    """
    versions, edited, copies = [0] * len(pages), [-1000] * len(pages), [None] * len(pages)
    copied = [0] * len(pages)
    fresh = caught = changes = 0
    for day in range(days):
        counts = day >= warm_up
        for page in (page for page, changed_on in enumerate(pages) if day in changed_on):
            versions[page], edited[page] = versions[page] + 1, day
            changes += counts
        lastmods = [lastmod and lastmod(page, day, last) for page, last in enumerate(edited)]
        for page in choose(day, urls, lastmods, copies, round(share * len(pages))):
            changed = copies[page] is not None and copied[page] != versions[page]
            caught += counts and changed
            habits = observe(copies[page], changed=changed, lastmod=lastmods[page], now=day, interval=1)
            copies[page], copied[page] = Page(day, day, lastmods[page], habits), versions[page]
        if counts:
            fresh += sum(each == version for each, version in zip(copied, versions, strict=True))
    return fresh / (len(pages) * (days - warm_up)), caught / changes


def run() -> Iterator[Figure]:
    if not (path := os.environ.get("CHANGES")):
        yield Figure("not run", "give a change history: make bench CHANGES=path/to/history.json")
        return
    history = json.loads(Path(path).read_text())
    pages, days = [set(each) for each in history["pages"]], history["days"]
    urls = history.get("urls") or [f"https://site.example/{n // 3}/{n}" for n in range(len(pages))]
    text = "{:.2%} fresh, {:.0%} of changes caught".format
    half = len(pages) // 2
    for name, part in (("first half", slice(half)), ("second half", slice(half, None))):
        site = pages[part], urls[part], days
        plain = {share: replay(*site, share, _round_robin) for share in (0.25, 0.45)}
        fresh, caught = replay(*site, 0.25)
        holds = caught >= 0.9 and fresh >= plain[0.45][0]
        goal = "90%, and as fresh as round-robin at 45%"
        yield Figure(f"{name}: adaptive, 25% a day", text(fresh, caught), goal, holds)
        for label, lastmod in (
            ("true", lambda _, day, edited: edited),
            ("today's", lambda _, day, edited: day),
        ):
            yield Figure(
                f"{name}: the same, with {label} lastmod", text(*replay(*site, 0.25, lastmod=lastmod))
            )
        for share, figures in plain.items():
            yield Figure(f"{name}: round-robin, {share:.0%} a day", text(*figures))
