"""The bodies of a job's pages: each stored whole, as a delta on another, or as a pointer to one.

A body's address is `run/segment:row`: its run's stamp and its attempt's id.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache

from metered_fetch.errors import SetupError
from metered_fetch.policy.keys import fingerprint
from metered_fetch.store.files.deltas import KEPT_BYTES, Base, DeltaError
from metered_fetch.store.files.folder import Folder, to_batch
from metered_fetch.store.files.migrations import require_readable, version_of
from metered_fetch.store.files.rows import decode, schema_of
from metered_fetch.store.files.segments import segment_time

# Real pages compress to about a fifth, so a delta that is over a tenth saves too little.
WORTHWHILE = 10
# Reading one body unpacks its whole group, and the pages of a group share their template.
GROUP_BYTES = 2 * 2**20


class Stored(NamedTuple):
    """A row of a segment under `pages/`."""

    body: bytes | None
    """Whole if there are no bases, else a delta on the last of them. Null if it equals that one."""
    digest: int | None = None
    bases: list[str] | None = None
    """The address of a whole body, and of up to three deltas that lead on from it."""
    # Only of a page that has a validator: the rest of its envelope, which a 304 does not repeat.
    final_url: str | None = None
    content_type: str | None = None
    encoding: str | None = None
    headers: str | None = None


_SCHEMA = schema_of(Stored)


def address_of(stamp: str, attempt_id: str) -> str:
    return f"{stamp}/{attempt_id}"


def segment_of(address: str) -> str:
    """Return `run/segment`."""
    return address.rpartition(":")[0]


def begun_at(segment: str) -> float:
    return segment_time(segment.rpartition("/")[2])


@dataclass(frozen=True)
class PageFiles:
    """The segments of all of a job's runs."""

    runs: Folder

    def folder(self, stamp: str) -> Folder:
        return self.runs / stamp / "pages"

    def segments(self, stamp: str) -> list[str]:
        return [f"{stamp}/{name.removesuffix('.parquet')}" for name in self.folder(stamp).names()]

    def place(self, segment: str) -> tuple[Folder, str]:
        stamp, _, name = segment.partition("/")
        return self.folder(stamp), f"{name}.parquet"

    @property
    def horizons(self) -> Folder:
        """Its files are named for the times before which pages may be deleted at any moment."""
        return self.runs.parent / "history" / "pruned_before"

    def horizon(self) -> float:
        return max(map(float, self.horizons.names()), default=0.0)

    def write(self, segment: str, rows: Sequence[Stored]) -> None:
        folder, name = self.place(segment)
        with (
            folder.writing(name) as draft,
            pq.ParquetWriter(
                draft, _SCHEMA, compression="zstd", use_dictionary=False, write_statistics=False
            ) as file,
        ):
            for group in _groups(rows):
                file.write_batch(to_batch(group, _SCHEMA))

    def read(self, segment: str, wanted: Iterable[int] | None = None) -> dict[str, Stored]:
        """Return some of a segment's rows, or all, by address. Raises FileNotFoundError if it has been deleted."""
        opened, by_group = _OpenSegment(self, segment), defaultdict(list)
        for row in range(opened.size) if wanted is None else wanted:
            by_group[opened.group_of(row)].append(row)
        return {address: row for each in by_group.items() for address, row in opened.read(*each).items()}

    def row(self, address: str) -> Stored:
        segment, _, row = address.rpartition(":")
        return self.read(segment, [int(row)])[address]

    def read_many(self, addresses: Iterable[str]) -> dict[str, Stored]:
        """Return those of these rows that can be read, opening each segment once."""
        wanted = defaultdict(list)
        for address in set(addresses):
            segment, _, row = address.rpartition(":")
            wanted[segment].append(int(row))

        def read(segment: str) -> dict[str, Stored]:
            with suppress(OSError, pa.ArrowException):
                return self.read(segment, wanted[segment])
            return {}

        return {address: row for rows in self.runs.each(read, wanted) for address, row in rows.items()}


