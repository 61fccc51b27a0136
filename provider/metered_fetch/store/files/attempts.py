"""The log of requests: a row for each, and the body that it brought."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.envelope import Envelope
from metered_fetch.policy.headers import StoredHeaders
from metered_fetch.store.files.deltas import Base
from metered_fetch.store.files.folder import Folder, to_batch
from metered_fetch.store.files.page_writer import PageWriter
from metered_fetch.store.files.pages import PackedBody, PageFiles, PageReader, Stored, address_of
from metered_fetch.store.files.rows import decode, schema_of
from metered_fetch.store.files.segments import new_segment_name

DISCOVERY_LANE = -1
NOT_IN_PLAN = -1

# Outcomes of the rows that stand for no request.
GAVE_UP = "gave_up"
STOPPED = "stopped"
LOST = "lost"
OUTAGE = "outage"
JOINED = "joined"


class Attempt(NamedTuple):
    """One request, or one decision about a URL. Times are seconds since the epoch."""

    attempt_id: str
    """`segment:row`, which is also where its body is."""
    at: float
    lane: int
    account: str
    outcome: str
    url: str = ""
    purpose: str = "page"
    position: int = NOT_IN_PLAN
    round: int = 0
    """How many replays came before."""
    settled: bool = False
    """Nothing more will be tried for this URL in this round."""
    check: str | None = None
    """What it failed on at the time: a check, a passing fault, or the reason for giving up."""
    detail: str | None = None
    key: str | None = None
    keyed: bool = False
    """The vendor bills the key once, however often it is sent."""
    generation: int = 0
    next_generation: int = 0
    units: int = 0
    is_retry: bool = False
    uses_attempt: bool = False
    replayed: bool = False
    status: int | None = None
    final_url: str | None = None
    content_type: str | None = None
    encoding: str | None = None
    bytes: int | None = None
    region_used: str | None = None
    exit: str | None = None
    scheduled_at: float | None = None
    sent_at: float | None = None
    latency: float | None = None
    backoff: float | None = None
    pace: float | None = None
    """The shared pace when it was sent; null if unlimited."""
    down_since: float | None = None
    """Set during an outage."""
    task: str = ""
    worker: str = ""
    retry_policy: str | None = None
    headers: str | None = None
    """The response's, a line each, without cookies and other secrets."""
    sets_cookies: bool | None = None
    parts: list[str] | None = None
    """In a row that settles a step's request or list: the attempts that brought its replies, in order."""
    parts_counted: int | None = None
    """Set if the list was found whole, by its `body_rules`: so many of the first parts hold its items."""
    validator: str | None = None
    """The header line with which a later run can ask whether the page has changed."""
    not_modified: bool = False
    """The site answered 304, so the status and the body are those of the stored page."""
    body_rules: int | None = None
    """The `policy.checks.body_rules` that its body passed, so that it need not be searched again."""
    price: str | None = None
    """Of one unit when it was sent, such as `0.0004 USD`. Empty with no price, and null if it was not kept."""
    miss: list[str] | None = None
    """In a `joined` row that failed: what was expected, and what came."""

    def envelope(self, body: builtins.bytes) -> Envelope:
        return Envelope(
            url=self.url,
            status=self.status or 0,
            final_url=self.final_url,
            content_type=self.content_type,
            body=body,
            region_used=self.region_used,
            encoding=self.encoding,
            exit=self.exit,
            headers=StoredHeaders(self.headers),
        )


SCHEMA = schema_of(Attempt)


def among(spans: Sequence[range]) -> pc.Expression:
    """Return a filter for the rows of these positions in the plan."""
    position, wanted = pc.field("position"), pc.scalar(False)
    for span in spans:
        wanted |= (position >= span.start) & (position < span.stop)
    return wanted


