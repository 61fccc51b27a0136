"""Adds up a run's attempt rows, in memory that does not grow with their number."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from metered_fetch.policy.envelope import Outcome
from metered_fetch.store.files.attempts import AttemptLog

GOOD, THROTTLED, FAILED = KINDS = ("good", "throttled", "failed")
MOST_BUCKETS = 120
# Each divides the next, so that buckets can be joined without being split.
WIDTHS = (0.05, 0.25, 0.5, 1, 5, 15, 30, 60, 300, 900, 1800, 3600, *(3600 * 2**n for n in range(1, 24)))

_COLUMNS = (
    "attempt_id", "at", "sent_at", "latency", "outcome", "status", "check", "settled", "is_retry", "backoff",
    "down_since",
)  # fmt: skip
# Latencies are counted in bins 4% wide, from a millisecond to over an hour.
_BINS_PER_DOUBLING, _BINS, _QUICKEST = 16, 360, 0.001


@dataclass
class Bucket:
    """The requests sent in one stretch of time."""

    kinds: Counter[str] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)

    def add(self, other: Bucket) -> None:
        self.kinds.update(other.kinds)
        self.latencies.update(other.latencies)

    def latency(self, share: float) -> float:
        """Return the time within which this share of the requests was answered."""
        wanted, seen = share * self.latencies.total(), 0
        for number in sorted(self.latencies):
            seen += self.latencies[number]
            if seen >= wanted:
                return float(_QUICKEST * 2 ** (number / _BINS_PER_DOUBLING))
        return 0.0


@dataclass
class Traffic:
    width: float = WIDTHS[0]
    buckets: defaultdict[int, Bucket] = field(default_factory=lambda: defaultdict(Bucket))
    """By their start, in widths since the epoch."""
    retries: Counter[str] = field(default_factory=Counter)
    recovered: int = 0
    """URLs that were good on a later try."""
    backoff: float = 0.0
    outages: dict[float, float] = field(default_factory=dict)
    """When each began, and its last sign."""

    @classmethod
    def of(cls, log: AttemptLog) -> Traffic:
        traffic = cls()
        for batch in _each_row_once(log):
            sent = batch.filter(pc.and_(pc.is_valid(batch["sent_at"]), pc.is_valid(batch["latency"])))
            traffic._note_outages(batch)
            if sent.num_rows:
                traffic._count_over_time(sent)
                traffic._count_retries(sent)
        return traffic

    @property
    def whole(self) -> Bucket:
        total = Bucket()
        for bucket in self.buckets.values():
            total.add(bucket)
        return total

    def coarsen(self) -> None:
        wider = WIDTHS[WIDTHS.index(self.width) + 1]
        joined: defaultdict[int, Bucket] = defaultdict(Bucket)
        for number, bucket in self.buckets.items():
            joined[number // round(wider / self.width)].add(bucket)
        self.width, self.buckets = wider, joined

    def _count_over_time(self, sent: pa.RecordBatch) -> None:
        while True:
            numbers = _whole(pc.divide(sent["sent_at"], float(self.width)))
            if len({*self.buckets, *pc.unique(numbers).to_pylist()}) <= MOST_BUCKETS:
                break
            self.coarsen()
        doublings = pc.log2(pc.max_element_wise(pc.divide(sent["latency"], _QUICKEST), 1.0))
        bins = pc.min_element_wise(_whole(pc.add(pc.multiply(doublings, _BINS_PER_DOUBLING), 0.5)), _BINS - 1)
        for key, count in _counts(pc.add(pc.multiply(numbers, _BINS), bins)):
            self.buckets[key // _BINS].latencies[key % _BINS] += count
        for key, count in _counts(pc.add(pc.multiply(numbers, len(KINDS)), _kinds(sent))):
            self.buckets[key // len(KINDS)].kinds[KINDS[key % len(KINDS)]] += count

    def _count_retries(self, sent: pa.RecordBatch) -> None:
        in_outage = pc.is_valid(sent["down_since"])
        retried = sent["check"].filter(pc.or_(pc.is_valid(sent["backoff"]), in_outage))
        self.retries.update(dict(_counts(retried.drop_null())))
        recovered = pc.and_(pc.and_(sent["settled"], sent["is_retry"]), pc.is_null(sent["check"]))
        self.recovered += recovered.true_count
        self.backoff += pc.sum(sent["backoff"]).as_py() or 0.0

    def _note_outages(self, batch: pa.RecordBatch) -> None:
        signs = batch.filter(pc.is_valid(batch["down_since"]))
        for since, at in zip(signs["down_since"].to_pylist(), signs["at"].to_pylist(), strict=True):
            self.outages[round(since, 1)] = max(at, self.outages.get(round(since, 1), at))


def _kinds(sent: pa.RecordBatch) -> pa.Array:
    too_many = pc.fill_null(pc.equal(sent["status"], 429), False)
    busy = pc.is_in(sent["outcome"], pa.array([Outcome.VENDOR_BUSY.value, Outcome.SITE_BUSY.value]))
    throttled = pc.or_(too_many, busy)
    otherwise = pc.if_else(pc.is_null(sent["check"]), KINDS.index(GOOD), KINDS.index(FAILED))
    return pc.if_else(throttled, KINDS.index(THROTTLED), otherwise)


def _whole(values: pa.Array) -> pa.Array:
    return pc.floor(values).cast(pa.int64())


def _counts(values: pa.Array) -> Iterator[tuple[Any, int]]:
    counts = pc.value_counts(values)
    return zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)


def _each_row_once(log: AttemptLog) -> Iterator[pa.RecordBatch]:
    """Leave out what a cut-short merge repeats. A segment's rows come in order, so a count of each is enough."""
    seen: Counter[str] = Counter()
    for batch in log.batches(_COLUMNS):
        ids = pc.split_pattern(batch["attempt_id"], ":")
        segments = pc.list_element(ids, 0).dictionary_encode()
        known = pa.array([seen[name] for name in segments.dictionary.to_pylist()], pa.int64())
        is_new = pc.greater_equal(pc.list_element(ids, 1).cast(pa.int64()), known.take(segments.indices))
        seen.update(dict(_counts(segments.filter(is_new))))
        yield batch.filter(is_new)
