"""The row types of a run's Parquet files, and of a job's history."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from metered_fetch.policy.pages import Known
from metered_fetch.policy.sources import UNKNOWN
from metered_fetch.store.files.folder import Folder
from metered_fetch.store.files.layout import RunFiles, stamp_at
from metered_fetch.store.files.pages import address_of
from metered_fetch.store.files.rows import schema_of

_stamp_at = lru_cache(maxsize=1024)(stamp_at)


class Found(NamedTuple):
    """A row of `entries.parquet`."""

    url: str
    lastmod: float | None
    dated: bool
    """The request that led to it carried the run's date."""
    carried: list[str] | None
    source: int = UNKNOWN


class RobotsRow(NamedTuple):
    """A row of `robots.parquet`. `text` is null where the file could not be had."""

    origin: str
    text: str | None
    fetched_at: float


class Planned(NamedTuple):
    """A row of a plan's shard. Positions run on through the shards, in the order of `order`."""

    position: int
    order: int
    url: str
    lastmod: float | None
    carried: list[str] | None
    failed_before: bool
    """In a run that fetches only some URLs: it is here because an earlier run could not get it."""
    source: int = UNKNOWN
    stored: str | None = None
    """The attempt whose page is read again with the job's new fields, instead of being fetched."""
    stored_in: float | None = None
    """The logical date of that attempt's run."""
    earlier: str | None = None
    """The attempt that brought the page's last good version."""
    earlier_in: float | None = None
    validator: str | None = None
    """That version's, if it was asked for as this run asks."""
    downloaded: float | None = None
    lastmod_moved: bool | None = None

    @property
    def earlier_address(self) -> str | None:
        return (
            address_of(_stamp_at(self.earlier_in), self.earlier) if self.earlier and self.earlier_in else None
        )


class Move(NamedTuple):
    """A row of `left_sitemap.parquet`: a known URL that is now listed by this source or, if null, by none."""

    order: int
    source: int | None = None


class Result(NamedTuple):
    """How one planned URL ended. The dead letters are those with a `check`."""

    position: int
    url: str
    check: str | None
    expected: str | None = None
    actual: str | None = None
    attempts: int = 0
    attempt_id: str | None = None
    status: int | None = None
    final_url: str | None = None
    content_type: str | None = None
    bytes: int | None = None
    region_used: str | None = None
    landing: str | None = None
    body_hash: int | None = None
    content: int | None = None
    """A hash of its fields, or of its body where the job has none."""
    filled: list[str] | None = None
    records: int = 0
    fetched_at: float | None = None
    validator: str | None = None
    not_modified: bool = False


FOUND, ROBOTS, PLANNED, MOVE, RESULT, KNOWN = map(schema_of, (Found, RobotsRow, Planned, Move, Result, Known))

ENTRIES_FILE = "entries.parquet"
ROBOTS_FILE = "robots.parquet"
LEFT_FILE = "left_sitemap.parquet"
DEAD_LETTERS_FILE = "dead_letters.parquet"
VERIFIED_FILE = "verified.parquet"
SHOWN_FILE = "shown.parquet"
HISTORY_FILE = "urls.parquet"


def shard_name(number: int) -> str:
    return f"plan/shard-{number:05}.parquet"


def replay_name(round_number: int) -> str:
    return f"replay-{round_number}.parquet"


def lane_shards(shards: int, lane: int, lanes: int) -> range:
    return range(lane, shards, lanes)


def read_planned(files: RunFiles, shards: range) -> Iterator[Planned]:
    for shard in shards:
        yield from files.folder.rows(shard_name(shard), Planned)


def read_robots(folder: Folder) -> Iterator[RobotsRow]:
    return folder.rows(ROBOTS_FILE, RobotsRow)


def read_dead_letters(files: RunFiles) -> Iterator[Result]:
    if files.folder.exists(DEAD_LETTERS_FILE):
        yield from files.folder.rows(DEAD_LETTERS_FILE, Result)