class _OpenSegment:
    def __init__(self, files: PageFiles, segment: str) -> None:
        folder, name = files.place(segment)
        self._segment, self._file = segment, folder.parquet(name)
        require_readable(version_of(self._file.schema_arrow), folder)
        sizes = (self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups))
        self._starts = [0, *accumulate(sizes)]
        self.size: int = self._starts[-1]

    def group_of(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    def read(self, group: int, rows: Sequence[int] | None = None) -> dict[str, Stored]:
        """Return some of a group's rows, or all, by address."""
        table, start = self._file.read_row_group(group, use_threads=False), self._starts[group]
        if rows is None:
            rows = range(start, start + len(table))
        else:
            table = table.take([row - start for row in rows])
        return dict(zip((f"{self._segment}:{row}" for row in rows), decode(table, Stored), strict=True))


class PackedBody(NamedTuple):
    """The stored parts of a body."""

    base: Base
    deltas: Sequence[bytes] = ()
    digest: int | None = None
    place: str = ""

    def unpack(self) -> bytes:
        version = self.base
        try:
            for delta in self.deltas:
                version = Base(version.apply(delta))
        except DeltaError as error:
            raise _damaged(self.place, error) from None
        if self.digest not in (None, fingerprint(version.body)):
            raise _damaged(self.place, "it differs from what was fetched")
        return version.body


def _damaged(place: str, cause: object) -> SetupError:
    return SetupError(f"The stored page {place} is damaged ({cause}).")


class WholeBodies:
    """Keeps the whole bodies that are built on again and again, as a template is by thousands of pages."""

    def __init__(self, files: PageFiles) -> None:
        self._files = files
        self._kept: LRUCache[str, Base] = LRUCache(KEPT_BYTES, getsizeof=Base.weight)
        self._used_once: deque[str] = deque(maxlen=256)

    def parts(self, chain: Sequence[str], rows: Mapping[str, Stored]) -> tuple[Base, list[bytes]]:
        """Return a chain's whole body and its deltas. What is neither here nor among `rows` is read."""

        def read(address: str) -> bytes:
            return (rows.get(address) or self._files.row(address)).body or b""

        first, deltas = chain[0], list(map(read, chain[1:]))
        if (base := self._kept.get(first)) is None:
            base = Base(read(first))
            if first in self._used_once:
                self._kept[first] = base
            else:
                self._used_once.append(first)
        return base, deltas

    def lacking(self, chains: Iterable[Sequence[str]], rows: Container[str]) -> set[str]:
        """Return the parts of these chains that are neither here nor among `rows`."""
        return {each for chain in chains for each in chain if each not in rows and each not in self._kept}


class PageReader:
    """Reads bodies by address. It is quickest in the order that they were stored."""

    _OPEN_SEGMENTS = 3

    def __init__(self, files: PageFiles) -> None:
        self._files, self._whole = files, WholeBodies(files)
        self._home = str(files.runs)
        self._open: dict[str, tuple[_OpenSegment, dict[str, Stored]]] = {}

    def body(self, address: str) -> bytes:
        """Raise FileNotFoundError if the body has been deleted."""
        return self.packed(address).unpack()

    def page(self, address: str) -> Stored:
        """Return a row with its body made whole."""
        body = self.body(address)
        _, rows = self._open[segment_of(address)]
        return rows[address]._replace(body=body, bases=None)

    def packed(self, address: str) -> PackedBody:
        place = f"{address} in {self._home}"
        try:
            rows = self._rows(address)
            if not (stored := rows[address]).bases:
                return PackedBody(Base(stored.body or b""), (), stored.digest, place)
            base, deltas = self._whole.parts(chain_of(address, stored), rows)
            return PackedBody(base, deltas, stored.digest, place)
        except pa.ArrowException as error:
            raise _damaged(place, error) from None

    def _rows(self, address: str) -> dict[str, Stored]:
        """Unpack the page's group. Only a second page from a segment, as in a scan, brings the others' bases."""
        segment, _, row = address.rpartition(":")
        is_scan = segment in self._open
        opened, rows = self._open.pop(segment) if is_scan else (_OpenSegment(self._files, segment), {})
        self._open[segment] = opened, rows
        if len(self._open) > self._OPEN_SEGMENTS:
            del self._open[next(iter(self._open))]
        if address not in rows:
            rows |= opened.read(opened.group_of(int(row)))
        if is_scan and self._whole.lacking([rows[address].bases or ()], rows):
            own = (stored.bases or () for each, stored in rows.items() if segment_of(each) == segment)
            rows |= self._files.read_many(self._whole.lacking(own, rows))
        return rows


def chain_of(address: str, stored: Stored) -> list[str]:
    """Return the addresses of the parts that make up a body, the whole one first."""
    return [*(stored.bases or ()), *([address] if stored.body else ())]


def _groups(rows: Sequence[Stored]) -> Iterator[Sequence[Stored]]:
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += len(row.body or b"")
        if size >= GROUP_BYTES or end == len(rows):
            yield rows[start:end]
            start, size = end, 0
