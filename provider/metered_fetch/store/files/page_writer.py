"""Stores each page in as few bytes as its earlier versions, and the pages like it, allow."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import pyarrow as pa

from metered_fetch.policy.keys import fingerprint
from metered_fetch.store.files.deltas import Base, DeltaError
from metered_fetch.store.files.page_templates import Templates
from metered_fetch.store.files.pages import (
    WORTHWHILE,
    PageFiles,
    Stored,
    WholeBodies,
    begun_at,
    chain_of,
    segment_of,
)

# A delta of more bytes is a real change, which later versions then build on rather than repeat.
# A page of fewer is not worth a delta.
SMALL_DELTA = 2048
# A template, the page's own content, and its changes since. The latest small ones come on top.
MOST_BASES = 3


class PageWriter:
    """Stores segments, building on versions that were fetched since `not_before`."""

    def __init__(self, files: PageFiles, not_before: float = 0.0) -> None:
        self._files, self._not_before = files, not_before
        self._listed = cache(lambda stamp: frozenset(files.segments(stamp)))
        self._whole, self._templates, self._lock = WholeBodies(files), Templates(), threading.Lock()

    def write(self, segment: str, pages: Sequence[Stored], earlier: Sequence[str | None]) -> None:
        """`earlier` has the address of each body's last version, where there is one."""
        whole = [page._replace(digest=fingerprint(page.body)) if page.body else page for page in pages]
        with self._lock:
            # Put back only once the segment is stored, as nothing may be built on a page that is not.
            templates, self._templates = self._templates, Templates()
            rows = self._shrunk(whole, earlier) if any(earlier) else whole
            rows = [templates.shrunk(f"{segment}:{at}", row) for at, row in enumerate(rows)]
            self._files.write(segment, rows)
            bases = {segment_of(base) for row in rows for base in row.bases or ()}
            # Pruning announces its horizon and then looks for what depends on older pages. This does the reverse,
            # so one of the two always sees the other. No attempt row points here yet.
            if bases and min(map(begun_at, bases)) < (horizon := self._files.horizon()):
                self._not_before = horizon
                self._files.write(segment, whole)
            else:
                self._templates = templates

    def _shrunk(self, whole: list[Stored], earlier: Sequence[str | None]) -> list[Stored]:
        wanted = {
            at: each for at, each in enumerate(earlier) if each and whole[at].body and self._lasts(each)
        }
        known = self._files.read_many(wanted.values())
        rows, changed = whole.copy(), {}
        for at, address in wanted.items():
            if (last := known.get(address)) is None:
                continue
            chain = chain_of(address, last)
            if not chain or not all(map(self._lasts, chain)):
                continue
            if last.digest == whole[at].digest:
                rows[at] = whole[at]._replace(body=None, bases=chain)
            elif len(whole[at].body or b"") > SMALL_DELTA:
                changed[at] = chain[:MOST_BASES]
        known |= self._files.read_many(self._whole.lacking(changed.values(), known))
        for at, chain in changed.items():
            with suppress(OSError, pa.ArrowException, DeltaError):  # What is damaged is no base.
                rows[at] = _as_delta(whole[at], chain, *self._whole.parts(chain, known))
        return rows

    def _lasts(self, address: str) -> bool:
        segment = segment_of(address)
        return begun_at(segment) >= self._not_before and segment in self._listed(segment.partition("/")[0])


def _as_delta(page: Stored, chain: list[str], first: Base, changes: list[bytes]) -> Stored:
    """Build on the latest real change that little has changed since, and else on the whole body."""
    body, versions = page.body or b"", [first]
    while changes and len(changes[-1]) <= SMALL_DELTA:
        changes.pop()
    for change in changes:
        versions.append(Base(versions[-1].apply(change)))
    while changes:
        delta = versions.pop().delta_to(body)
        if len(delta) <= max(SMALL_DELTA, len(changes.pop()) // 2):
            return page._replace(body=delta, bases=chain[: len(versions) + 1])
    if first.body == body:
        return page._replace(body=None, bases=chain[:1])
    delta = first.delta_to(body)
    return page._replace(body=delta, bases=chain[:1]) if WORTHWHILE * len(delta) <= len(body) else page
