"""Lays out the charts of a run's traffic. The templates draw them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import pairwise
from typing import NamedTuple

from metered_fetch.job.values import DAY, format_duration
from metered_fetch.report.traffic import KINDS, MOST_BUCKETS, THROTTLED, Bucket, Traffic

LEFT, RIGHT, TOP, BOTTOM = 56, 1090, 18, 150
MOST_BREAKS = 4
_FEWEST_SLOTS = 24
_TIME_LABELS = 6


class Box(NamedTuple):
    kind: str
    x: float
    width: float
    y: float = TOP
    height: float = BOTTOM - TOP
    note: str = ""


class Label(NamedTuple):
    at: float
    text: str


@dataclass
class Chart:
    ticks: list[Label]
    bars: list[Box]
    lines: dict[str, str]
    """SVG paths, by class."""


class Timeline:
    """Two charts over one axis, from which the longest idle spells are cut, such as the days before a replay."""

    def __init__(self, traffic: Traffic) -> None:
        while sum(map(len, spans := _spans(sorted(traffic.buckets)))) > MOST_BUCKETS:
            traffic.coarsen()
        # The bucket at each place on the axis, with None at a cut.
        slots = [slot for span in spans for slot in (None, *span)][1:]
        self.width, self._traffic, self._slots = traffic.width, traffic, slots
        self._step = (RIGHT - LEFT) / max(len(slots), _FEWEST_SLOTS)
        # An outage lasts until the next request after its last sign, which found it over.
        self._outages = [
            (
                since // self.width,
                min((n for n in traffic.buckets if n * self.width > until), default=math.inf),
            )
            for since, until in traffic.outages.items()
        ]
        self._busy = [
            (self._x(slot), number, traffic.buckets[number])
            for slot, number in enumerate(slots)
            if number is not None and number in traffic.buckets
        ]

    def bands(self) -> list[Box]:
        """Return the stretches to shade: outages, throttling and cuts in the axis."""
        bands: list[Box] = []
        for slot, number in enumerate(self._slots):
            kind = self._mark(number)
            if kind and bands and slot and self._mark(self._slots[slot - 1]) == kind:
                bands[-1] = bands[-1]._replace(width=bands[-1].width + self._step)
            elif kind:
                bands.append(Box(kind, self._x(slot), self._step))
        return bands

    def times(self) -> list[Label]:
        every = max(len(self._slots), _FEWEST_SLOTS) // _TIME_LABELS
        return [
            Label(self._x(slot), self._time(number))
            for slot, number in enumerate(self._slots)
            if number is not None and not slot % every and self._x(slot) < RIGHT - 80
        ]

    def rate(self) -> Chart:
        busiest = max(bucket.kinds.total() for _, _, bucket in self._busy)
        unit, seconds = next(
            (each for each in (("s", 1), ("m", 60)) if busiest * each[1] >= self.width), ("h", 3600)
        )
        ticks, y_of = _scale(busiest / self.width * seconds, lambda rate: f"{rate:,g}/{unit}")
        bars = []
        for x, number, bucket in self._busy:
            note = f"{self._time(number)}: " + ", ".join(f"{n:,} {kind}" for kind, n in bucket.kinds.items())
            below = 0.0
            for kind in filter(bucket.kinds.get, KINDS):
                above = below + bucket.kinds[kind] / self.width * seconds
                height = max(y_of(below) - y_of(above), 1.5)
                bars.append(
                    Box(kind, x + self._step * 0.1, self._step * 0.8, y_of(below) - height, height, note)
                )
                below = above
        return Chart(ticks, bars, {})

    def latency(self) -> Chart:
        ticks, y_of = _scale(max(bucket.latency(0.95) for _, _, bucket in self._busy), format_duration)

        def path(share: float) -> str:
            # A line is not drawn across a silence. `h0` leaves a dot where it is one point long.
            return " ".join(
                f"{'L' if number - 1 in self._traffic.buckets else 'M'}"
                f"{x + self._step / 2:.1f} {y_of(bucket.latency(share)):.1f}h0"
                for x, number, bucket in self._busy
            )

        return Chart(ticks, [], {"p95": path(0.95), "median": path(0.5)})

    def _x(self, slot: int) -> float:
        return LEFT + slot * self._step

    def _mark(self, number: int | None) -> str | None:
        if number is None:
            return "idle"
        if any(first <= number < after for first, after in self._outages):
            return "outage"
        return THROTTLED if self._traffic.buckets.get(number, Bucket()).kinds[THROTTLED] else None

    def _time(self, number: int) -> str:
        moment = datetime.fromtimestamp(number * self.width, timezone.utc)
        if (self._busy[-1][1] - self._busy[0][1]) * self.width > DAY / 2:
            return f"{moment:%d %b %H:%M}"
        return f"{moment:%H:%M:%S.%f}"[: 10 if self.width < 1 else 8 if self.width < 60 else 5]


def _spans(numbers: list[int]) -> list[range]:
    """Return the stretches of buckets to show. A gap is cut out when it would dwarf all the rest."""
    gaps = sorted(pairwise(numbers), key=lambda gap: gap[0] - gap[1])[:MOST_BREAKS]
    rest = numbers[-1] - numbers[0] + 1 - sum(after - before - 1 for before, after in gaps)
    cuts = sorted(gap for gap in gaps if gap[1] - gap[0] > max(10 * rest, MOST_BUCKETS))
    edges = [numbers[0], *(edge for cut in cuts for edge in cut), numbers[-1]]
    return [range(first, last + 1) for first, last in zip(edges[::2], edges[1::2], strict=True)]


def _scale(largest: float, spell: Callable[[float], str]) -> tuple[list[Label], Callable[[float], float]]:
    """Return round ticks that reach `largest`, and the function that places a value."""
    power = 10 ** math.floor(math.log10(largest / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 4 >= largest)
    count = math.ceil(largest / step)

    def y_of(value: float) -> float:
        return float(BOTTOM - (BOTTOM - TOP) * value / (step * count))

    return [Label(y_of(step * n), spell(step * n) if n else "0") for n in range(count + 1)], y_of
