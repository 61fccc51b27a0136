"""Deletes segments of pages, but never one that a page which stays is built on."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, partial

from metered_fetch.store.files.pages import PageFiles, Stored, begun_at, segment_of

_BASES = "page_bases.json"


def delete_segments(files: PageFiles, expired: Iterable[str], *, emptied: Iterable[str] = ()) -> set[str]:
    """Delete what can go of these `run/segment`s, and return it. The runs in `emptied` are known to hold no page.

    It takes no lock, and may be killed at any point.
    """
    if not (expired := set(expired)):
        return expired
    _announce(files, max(map(begun_at, expired)))
    needed = {
        base
        for stamp in set(files.runs.names()).difference(emptied)
        for bases in _bases_of_kept(files, stamp, expired)
        for base in bases
    }
    # The newest first, so that a kill leaves no page without its bases.
    for segment in sorted(expired - needed, key=begun_at, reverse=True):
        folder, name = files.place(segment)
        folder.remove(name)
    return expired - needed


def has_lost_bases(files: PageFiles, stamp: str) -> bool:
    """Say whether a run has pages that are left only as part of a segment that later ones build on."""
    horizon, listed = files.horizon(), cache(lambda run: set(files.segments(run)))
    expired = [segment for segment in files.segments(stamp) if begun_at(segment) < horizon]
    bases = {base for some in files.runs.each(partial(_bases, files), expired) for base in some}
    return any(base not in listed(base.partition("/")[0]) for base in bases)


def _announce(files: PageFiles, newest: float) -> None:
    """Keep writers from building on what is about to go. A file for each time, as pruners may race too."""
    files.horizons.write_text(f"{newest + 0.001:.3f}", "")
    for name in sorted(files.horizons.names(), key=float)[:-1]:
        files.horizons.remove(name)


def _bases_of_kept(files: PageFiles, stamp: str, expired: set[str]) -> list[list[str]]:
    kept, run = [segment for segment in files.segments(stamp) if segment not in expired], files.runs / stamp
    # A segment never gains a base, so each is read only once.
    known = (run.read_json(_BASES) or {}) if kept else {}
    if new := [segment for segment in kept if segment not in known]:
        known.update(zip(new, files.runs.each(partial(_bases, files), new), strict=True))
        run.write_json(_BASES, known)
    return [known[segment] for segment in kept]


def _bases(files: PageFiles, segment: str) -> list[str]:
    folder, name = files.place(segment)
    try:
        bases = folder.row_table(name, Stored, ["bases"])["bases"].to_pylist()
    except FileNotFoundError:
        return []
    return sorted({segment_of(base) for row in bases for base in row or ()})