class AttemptLog:
    """The immutable segments under `attempts/` and `pages/` in one folder.

    :param oldest_base: A new body may be built on an earlier version that was fetched since this time.
    :param find_earlier: Gives the address of a body's last version, where `append` is not told it.
    """

    def __init__(
        self,
        folder: Folder,
        *,
        oldest_base: float = 0.0,
        find_earlier: Callable[[Attempt], str | None] = lambda row: None,
    ) -> None:
        self._find_earlier = find_earlier
        self.name, self.attempts, self.pages = folder.name, folder / "attempts", folder / "pages"
        self.page_files = PageFiles(folder.parent)
        self._page_writer = PageWriter(self.page_files, oldest_base)

    def append(
        self,
        segment: str,
        rows: Sequence[Attempt],
        bodies: Sequence[bytes | None],
        earlier: Sequence[str | None] = (),
    ) -> None:
        """`earlier` has the address of each body's last version, where there is one."""
        # Bodies first: a row on record promises that its body is there.
        if any(bodies):
            pages = [
                Stored(body, None, None, row.final_url, row.content_type, row.encoding, row.headers)
                if row.validator
                else Stored(body)
                for row, body in zip(rows, bodies, strict=True)
            ]
            earlier = [given or self._find_earlier(row) for row, given in zip_longest(rows, earlier)]
            self._page_writer.write(f"{self.name}/{segment}", pages, earlier)
        # Few rows of many columns, soon merged: setting up zstd for each column would cost more than writing it.
        table = pa.Table.from_batches([to_batch(rows, SCHEMA)])
        self.attempts.write_table(
            f"{segment}.parquet", table, "snappy", use_dictionary=False, write_statistics=False
        )

    def merge(self, segments: Sequence[str]) -> None:
        """Replace small files of rows with one, so that a slow run stays quick to resume."""
        if len(segments) < 2:
            return
        with self.attempts.row_writer(f"{new_segment_name()}.parquet", SCHEMA) as merged:
            for segment in segments:
                for batch in self.attempts.row_batches(f"{segment}.parquet", Attempt):
                    merged.add_batch(batch)
        for segment in segments:
            self.attempts.remove(f"{segment}.parquet")

    def file_names(self) -> Iterator[str]:
        """Yield the name of each file of rows. One may have gone by the time that it is opened."""
        seen: set[str] = set()
        # Listing again finds the file that a concurrent merge put in place of one that has gone.
        while names := [name for name in self.attempts.names() if name not in seen]:
            seen.update(names)
            yield from names

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield every row at least once. Rows may repeat where a merge is under way or was cut short."""
        for name in self.file_names():
            try:
                batches = self.attempts.row_batches(name, Attempt, columns)
            except FileNotFoundError:
                continue
            yield from batches

    def rows(
        self, where: pc.Expression | None = None, *, only: Sequence[str] | None = None
    ) -> Iterator[Attempt]:
        """Yield each row once. With `only`, which must cover the filter, the other columns are not read."""
        seen: dict[str, bytearray] = {}
        for batch in self.batches(None if only is None else list(dict.fromkeys(["attempt_id", *only]))):
            table = pa.Table.from_batches([batch])
            table = table if where is None else table.filter(where)
            for attempt in decode(table, Attempt):
                segment, row = _locate(attempt.attempt_id)
                marks = seen.setdefault(segment, bytearray())
                marks.extend(bytes(max(0, row + 1 - len(marks))))
                if not marks[row]:
                    marks[row] = 1
                    yield attempt


class PageStore:
    """Reads the bodies of one log."""

    def __init__(self, log: AttemptLog) -> None:
        self._name, self._reader = log.name, PageReader(log.page_files)

    def packed(self, attempt: Attempt) -> PackedBody:
        """Raise FileNotFoundError if the body has been pruned."""
        if not attempt.bytes:
            return PackedBody(Base(b""))
        return self._reader.packed(address_of(self._name, attempt.attempt_id))

    def envelope(self, attempt: Attempt) -> Envelope:
        return attempt.envelope(self.packed(attempt).unpack())


def _locate(attempt_id: str) -> tuple[str, int]:
    segment, _, row = attempt_id.rpartition(":")
    return segment, int(row)
