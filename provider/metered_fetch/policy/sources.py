"""Which sources may say that a URL has left them. Only one that was read whole may."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from metered_fetch.policy.keys import fingerprint

# What stands in for the source of a page that has no single one.
UNKNOWN = -1
SEVERAL = -2
DATED = -3
"""A list for one date says nothing about the pages of another."""

BELIEVED_AFTER = 3
"""The published runs in a row that must find a source empty, or doubtful, before its pages leave."""

Gap = Literal["unread", "doubtful"]


def source_id(name: str) -> int:
    """Return what stands for a source from run to run. Its name, which may hold a token, is never stored."""
    return fingerprint(name.encode())


@dataclass
class Source:
    """A sitemap, a listing, a chain of pages or a list, as one discovery found it."""

    id: int
    parent: int | None = None
    """The source that named it."""
    listed: int = 0
    """Its entries, or the sources that it names."""
    gap: Gap | None = None
    """`unread` if it failed or was cut short, `doubtful` if it ended in a way that may be its true end."""
    optional: bool = False
    """It is usual for one of its kind to list nothing."""


@dataclass
class KnownSource:
    parent: int | None = None
    has_pages: bool = False
    doubts: int = 0
    """The published runs in a row that found it empty or not whole."""


@dataclass
class SourceVerdict:
    silent: set[int]
    """The sources whose pages stay, although this run did not find them."""
    emptied: set[int]
    """Those of them that listed something before, and nothing now."""
    known: dict[int, KnownSource]
    """What the job knows of its sources once the run is published."""


def judge_sources(
    known: Mapping[int, KnownSource], found: Iterable[Source], *, believe: bool = False
) -> SourceVerdict:
    """`believe` takes empty and doubtful sources at their word, as when the user has accepted the fall."""
    verdict = SourceVerdict({DATED}, set(), {})
    for source in found:
        before = known.get(source.id, KnownSource())
        # With no sources on record, any of them may have had pages.
        is_empty = not source.listed and (before.has_pages or not (known or source.optional))
        doubts = before.doubts + 1 if source.gap or is_empty else 0
        is_doubted = 0 < doubts < BELIEVED_AFTER and not believe
        is_silent = is_doubted or source.gap == "unread"
        if is_silent:
            verdict.silent |= {source.id, UNKNOWN}
        if is_doubted:
            verdict.silent.add(SEVERAL)
            if before.has_pages and not source.gap:
                verdict.emptied.add(source.id)
        has_pages = bool(source.listed) or (is_silent and before.has_pages)
        verdict.known[source.id] = KnownSource(source.parent, has_pages, doubts)
    unvisited = {name: source for name, source in known.items() if name not in verdict.known}
    while below := [name for name, source in unvisited.items() if source.parent in verdict.silent]:
        verdict.silent.update(below)
        verdict.known |= {name: unvisited.pop(name) for name in below}
    return verdict
