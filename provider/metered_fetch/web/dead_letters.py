"""Searches a run's dead letters, and reads what is stored about one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import pyarrow.compute as pc
from selectolax.lexbor import LexborHTMLParser

from metered_fetch.store.files.attempts import Attempt, PageStore
from metered_fetch.store.files.folder import to_rows
from metered_fetch.store.files.layout import RunFiles
from metered_fetch.store.files.tables import DEAD_LETTERS_FILE, Result

PAGE_SIZE = 100
LONGEST_SOURCE = 200_000
_SEARCHED = ("url", "check", "expected", "actual")


@dataclass
class Matches:
    total: int
    shown: list[Result]


def search(files: RunFiles, text: str, skip: int) -> Matches:
    matches = Matches(0, [])
    for batch in files.folder.batches(DEAD_LETTERS_FILE) if files.folder.exists(DEAD_LETTERS_FILE) else ():
        hits = (pc.match_substring(batch[name], text, ignore_case=True) for name in _SEARCHED)
        found = batch.filter(reduce(pc.or_kleene, hits))
        wanted = found.slice(max(0, skip - matches.total), PAGE_SIZE - len(matches.shown))
        matches.shown += map(Result._make, to_rows(wanted))
        matches.total += found.num_rows
    return matches


@dataclass
class DeadLetter:
    result: Result
    attempts: list[Attempt]
    source: str | None = None
    """The start of the stored page. None if there was no answer, or `keep_pages` has deleted it."""
    title: str | None = None
    is_cut: bool = False


def open_letter(files: RunFiles, position: int) -> DeadLetter | None:
    if not files.folder.exists(DEAD_LETTERS_FILE):
        return None
    batches = files.folder.batches(DEAD_LETTERS_FILE)
    rows = (row for batch in batches for row in to_rows(batch.filter(pc.equal(batch["position"], position))))
    if (result := next(map(Result._make, rows), None)) is None:
        return None
    letter = DeadLetter(
        result, sorted(files.log.rows(pc.field("position") == position), key=lambda row: row.at)
    )
    answered = [attempt for attempt in letter.attempts if attempt.status is not None]
    with suppress(FileNotFoundError):
        if answered:
            text = PageStore(files.log).envelope(answered[-1]).text
            letter.source, letter.is_cut = text[:LONGEST_SOURCE], len(text) > LONGEST_SOURCE
            title = LexborHTMLParser(letter.source).css_first("title")
            letter.title = title.text() if title else None
    return letter
